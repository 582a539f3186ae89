"""The paper's two shallow baselines, which differ in their first layer and their padding."""

import torch
from torch import Tensor

from complextorch_fast import nn
from complextorch_fast.modulation.errors import DataError
from complextorch_fast.modulation.models.base import Classifier
from complextorch_fast.nn import functional as F
from complextorch_fast.nn.module import Module

WIDTHS = 256, 80, 256
LONGEST_FRAME = 4096
"""The first linear layer has 20,480 weights for each sample."""


class RealFirstLayer(torch.nn.Conv2d):
    def __init__(self, padding: int) -> None:
        super().__init__(1, WIDTHS[0], (1, 3), padding=(0, padding))

    def forward(self, frames: Tensor) -> Tensor:
        return super().forward(torch.view_as_real(frames).mT[:, None])


class ComplexFirstLayer(Module):
    """Its bias is on the imaginary part alone, as in the authors' model."""

    def __init__(self, padding: int) -> None:
        super().__init__()
        self.padding = padding
        self.weight = nn.Conv1d(1, WIDTHS[0], 3).weight
        self.bias = torch.nn.Parameter(torch.zeros(WIDTHS[0]))

    def forward(self, frames: Tensor) -> Tensor:
        features = F.conv1d(frames[:, None], self.weight, 1j * self.bias, padding=self.padding)
        return torch.view_as_real(features).mT


class Shallow(Classifier):
    """``first_layer`` gives real (batch, channels, 2, time)."""

    def __init__(
        self,
        first_layer: type[RealFirstLayer | ComplexFirstLayer],
        padding: int,
        num_classes: int,
        samples: int,
    ) -> None:
        super().__init__()
        if not 1 <= samples <= LONGEST_FRAME:
            raise DataError(f"a shallow model takes frames of 1 to {LONGEST_FRAME} samples, not {samples}")
        self.samples = samples
        hidden = (
            first_layer(padding),
            torch.nn.Conv2d(WIDTHS[0], WIDTHS[1], (2, 3), padding=(0, padding)),
            torch.nn.Sequential(
                torch.nn.Flatten(), torch.nn.Linear(WIDTHS[1] * (samples + 4 * (padding - 1)), WIDTHS[2])
            ),
        )
        self.layers = torch.nn.Sequential(
            *(part for layer in hidden for part in (layer, torch.nn.ReLU(), torch.nn.Dropout(0.5))),
            torch.nn.Linear(WIDTHS[2], num_classes),
        )

    def logits(self, frames: Tensor) -> Tensor:
        return self.layers(frames)
