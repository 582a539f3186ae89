"""Each activation's formula for the PyTorch template. ``kernel_formulas`` has its twin, by the same name."""

# mypy: disable-error-code="override"

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.activation.formula import Formula, Gate, OfModulus, Polar, SmoothPolar, Terms
from complextorch_fast.ops.activation.moduli import flags, moduli
from complextorch_fast.ops.activation.scratch import Scratch
from complextorch_fast.ops.formulas import paired, polar_form, times
from complextorch_fast.ops.shortcuts import FEW, LEAST_TAME, MOST_TAME
from complextorch_fast.runtime.modes import takes_formulas

aten = torch.ops.aten
# The share of the largest number that a stretch's slope may reach, which leaves room for its sums.
STRETCH_HEADROOM = 2.0**-18
# A function that rises faster than this from zero counts as a jump.
STEEPEST = 2.0**30


class PolarTanh(SmoothPolar):
    def modulus(self, r: Tensor) -> Tensor:
        if r.requires_grad or not r.is_cpu or takes_formulas() or r.numel() <= FEW:
            return r.tanh()
        falling = r.mul(-2).expm1_()  # On the CPU, twice as fast as tanh.
        return falling.div_(-2 - falling)

    def slope(self, r: Tensor, f: Tensor) -> Tensor:
        return aten.tanh_backward.default(r.new_ones(()), f)


class PolarSquash(Polar):
    def has_slope_at_zero(self) -> bool:
        return False

    def of_modulus(self, z: Tensor, r: Tensor, divisor: Tensor) -> Tensor:
        return z * (divisor + divisor.reciprocal()).reciprocal()

    def modulus(self, r: Tensor) -> Tensor:
        square = r.clamp_max(2.0**40).pow_(2)
        return square.div_(square + 1)

    def slope(self, r: Tensor, f: Tensor) -> Tensor:
        bottom = torch.addcmul(r.new_ones(()), r, r)
        return r.div(bottom).div_(bottom).mul_(2)


class PolarLog(SmoothPolar):
    def modulus(self, r: Tensor) -> Tensor:
        return r.log1p()

    def slope(self, r: Tensor, f: Tensor) -> Tensor:
        return r.add(1).reciprocal_()


class SigLog(Polar):
    def of_modulus(self, z: Tensor, r: Tensor, divisor: Tensor, knee: float, limit: float) -> Tensor:
        gain = r.add(knee).reciprocal()
        return z * (gain if limit == 1 else gain * limit)

    def slope_at_zero(self, knee: float, limit: float) -> float:
        return limit / knee

    def modulus(self, r: Tensor, knee: float, limit: float) -> Tensor:
        return r.div(r + knee).mul_(limit)

    def slope(self, r: Tensor, f: Tensor, knee: float, limit: float) -> Tensor:
        return r.add(knee).reciprocal_().mul_(knee).square_().mul_(limit / knee)


class RatioMask(Polar):
    few = 2**13

    def has_slope_at_zero(self) -> bool:
        return False

    def modulus(self, r: Tensor) -> Tensor:
        return r.sigmoid()

    def slope(self, r: Tensor, f: Tensor) -> Tensor:
        return torch.addcmul(f, f, f, value=-1)


class ModReLU(Polar):
    def has_slope_at_zero(self, bias: Tensor) -> bool:
        """With a bias of 0 this is the identity. Only on the CPU is it free to look."""
        return not (bias.is_cpu and bias.all())

    def of_modulus(self, z: Tensor, r: Tensor, divisor: Tensor, bias: Tensor) -> Tensor:
        gain = self.modulus(r, bias) / divisor
        if divisor is not r and self.has_slope_at_zero(bias):
            gain = gain + ((r == 0) & (bias == 0))
        return z * gain

    def slope_at_zero(self, bias: Tensor) -> Tensor:
        return bias == 0

    def modulus(self, r: Tensor, bias: Tensor) -> Tensor:
        return r.add(bias).relu_()

    def slope(self, r: Tensor, f: Tensor, bias: Tensor) -> Tensor:
        return flags(torch.ge, r, -bias)

    def partials(self, r: Tensor, f: Tensor, slope: Tensor, bias: Tensor) -> Sequence[Tensor]:
        return (slope,)


