"""A small complex classifier of I/Q frames."""

import torch
from torch import Tensor

from complextorch_fast import nn
from complextorch_fast.runtime.layout import channels_last


class Classifier(torch.nn.Module):
    """Four blocks of Conv1d, BatchNorm1d and CReLU, then a real head on each channel's mean modulus.

    Takes complex frames (batch, samples) of any length, and gives real logits (batch, classes).
    """

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.stem = _block(1, 16, kernel_size=7, stride=1)
        self.body = torch.nn.Sequential(
            _block(16, 32, kernel_size=5, stride=2),
            _block(32, 32, kernel_size=5, stride=2),
            _block(32, 32, kernel_size=5, stride=1),
        )
        self.head = torch.nn.Sequential(torch.nn.BatchNorm1d(32), torch.nn.Linear(32, num_classes))

    def forward(self, frames: Tensor) -> Tensor:
        features = self.body(channels_last(self.stem(frames.unflatten(1, (1, -1)))))
        return self.head(features.abs().mean(-1))


def _block(in_channels: int, out_channels: int, kernel_size: int, stride: int) -> torch.nn.Module:
    return torch.nn.Sequential(
        nn.Conv1d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False),
        nn.BatchNorm1d(out_channels),
        nn.CReLU(),
    )
