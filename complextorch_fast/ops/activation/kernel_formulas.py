"""Each activation's formula for the Triton template, as a shape and the function that it wraps.

A shape takes z = x + jy, the output's gradient, and two arguments. It returns the output, the input's
gradient, and this element's share of each argument's gradient.
"""

from typing import TypeAlias

import triton
import triton.language as tl

from complextorch_fast.ops.activation.formulas import STEEPEST, STRETCH_HEADROOM

T: TypeAlias = tl.tensor
TINY = tl.constexpr(2.0**-126)
LARGE = tl.constexpr(2.0**127)
STEEPEST_LINE = tl.constexpr(STEEPEST)
STEEPEST_STRETCH = tl.constexpr(2.0**128 * STRETCH_HEADROOM)


@triton.jit
def _polar_form(x: T, y: T) -> tl.tuple:
    """The modulus, and the unit vector, which is 0 where z is. A power of two keeps the squares in range."""
    larger = tl.maximum(tl.abs(x), tl.abs(y))
    small, large = larger < 2.0**-50, larger > 2.0**50
    gain = tl.where(small, 2.0**99, tl.where(large, 2.0**-99, 1.0))
    x, y = x * gain, y * gain
    square = x * x + y * y
    length = tl.sqrt_rn(tl.where(square == 0, 1.0, square))  # The root of 0 would take a slow branch.
    r = tl.where(square == 0, 0.0, length * tl.where(small, 2.0**-99, tl.where(large, 2.0**99, 1.0)))
    inverse = 1 / length
    return r, x * inverse, y * inverse


@triton.jit
def polar(FUNCTION: tl.constexpr, x: T, y: T, gx: T, gy: T, p: T, q: T) -> tl.tuple:
    """``f(r) z / r``, where FUNCTION gives f and its derivatives by r, p and q. See ``formula.Polar``."""
    r, cos, sin = _polar_form(x, y)
    f, slope, by_p, by_q = FUNCTION(r, p, q)
    radial, turning = cos * gx + sin * gy, cos * gy - sin * gx
    divided = tl.where(r < 1, turning, 1.0) * f / tl.where(r == 0, 1.0, r) * tl.where(r < 1, 1.0, turning)
    across = tl.clamp(divided, -LARGE, LARGE, propagate_nan=tl.PropagateNan.ALL)
    across = tl.where((r < TINY) & (tl.abs(f) < 2.0**-63), turning * slope, across)
    along = radial * slope
    at_zero = tl.where((r == 0) & (f == 0), slope, 0.0)
    dx, dy = along * cos - across * sin + at_zero * gx, along * sin + across * cos + at_zero * gy
    return f * cos, f * sin, dx, dy, radial * by_p, radial * by_q


@triton.jit
def gate(FUNCTION: tl.constexpr, x: T, y: T, gx: T, gy: T, p: T, q: T) -> tl.tuple:
    factor = FUNCTION(x, y, p)
    return factor * x, factor * y, factor * gx, factor * gy, 0.0, 0.0


@triton.jit
def whole(FUNCTION: tl.constexpr, x: T, y: T, gx: T, gy: T, p: T, q: T) -> tl.tuple:
    return FUNCTION(x, y, gx, gy, p, q)


@triton.jit
def polar_tanh(r: T, p: T, q: T) -> tl.tuple:
    # Near zero the exponential form cancels, and a continued fraction is exact.
    near, falling = tl.minimum(r, 1.0), tl.exp(-2 * r)
    s = near * near
    fraction = near * ((945 + s * (105 + s)) / (945 + s * (420 + 15 * s)))
    f = tl.where(r < 0.625, fraction, (1 - falling) / (1 + falling))
    return f, 1 - f * f, 0.0, 0.0


@triton.jit
def polar_squash(r: T, p: T, q: T) -> tl.tuple:
    r = tl.where(r > 2.0**60, 2.0**60, r)
    inverse = 1 / (1 + r * r)
    return r * r * inverse, 2 * r * inverse * inverse, 0.0, 0.0


@triton.jit
def polar_log(r: T, p: T, q: T) -> tl.tuple:
    # The quotient makes up for the rounding of 1 + r.
    w = 1 + r
    return tl.where(w == 1, r, tl.log(w) * (r / tl.where(w == 1, 1.0, w - 1))), 1 / w, 0.0, 0.0


@triton.jit
def siglog(r: T, knee: T, limit: T) -> tl.tuple:
    inverse = 1 / (r + knee)
    return r * inverse * limit, (knee * inverse) * (limit * inverse), 0.0, 0.0


