"""The softmaxes in PyTorch. All tensors but the mask are contiguous, and the mask has their rank."""

from collections.abc import Callable

import torch
from torch import Tensor

from complextorch_fast.ops.shortcuts import FEW
from complextorch_fast.ops.softmax import real
from complextorch_fast.ops.softmax.passes import Pass
from complextorch_fast.ops.softmax.polar import modulus, polar

# Slabs of about this many elements bound the temporaries, which reuse the memory that the last slab freed.
SLAB = 2**19
# With totals within this factor of 1 an element, the logits that matter are small enough to round well.
MILD_TOTAL = 2.0**8


def run(
    step: Pass, axis: int, result: Tensor, first: Tensor, grad: Tensor | None, mask: Tensor | None
) -> None:
    count = first.numel()
    if count <= FEW or not first.is_cpu:
        _PASSES[step](axis, result, first, grad, mask)
    elif count >= 2 * SLAB and first.shape[:axis].numel() > 1:
        _in_slabs(step, axis, result, first, grad, mask)
    elif 1 < first.stride(axis) < real.VECTOR <= first.shape[axis]:
        _as_rows(step, axis, result, first, grad, mask)
    else:
        _PASSES[step](axis, result, first, grad, mask)


def _as_rows(
    step: Pass, axis: int, result: Tensor, first: Tensor, grad: Tensor | None, mask: Tensor | None
) -> None:
    """With few elements inside the axis, reductions are not vectorised, and transposing costs less."""
    first = first.movedim(axis, -1).contiguous()
    grad = None if grad is None else grad.movedim(axis, -1).contiguous()
    rows = result.new_empty(first.shape)
    _PASSES[step](first.dim() - 1, rows, first, grad, None if mask is None else mask.movedim(axis, -1))
    result.copy_(rows.movedim(-1, axis))


def _in_slabs(
    step: Pass, axis: int, result: Tensor, first: Tensor, grad: Tensor | None, mask: Tensor | None
) -> None:
    cut = next(outer for outer, size in enumerate(first.shape) if size > 1)
    size = max(SLAB // first.stride(cut), 1)
    for start in range(0, first.shape[cut], size):
        slab = (*(slice(None),) * cut, slice(start, start + size))
        grad_slab = None if grad is None else grad[slab]
        mask_slab = mask if mask is None or mask.shape[cut] == 1 else mask[slab]
        run(step, axis, result[slab], first[slab], grad_slab, mask_slab)


def _split(axis: int, output: Tensor, input: Tensor, _: None, mask: Tensor | None) -> None:
    parts = torch.view_as_real(input)
    few = input.numel() <= FEW
    if few and mask is None:
        torch.softmax(parts, axis, out=torch.view_as_real(output))
    elif mask is None and input.is_cpu and _split_without_shift(axis, output, parts):
        return
    elif few or 2 * input.stride(axis) >= real.VECTOR:
        real.softmax(parts, axis, None if mask is None else mask.unsqueeze(-1), torch.view_as_real(output))
    else:
        # With the two parts innermost, the search for each line's largest would not be vectorised.
        planes = parts.movedim(-1, 0)
        out = planes.new_empty(planes.shape)
        real.softmax(out.copy_(planes), axis + 1, None if mask is None else mask.unsqueeze(0), out)
        torch.complex(*out.unbind(), out=output)


def _split_without_shift(axis: int, output: Tensor, parts: Tensor) -> bool:
    """Logits near 0 need not have the largest taken off. Returns whether their sums show that these were."""
    weights = torch.mul(parts, real.LOG2_E, out=torch.view_as_real(output)).exp2_()
    totals = output.sum(axis, keepdim=True)  # A complex sum keeps the parts apart, and is vectorised.
    least, most = torch.view_as_real(totals).aminmax()
    if not 1 / MILD_TOTAL <= least.item() <= most.item() <= MILD_TOTAL * output.shape[axis]:
        return False
    if 2 * output.stride(axis) < real.VECTOR:  # A broadcast over the two parts alone is not vectorised.
        totals = totals.expand_as(output).contiguous()
    weights.div_(torch.view_as_real(totals))
    return True


def _split_backward(axis: int, grad_input: Tensor, output: Tensor, grad: Tensor, _: None) -> None:
    p, g, parts = torch.view_as_real(output), torch.view_as_real(grad), torch.view_as_real(grad_input)
    if output.numel() <= FEW:
        torch._softmax_backward_data(g, p, axis, p.dtype, grad_input=parts)
        return
    torch.mul(g, p, out=parts)
    torch.sub(grad, grad_input.sum(axis, keepdim=True), out=grad_input)
    parts.mul_(p)


def _magnitude(axis: int, output: Tensor, input: Tensor, _: None, mask: Tensor | None) -> None:
    logits, bound = modulus(input, output)
    real.softmax(logits, axis, mask, output, bound)


def _magnitude_backward(
    axis: int, grad_input: Tensor, input: Tensor, grad: Tensor, mask: Tensor | None
) -> None:
    logits, scaled, length, _, bound = polar(input, grad_input)
    probabilities = real.softmax(logits, axis, mask, bound=bound)
    grad_input.copy_(real.softmax_backward(grad, probabilities, axis).div_(length)).mul_(scaled)


def _phase(axis: int, output: Tensor, input: Tensor, _: None, mask: Tensor | None) -> None:
    logits, scaled, length, _gain, bound = polar(input, output)
    probabilities = real.softmax(logits, axis, mask, bound=bound)
    output.copy_(probabilities.div_(length)).mul_(scaled)


def _phase_backward(axis: int, grad_input: Tensor, input: Tensor, grad: Tensor, mask: Tensor | None) -> None:
    """With ``u = z / r`` and ``conj(u) g = a + jb``, this is ``u (p (a - sum(p a)) + j p b / r)``."""
    logits, scaled, length, gain, bound = polar(input, grad_input)
    probabilities = real.softmax(logits, axis, mask, bound=bound)
    unit = length.reciprocal().to(input.dtype).mul_(scaled)
    torch.conj_physical(unit, out=grad_input).mul_(grad)
    radial, tangential = torch.view_as_real(grad_input).unbind(-1)
    along = real.softmax_backward(radial, probabilities, axis)
    across = probabilities.div_(length).mul_(tangential)
    torch.complex(along, across if gain is None else across.mul_(gain), out=grad_input).mul_(unit)


_PASSES: dict[Pass, Callable[..., None]] = {
    Pass.SPLIT: _split,
    Pass.PHASE: _phase,
    Pass.MAGNITUDE: _magnitude,
    Pass.SPLIT_BACKWARD: _split_backward,
    Pass.PHASE_BACKWARD: _phase_backward,
    Pass.MAGNITUDE_BACKWARD: _magnitude_backward,
}