class Stretch(Polar):
    """Moduli from ``low`` to ``low + span`` onto 0 to 1."""

    def has_slope_at_zero(self, low: Tensor, span: Tensor) -> bool:
        return False

    def modulus(self, r: Tensor, low: Tensor, span: Tensor) -> Tensor:
        return (r - low) / span

    def slope(self, r: Tensor, f: Tensor, low: Tensor, span: Tensor) -> Tensor:
        return span.reciprocal().clamp_max_(torch.finfo(r.dtype).max * STRETCH_HEADROOM)

    def partials(self, r: Tensor, f: Tensor, slope: Tensor, low: Tensor, span: Tensor) -> Sequence[Tensor]:
        return -slope, f * -slope


class Rescale(Polar):
    """The modulus becomes ``value``, which some function gave for ``max(r, floor)``.

    Under the floor, a value of about the floor's size is that of a line through zero, which is followed.
    """

    def of_modulus(self, z: Tensor, r: Tensor, divisor: Tensor, value: Tensor, floor: float) -> Tensor:
        gain = value / divisor
        return z * (gain if divisor is r else gain + self.slope(r.detach(), r, value.detach(), floor))

    def on_pairs(self, pairs: Tensor, value: Tensor, floor: float) -> Tensor:
        r, cos, sin = polar_form(pairs)
        on_line = (r < floor) & (value.abs() < floor * STEEPEST)
        slope = value.masked_fill(~on_line, 0) / floor
        return torch.where(on_line[..., None], pairs * slope[..., None], paired(value * cos, value * sin))

    def modulus(self, r: Tensor, value: Tensor, floor: float) -> Tensor:
        return value * self._share(r, value, floor)

    def slope(self, r: Tensor, f: Tensor, value: Tensor, floor: float) -> Tensor:
        return self._on_line(r, value, floor).mul_(value).div_(floor)

    def partials(self, r: Tensor, f: Tensor, slope: Tensor, value: Tensor, floor: float) -> Sequence[Tensor]:
        return (self._share(r, value, floor),)

    def _on_line(self, r: Tensor, value: Tensor, floor: float) -> Tensor:
        return flags(torch.lt, r, floor).mul_(flags(torch.lt, value.abs(), floor * STEEPEST))

    def _share(self, r: Tensor, value: Tensor, floor: float) -> Tensor:
        return torch.lerp(r.new_ones(()), r.clamp_max(floor).div_(floor), self._on_line(r, value, floor))


class ZReLU(Gate):
    def on_pairs(self, pairs: Tensor) -> Tensor:
        return pairs * (pairs.amin(-1, keepdim=True) >= 0)

    def factor(self, z: Tensor) -> Tensor:
        return torch.minimum(*torch.view_as_real(z).unbind(-1)).ge_(0)


class ZLeakyReLU(Gate):
    def on_pairs(self, pairs: Tensor, slope: float) -> Tensor:
        return torch.where(pairs.amin(-1, keepdim=True) > 0, pairs, pairs * slope)

    def factor(self, z: Tensor, slope: float) -> Tensor:
        inside = torch.minimum(*torch.view_as_real(z).unbind(-1)).gt_(0)
        return torch.threshold_(inside, 0.5, slope)


class ZAbsReLU(Gate):
    def on_pairs(self, pairs: Tensor, threshold: Tensor) -> Tensor:
        return pairs * (polar_form(pairs)[0] >= threshold)[..., None]

    def factor(self, z: Tensor, threshold: Tensor) -> Tensor:
        if z.numel() <= FEW or not z.is_cpu or not all(map(_can_be_squared, threshold.flatten().tolist())):
            return z.abs().ge_(threshold)
        parts = torch.view_as_real(z)
        return torch.add(*(parts * parts).unbind(-1)).ge_(threshold * threshold.abs())


