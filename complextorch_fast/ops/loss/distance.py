"""The losses of the error ``e = |input - target|``. One op serves all, and saves only its two inputs."""

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import backward_of
from complextorch_fast.ops.loss import kernel, penalties
from complextorch_fast.ops.loss.common import checked_target, in_layout_of
from complextorch_fast.ops.loss.penalties import share
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.backends import TRITON
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import record, takes_kernel
from complextorch_fast.runtime.views import as_complex


def split_l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """``|Re(input - target)| + |Im(input - target)|``."""
    return _checked(input, target, "l1", 1.0, reduction)


def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """``e^2``."""
    return _checked(input, target, "square", 1.0, reduction)


def quad_error(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """``e^2 / 2``."""
    return _checked(input, target, "half_square", 1.0, reduction)


def fourth_pow_error(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """``e^4 / 2``."""
    return _checked(input, target, "fourth", 1.0, reduction)


def cauchy_error(input: Tensor, target: Tensor, c: float = 1, reduction: str = "mean") -> Tensor:
    """``(c^2 / 2) ln(1 + e^2 / c^2)``."""
    if not 1e-30 <= c <= 1e30:
        raise ValueError(f"c must be positive, from 1e-30 to 1e30, but got {c}")
    return _checked(input, target, "cauchy", float(c), reduction)


def log_cosh_error(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """``ln cosh(e^2)``."""
    return _checked(input, target, "log_cosh", 1.0, reduction)


def _checked(input: Tensor, target: Tensor, kind: str, c: float, reduction: str) -> Tensor:
    target = checked_target(input, target, reduction)
    if is_tiny(input, 2**12):
        record("loss", "torch", None, "small enough for torch's own autograd to be the cheapest")
        return in_layout_of(
            input, penalties.loss(input, target, kind, c, reduction, share(input.numel(), reduction))
        )
    return _distance_loss(input, target, kind, c, reduction)


def _formula(input: Tensor, target: Tensor, kind: str, c: float, reduction: str) -> Tensor:
    x, y = as_complex(input), as_complex(target)
    return penalties.wide_loss(x, y, kind, c, reduction, share(x.numel(), reduction))


def _empty_loss(input: Tensor, reduction: str) -> Tensor:
    dtype = input.dtype.to_real()
    return torch.empty_like(input, dtype=dtype) if reduction == "none" else input.new_empty((), dtype=dtype)


@Operator
def _distance_loss(input: Complex, target: Complex, kind: str, c: float, reduction: str) -> Tensor:
    path = kernel if takes_kernel("loss", TRITON, input) else penalties
    return path.forward(_empty_loss(input, reduction), input, target, kind, c, reduction)


@_distance_loss.fake
def _(input: Complex, target: Complex, kind: str, c: float, reduction: str) -> Tensor:
    return _empty_loss(input, reduction)


@_distance_loss.gradient(keep=("input", "target"))
def _(call: Call, grad: Tensor) -> Gradients:
    gradient = _distance_loss_backward(grad, call.input, call.target, call.kind, call.c, call.reduction)
    return {"input": gradient, "target": -gradient if "target" in call.needs else None}


@Operator
def _distance_loss_backward(
    grad: Tensor, input: Complex, target: Complex, kind: str, c: float, reduction: str
) -> Complex:
    path = kernel if takes_kernel("loss_backward", TRITON, input) else penalties
    return path.backward(grad, input, target, kind, c, reduction)


@_distance_loss_backward.fake
def _(grad: Tensor, input: Complex, target: Complex, kind: str, c: float, reduction: str) -> Complex:
    return torch.empty_like(input)


_distance_loss.formula(_formula)
_distance_loss_backward.formula(lambda grad, input, *rest: backward_of(_formula)(input, grad, *rest))
