"""Batch norm that treats the real and imaginary parts as unrelated."""

import torch
from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.module import Module
from complextorch_fast.nn.normalization.batch import FORMS
from complextorch_fast.nn.normalization.state import (
    Device,
    check_input,
    count_batch,
    next_momentum,
    reads_statistics,
    real_dtype,
)
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.views import real_view

STATISTICS = ("running_mean", "running_var")
# Up to this size, a call for each part costs less than pairing their state.
LARGEST_UNPAIRED = 2**15


# torch's own would become complex under .to(torch.complex128).
class _RealNorm1d(Module, nn.BatchNorm1d): ...


class _RealNorm2d(Module, nn.BatchNorm2d): ...


class _RealNorm3d(Module, nn.BatchNorm3d): ...


REAL_NORMS = {1: _RealNorm1d, 2: _RealNorm2d, 3: _RealNorm3d}
TORCH_NORMS = {1: nn.BatchNorm1d, 2: nn.BatchNorm2d, 3: nn.BatchNorm3d}


class _NaiveBatchNorm(Module):
    """``bn_r`` and ``bn_i`` hold the state of each part, and one real batch norm runs both."""

    _spatial_axes: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_features = num_features
        arguments = (num_features, eps, momentum, affine, track_running_stats, device, real_dtype(dtype))
        self.bn_r = REAL_NORMS[self._spatial_axes](*arguments)
        self.bn_i = REAL_NORMS[self._spatial_axes](*arguments)

    def forward(self, input: Tensor) -> Tensor:
        real, imaginary = parts = self.bn_r, self.bn_i
        plain = REAL_NORMS[self._spatial_axes], TORCH_NORMS[self._spatial_axes]
        if not all(type(part) in plain for part in parts) or _settings(real) != _settings(imaginary):
            # One was replaced or set up apart, as by torch's SyncBatchNorm converter.
            return torch.complex(real(input.real), imaginary(input.imag))

        check_input(input, *FORMS[self._spatial_axes], real.num_features)
        if is_tiny(input, LARGEST_UNPAIRED) and input.is_contiguous() and _only_infers(real, input):
            x, y = real_view(input).unbind(-1)
            return torch.complex(real(x), imaginary(y)).contiguous()
        mean, var = (self._paired(name) if reads_statistics(real) else None for name in STATISTICS)
        training = real.training or mean is None
        weight, bias = self._paired("weight"), self._paired("bias")
        output = F.naive_batch_norm(input, mean, var, weight, bias, training, next_momentum(real), real.eps)
        if training and mean is not None and var is not None and input.numel():
            for part, *statistics in zip(parts, mean.unbind(1), var.unbind(1), strict=True):
                for name, values in zip(STATISTICS, statistics, strict=True):
                    getattr(part, name).copy_(values)
                count_batch(part)
        return output

    def _paired(self, name: str) -> Tensor | None:
        real, imaginary = getattr(self.bn_r, name), getattr(self.bn_i, name)
        return None if real is None else torch.stack([real, imaginary], dim=1)


def _only_infers(part: nn.modules.batchnorm._BatchNorm, input: Tensor) -> bool:
    mean = part.running_mean
    if part.training or torch.is_grad_enabled():
        return False
    return mean is not None and mean.is_cpu and mean.dtype == input.dtype.to_real()


def _settings(part: nn.modules.batchnorm._BatchNorm) -> tuple[object, ...]:
    return part.training, part.eps, part.momentum, part.affine, part.track_running_stats


class NaiveBatchNorm1d(_NaiveBatchNorm):
    """``batch_norm(x) + j batch_norm(y)`` of (N, C) or (N, C, L)."""

    _spatial_axes = 1


class NaiveBatchNorm2d(_NaiveBatchNorm):
    """``batch_norm(x) + j batch_norm(y)`` of (N, C, H, W)."""

    _spatial_axes = 2


class NaiveBatchNorm3d(_NaiveBatchNorm):
    """``batch_norm(x) + j batch_norm(y)`` of (N, C, D, H, W)."""

    _spatial_axes = 3