def _can_be_squared(value: float) -> bool:
    return value <= 0 or LEAST_TAME <= value <= MOST_TAME


class Mod(OfModulus):
    real_output = True
    few = 2**16

    def on_pairs(self, pairs: Tensor) -> Tensor:
        return polar_form(pairs)[0]

    def of_modulus(self, z: Tensor, r: Tensor, divisor: Tensor) -> Tensor:
        return r

    def forward(self, z: Tensor, out: Tensor, scratch: Scratch) -> None:
        scratch.length = out  # Then the copy is mostly of a tensor onto itself, and free.
        out.copy_(moduli(z, scratch).r)

    def backward(self, z: Tensor, grad: Tensor, out: Tensor, scratch: Scratch) -> None:
        found = moduli(z, scratch)
        if found.extreme:
            found.unit(out, scratch).mul_(grad)
        else:
            out.copy_(torch.div(grad, found.length, out=scratch.real)).mul_(z)


class Cardioid(OfModulus):
    few = 2**13

    def on_pairs(self, pairs: Tensor) -> Tensor:
        r, cos, _ = polar_form(pairs)
        return pairs * ((1 + cos) / 2).masked_fill(r == 0, 0)[..., None]

    def of_modulus(self, z: Tensor, r: Tensor, divisor: Tensor) -> Tensor:
        return z * ((z.real + r) / (divisor + divisor))

    def forward(self, z: Tensor, out: Tensor, scratch: Scratch) -> None:
        found = moduli(z, scratch)
        out.copy_(self._gain(found.scaled, found.length)).mul_(z)

    def backward(self, z: Tensor, grad: Tensor, out: Tensor, scratch: Scratch) -> None:
        found = moduli(z, scratch)
        gain, unit = self._gain(found.scaled, found.length), found.unit(scratch.second, scratch)
        if found.zero is not None:
            gain.sub_(found.zero, alpha=0.5)
        turn = scratch.dot(torch.view_as_real(unit), torch.view_as_real(grad), scratch.real).mul_(unit.imag)
        out.copy_(gain).mul_(grad).addcmul_(unit, scratch.first.copy_(turn), value=-0.5j)

    def _gain(self, scaled: Tensor, length: Tensor) -> Tensor:
        return torch.addcdiv(length.new_full((), 0.5), scaled.real, length, value=0.5)


class Sigmoid(Formula):
    """``1 / (1 + exp(z))`` as ``b / (b + w)``, with ``b = sigmoid(-x)`` and ``w = sigmoid(x) exp(jy)``."""

    few = 2**13

    def on_pairs(self, pairs: Tensor) -> Tensor:
        x, y = pairs.unbind(-1)
        a, b = x.sigmoid(), torch.sigmoid(-x)
        real, imag = b + a * y.cos(), a * y.sin()
        return paired(real, -imag) * (b / (real * real + imag * imag))[..., None]

    def shortcut(self, z: Tensor) -> Tensor | None:
        # As long as exp(z) stays far from overflow.
        return 1 / z.exp().add(1) if z.detach().real.amax().item() < 20 else None

    def forward(self, z: Tensor, out: Tensor, scratch: Scratch) -> None:
        b, _, _, real, imag, square = self._pieces(z)
        b.div_(square)
        torch.complex(real.mul_(b), imag.mul_(b).neg_(), out=out)

    def backward(self, z: Tensor, grad: Tensor, out: Tensor, scratch: Scratch) -> None:
        """The conjugate of the derivative is ``-b conj(w) / conj(b + w)^2``."""
        b, a, cos, real, imag, square = self._pieces(z)
        torch.complex(cos.mul_(a).mul_(b).neg_(), imag * b, out=out)
        inverse = torch.complex(real.div_(square), imag.div_(square), out=scratch.first)
        out.mul_(inverse).mul_(inverse).mul_(grad)

    def _pieces(self, z: Tensor) -> tuple[Tensor, ...]:
        x, y = z.real.contiguous(), z.imag.contiguous()
        a, b, cos = x.sigmoid(), x.neg().sigmoid_(), y.cos()
        real, imag = torch.addcmul(b, a, cos), y.sin().mul_(a)
        return b, a, cos, real, imag, real.square().addcmul_(imag, imag)


