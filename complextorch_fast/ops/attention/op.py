"""Attention in linear memory, as a registered op: its choice of path and its gradient."""

import torch
from torch import Tensor

from complextorch_fast.ops.attention import chunked, formula
from complextorch_fast.ops.attention.problem import Attention, InputGradients
from complextorch_fast.runtime.backends import TRITON
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import record, takes_kernel

NAME = "attention"


@Operator
def attention(
    query: Complex,
    key: Complex,
    value: Complex,
    mask: Tensor | None,
    codes: Tensor | None,
    dropout_p: float,
    causal: bool,
    scale: float,
    softmax: str,
    half: torch.dtype | None,
    training: bool,
) -> tuple[Complex, Tensor]:
    """The output and, in ``training``, what the backward pass is spared from computing again."""
    problem = Attention(query, key, value, mask, codes, dropout_p, causal, scale, softmax)
    saved = _new_saved(problem, training)
    if not problem.is_polar:
        record(NAME, "torch", "block", "tiles of real products")
        return chunked.forward(problem, saved if saved.numel() else None), saved
    if takes_kernel(NAME, TRITON, query):
        from complextorch_fast.ops.attention.flash import launch

        return launch.forward(problem, half, saved), saved
    # A compiled backward pass chooses its path anew, so on a card it may be the kernel that reads these.
    saved.zero_()
    return chunked.forward(problem, statistics=None if query.is_cpu else saved), saved


@attention.fake
def _(*args: object) -> tuple[Tensor, Tensor]:
    problem = Attention(*args[:9])  # type: ignore[arg-type]
    return problem.new_output(), _new_saved(problem, bool(args[10]))


@attention.gradient(keep=("query", "key", "value", "mask", "codes", 0, 1))
def _(call: Call, grad: Tensor) -> Gradients:
    problem = Attention(*(getattr(call, name) for name in Attention._fields))
    needs = [name in call.needs for name in InputGradients._fields]
    found = attention_backward(*problem, call.half, grad, call.outputs[0], call.outputs[1], needs)
    return dict(zip(InputGradients._fields, found, strict=True))


@Operator
def attention_backward(
    query: Complex,
    key: Complex,
    value: Complex,
    mask: Tensor | None,
    codes: Tensor | None,
    dropout_p: float,
    causal: bool,
    scale: float,
    softmax: str,
    half: torch.dtype | None,
    grad: Complex,
    output: Complex,
    saved: Tensor,
    needs: list[bool],
) -> tuple[Complex, Complex, Complex, Tensor]:
    problem = Attention(query, key, value, mask, codes, dropout_p, causal, scale, softmax)
    gradients = InputGradients.empty(problem, needs)
    if problem.is_polar and gradients.mask is None and takes_kernel(NAME, TRITON, query):
        from complextorch_fast.ops.attention.flash import launch

        launch.backward(problem, half, grad, output, saved, gradients)
    else:
        chunked.backward(problem, grad, saved if saved.numel() and not problem.is_polar else None, gradients)
    return _without_none(gradients, query)


@attention_backward.fake
def _(*args: object) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    problem = Attention(*args[:9])  # type: ignore[arg-type]
    return _without_none(InputGradients.empty(problem, args[13]), problem.query)  # type: ignore[arg-type]


attention.formula(lambda *args: (formula.attend(*args[:9]), args[0].new_empty(0)))
attention_backward.formula(lambda *args: formula.gradients(args[10], *args[:9]))


def _new_saved(problem: Attention, training: bool) -> Tensor:
    shape = (*problem.sizes[:3], 2) if problem.is_polar else (chunked.saved_size(problem) if training else 0,)
    return problem.query.new_empty(shape, dtype=problem.query.dtype.to_real())


def _without_none(gradients: InputGradients, like: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """An op cannot return None."""
    query, key, value = (like.new_empty(0) if each is None else each for each in gradients[:3])
    mask = like.new_empty(0, dtype=torch.float32) if gradients.mask is None else gradients.mask
    return query, key, value, mask
