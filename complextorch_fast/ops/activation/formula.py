"""What an activation supplies to the PyTorch template, and the two shapes that most activations have.

Every method takes the activation's parameters, which broadcast to z, and then its constants.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.ops.activation.moduli import flags, moduli
from complextorch_fast.ops.activation.scratch import Scratch
from complextorch_fast.ops.formulas import paired, polar_form
from complextorch_fast.ops.shortcuts import LEAST_TAME, tame_divisor
from complextorch_fast.runtime.modes import is_onnx_export

Terms = Callable[[], Sequence[Tensor]]
"""Gives each element's share of each parameter's gradient. It is called only if those are wanted."""


class Formula(abc.ABC):
    real_output = False
    few = 2**15
    """Up to this many elements on the CPU, autograd on the shortcut is done sooner than the template."""

    @abc.abstractmethod
    def on_pairs(self, pairs: Tensor, *args: Any) -> Tensor:
        """The op's formula, on the real view."""

    @abc.abstractmethod
    def shortcut(self, z: Tensor, *args: Any) -> Tensor | None:
        """The fewest torch calls, for a small input; None if they may be wrong for these values."""

    @abc.abstractmethod
    def forward(self, z: Tensor, out: Tensor, scratch: Scratch, *args: Any) -> None: ...

    @abc.abstractmethod
    def backward(
        self, z: Tensor, grad: Tensor, out: Tensor, scratch: Scratch, *args: Any
    ) -> Terms | None: ...


class OfModulus(Formula):
    """A formula that is written with ``r = |z|``."""

    @abc.abstractmethod
    def of_modulus(self, z: Tensor, r: Tensor, divisor: Tensor, *args: Any) -> Tensor:
        """``divisor`` is ``r`` itself unless there are zeros; see :func:`tame_divisor`."""

    def shortcut(self, z: Tensor, *args: Any) -> Tensor | None:
        divisor = tame_divisor(r := z.abs())
        return None if divisor is None else self.of_modulus(z, r, divisor, *args)


class Polar(OfModulus):
    """``f(r) z / r``. At zero the value is 0, and the gradient is ``f'(0)`` if ``f(0)`` is 0, else 0."""

    def has_slope_at_zero(self, *args: Any) -> bool:
        """False makes the gradient at zero 0, whatever ``f`` does, and saves some passes."""
        return True

    @abc.abstractmethod
    def modulus(self, r: Tensor, *args: Any) -> Tensor:
        """``f``, as a new tensor, by ops that autograd can follow."""

    @abc.abstractmethod
    def slope(self, r: Tensor, f: Tensor, *args: Any) -> Tensor: ...

    def partials(self, r: Tensor, f: Tensor, slope: Tensor, *args: Any) -> Sequence[Tensor]:
        """The derivative of ``f`` by each parameter."""
        return ()

    def slope_at_zero(self, *args: Any) -> Tensor | float:
        return 0.0

    def on_pairs(self, pairs: Tensor, *args: Any) -> Tensor:
        r, cos, sin = polar_form(pairs)
        f = self.modulus(r, *args)
        output = paired(f * cos, f * sin)
        if is_onnx_export():
            return output
        return output + pairs * ((r == 0).to(r.dtype) * self.slope_at_zero(*args)).detach()[..., None]

    def of_modulus(self, z: Tensor, r: Tensor, divisor: Tensor, *args: Any) -> Tensor:
        return z * (self.modulus(r, *args) / divisor)

    def forward(self, z: Tensor, out: Tensor, scratch: Scratch, *args: Any) -> None:
        found = moduli(z, scratch)
        f = self.modulus(found.r, *args)
        if found.extreme:
            found.unit(out, scratch).mul_(f)
        else:
            out.copy_(f.div_(found.length)).mul_(z)

    def backward(self, z: Tensor, grad: Tensor, out: Tensor, scratch: Scratch, *args: Any) -> Terms:
        """Turned onto the real axis, the Jacobian is diagonal: ``f'`` along it and ``f / r`` across."""
        found = moduli(z, scratch)
        r, unit = found.r, found.unit(out, scratch)
        f = self.modulus(r, *args)
        slope = self.slope(r, f, *args)
        turned = torch.conj_physical(unit, out=scratch.first).mul_(grad)
        if found.extreme:
            stretched = torch.complex(slope * turned.real, _across(r, f, slope, turned.imag))
        else:
            stretched = torch.complex(slope, scratch.real.mul_(f), out=scratch.second)
            torch.view_as_real(stretched).mul_(scratch.pairs)
        unit.mul_(stretched)
        if found.zero is not None and self.has_slope_at_zero(*args):
            out.addcmul_(grad, found.zero.mul_(flags(torch.eq, f, 0)).mul_(slope))
        return lambda: [each * turned.real for each in self.partials(r, f, slope, *args)]


def _across(r: Tensor, f: Tensor, slope: Tensor, grad: Tensor) -> Tensor:
    """``grad f / r``. Where that is too large for the dtype, as beside a jump, it saturates."""
    limits = torch.finfo(r.dtype)
    across = torch.where(r < 1, grad * f / r, grad * (f / r)).clamp_(-limits.max / 2, limits.max / 2)
    # A subnormal has too few digits to divide by, and a smooth f is straight there.
    straight = (r < limits.tiny) & (f.abs() < limits.tiny**0.5)
    return torch.where(straight | (r == 0), grad * slope, across)


class SmoothPolar(Polar):
    """A polar formula for which ``f(r) / r`` has reached its limit, 1, by the least tame modulus."""

    def slope_at_zero(self) -> float:
        return 1.0

    def of_modulus(self, z: Tensor, r: Tensor, divisor: Tensor, *args: Any) -> Tensor:
        if divisor is not r:
            r = torch.threshold(r, 0, LEAST_TAME)
        return z * (self.modulus(r, *args) / r)


class Gate(Formula):
    """``z`` times a real factor that is constant on regions of the plane."""

    few = 2**17

    @abc.abstractmethod
    def factor(self, z: Tensor, *args: Any) -> Tensor: ...

    def shortcut(self, z: Tensor, *args: Any) -> Tensor:
        return z * self.factor(z.detach(), *args)

    def forward(self, z: Tensor, out: Tensor, scratch: Scratch, *args: Any) -> None:
        self.backward(z, z, out, scratch, *args)

    def backward(self, z: Tensor, grad: Tensor, out: Tensor, scratch: Scratch, *args: Any) -> None:
        out.copy_(self.factor(z, *args)).mul_(grad)
