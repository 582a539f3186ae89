"""Complex products out of real ones: the real block form, and Gauss's three products."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from complextorch_fast.runtime import cpu
from complextorch_fast.runtime.paths import AUTO, forced

Parts = tuple[Tensor, Tensor]


def write_block_rows(weight: Tensor, first: Tensor, second: Tensor) -> None:
    """Write the rows of ``[[a, -b], [b, a]]``, for ``weight`` = a + jb, each as one complex number."""
    first.copy_(weight.conj())
    torch.mul(first, 1j, out=second)


def fold_block_rows(first: Tensor, second: Tensor) -> Tensor:
    """The gradient of a weight from those of its two block rows."""
    return torch.sub(first, second, alpha=1j).conj_physical_()


def gauss(
    product: Callable[[Tensor, Tensor], Tensor], a: Parts, b: Parts, out: Tensor | None = None
) -> Tensor:
    """The complex ``product`` of two operands, each given as (real, imaginary), from three real ones."""
    totals = widened(product(a[0] + a[1], b[0] + b[1]))
    reals, imags = (widened(product(*pair)) for pair in zip(a, b, strict=True))
    totals.sub_(reals).sub_(imags)
    return torch.complex(reals.sub_(imags), totals, out=out)


def widened(tensor: Tensor) -> Tensor:
    """A real result in at least single precision."""
    return tensor.float() if tensor.element_size() < 4 else tensor


def emulated(half: torch.dtype | None, *operands: Tensor) -> tuple[torch.dtype | None, Sequence[Tensor]]:
    """The type to multiply in, and the operands. A CPU without ``half`` only rounds to it."""
    if half is None or not operands[0].is_cpu or cpu.multiplies_in(half) or forced.get() != AUTO:
        return half, operands
    return None, [torch.view_as_complex(torch.view_as_real(each).to(half).float()) for each in operands]
