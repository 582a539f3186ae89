"""The norms in differentiable torch ops on (..., 2) pairs. Moments are in double precision."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import paired, pullback
from complextorch_fast.ops.norm.algebra import identity, inverse_root, symmetric
from complextorch_fast.ops.norm.portable.gates import gated
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.ops.norm.tape import Tape
from complextorch_fast.runtime import layout

Planes = Sequence[Tensor]
"""The two parts, each as (sample, group, channel of the group, position), or broadcasting to that."""


class _Unrecorded(Tape):
    def __call__(self, function: Callable[..., Tensor], *args: Any, out: Any = None, **kwargs: Any) -> Tensor:
        return function(*args, **kwargs)


def norm_moments(input: Tensor, kind: str, size: int, eps: float, last: bool) -> Tensor:
    problem = _problem(input, kind, size, eps, last)
    return _moments(problem, _planes(problem, input.double())).flatten(2)


def norm(
    input: Tensor,
    kind: str,
    size: int,
    eps: float,
    last: bool,
    given: Tensor | None,
    crelu: bool,
    tracked: bool,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    ranks: str,
    *_: object,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    _require_one_rank(ranks)
    problem = _problem(input, kind, size, eps, last)
    if given is None:
        moments = _moments(problem, _planes(problem, input.double()))
    else:
        moments = given.reshape(3, 2, 1, problem.groups, 1, 1)
    matrix = _inverse_root(problem, moments[:2], input.dtype)
    output = _normalized(problem, input, moments[2], matrix, weight, bias)
    output = output if residual is None else output + residual
    nothing = input.new_empty(0)
    return (
        output.relu() if crelu else output,
        moments.detach().flatten(2) if tracked else nothing,
        nothing,
        nothing,
    )


def add_norm(
    input: Tensor,
    kind: str,
    size: int,
    eps: float,
    last: bool,
    addend: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    total = input + addend
    output, _, nothing, _ = norm(total, kind, size, eps, last, None, False, False, weight, bias, None, "")
    return output, total, nothing


def norm_backward(
    input: Tensor,
    kind: str,
    size: int,
    eps: float,
    last: bool,
    weight: Tensor | None,
    affine: bool,
    residual: bool,
    grad: Tensor,
    whitening: Tensor,
    gates: Tensor | None,
    grad_total: Tensor | None,
    ranks: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    _require_one_rank(ranks)
    problem = _problem(input, kind, size, eps, last)
    if gates is not None:
        ones = layout.empty(torch.view_as_complex(input), input.shape[:-1], last).fill_(1 + 1j)
        grad = grad * torch.view_as_real(gated(ones, gates, torch.empty_like(ones)))

    def forward(input: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        if not (problem.frozen and input.numel()):
            kept = "batch" if problem.frozen else kind
            return norm(input, kept, size, eps, last, None, False, False, weight, bias, None, "")[0]
        state = whitening.reshape(6, 1, problem.groups, 1, 1)
        return _normalized(problem, input, state[:2], symmetric(state[2:5]), weight, bias)

    parameters = () if weight is None else (weight, weight.new_zeros(weight.shape[1:]))
    grad_input, *of_parameters = pullback(forward, grad, input, *parameters)
    grad_weight, grad_bias = of_parameters or (input.new_empty(0),) * 2
    return grad_input if grad_total is None else grad_input + grad_total, grad_weight, grad_bias, grad


def _require_one_rank(ranks: str) -> None:
    if ranks:
        raise NotImplementedError(
            "a batch norm that is synchronised across processes has only first derivatives by backward(): "
            "no second ones, and no torch.func"
        )


def _problem(pairs: Tensor, kind: str, size: int, eps: float, last: bool) -> Problem:
    return Problem.of(pairs.select(-1, 0), kind, size, eps, last)


def _planes(problem: Problem, pairs: Tensor) -> Planes:
    return pairs.reshape(problem.samples, problem.groups, problem.width, problem.positions, 2).unbind(-1)


def _moments(problem: Problem, planes: Planes) -> Tensor:
    """(3, 2, *groups): the rows of ``V + eps I``, then the mean."""

    def mean(values: Tensor) -> Tensor:
        axes = (0, 3) if problem.across_samples else (2, 3)
        return values.mean(axes, keepdim=True) if problem.group_size else values.sum(axes, keepdim=True)

    x, y = planes
    if problem.isotropic:
        xx = yy = mean(x * x + y * y)
        xy = mean_x = mean_y = torch.zeros_like(xx)
    else:
        mean_x, mean_y = mean(x), mean(y)
        x, y = x - mean_x, y - mean_y
        xx, xy, yy = mean(x * x), mean(x * y), mean(y * y)
    return torch.stack([xx + problem.eps, xy, xy, yy + problem.eps, mean_x, mean_y]).unflatten(0, (3, 2))


def _inverse_root(problem: Problem, covariance: Tensor, precision: torch.dtype) -> Tensor:
    if problem.isotropic:
        return identity(covariance.device) * covariance[0, 0].rsqrt()
    return inverse_root(_Unrecorded(covariance.device), covariance, precision if problem.frozen else None)


def _normalized(
    problem: Problem, input: Tensor, mean: Tensor, matrix: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    by_channel = (1, problem.groups, problem.width, 1)
    maps = [matrix] if weight is None else [matrix, weight.double().reshape(2, 2, *by_channel)]
    if problem.across_samples and weight is not None:
        maps = [torch.stack(_applied(maps[1], matrix.unbind()))]
    # Running statistics are rounded already, so nothing is lost by applying them as they are stored.
    dtype = input.dtype if problem.frozen else torch.float64
    x, y = _planes(problem, input.to(dtype))
    planes: Planes = x - mean[0].to(dtype), y - mean[1].to(dtype)
    for each in maps:
        planes = _applied(each.to(dtype), planes)
    if bias is not None:
        planes = [
            plane + part for plane, part in zip(planes, bias.reshape(2, *by_channel).unbind(), strict=True)
        ]
    return paired(*planes).to(input.dtype).reshape(input.shape)


def _applied(matrix: Tensor, planes: Planes) -> list[Tensor]:
    return [row[0] * planes[0] + row[1] * planes[1] for row in matrix.unbind()]
