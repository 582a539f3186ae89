"""Whitening batch norm."""

import torch
from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.module import Module

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d"]


class _BatchNorm(Module):
    ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        zeros = torch.zeros(2, num_features, device=device, dtype=dtype and dtype.to_real())
        identity = torch.eye(2).to(zeros)[..., None].repeat(1, 1, num_features)
        self.weight = nn.Parameter(identity * 0.5**0.5) if affine else None
        self.bias = nn.Parameter(zeros.clone()) if affine else None
        self.running_mean: Tensor | None
        self.running_var: Tensor | None
        self.num_batches_tracked: Tensor | None
        self.register_buffer("running_mean", zeros if track_running_stats else None)
        self.register_buffer("running_var", identity if track_running_stats else None)
        self.register_buffer(
            "num_batches_tracked", torch.tensor(0, device=device) if track_running_stats else None
        )

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() not in self.ranks:
            raise ValueError(f"input must have {self.ranks} axes, but got {input.dim()}")
        seen = self.num_batches_tracked
        momentum = self.momentum
        if momentum is None:
            momentum = 0.0 if seen is None else 1 / (int(seen) + 1)
        training = self.training or seen is None
        output = F.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, training, momentum, self.eps
        )
        if self.training and seen is not None:
            seen.add_(1)
        return output


class BatchNorm1d(_BatchNorm):
    ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    ranks = (4,)


class BatchNorm3d(_BatchNorm):
    ranks = (5,)
