"""The real softmax and its gradient, each by whichever of torch's kernels are quick on that shape."""

import math

import torch
from torch import Tensor

from complextorch_fast.ops.shortcuts import FEW

# torch's CPU softmax is vectorised only over this many adjacent elements.
VECTOR = 16
# It sums a row in one chain for each vector lane, so its error grows with the length.
LONGEST = 2**12
# Logits of up to this size round well enough in an exponent without having the largest taken off.
MILD = 8.0
LOG2_E = math.log2(math.e)


def softmax(
    logits: Tensor, axis: int, mask: Tensor | None, out: Tensor | None = None, bound: float = math.inf
) -> Tensor:
    """``out`` is contiguous, and may be ``logits``. No logit is further from 0 than ``bound``."""
    if mask is None:
        return _unmasked(logits, axis, out, bound)
    if out is None:
        out = torch.empty_like(logits)
    if mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -math.inf).to(logits.dtype)
    dead = mask.amax(axis, keepdim=True) == -math.inf
    # Only on the CPU is it free to look at a value.
    all_live = logits.is_cpu and not dead.any()
    torch.add(logits, mask if all_live else mask.masked_fill(dead, 0), out=out)
    _unmasked(out, axis, out, math.inf)
    return out if all_live else out.mul_(~dead)


def _unmasked(logits: Tensor, axis: int, out: Tensor | None, bound: float) -> Tensor:
    if _one_call_is_quicker(logits, axis):
        return torch.softmax(logits, axis, out=out)
    if bound > MILD:
        logits = out = torch.sub(logits, logits.amax(axis, keepdim=True), out=out)
    out = torch.mul(logits, LOG2_E, out=out).exp2_()  # On the CPU, several times faster than exp.
    return out.div_(out.sum(axis, keepdim=True))


def softmax_backward(grad: Tensor, probabilities: Tensor, axis: int) -> Tensor:
    if _one_call_is_quicker(probabilities, axis):
        return torch._softmax_backward_data(grad, probabilities, axis, probabilities.dtype)
    weighted = probabilities * grad
    return weighted.addcmul_(probabilities, weighted.sum(axis, keepdim=True), value=-1)


def _one_call_is_quicker(tensor: Tensor, axis: int) -> bool:
    count, length = tensor.numel(), tensor.shape[axis]
    if count <= FEW or not tensor.is_cpu:
        return True
    return tensor.stride(axis) == 1 and VECTOR <= length <= LONGEST
