"""Softmax layers. Each takes an optional ``mask`` with its input; see :func:`functional.softmax`."""

from torch import Tensor, nn

from complextorch_fast.nn import functional as F

__all__ = ["CVSoftMax", "MagSoftMax", "PhaseSoftMax"]


class _SoftMax(nn.Module):
    def __init__(self, dim: int | None = -1) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class CVSoftMax(_SoftMax):
    """Softmax of each part: ``softmax(x) + j softmax(y)``."""

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        return F.softmax(input, self.dim, "split", mask)


class PhaseSoftMax(_SoftMax):
    """Softmax of the moduli, with each phase kept: ``softmax(|z|) * z / |z|``, and 0 where z is 0."""

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        return F.softmax(input, self.dim, "phase", mask)


class MagSoftMax(_SoftMax):
    """Softmax of the moduli, as a real tensor: ``softmax(|z|)``."""

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        return F.softmax(input, self.dim, "magnitude", mask)
