"""Arithmetic on many 2x2 matrices at once, stored as (row, column, *four axes that say which)."""

import torch
from torch import Tensor

from complextorch_fast.ops.norm.tape import Tape

# float64 sums cannot resolve a smaller ratio of eigenvalues, and float32 data does not hold one.
# csrc/norm/whitening.cuh has the same floor.
SMALLEST_EIGENVALUE_RATIO = 2.0**-48


def inverse_root(
    tape: Tape,
    covariance: Tensor,
    rounded_to: torch.dtype | None = None,
    out: Tensor | None = None,
    per_root_trace: Tensor | None = None,
) -> Tensor:
    """``V^(-1/2)`` in closed form. ``1 / trace(V^(1/2))`` goes to ``per_root_trace``.

    Rounding can leave a covariance singular or indefinite, so its determinant is held above the noise.
    """
    xx, xy, _, yy = covariance.flatten(0, 1).unbind()
    zero = covariance.new_zeros(())
    trace, diagonal = tape(torch.add, xx, yy), tape(torch.mul, xx, yy)
    floor = tape(torch.addcmul, zero, trace, trace, value=SMALLEST_EIGENVALUE_RATIO)
    if rounded_to is not None:
        floor = tape(torch.add, floor, diagonal, alpha=torch.finfo(rounded_to).eps)
    determinant = tape(torch.maximum, tape(torch.addcmul, diagonal, xy, xy, value=-1), floor)
    per_root = tape(torch.rsqrt, determinant)
    shifted = tape(torch.addcmul, trace, determinant, per_root)
    square = tape(torch.addcmul, shifted, determinant, per_root)
    scale = tape(torch.mul, per_root, tape(torch.rsqrt, square, out=per_root_trace))
    minus_adjugate = tape(torch.addcmul, covariance, identity(tape.device), shifted, value=-1)
    return tape(torch.addcmul, zero, minus_adjugate, scale, value=-1, out=out)


def product(tape: Tape, left: Tensor, right: Tensor) -> Tensor:
    """``left @ right``, where ``left`` has any number of rows."""
    (first, second), (top, bottom) = left.unsqueeze(2).unbind(1), right.unbind()
    result = tape(torch.mul, first, top)
    tape.do(result.addcmul_, second, bottom)
    return result


def symmetric(entries: Tensor) -> Tensor:
    """Three entries xx, xy and yy as a matrix, whose two halves share xy."""
    return entries.unfold(0, 2, 1).movedim(-1, 1)


def identity(device: torch.device) -> Tensor:
    return torch.eye(2, dtype=torch.float64, device=device).view(2, 2, 1, 1, 1, 1)
