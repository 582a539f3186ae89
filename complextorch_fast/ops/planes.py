"""A complex tensor as dense real planes, Cartesian or polar, for layers that are real formulas of them.

On the CPU real planes get vectorised arithmetic, which interleaved parts, ``abs`` and ``angle`` do not.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import polar_form, precise
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.layout import dense, empty
from complextorch_fast.runtime.modes import is_onnx_export, is_traced, is_transformed
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.precision import real_dtype
from complextorch_fast.runtime.views import as_real


class Phasor(NamedTuple):
    """``z = modulus * (cos + j sin)``. At zero all three are 0, and pass no gradient."""

    modulus: Tensor
    cos: Tensor
    sin: Tensor

    def cross(self, other: "Phasor") -> Tensor:
        """The sine of the angle from ``other``."""
        return (self.sin * other.cos).add_(-self.cos * other.sin)

    def dot(self, other: "Phasor") -> Tensor:
        """The cosine of the angle from ``other``."""
        return torch.addcmul(self.cos * other.cos, self.sin, other.sin)


def is_zero(plane: Tensor) -> Tensor:
    """1 where ``plane`` is 0, else 0, in its dtype: on the CPU boolean masks are slow to apply."""
    return (plane == 0).to(plane.dtype) if is_transformed() else plane.detach().clone().eq_(0)


def add_product(total: Tensor, a: Tensor, b: Tensor, sign: int = 1) -> Tensor:
    """``total + sign a b``, in place unless ``vmap`` could refuse that."""
    return total.addcmul(a, b, value=sign) if is_transformed() else total.addcmul_(a, b, value=sign)


def angle(cos: Tensor, sin: Tensor) -> Tensor:
    """The angle of a unit vector, and 0 for a zero one."""
    return torch.atan2(sin, cos + is_zero(cos).mul_(is_zero(sin)))


def moduli(input: Tensor, last: bool) -> Tensor:
    """``|input|`` with no gradient: channels-last if ``last``, else contiguous."""
    if is_onnx_export():
        return polar_form(as_real(input))[0]
    input = input.detach()
    if not input.is_cpu or is_tiny(input) or is_traced() or is_transformed():
        return dense(input.abs(), last)
    real, imag = (empty(part, part.shape, last).copy_(part) for part in as_real(input).unbind(-1))
    return real.hypot_(imag)


def parts(input: Tensor) -> tuple[Tensor, ...]:
    """The real and imaginary parts."""
    return as_real(input).unbind(-1) if is_tiny(input, 2**14) else _parts(input)


def copied_parts(input: Tensor) -> tuple[Tensor, Tensor]:
    """Dense copies, to be written to. The gradient of ``.real`` and ``.imag`` would take five passes."""
    return _parts(input)


def phasor(input: Tensor) -> Phasor:
    """Safe at any modulus. A gradient too large for the dtype, as near a subnormal modulus, saturates."""
    return Phasor(*_phasor(input))


def polar(input: Tensor) -> tuple[Tensor, Tensor]:
    """The modulus and the phase, as safe as :func:`phasor`. The phase of a zero means nothing."""
    return _polar(input)


def real_like(like: Tensor) -> Tensor:
    """An uninitialised real tensor of the same shape, layout and precision."""
    return torch.empty_like(like, dtype=real_dtype(like))


def _planes(input: Tensor) -> tuple[Tensor, Tensor]:
    real, imag = torch.view_as_real(input).unbind(-1)
    return real_like(input).copy_(real), real_like(input).copy_(imag)


@Operator
def _parts(input: Complex) -> tuple[Tensor, Tensor]:
    return _planes(input)


@_parts.fake
def _(input: Complex) -> tuple[Tensor, Tensor]:
    return real_like(input), real_like(input)


_parts.formula(lambda input: tuple(part.clone() for part in input.unbind(-1)))


@_parts.gradient(differentiable=2)
def _(call: Call, real: Tensor | None, imag: Tensor | None) -> Gradients:
    return {"input": torch.complex(*_with_zeros(real, imag))}


@Operator
def _phasor(input: Complex) -> tuple[Tensor, Tensor, Tensor]:
    real, imag = _planes(input)
    modulus = torch.hypot(real, imag, out=real_like(input))
    divisor = _or_one(modulus)
    return modulus, real.div_(divisor), imag.div_(divisor)


@_phasor.fake
def _(input: Complex) -> tuple[Tensor, Tensor, Tensor]:
    return real_like(input), real_like(input), real_like(input)


@_phasor.formula
def _(input: Tensor) -> tuple[Tensor, ...]:
    return tuple(plane.to(input.dtype) for plane in polar_form(precise(input)))


@_phasor.gradient(keep=(0, 1, 2), differentiable=3)
def _(call: Call, *grads: Tensor | None) -> Gradients:
    modulus, cos, sin = (call.outputs[index] for index in range(3))
    outward, grad_cos, grad_sin = _with_zeros(*grads)
    turning = add_product(cos * grad_sin, sin, grad_cos, -1)
    return {"input": _cartesian(cos, sin, outward, turning.div_(_or_one(modulus)))}


@Operator
def _polar(input: Complex) -> tuple[Tensor, Tensor]:
    real, imag = _planes(input)
    return torch.hypot(real, imag, out=real_like(input)), imag.atan2_(real)


@_polar.fake
def _(input: Complex) -> tuple[Tensor, Tensor]:
    return real_like(input), real_like(input)


@_polar.formula
def _(input: Tensor) -> tuple[Tensor, Tensor]:
    modulus, cos, sin = polar_form(precise(input))
    return modulus.to(input.dtype), angle(cos, sin).to(input.dtype)


@_polar.gradient(keep=("input", 0), differentiable=2)
def _(call: Call, *grads: Tensor | None) -> Gradients:
    outward, turning = _with_zeros(*grads)
    divisor = _or_one(call.outputs[0])
    cos, sin = (part / divisor for part in as_real(call.input).unbind(-1))
    return {"input": _cartesian(cos, sin, outward, turning / divisor)}


def _or_one(modulus: Tensor) -> Tensor:
    return is_zero(modulus).add_(modulus)


def _cartesian(cos: Tensor, sin: Tensor, outward: Tensor, around: Tensor) -> Tensor:
    """A gradient from its parts along the radius and the circle. The second is overwritten."""
    most = torch.finfo(cos.dtype).max / 2
    outward = outward.clamp(-most, most)
    around = around.clamp(-most, most) if is_transformed() else around.clamp_(-most, most)
    real = add_product(cos * outward, sin, around, -1)
    imag = sin * outward if torch.is_grad_enabled() or not outward.dim() else outward.mul_(sin)
    return torch.complex(real, add_product(imag, cos, around))


def _with_zeros(*grads: Tensor | None) -> list[Tensor]:
    given = next(grad for grad in grads if grad is not None)
    return [given.new_zeros(()) if grad is None else grad for grad in grads]
