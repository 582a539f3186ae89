"""Moduli and unit vectors from real arithmetic, which on the CPU is faster than ``abs`` and ``sgn``."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.shortcuts import FEW


class _Range(NamedTuple):
    least: float
    most: float
    """The moduli that can be squared, and divided by, as they are."""
    gain: float
    """The power of two that brings any other into that range."""


RANGES = {
    torch.complex64: _Range(2.0**-50, 2.0**50, 2.0**99),
    torch.complex128: _Range(2.0**-400, 2.0**400, 2.0**700),
}


class Polar(NamedTuple):
    """``z = modulus * scaled / length``, where ``scaled = z * gain``. ``length`` is never 0."""

    modulus: Tensor
    scaled: Tensor
    length: Tensor
    gain: Tensor | None
    bound: float
    """No modulus is larger."""


def modulus(z: Tensor, scratch: Tensor) -> tuple[Tensor, float]:
    """The moduli, perhaps in ``scratch``, and a bound on them. One whose square underflows may be 0."""
    if z.numel() > FEW and z.is_cpu:
        longest = _length(z, None, scratch).amax().item()
        if longest <= RANGES[z.dtype].most:
            return scratch, longest
    return z.abs(), math.inf


def polar(z: Tensor, scratch: Tensor) -> Polar:
    """``scratch`` is a complex tensor like ``z``, and is overwritten."""
    least, most, factor = RANGES[z.dtype]
    length = _length(z, scratch)
    if z.is_cpu:  # Elsewhere, looking at a value would stall the device.
        shortest, longest = length.aminmax()
        if (bound := longest.item()) <= most:
            if shortest.item() >= least:
                return Polar(length, z, length, None, bound)
            if not has_tiny_parts(z, least, scratch):
                return Polar(length.clamp_min_(least), z, length, None, bound)
    # 1 below the range, -1 above it, and 0 inside.
    side = length.clamp(least, most).sub_(length).sign_()
    gain = side.mul_(math.log2(factor)).exp2_()
    scaled = z * gain
    length = _length(scaled, scratch)
    return Polar(length / gain, scaled, length.clamp_min_(least), gain, math.inf)


def _length(z: Tensor, scratch: Tensor | None, out: Tensor | None = None) -> Tensor:
    if z.numel() <= FEW:
        return z.abs()
    parts = torch.view_as_real(z)
    squares = torch.mul(parts, parts, out=None if scratch is None else torch.view_as_real(scratch))
    return torch.add(*squares.unbind(-1), out=out).sqrt_()


def has_tiny_parts(z: Tensor, least: float, scratch: Tensor) -> bool:
    """Exact zeros, as from padding or a ReLU, are common and need no scaling."""
    parts = torch.view_as_real(z)
    tiny = torch.view_as_real(scratch)
    # In one pass, this keeps the parts between the bounds and zeroes the rest.
    torch.ops.aten.hardtanh_backward.grad_input(parts, parts, -least, least, grad_input=tiny)
    return any(bound.item() for bound in tiny.aminmax())
