"""A small classifier that trains well in minutes on a CPU, and its real control."""

import torch
from torch import Tensor

from complextorch_fast import nn
from complextorch_fast.modulation.models.base import Classifier
from complextorch_fast.modulation.models.kits import ComplexKit, Kit
from complextorch_fast.nn import functional as F
from complextorch_fast.runtime.layout import channels_last

LAYERS = ((16, 9, 2), (32, 5, 2), (32, 3, 1), (32, 3, 1))
"""Width, kernel and stride."""


class WhiteningKit(ComplexKit):
    """Whitens each channel, and pools the moduli, which no phase of a feature changes."""

    def norm(self, channels: int, relu: bool = True) -> torch.nn.Module:
        return nn.BatchNormCReLU1d(channels) if relu else nn.BatchNorm1d(channels)

    def pool(self, features: Tensor) -> Tensor:
        return F.mod(features).mean(-1)


class Compact(Classifier):
    def __init__(self, kit: Kit, num_classes: int) -> None:
        super().__init__()
        layers, width = [], kit.input_channels
        for channels, kernel, stride in LAYERS:
            layers += [kit.conv(width, width := kit.width(channels), kernel, stride), kit.norm(width)]
        self.kit, self.first, self.body = kit, layers[0], torch.nn.Sequential(*layers[1:])
        self.head = torch.nn.Sequential(torch.nn.BatchNorm1d(width), torch.nn.Linear(width, num_classes))

    def logits(self, frames: Tensor) -> Tensor:
        return self.head(self.kit.pool(self.body(channels_last(self.first(self.kit.enter(frames))))))
