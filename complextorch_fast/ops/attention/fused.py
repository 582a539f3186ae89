"""The split and real softmaxes through torch's fused real attention.

Re(Q K^H) is the real product of the real views, and Im(Q K^H) is that of -jQ with K.
"""

import contextlib
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

from complextorch_fast.ops.attention import formula
from complextorch_fast.ops.attention.masks import with_causal
from complextorch_fast.ops.attention.problem import Attention
from complextorch_fast.ops.softmax.formula import additive
from complextorch_fast.runtime.modes import is_traced, surely
from complextorch_fast.runtime.precision import autocast_dtype, without_autocast
from complextorch_fast.runtime.views import as_complex, as_real

# On a card, a row of 16-bit numbers must fill whole 16-byte words.
_ALIGNMENT = 4
_LARGEST_GRID = 65535
# torch takes a mask or ``is_causal``, never both. Joined, they are L x S, and may grow to this.
LARGEST_JOINED_MASK = 2**24


def declines(problem: Attention) -> str | None:
    """Why torch would hold the whole score matrix for this call, or None if it would not."""
    query, mask = problem.query, problem.mask
    if mask is not None and mask.shape[3] < problem.key.shape[2] and mask.shape[2] > 1:
        return "torch's fused attention would fill in this mask for every key"
    if mask is not None and problem.causal and mask.shape[2] == 1:
        joined = mask.shape[0] * mask.shape[1] * query.shape[2] * problem.key.shape[2]
        if not surely(joined <= LARGEST_JOINED_MASK):
            return "torch's fused attention would need this mask filled in for every query"
    if query.is_cpu:
        if problem.dropout_p or (mask is not None and mask.requires_grad):
            return "torch's fused attention has no dropout and no mask gradient on the CPU"
        return None
    if not query.is_cuda or torch.version.hip or query.dtype != torch.complex64:
        return f"torch has no fused attention for {query.dtype} on this device"
    if problem.dropout_p == 1 or max(query.shape[:2]) > _LARGEST_GRID:
        return "torch's fused attention cannot launch this call"
    if mask is not None and mask.requires_grad and mask.shape[2] == 1:
        return "torch's fused attention would hold this mask's gradient for every query"
    return None


def attend(problem: Attention) -> Tensor:
    query, key, value, mask, _, dropout_p, causal, scale, softmax = problem
    key_width, value_width = (-(-each.shape[3] // _ALIGNMENT) * _ALIGNMENT for each in (key, value))
    if query.is_cpu:  # Its kernel takes equal widths only.
        key_width = value_width = max(key_width, value_width)
    keys, values = _real_rows(key, key_width), _real_rows(value, value_width)
    if mask is not None:
        if causal:
            mask, causal = with_causal(mask, query.shape[2], key.shape[2], query.device), False
        mask = additive(mask, keys.dtype).expand(-1, -1, -1, key.shape[2]).contiguous()
    # Of a card's kernels, only this one takes a mask and gives 0 for a fully masked row.
    one_kernel = mask is not None and query.is_cuda

    def real_attention(query: Tensor) -> Tensor:
        with (
            sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION) if one_kernel else contextlib.nullcontext(),
            contextlib.nullcontext() if autocast_dtype(query) else without_autocast(query),
        ):
            rows = scaled_dot_product_attention(
                _real_rows(query, key_width), keys, values, mask, dropout_p, causal, scale=scale
            )
        return as_complex(rows.to(keys.dtype).unflatten(3, (-1, 2)))[..., : value.shape[3]]

    output = real_attention(query)
    if softmax == "split":
        output = torch.add(output, real_attention(query * -1j), alpha=1j)
    # torch's own dropout mask cannot be drawn again.
    if output.requires_grad and not dropout_p and not is_traced():
        return _TwiceDifferentiable.apply(output, *problem)
    return output


class _TwiceDifferentiable(torch.autograd.Function):
    """torch's fused attention has no second derivative, so a gradient that needs one goes round it."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, *problem: Any) -> Tensor:
        ctx.save_for_backward(*problem[:4])
        ctx.options = problem[4:]
        return output.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return grad, *(None,) * len(Attention._fields)
        *tokens, mask = ctx.saved_tensors
        *found, of_mask = formula.gradients(as_real(grad), *map(as_real, tokens), mask, *ctx.options)
        wanted = of_mask if ctx.needs_input_grad[4] else None
        return None, *map(as_complex, found), wanted, *(None,) * len(ctx.options)


def _real_rows(tokens: Tensor, width: int) -> Tensor:
    if tokens.shape[3] != width:
        tokens = pad(tokens, (0, width - tokens.shape[3]))
    *outer, inner = tokens.stride()
    aligned = inner == 1 and all(stride and stride % _ALIGNMENT == 0 for stride in outer)
    if not (aligned and (torch.compiler.is_compiling() or tokens.storage_offset() % _ALIGNMENT == 0)):
        tokens = tokens.clone(memory_format=torch.contiguous_format)
    return as_real(tokens).flatten(3)
