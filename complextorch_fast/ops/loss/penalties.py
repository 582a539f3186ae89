"""The losses of the error ``d = input - target``, in PyTorch.

Each but the split L1 is a penalty of ``s = |d|^2``. What single precision cannot hold is redone in double.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import widened
from complextorch_fast.runtime.modes import is_traced, is_transformed
from complextorch_fast.runtime.precision import real_dtype

# Past this, ln cosh s is s - ln 2 to the last bit of a double.
LOG_COSH_IS_LINEAR = 30.0
# Within these, s / c^2 fits single precision.
LARGEST_SQUARE, LARGEST_SCALE = 1e18, 1e9
ELEMENTS_AT_ONCE = 2**18


class Penalty(NamedTuple):
    """Functions of ``s`` and ``c``, which may overwrite ``s``. The loss is ``weight(c) * value``."""

    weight: Callable[[float], float]
    value: Callable[[Tensor, float], Tensor]
    gain: Callable[[Tensor, float], Tensor]
    """The loss's gradient is ``gain * d``."""


def _is_followed(values: Tensor) -> bool:
    """By autograd or a transform, whose tensors do not say whether they need a gradient."""
    return values.requires_grad or is_transformed()


def _square(values: Tensor) -> Tensor:
    """In place, unless autograd would then have to copy the values."""
    return values * values if _is_followed(values) else values.mul_(values)


def _abs(values: Tensor) -> Tensor:
    return values.abs() if _is_followed(values) else values.abs_()


def _log1p(values: Tensor) -> Tensor:
    return values.log1p() if _is_followed(values) else values.log1p_()


def _twice_log_cosh(s: Tensor, _: float) -> Tensor:
    """As ``ln(1 + sinh^2 s)``, which keeps the digits of a small s."""
    if (
        s.is_cpu
        and s.numel()
        and not is_transformed()
        and not is_traced()
        and s.max().item() <= LOG_COSH_IS_LINEAR
    ):
        return _log1p(_square(s.sinh()))
    excess = (s - LOG_COSH_IS_LINEAR).relu_()
    return _log1p(_square(s.clamp_max(LOG_COSH_IS_LINEAR).sinh_())).add_(excess, alpha=2)


def _twice_tanh(s: Tensor, _: float) -> Tensor:
    # On the CPU this is twice as fast as torch's tanh.
    shortfall = s.mul_(-2).expm1_()
    return shortfall.div_(shortfall.mul(-0.5).sub_(1))


PENALTIES = {
    "fourth": Penalty(lambda c: 0.5, lambda s, c: _square(s), lambda s, c: s.mul_(2)),
    "cauchy": Penalty(
        lambda c: c * c / 2,
        lambda s, c: _log1p(s if c == 1 else s.div_(c * c)),
        lambda s, c: s.div_(c * c).add_(1).reciprocal_(),
    ),
    "log_cosh": Penalty(lambda c: 0.5, _twice_log_cosh, _twice_tanh),
}
# These add a term for each part, so they never need s.
SEPARABLE_WEIGHTS = {"l1": 1.0, "square": 1.0, "half_square": 0.5}


def share(count: int, reduction: str) -> float:
    """What each element's loss is multiplied by. The mean of nothing is NaN, as in torch."""
    return 1.0 if reduction != "mean" else 1 / count if count else math.nan


def loss(input: Tensor, target: Tensor, kind: str, c: float, reduction: str, scale: float) -> Tensor:
    """Each element's loss, or their sum, times ``scale``. Autograd can differentiate this."""
    if _tries_as_given(input, c):
        result = _loss(input, target, kind, c, reduction, scale)
        if math.isfinite((result.detach().sum() if result.dim() else result).item()):
            return result
    return wide_loss(input, target, kind, c, reduction, scale)


def wide_loss(input: Tensor, target: Tensor, kind: str, c: float, reduction: str, scale: float) -> Tensor:
    return _loss(widened(input), widened(target), kind, c, reduction, scale).to(real_dtype(input))


def forward(output: Tensor, input: Tensor, target: Tensor, kind: str, c: float, reduction: str) -> Tensor:
    scale = share(input.numel(), reduction)
    if reduction == "none":
        for out, x, y in _blocks(output, input, target):
            out.copy_(loss(x, y, kind, c, reduction, scale))
        return output
    sums = [loss(x, y, kind, c, reduction, scale) for x, y in _blocks(input, target)]
    return sums[0] if len(sums) == 1 else torch.stack(sums).sum()


def backward(grad: Tensor, input: Tensor, target: Tensor, kind: str, c: float, reduction: str) -> Tensor:
    """The input's gradient, in its layout."""
    output = torch.empty_like(input)
    if not input.numel():
        return output
    scale = share(input.numel(), reduction)
    if kind in SEPARABLE_WEIGHTS and kind != "l1":
        scale *= 2 * SEPARABLE_WEIGHTS[kind]
    if grad.dim():
        for out, x, y, each in _blocks(output, input, target, grad):
            _gradient(torch.sub(x, y, out=out), each * scale, kind, c)
    else:
        for out, x, y in _blocks(output, input, target):
            _gradient(torch.sub(x, y, out=out), grad * scale, kind, c)
    return output


def _blocks(*tensors: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """Matching pieces whose temporaries stay in cache. Large fresh ones would cost page faults."""
    first = tensors[0]
    if not first.is_cpu or first.numel() <= ELEMENTS_AT_ONCE:
        return [tensors]
    axis = max(range(first.dim()), key=lambda axis: (first.shape[axis] > 1, first.stride(axis)))
    step = max(ELEMENTS_AT_ONCE * first.shape[axis] // first.numel(), 1)
    pieces = zip(*(each.split(step, axis) for each in tensors), strict=True)
    return (block for piece in pieces for block in _blocks(*piece))


def _tries_as_given(input: Tensor, c: float) -> bool:
    """Off the CPU, looking at a result would stall the device."""
    return input.is_cpu and 1 / LARGEST_SCALE <= c <= LARGEST_SCALE


def _loss(input: Tensor, target: Tensor, kind: str, c: float, reduction: str, scale: float) -> Tensor:
    pairs = torch.view_as_real(input - target)
    losses = _abs(pairs) if kind == "l1" else _square(pairs)
    if kind in PENALTIES:
        losses, scale = PENALTIES[kind].value(_both(losses), c), scale * PENALTIES[kind].weight(c)
    else:
        losses, scale = _both(losses) if reduction == "none" else losses, scale * SEPARABLE_WEIGHTS[kind]
    losses = losses if reduction == "none" else losses.sum()
    return losses if scale == 1 else losses * scale


def _both(pairs: Tensor) -> Tensor:
    """Torch's sum over so short an axis is slow, but has the cheaper gradient."""
    return pairs.sum(-1) if pairs.requires_grad else torch.add(*pairs.unbind(-1))


def _gradient(error: Tensor, grad: Tensor, kind: str, c: float) -> None:
    """Turn the error into the gradient."""
    pairs = torch.view_as_real(error)
    if kind == "l1":
        pairs.sign_()
    if kind in PENALTIES:
        squares = _both(pairs * pairs) if _tries_as_given(error, c) else None
        if squares is None or not squares.max().item() <= LARGEST_SQUARE:
            squares = _both(widened(pairs).square())
        grad = PENALTIES[kind].gain(squares, c).mul_(grad)
    # A complex product would first copy the gains to complex.
    for each in pairs.unbind(-1) if grad.dim() else (pairs,):
        each.mul_(grad)
