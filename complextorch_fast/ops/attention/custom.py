"""Attention that needs the whole score matrix: with a user's own softmax, and the holographic kind."""

import inspect
import math

import torch
from torch import Tensor, nn

from complextorch_fast.ops.attention import masks
from complextorch_fast.ops.attention.functional import checked
from complextorch_fast.ops.formulas import paired, polar_form, precise, times_j
from complextorch_fast.ops.matmul import matmul
from complextorch_fast.ops.planes import angle, phasor
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.ops.softmax.formula import masked_softmax
from complextorch_fast.runtime.precision import real_dtype, without_autocast
from complextorch_fast.runtime.views import as_real, by_parts, conjugated


def attention_with(
    softmax: nn.Module,
    dropout: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float,
    conjugate_keys: bool,
) -> Tensor:
    """``dropout(softmax(scale * query @ key^H)) @ value``, for a softmax over the last axis."""
    query, key, value, mask = _checked_with_causal(query, key, value, attn_mask, is_causal)
    scores = matmul(query * scale, (conjugated(key) if conjugate_keys else key).mT)
    if mask is None:
        weights = softmax(scores)
    else:
        scores = by_parts(Tensor.expand, scores, torch.broadcast_shapes(scores.shape, mask.shape))
        takes_mask = "mask" in inspect.signature(softmax.forward).parameters
        weights = softmax(scores, mask=mask) if takes_mask else _over_visible(softmax, scores, mask)
    return matmul(dropout(weights.to(value.dtype)), value)


def holographic_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float,
    penalty: Tensor,
    eps: float,
    dropout_p: float,
) -> Tensor:
    query, key, value, mask = _checked_with_causal(query, key, value, attn_mask, is_causal)
    # Double precision has the range for the squares in the norms and in the angle's gradient.
    tame = all(is_tiny(each, math.inf) and _is_tame(each) for each in (query, key))
    queries, keys = (as_real(each) if tame else precise(as_real(each)) for each in (query, key))
    rows, columns = queries.flatten(-2), keys.flatten(-2)
    with without_autocast(rows):
        if tame:
            modulus, cos, sin = phasor(query @ conjugated(key).mT)
        else:
            modulus, cos, sin = polar_form(paired(rows @ columns.mT, rows @ times_j(keys).flatten(-2).mT))
    gain = scale / (_norms(rows) * _norms(columns).mT + eps)
    logits = modulus * cos * gain * torch.exp(-penalty * angle(cos, sin).abs())
    weights = nn.functional.dropout(masked_softmax(logits, mask), dropout_p)
    return matmul(torch.complex(*((weights * part).to(real_dtype(value)) for part in (cos, sin))), value)


def _is_tame(tokens: Tensor) -> bool:
    least, most = as_real(tokens.detach()).abs().amax((-2, -1)).aminmax()
    return 2.0**-15 < least.item() <= most.item() < 2.0**15


def _norms(rows: Tensor) -> Tensor:
    """At zero, torch's own norm has no second derivative."""
    squares = (rows * rows).sum(-1, keepdim=True)
    return squares.masked_fill(squares == 0, 1).sqrt() * (squares != 0)


def _checked_with_causal(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    query, key, value, _ = checked(query, key, value, mask)
    if is_causal:
        mask = masks.with_causal(mask, query.shape[-2], key.shape[-2], query.device)
    return query, key, value, mask


def _over_visible(softmax: nn.Module, scores: Tensor, mask: Tensor) -> Tensor:
    """No filler is sure to get no weight from an unknown softmax, so it is shown the visible scores only.

    It is called once for each number of visible keys, on all the rows that have so many.
    """
    if mask.dtype != torch.bool:
        if not ((mask == 0) | (mask == -math.inf)).all():
            raise ValueError(
                f"{type(softmax).__name__} takes no `mask` argument, "
                "so an additive mask may hold only 0 and -inf"
            )
        mask = mask == 0
    if scores.numel() == 0:
        return scores
    visible = mask.expand(scores.shape).flatten(0, -2)
    counts, order = visible.sum(1).sort()
    visible, rows = visible[order], scores.flatten(0, -2)[order]
    lengths, repeats = counts.unique_consecutive(return_counts=True)
    groups = zip(rows[visible].split((lengths * repeats).tolist()), lengths.tolist(), strict=True)
    weights = [softmax(flat.view(-1, n)).flatten().to(flat.dtype) if n else flat for flat, n in groups]
    return (
        torch.zeros_like(rows).masked_scatter(visible, torch.cat(weights))[order.argsort()].view(scores.shape)
    )
