"""The polar form of a slab, exact at zero and at every modulus."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.activation.scratch import Scratch
from complextorch_fast.ops.softmax.polar import RANGES, has_tiny_parts, polar


class Moduli(NamedTuple):
    """``z = r * scaled / length``, where ``length`` is never 0."""

    r: Tensor
    scaled: Tensor
    length: Tensor
    zero: Tensor | None = None
    """1 where z is 0 and 0 elsewhere, or None if it never is."""
    extreme: bool = False
    """Some moduli may be too small to divide by."""

    def unit(self, out: Tensor, scratch: Scratch) -> Tensor:
        """``z / r``, and 0 where z is. It leaves ``1 / length`` in ``scratch.real``."""
        return out.copy_(torch.reciprocal(self.length, out=scratch.real)).mul_(self.scaled)


def moduli(z: Tensor, scratch: Scratch) -> Moduli:
    """This overwrites ``scratch.first``, and its result may live in ``scratch.length``."""
    if z.is_cpu:  # Elsewhere, looking at a value would stall the device.
        least, most, _ = RANGES[z.dtype]
        parts = torch.view_as_real(z)
        squares = scratch.dot(parts, parts, scratch.length)
        smallest, largest = squares.aminmax()
        if largest.item() <= most**2:
            if smallest.item() >= least**2:
                return Moduli(squares.sqrt_(), z, squares)
            if not has_tiny_parts(z, least, scratch.first):
                zero = flags(torch.eq, squares, 0)
                length = squares.add_(zero).sqrt_()
                return Moduli(length - zero, z, length, zero)
    found, is_zero = polar(z, scratch.first), z == 0
    r = found.modulus.masked_fill(is_zero, 0)
    return Moduli(r, found.scaled, found.length, is_zero.to(r.dtype), extreme=True)


def flags(compare: Callable[..., Tensor], values: Tensor, other: Tensor | float) -> Tensor:
    """A comparison as ones and zeros. On the CPU, booleans are several times slower to make and to use."""
    return compare(values, other, out=torch.empty_like(values))
