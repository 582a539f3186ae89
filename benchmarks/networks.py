"""Three whole networks, written against any library ``nn`` that has complextorch's names."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import ModuleList, Sequential


class RadioNetwork(torch.nn.Module):
    """(batch, 1, samples) to real logits."""

    def __init__(self, nn: Any, widths: tuple[int, ...] = (32, 32, 64, 64), kernel: int = 5) -> None:
        super().__init__()
        self.features = Sequential()
        for inputs, outputs in pairwise((1, *widths)):
            self.features.append(nn.Conv1d(inputs, outputs, kernel, padding=kernel // 2, bias=False))
            self.features.extend([nn.BatchNorm1d(outputs), nn.CReLU(inplace=False)])
        self.pool = nn.AdaptiveAvgPool1d(1)
        self.head = nn.Linear(widths[-1], 11)

    def forward(self, frames: Tensor) -> Tensor:
        return self.head(self.pool(self.features(frames)).flatten(1)).abs()


class UNet(torch.nn.Module):
    """(batch, coils, height, width) to the same shape."""

    def __init__(self, nn: Any, coils: int = 1, widths: tuple[int, ...] = (16, 32, 64)) -> None:
        super().__init__()

        def block(inputs: int, outputs: int, stride: int = 1) -> Sequential:
            return Sequential(
                nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
                nn.BatchNorm2d(outputs),
                nn.CReLU(inplace=False),
                nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
                nn.BatchNorm2d(outputs),
                nn.CReLU(inplace=False),
            )

        levels = list(pairwise(widths))
        self.entry = block(coils, widths[0])
        self.down = ModuleList(block(narrow, wide, 2) for narrow, wide in levels)
        self.up = ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for narrow, wide in reversed(levels))
        self.merge = ModuleList(block(2 * narrow, narrow) for narrow, _ in reversed(levels))
        self.exit = nn.Conv2d(widths[0], coils, 1)

    def forward(self, image: Tensor) -> Tensor:
        skips, z = [], self.entry(image)
        for down in self.down:
            skips.append(z)
            z = down(z)
        for up, merge in zip(self.up, self.merge, strict=True):
            z = merge(torch.cat([up(z), skips.pop()], 1))
        return self.exit(z)


def transformer(nn: Any, width: int = 128, heads: int = 4, layers: int = 2) -> Sequential:
    """(batch, length, width) to the same shape."""
    return Sequential(*(nn.TransformerEncoderLayer(width, heads, 2 * width, 0.0) for _ in range(layers)))
