"""The registered ops: one norm over the axes that ``kind`` and ``size`` name, with its fusions and gradient.

``last`` is the layout to work in. It is an argument because the gates are in memory order, and a saved
input may come back in another layout. ``ranks`` names the process group that merged the ``given`` moments, or
is "" if none did. An output that a call has no use for is empty.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.ops.norm import formula, kernel, portable
from complextorch_fast.ops.norm.buffers import Backward, Forward
from complextorch_fast.ops.norm.portable.gates import byte_count
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.ops.norm.ranks import averaged
from complextorch_fast.runtime import layout
from complextorch_fast.runtime.backends import CUDA
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import takes_kernel


@Operator
def norm_moments(input: Complex, kind: str, size: int, eps: float, last: bool) -> Tensor:
    problem, path = Problem.of(input, kind, size, eps, last), _path(kind, input)
    moments = input.new_zeros((3, 2, problem.group_count), dtype=torch.float64)
    if input.numel():
        path.measure(problem, layout.dense(input, problem.last), moments)
    return moments


@norm_moments.fake
def _(input: Complex, kind: str, size: int, eps: float, last: bool) -> Tensor:
    return input.new_empty((3, 2, Problem.of(input, kind, size, eps, last).group_count), dtype=torch.float64)


@Operator
def norm(
    input: Complex,
    kind: str,
    size: int,
    eps: float,
    last: bool,
    given: Tensor | None,
    crelu: bool,
    tracked: bool,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Complex | None,
    ranks: str,
    keep: bool,
) -> tuple[Complex, Tensor, Tensor, Tensor]:
    """The output, the moments if ``tracked``, the whitening if worth it or ``keep``, and the gates."""
    problem, path = Problem.of(input, kind, size, eps, last), _path(kind, input)
    output, moments, whitening, gates = outputs = _outputs(problem, input, crelu, tracked, keep)
    if input.numel():
        job = Forward(
            layout.dense(input, problem.last),
            weight,
            bias,
            given,
            _unless_empty(moments),
            _unless_empty(whitening),
            output,
            _unless_empty(gates),
            _dense(residual, problem),
        )
        path.forward(problem, job)
    return outputs


@norm.fake
def _(
    input: Complex,
    kind: str,
    size: int,
    eps: float,
    last: bool,
    given: Tensor | None,
    crelu: bool,
    tracked: bool,
    *rest: Any,
) -> tuple[Complex, Tensor, Tensor, Tensor]:
    return _outputs(Problem.of(input, kind, size, eps, last), input, crelu, tracked, rest[-1])


@norm.gradient(keep=("input", "weight", "bias", 2, 3))
def _(call: Call, grad: Tensor) -> Gradients:
    gates = call.outputs[3] if call.crelu else None
    return _gradients(call, grad, call.input, call.outputs[2], gates, None, call.ranks)


@Operator
def add_norm(
    input: Complex,
    kind: str,
    size: int,
    eps: float,
    last: bool,
    addend: Complex,
    weight: Tensor | None,
    bias: Tensor | None,
) -> tuple[Complex, Complex, Tensor]:
    """The layer norm of ``input + addend``, that sum, and its whitening if that is worth keeping."""
    problem, path = Problem.of(input, kind, size, eps, last), _path(kind, input)
    output, whitening = _outputs(problem, input, False, False)[::2]
    total = torch.empty_like(output)
    if input.numel():
        job = Forward(input.contiguous(), weight, bias, None, None, _unless_empty(whitening), output)
        path.forward(problem, job._replace(addend=addend.contiguous(), total=total))
    return output, total, whitening


@add_norm.fake
def _(
    input: Complex, kind: str, size: int, eps: float, last: bool, *_: Any
) -> tuple[Complex, Complex, Tensor]:
    output, whitening = _outputs(Problem.of(input, kind, size, eps, last), input, False, False)[::2]
    return output, torch.empty_like(output), whitening


@add_norm.gradient(keep=("weight", "bias", 1, 2), differentiable=2)
def _(call: Call, grad: Tensor | None, grad_total: Tensor | None) -> Gradients:
    gradients = {"input": grad_total}
    if grad is not None:
        gradients = _gradients(call, grad, call.outputs[1], call.outputs[2], None, grad_total, "")
    return {**gradients, "addend": gradients["input"]}


def _gradients(
    call: Call,
    grad: Tensor,
    input: Tensor,
    whitening: Tensor,
    gates: Tensor | None,
    grad_total: Tensor | None,
    ranks: str,
) -> Gradients:
    affine, residual = "weight" in call.needs or "bias" in call.needs, "residual" in call.needs
    shaping = (input, call.kind, call.size, call.eps, call.last, call.weight, affine, residual)
    grads = _norm_backward(*shaping, grad, whitening, gates, grad_total, ranks)
    return dict(zip(("input", "weight", "bias", "residual"), grads, strict=True))


@Operator
def _norm_backward(
    input: Complex,
    kind: str,
    size: int,
    eps: float,
    last: bool,
    weight: Tensor | None,
    affine: bool,
    residual: bool,
    grad: Complex,
    whitening: Tensor,
    gates: Tensor | None,
    grad_total: Complex | None,
    ranks: str,
) -> tuple[Complex, Tensor, Tensor, Complex]:
    """The gradients of the input, of the weight and the bias if ``affine``, and of the ``residual``."""
    problem, path = Problem.of(input, kind, size, eps, last), _path(kind, input)
    grad_input, grad_weight, grad_bias, grad_residual = _gradient_outputs(
        problem, input, weight, affine, residual
    )
    average = (lambda means: averaged(means, problem.group_size, ranks)) if ranks else None
    if input.numel():
        job = Backward(
            layout.dense(grad, problem.last),
            layout.dense(input, problem.last),
            weight,
            _unless_empty(whitening),
            gates,
            _dense(grad_total, problem),
            grad_input,
            grad_weight if affine else None,
            grad_bias if affine else None,
            _unless_empty(grad_residual),
            average,
        )
        path.backward(problem, job)
    else:
        grad_weight.zero_()
        grad_bias.zero_()
        if average is not None:  # The other ranks are waiting for this empty shard.
            average(whitening.new_zeros(3, 2, problem.groups))
    return grad_input, grad_weight, grad_bias, grad_residual


@_norm_backward.fake
def _(
    input: Complex,
    kind: str,
    size: int,
    eps: float,
    last: bool,
    weight: Tensor | None,
    affine: bool,
    residual: bool,
    *_: Any,
) -> tuple[Complex, Tensor, Tensor, Complex]:
    return _gradient_outputs(Problem.of(input, kind, size, eps, last), input, weight, affine, residual)


norm_moments.formula(formula.norm_moments)
norm.formula(formula.norm)
add_norm.formula(formula.add_norm)
_norm_backward.formula(formula.norm_backward)


def _path(kind: str, input: Tensor) -> ModuleType:
    name = "batch_norm" if kind == "frozen" else f"{kind}_norm"
    return kernel if takes_kernel(name, CUDA, input) else portable


def _outputs(
    problem: Problem, input: Tensor, crelu: bool, tracked: bool, keep: bool = False
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    groups = problem.group_count if input.numel() else 0
    return (
        layout.empty(input, input.shape, problem.last),
        input.new_empty((3, 2, groups if tracked else 0), dtype=torch.float64),
        input.new_empty(
            (6, groups if groups and (keep or problem.keeps_whitening) else 0), dtype=torch.float64
        ),
        input.new_empty(byte_count(input.numel()) if crelu else 0, dtype=torch.uint8),
    )


def _gradient_outputs(
    problem: Problem, input: Tensor, weight: Tensor | None, affine: bool, residual: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    grad_input = layout.empty(input, input.shape, problem.last)
    shape = weight.shape if affine and weight is not None else (0, 0)
    grad_weight = input.new_empty(shape, dtype=input.dtype.to_real())
    grad_residual = torch.empty_like(grad_input) if residual else input.new_empty(0)
    return grad_input, grad_weight, grad_weight.new_empty(shape[1:]), grad_residual


def _unless_empty(tensor: Tensor) -> Tensor | None:
    return tensor if tensor.numel() else None


def _dense(tensor: Tensor | None, problem: Problem) -> Tensor | None:
    return None if tensor is None else layout.dense(tensor, problem.last)
