"""The split, phase and magnitude softmaxes: their ops and their gradients.

Each saves one tensor of its input's size. The split softmax saves its output; the two polar ones save their
input, and find the probabilities again.
"""

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import backward_of
from complextorch_fast.ops.planes import real_like
from complextorch_fast.ops.softmax import formula, kernel, portable
from complextorch_fast.ops.softmax.passes import Pass
from complextorch_fast.runtime.backends import CUDA
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import takes_kernel


def _run(
    step: Pass, dim: int, result: Tensor, first: Tensor, grad: Tensor | None, mask: Tensor | None
) -> Tensor:
    """Fill ``result``. Both paths see the axes in its memory order, so any dense layout costs no copy."""
    path = kernel if takes_kernel("softmax", CUDA, first) else portable
    if not result.numel():
        return result
    if mask is not None:
        mask = mask[(None,) * (first.dim() - mask.dim())]
    target = result
    if not result.is_contiguous():
        order = sorted(range(result.dim()), key=result.stride, reverse=True)
        dim, target, first = order.index(dim), result.permute(order), first.permute(order)
        grad, mask = (None if each is None else each.permute(order) for each in (grad, mask))
    path.run(step, dim, target, first.contiguous(), None if grad is None else grad.contiguous(), mask)
    return result


@Operator
def _split_softmax(input: Complex, mask: Tensor | None, dim: int) -> Complex:
    return _run(Pass.SPLIT, dim, torch.empty_like(input), input, None, mask)


@Operator
def _phase_softmax(input: Complex, mask: Tensor | None, dim: int) -> Complex:
    return _run(Pass.PHASE, dim, torch.empty_like(input), input, None, mask)


@Operator
def _magnitude_softmax(input: Complex, mask: Tensor | None, dim: int) -> Tensor:
    return _run(Pass.MAGNITUDE, dim, real_like(input), input, None, mask)


@Operator
def _split_softmax_backward(output: Complex, grad: Complex, dim: int) -> Complex:
    return _run(Pass.SPLIT_BACKWARD, dim, torch.empty_like(output), output, grad, None)


@Operator
def _phase_softmax_backward(input: Complex, grad: Complex, mask: Tensor | None, dim: int) -> Complex:
    return _run(Pass.PHASE_BACKWARD, dim, torch.empty_like(input), input, grad, mask)


@Operator
def _magnitude_softmax_backward(input: Complex, grad: Tensor, mask: Tensor | None, dim: int) -> Complex:
    return _run(Pass.MAGNITUDE_BACKWARD, dim, torch.empty_like(input), input, grad, mask)


OPS = {"split": _split_softmax, "phase": _phase_softmax, "magnitude": _magnitude_softmax}

_magnitude_softmax.fake(lambda input, *_: real_like(input))
for _op in (
    _split_softmax,
    _phase_softmax,
    _split_softmax_backward,
    _phase_softmax_backward,
    _magnitude_softmax_backward,
):
    _op.fake(lambda first, *_: torch.empty_like(first))


# Autograd sums a mask's gradient over the axes along which it was broadcast.
@_split_softmax.gradient(keep=(0,))
def _(call: Call, grad: Tensor) -> Gradients:
    grad_input = _split_softmax_backward(call.outputs[0], grad, call.dim)
    return {"input": grad_input, "mask": grad_input.real + grad_input.imag if "mask" in call.needs else None}


@_phase_softmax.gradient(keep=("input", "mask"))
def _(call: Call, grad: Tensor) -> Gradients:
    gradients: Gradients = {"input": _phase_softmax_backward(call.input, grad, call.mask, call.dim)}
    if "mask" in call.needs:
        arguments = (call.input, call.mask, call.dim)
        weighted = (_phase_softmax(*arguments).conj() * grad).real
        gradients["mask"] = _logit_gradient(_magnitude_softmax(*arguments), weighted, call.dim)
    return gradients


@_magnitude_softmax.gradient(keep=("input", "mask"))
def _(call: Call, grad: Tensor) -> Gradients:
    gradients: Gradients = {"input": _magnitude_softmax_backward(call.input, grad, call.mask, call.dim)}
    if "mask" in call.needs:
        probabilities = _magnitude_softmax(call.input, call.mask, call.dim)
        gradients["mask"] = _logit_gradient(probabilities, probabilities * grad, call.dim)
    return gradients


def _logit_gradient(probabilities: Tensor, weighted: Tensor, dim: int) -> Tensor:
    """``weighted`` is the probabilities times their gradient."""
    return weighted - probabilities * weighted.sum(dim, keepdim=True)


_split_softmax.formula(formula.split)
_phase_softmax.formula(formula.phase)
_magnitude_softmax.formula(formula.magnitude)
_split_softmax_backward.formula(lambda output, grad, dim: _logit_gradient(output, output * grad, dim))
_phase_softmax_backward.formula(backward_of(formula.phase))
_magnitude_softmax_backward.formula(backward_of(formula.magnitude))
