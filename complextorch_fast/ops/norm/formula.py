"""The norm in differentiable torch ops. It is slow, and serves only gradients of gradients."""

import torch
from torch import Tensor

from complextorch_fast.ops.norm.algebra import identity, inverse_root, product, symmetric
from complextorch_fast.ops.norm.portable.gates import gated
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.ops.norm.tape import Tape
from complextorch_fast.runtime import layout
from complextorch_fast.runtime.operator import Gradients


def gradients(
    problem: Problem,
    grad: Tensor,
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    whitening: Tensor,
    gates: Tensor | None,
    grad_total: Tensor | None,
) -> Gradients:
    if gates is not None:
        ones = layout.empty(input, input.shape, problem.last).fill_(1 + 1j)
        opened = gated(ones, gates, torch.empty_like(ones))
        grad = torch.complex(grad.real * opened.real, grad.imag * opened.imag)
    # Fresh views, so that only this op is differentiated, even if one argument was computed from another.
    given = {"input": input, "weight": weight, "bias": bias}
    views = {name: each.view_as(each) for name, each in given.items() if each is not None}
    wanted = {name: each for name, each in views.items() if each.requires_grad}
    found = {"residual": grad}
    if wanted:
        output = _normalized(problem, views["input"], views.get("weight"), views.get("bias"), whitening)
        grads = torch.autograd.grad(output, list(wanted.values()), grad, create_graph=True)
        found.update(zip(wanted, grads, strict=True))
    if grad_total is not None:
        found["input"] = grad_total + found["input"]
    return {**found}


def _normalized(
    problem: Problem, input: Tensor, weight: Tensor | None, bias: Tensor | None, whitening: Tensor
) -> Tensor:
    # (part, sample, group, channel of the group, position)
    shape = (problem.samples, problem.groups, problem.width, problem.positions)
    pairs = torch.stack([input.real, input.imag]).double().reshape(2, *shape)
    axes = (-4, -1) if problem.across_samples else (-2, -1)
    tape, eye = Tape(input.device), identity(input.device)

    def by_channel(values: Tensor, *leading: int) -> Tensor:
        return values.reshape(*leading, 1, problem.groups, problem.width, 1)

    if problem.frozen:
        pairs, matrix = pairs - by_channel(whitening[:2], 2), symmetric(by_channel(whitening[2:5], 3))
    elif problem.isotropic:
        matrix = eye * (pairs.square().sum(0).mean(axes, keepdim=True) + problem.eps).rsqrt()
    else:
        pairs = pairs - pairs.mean(axes, keepdim=True)
        matrix = inverse_root(tape, (pairs.unsqueeze(1) * pairs).mean(axes, keepdim=True) + eye * problem.eps)
    if weight is not None:
        matrix = product(tape, by_channel(weight, 2, 2), matrix)
    pairs = (matrix * pairs).sum(1)
    if bias is not None:
        pairs = pairs + by_channel(bias, 2)
    return torch.complex(*pairs.unbind()).to(input.dtype).reshape(input.shape)
