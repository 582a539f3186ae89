"""Norms that take their moments from each sample alone."""

import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.normalization.state import (
    AffineNorm,
    Device,
    TrackingNorm,
    check_input,
    count_batch,
)


class _TrailingNorm(AffineNorm):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        shape = tuple(normalized_shape) if isinstance(normalized_shape, Sequence) else (normalized_shape,)
        super().__init__(shape, eps, elementwise_affine, bias, device, dtype)
        self.normalized_shape = shape
        self.elementwise_affine = elementwise_affine

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"


class LayerNorm(_TrailingNorm):
    """``G (V + eps I)^(-1/2) (z - mean) + b``, with the moments of each sample's trailing axes.

    Given a ``residual``, it normalises ``input + residual`` in the same op.
    """

    def forward(self, input: Tensor, residual: Tensor | None = None) -> Tensor:
        if residual is None:
            return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)
        return F.add_layer_norm(input, residual, self.normalized_shape, self.weight, self.bias, self.eps)[0]


class RMSNorm(_TrailingNorm):
    """``G z / sqrt(mean(|z|^2) + eps)``, with the mean over each sample's trailing axes."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, False, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(AffineNorm):
    """``G (V + eps I)^(-1/2) (z - mean) + b``, with the moments of each group of channels in each sample."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_groups must divide num_channels, but got {num_groups} and {num_channels}")
        super().__init__((num_channels,), eps, affine, True, device, dtype)
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.affine = affine

    def forward(self, input: Tensor) -> Tensor:
        check_input(input, range(2, sys.maxsize), "(N, C, *spatial)", self.num_channels)
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}"


class _InstanceNorm(TrackingNorm):
    _spatial: str

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        rank, axes = len(self._spatial) + 1, ", ".join(self._spatial)
        check_input(input, (rank, rank + 1), f"(C, {axes}) or (N, C, {axes})", self.num_features, -rank)
        batched = input.dim() > rank
        output = F.instance_norm(input if batched else input.unsqueeze(0), *self._arguments())
        if input.numel():
            count_batch(self)
        return output if batched else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """``G (V + eps I)^(-1/2) (z - mean) + b``, with the moments of each row of ([N,] C, L)."""

    _spatial = "L"


class InstanceNorm2d(_InstanceNorm):
    """``G (V + eps I)^(-1/2) (z - mean) + b``, with the moments of each plane of ([N,] C, H, W)."""

    _spatial = "HW"


class InstanceNorm3d(_InstanceNorm):
    """``G (V + eps I)^(-1/2) (z - mean) + b``, with the moments of each volume of ([N,] C, D, H, W)."""

    _spatial = "DHW"
