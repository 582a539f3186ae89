"""Dropout layers."""

from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.ops.dropout.functional import require_probability

__all__ = ["Dropout", "Dropout1d", "Dropout2d", "Dropout3d"]


class _Dropout(nn.Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        require_probability(p)
        self.p = p
        self.inplace = inplace

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_Dropout):
    """``dropout(x) + j dropout(y)``. ``shared_mask=True`` drops both parts together, keeping the phase."""

    def __init__(self, p: float = 0.5, inplace: bool = False, shared_mask: bool = False) -> None:
        super().__init__(p, inplace)
        self.shared_mask = shared_mask

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace, self.shared_mask)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, shared_mask={self.shared_mask}"


class Dropout1d(_Dropout):
    """Zeroes each channel of (N, C, L) with probability ``p``, and divides the rest by ``1 - p``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """:class:`Dropout1d` for (N, C, H, W)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_Dropout):
    """:class:`Dropout1d` for (N, C, D, H, W)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.inplace)