@triton.jit
def ratio_mask(r: T, p: T, q: T) -> tl.tuple:
    falling = tl.exp(-r)
    f = 1 / (1 + falling)
    return f, f * f * falling, 0.0, 0.0


@triton.jit
def modrelu(r: T, bias: T, q: T) -> tl.tuple:
    shifted = r + bias
    slope = tl.where(shifted >= 0, 1.0, 0.0)
    return tl.where(shifted < 0, 0.0, shifted), slope, slope, 0.0


@triton.jit
def stretch(r: T, low: T, span: T) -> tl.tuple:
    f, slope = tl.div_rn(r - low, span), tl.where(r == 0, 0.0, tl.minimum(1 / span, STEEPEST_STRETCH))
    return f, slope, -slope, -slope * f


@triton.jit
def rescale(r: T, value: T, floor: T) -> tl.tuple:
    on_line = (r < floor) & (tl.abs(value) < floor * STEEPEST_LINE)
    share = tl.where(on_line, tl.minimum(r, floor) / floor, 1.0)
    return value * share, tl.where(on_line, value, 0.0) / floor, share, 0.0


@triton.jit
def zrelu(x: T, y: T, p: T) -> T:
    return tl.where((x >= 0) & (y >= 0), 1.0, 0.0)


@triton.jit
def zleaky_relu(x: T, y: T, slope: T) -> T:
    return tl.where((x > 0) & (y > 0), 1.0, slope)


@triton.jit
def zabs_relu(x: T, y: T, threshold: T) -> T:
    r, _, _ = _polar_form(x, y)
    return tl.where(r >= threshold, 1.0, 0.0)


@triton.jit
def mod(x: T, y: T, gx: T, gy: T, p: T, q: T) -> tl.tuple:
    r, cos, sin = _polar_form(x, y)
    return r, r, gx * cos, gx * sin, 0.0, 0.0


@triton.jit
def cardioid(x: T, y: T, gx: T, gy: T, p: T, q: T) -> tl.tuple:
    r, cos, sin = _polar_form(x, y)
    gain = tl.where(r == 0, 0.0, 0.5 + 0.5 * cos)
    turn = 0.5 * sin * (cos * gx + sin * gy)
    return gain * x, gain * y, gain * gx + turn * sin, gain * gy - turn * cos, 0.0, 0.0


@triton.jit
def _times(a: T, b: T, c: T, d: T) -> tl.tuple:
    return a * c - b * d, a * d + b * c


@triton.jit
def sigmoid(x: T, y: T, gx: T, gy: T, p: T, q: T) -> tl.tuple:
    """``b / (b + w)``, where the larger of ``b`` and ``|w|`` is 1 and ``w / b = exp(z)``."""
    falling = tl.exp(-tl.abs(x))
    a, b = tl.where(x > 0, 1.0, falling), tl.where(x > 0, falling, 1.0)
    wx, wy = a * tl.cos(y), a * tl.sin(y)
    inverse = 1 / ((b + wx) * (b + wx) + wy * wy)
    ix, iy = (b + wx) * inverse, wy * inverse
    dx, dy = _times(-b * wx, b * wy, ix, iy)
    dx, dy = _times(dx, dy, ix, iy)
    dx, dy = _times(dx, dy, gx, gy)
    return b * ix, -b * iy, dx, dy, 0.0, 0.0


@triton.jit
def prelu(x: T, y: T, gx: T, gy: T, real: T, imag: T) -> tl.tuple:
    a, b = tl.where(x > 0, 1.0, real), tl.where(y > 0, 1.0, imag)
    return a * x, b * y, a * gx, b * gy, tl.where(x > 0, 0.0, x) * gx, tl.where(y > 0, 0.0, y) * gy


@triton.jit
def scale(x: T, y: T, gx: T, gy: T, real: T, imag: T) -> tl.tuple:
    u, v = _times(x, y, real, imag)
    dx, dy = _times(gx, gy, real, -imag)
    by_real, by_imag = _times(gx, gy, x, -y)
    return u, v, dx, dy, by_real, by_imag


FORMULAS = {
    function.fn.__name__: (shape, function)
    for shape, functions in (
        (polar, (polar_tanh, polar_squash, polar_log, siglog, ratio_mask, modrelu, stretch, rescale)),
        (gate, (zrelu, zleaky_relu, zabs_relu)),
        (whole, (mod, cardioid, sigmoid, prelu, scale)),
    )
    for function in functions
}
