"""The Triton kernel of the losses of the error.

A penalty takes the error's parts and ``c``, and returns the loss and the parts of its gradient. Products and
sums are in double precision, where no square overflows. The slow functions are in single precision.
"""

import triton
import triton.language as tl


@triton.jit(
    do_not_specialize=["count", "grad_step"],
    do_not_specialize_on_alignment=["input", "target", "grad", "output"],
)
def penalise(
    input: tl.tensor,
    target: tl.tensor,
    grad: tl.tensor,
    output: tl.tensor,
    count: tl.int64,
    grad_step: tl.int64,
    c: tl.float32,
    scale: tl.float32,
    PENALTY: tl.constexpr,
    SUMMED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """One program takes TILE elements. Tensors are dense and in one order; a complex number is an int64.

    Without ``grad`` it writes their losses, or if SUMMED their sum. With it, the input's gradient.
    """
    offsets = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    inside = offsets < count
    x, y = _parts(tl.load(input + offsets, inside, other=0))
    u, v = _parts(tl.load(target + offsets, inside, other=0))
    loss, dx, dy = PENALTY((x - u).to(tl.float64), (y - v).to(tl.float64), tl.cast(c, tl.float64))
    gain = tl.cast(scale, tl.float64)
    if grad is not None:
        gain *= tl.load(grad + offsets * grad_step, inside, other=0).to(tl.float64)
        tl.store(output + offsets, _bits(gain * dx) | (_bits(gain * dy) << 32), inside)
    elif SUMMED:
        # No error costs nothing, so the padding adds 0.
        tl.store(output + tl.program_id(0), gain * tl.sum(loss))
    else:
        tl.store(output + offsets, (gain * loss).to(tl.float32), inside)


@triton.jit
def _parts(words: tl.tensor) -> tl.tuple:
    real, imag = words.to(tl.int32), (words >> 32).to(tl.int32)
    return real.to(tl.float32, bitcast=True), imag.to(tl.float32, bitcast=True)


@triton.jit
def _bits(value: tl.tensor) -> tl.tensor:
    return value.to(tl.float32).to(tl.uint32, bitcast=True).to(tl.int64)


@triton.jit
def _log1p(t: tl.tensor) -> tl.tensor:
    """``ln(1 + t)`` for any t that is not negative, from one single-precision logarithm."""
    bits = (1 + t).to(tl.int64, bitcast=True)
    exponent = (bits >> 52) - 1023
    mantissa = (bits - (exponent << 52)).to(tl.float64, bitcast=True).to(tl.float32)
    log = tl.log(mantissa) + exponent.to(tl.int32).to(tl.float32) * 0.6931471805599453
    # Below 1, the quotient makes up for the rounding of 1 + t.
    ratio = tl.where(mantissa == 1, 1.0, log / tl.where(mantissa == 1, 1.0, mantissa - 1))
    large = tl.where(exponent == 1024, t, log.to(tl.float64))
    return tl.where(exponent == 0, t * ratio.to(tl.float64), tl.where(t > 0, large, t))


@triton.jit
def _sign(x: tl.tensor) -> tl.tensor:
    return (x > 0).to(tl.float64) - (x < 0).to(tl.float64)


@triton.jit
def l1(x: tl.tensor, y: tl.tensor, c: tl.tensor) -> tl.tuple:
    return tl.abs(x) + tl.abs(y), _sign(x), _sign(y)


@triton.jit
def square(x: tl.tensor, y: tl.tensor, c: tl.tensor) -> tl.tuple:
    return x * x + y * y, 2 * x, 2 * y


@triton.jit
def fourth(x: tl.tensor, y: tl.tensor, c: tl.tensor) -> tl.tuple:
    s = x * x + y * y
    return 0.5 * s * s, 2 * s * x, 2 * s * y


@triton.jit
def cauchy(x: tl.tensor, y: tl.tensor, c: tl.tensor) -> tl.tuple:
    t = (x * x + y * y) * (1 / (c * c))
    gain = 1 / (1 + t)
    return 0.5 * c * c * _log1p(t), gain * x, gain * y


@triton.jit
def log_cosh(x: tl.tensor, y: tl.tensor, c: tl.tensor) -> tl.tuple:
    """As ``ln(1 + sinh^2 s) / 2`` up to s = 10, past which it is a straight line."""
    s = x * x + y * y
    excess = tl.where(s < 10, 0.0, s - 10)
    t = tl.where(s < 10, s, 10.0).to(tl.float32)
    q, rising = t * t, tl.exp(t)
    series = t + t * q * (1 / 6 + q * (1 / 120 + q * (1 / 5040 + q * (1 / 362880))))
    sinh = tl.where(t < 1, series, 0.5 * (rising - 1 / rising))
    gain = (2 * sinh / tl.sqrt_rn(1 + sinh * sinh)).to(tl.float64)
    return 0.5 * _log1p((sinh * sinh).to(tl.float64)) + excess, gain * x, gain * y


PENALTIES = {
    "l1": l1,
    "square": square,
    "half_square": square,
    "fourth": fourth,
    "cauchy": cauchy,
    "log_cosh": log_cosh,
}
