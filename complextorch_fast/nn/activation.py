"""Activation layers."""

from torch import Tensor, nn

from complextorch_fast.nn import functional as F

__all__ = ["CReLU"]


class CReLU(nn.Module):
    """ReLU on each part: ``relu(x) + j relu(y)``."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.crelu(input, self.inplace)

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""