def prelu_on_pairs(z: Tensor, slopes: Tensor) -> Tensor:
    if z.numel() > FEW // 2 and slopes.dim() == 1 and z.stride(-1) == 1:
        slopes = slopes.expand(z.shape[-1], 2).contiguous()  # Rows of two are too short to vectorise.
    # Unlike torch.prelu, this broadcasts its slopes along the last axis.
    return torch.view_as_complex(aten._prelu_kernel.default(torch.view_as_real(z), slopes))


class PReLU(Formula):
    """Both parts at once, on the real view. ``out`` first holds the slopes, so that every pass is dense."""

    def on_pairs(self, pairs: Tensor, real: Tensor, imag: Tensor) -> Tensor:
        return torch.where(pairs > 0, pairs, pairs * paired(real, imag))

    def shortcut(self, z: Tensor, real: Tensor, imag: Tensor) -> Tensor:
        return prelu_on_pairs(z, torch.stack([real, imag], -1))

    def forward(self, z: Tensor, out: Tensor, scratch: Scratch, real: Tensor, imag: Tensor) -> None:
        parts, slopes = torch.view_as_real(z), self._slopes(out, real, imag)
        torch.addcmul(parts.relu(), parts.clamp_max(0), slopes, out=slopes)

    def backward(
        self, z: Tensor, grad: Tensor, out: Tensor, scratch: Scratch, real: Tensor, imag: Tensor
    ) -> Terms:
        parts, grads, slopes = torch.view_as_real(z), torch.view_as_real(grad), self._slopes(out, real, imag)
        slopes.lerp_(parts.new_ones(()), flags(torch.gt, parts, 0)).mul_(grads)

        def terms() -> Sequence[Tensor]:
            total = torch.view_as_complex(parts.clamp_max(0).mul_(grads)).sum_to_size(real.shape)
            return total.real, total.imag

        return terms

    def _slopes(self, out: Tensor, real: Tensor, imag: Tensor) -> Tensor:
        return torch.view_as_real(out.copy_(torch.complex(real, imag)))


class Scale(Formula):
    """``z`` times a complex parameter."""

    def on_pairs(self, pairs: Tensor, real: Tensor, imag: Tensor) -> Tensor:
        return times(pairs, real, imag)

    def shortcut(self, z: Tensor, real: Tensor, imag: Tensor) -> Tensor:
        return z * torch.complex(real, imag)

    def forward(self, z: Tensor, out: Tensor, scratch: Scratch, real: Tensor, imag: Tensor) -> None:
        torch.mul(z, torch.complex(real, imag), out=out)

    def backward(
        self, z: Tensor, grad: Tensor, out: Tensor, scratch: Scratch, real: Tensor, imag: Tensor
    ) -> Terms:
        total = torch.conj_physical(z, out=out).mul_(grad).sum_to_size(real.shape).clone()
        torch.mul(grad, torch.complex(real, -imag), out=out)
        return lambda: (total.real, total.imag)


RESCALE = Rescale()
FORMULAS: dict[str, Formula] = {
    "polar_tanh": PolarTanh(),
    "polar_squash": PolarSquash(),
    "polar_log": PolarLog(),
    "siglog": SigLog(),
    "ratio_mask": RatioMask(),
    "modrelu": ModReLU(),
    "stretch": Stretch(),
    "rescale": RESCALE,
    "zrelu": ZReLU(),
    "zleaky_relu": ZLeakyReLU(),
    "zabs_relu": ZAbsReLU(),
    "mod": Mod(),
    "cardioid": Cardioid(),
    "sigmoid": Sigmoid(),
    "prelu": PReLU(),
    "scale": Scale(),
}
