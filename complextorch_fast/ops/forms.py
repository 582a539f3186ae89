"""Complex products out of real ones: the real block form, and Gauss's three products."""

import torch
from torch import Tensor


def write_block_rows(weight: Tensor, first: Tensor, second: Tensor) -> None:
    """Write the rows of ``[[a, -b], [b, a]]``, for ``weight`` = a + jb, each as one complex number."""
    first.copy_(weight.conj())
    torch.mul(first, 1j, out=second)


def fold_block_rows(first: Tensor, second: Tensor) -> Tensor:
    """The gradient of a weight from those of its two block rows."""
    return torch.sub(first, second, alpha=1j).conj_physical_()


def write_planes(tensor: Tensor, planes: Tensor) -> Tensor:
    """Write the real part, the imaginary part and their sum along the first axis of ``planes``."""
    real, imag, total = planes
    real.copy_(tensor.real)
    imag.copy_(tensor.imag)
    torch.add(real, imag, out=total)
    return planes


def combine_planes(reals: Tensor, imags: Tensor, totals: Tensor, out: Tensor | None = None) -> Tensor:
    """A complex product from the products of its operands' planes, which are overwritten."""
    if reals.element_size() < 4:
        reals, imags, totals = reals.float(), imags.float(), totals.float()
    totals.sub_(reals).sub_(imags)
    return torch.complex(reals.sub_(imags), totals, out=out)
