"""Masks: layers that keep each phase and bring each modulus ``r = |z|`` between 0 and 1."""

from torch import Tensor, nn

from complextorch_fast.nn import functional as F

__all__ = ["ComplexRatioMask", "MagMinMaxNorm"]


class ComplexRatioMask(nn.Module):
    """``sigmoid(r) z / r``, and 0 where z is."""

    def forward(self, input: Tensor) -> Tensor:
        return F.ratio_mask(input)


class MagMinMaxNorm(nn.Module):
    """``(r - min r) / (max r - min r) z / r`` along ``dim``. None spans the whole tensor, batch included."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return F.mag_min_max_norm(input, self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"
