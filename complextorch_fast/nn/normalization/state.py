"""The state that the norms share: a 2x2 weight with a bias, and running statistics."""

import math
from collections.abc import Container, Sequence

import torch
from torch import Tensor, nn

from complextorch_fast.nn.module import Module, complex_dtype
from complextorch_fast.runtime.checks import require_complex

Device = torch.device | str | int | None


class AffineNorm(Module):
    """``weight`` is (2, 2, *shape) and starts at ``I / sqrt(2)``, for unit power; ``bias`` is (2, *shape)."""

    weight: nn.Parameter | None
    bias: nn.Parameter | None
    _holds_kernels = False

    def __init__(
        self,
        shape: Sequence[int],
        eps: float,
        weight: bool,
        bias: bool,
        device: Device,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.eps = eps
        for name, wanted, leading in (("weight", weight, (2, 2)), ("bias", weight and bias, (2,))):
            values = (
                torch.empty((*leading, *shape), device=device, dtype=real_dtype(dtype)) if wanted else None
            )
            self.register_parameter(name, None if values is None else nn.Parameter(values))
        AffineNorm.reset_parameters(self)

    def reset_parameters(self) -> None:
        if self.weight is not None:
            _fill_diagonal(self.weight, math.sqrt(0.5))
        if self.bias is not None:
            nn.init.zeros_(self.bias)


class TrackingNorm(AffineNorm):
    """``running_mean`` is (2, C); ``running_var`` is (2, 2, C) and holds ``V + eps I``."""

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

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
        super().__init__((num_features,), eps, affine, True, device, dtype)
        self.num_features = num_features
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        buffers = {
            "running_mean": ((2, num_features), real_dtype(dtype)),
            "running_var": ((2, 2, num_features), real_dtype(dtype)),
            "num_batches_tracked": ((), torch.long),
        }
        for name, (shape, kind) in buffers.items():
            self.register_buffer(
                name, torch.empty(shape, device=device, dtype=kind) if track_running_stats else None
            )
        self.reset_running_stats()

    def reset_running_stats(self) -> None:
        if (
            self.running_mean is not None
            and self.running_var is not None
            and self.num_batches_tracked is not None
        ):
            self.running_mean.zero_()
            _fill_diagonal(self.running_var, 1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"track_running_stats={self.track_running_stats}"
        )

    def _arguments(
        self,
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None, bool, float, float]:
        """What follows the input in a call of the functional."""
        mean, var = (self.running_mean, self.running_var) if reads_statistics(self) else (None, None)
        return mean, var, self.weight, self.bias, self.training or mean is None, next_momentum(self), self.eps


Tracker = TrackingNorm | nn.modules.batchnorm._BatchNorm


def reads_statistics(norm: Tracker) -> bool:
    """As in torch, switching ``track_running_stats`` off freezes the statistics for eval mode."""
    return norm.track_running_stats or not norm.training


def next_momentum(norm: Tracker) -> float:
    """The next batch's share of the running statistics. A momentum of None gives all batches the same."""
    if norm.momentum is not None:
        return norm.momentum
    seen = norm.num_batches_tracked
    return 1 / (float(seen) + 1) if norm.training and seen is not None else 0.0


def count_batch(norm: Tracker) -> None:
    if norm.training and norm.track_running_stats and (seen := norm.num_batches_tracked) is not None:
        seen.add_(1)


def check_input(input: Tensor, ranks: Container[int], form: str, channels: int, axis: int = 1) -> None:
    require_complex("input", input)
    if input.dim() not in ranks:
        raise ValueError(f"input must have shape {form}, but got {tuple(input.shape)}")
    if input.shape[axis] != channels:
        raise RuntimeError(f"input must have {channels} channels, but has shape {tuple(input.shape)}")


def real_dtype(dtype: torch.dtype | None) -> torch.dtype:
    return complex_dtype(dtype).to_real()


@torch.no_grad()
def _fill_diagonal(matrices: Tensor, value: float) -> None:
    matrices.zero_().diagonal().fill_(value)
