"""When a small CPU input may go to plain torch ops, whose autograd costs less than any written in Python."""

import torch
from torch import Tensor

from complextorch_fast.runtime.operator import may_be_skipped

# Up to this many elements, the number of calls matters more than their speed.
FEW = 2**11
# Between these moduli, autograd's own gradient of a plain formula neither overflows nor underflows.
LEAST_TAME, MOST_TAME = 2.0**-40, 2.0**40


def is_tiny(tensor: Tensor, most: float = FEW) -> bool:
    """Whether plain torch ops may take the tensor, and look at its values."""
    return may_be_skipped() and tensor.is_cpu and 0 < tensor.numel() <= most


def needs_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


def tame_divisor(r: Tensor) -> Tensor | None:
    """``r``, with infinity for any zeros so that quotients there are 0, or None if it is not tame."""
    smallest, largest = (r.detach() if r.requires_grad else r).aminmax()
    if not largest.item() <= MOST_TAME:
        return None
    if smallest.item() >= LEAST_TAME:
        return r
    divisor = torch.threshold(r, 0, torch.inf)
    return divisor if divisor.detach().amin().item() >= LEAST_TAME else None
