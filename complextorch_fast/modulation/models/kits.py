"""The three ways to build a deep network: each family asks a kit for its layers.

Features are channels-last. A norm is ``relu(batch_norm(input) + residual)``.
"""

import math

import torch
from torch import Tensor

from complextorch_fast import nn
from complextorch_fast.modulation.models.shared_norm import SharedBatchNorm
from complextorch_fast.nn import functional as F
from complextorch_fast.nn.module import Module


class RealNorm(torch.nn.BatchNorm2d):
    def __init__(self, channels: int, relu: bool = True) -> None:
        super().__init__(channels)
        self.relu = relu

    def forward(self, input: Tensor, residual: Tensor | None = None) -> Tensor:
        output = super().forward(input)
        if residual is not None:
            output += residual
        return output.relu_() if self.relu else output


class RealShortcut(Module, torch.nn.Conv1d):
    """A 1x1 convolution of complex features by real weights."""

    def forward(self, input: Tensor) -> Tensor:
        return F.conv1d(input, self.weight)


class Kit:
    """The paper's real variants: one real kernel runs over I and over Q, as two frames of the batch."""

    input_channels = 1

    def width(self, channels: int) -> int:
        return channels

    def enter(self, frames: Tensor) -> Tensor:
        return torch.view_as_real(frames).mT.reshape(2 * len(frames), 1, 1, frames.shape[1])

    def conv(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> torch.nn.Module:
        # torch has channels-last kernels from two spatial axes on.
        conv = torch.nn.Conv2d(inputs, outputs, (1, kernel), (1, stride), (0, kernel // 2), bias=False)
        return conv.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def shortcut(self, inputs: int, outputs: int) -> torch.nn.Module:
        return self.conv(inputs, outputs, 1)

    def norm(self, channels: int, relu: bool = True) -> torch.nn.Module:
        return RealNorm(channels, relu)

    def pool(self, features: Tensor) -> Tensor:
        """The real mean of each frame's channels, over time and over I and Q."""
        return features.mean((2, 3)).unflatten(0, (len(features) // 2, 2)).mean(1)


class IQKit(Kit):
    """The fair real control: I and Q are two channels, and it is as large as the complex variant."""

    input_channels = 2

    def __init__(self, widening: float = math.sqrt(2)) -> None:
        self._widening = widening

    def width(self, channels: int) -> int:
        return round(channels * self._widening)

    def enter(self, frames: Tensor) -> Tensor:
        return torch.view_as_real(frames)[:, None].movedim(-1, 1)

    def pool(self, features: Tensor) -> Tensor:
        return features.mean((2, 3))


class ComplexKit(Kit):
    def enter(self, frames: Tensor) -> Tensor:
        return frames.unflatten(1, (1, -1))

    def conv(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> torch.nn.Module:
        return nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False)

    def shortcut(self, inputs: int, outputs: int) -> torch.nn.Module:
        return RealShortcut(inputs, outputs, 1, bias=False)

    def norm(self, channels: int, relu: bool = True) -> torch.nn.Module:
        return SharedBatchNorm(channels, relu)

    def pool(self, features: Tensor) -> Tensor:
        return torch.view_as_real(features.mT).mean(1).mean(-1)
