"""Attention on the whole score matrix, in differentiable torch ops on (..., 2) pairs."""

from typing import Any

import torch
from torch import Tensor

from complextorch_fast.ops.attention import dropout, masks
from complextorch_fast.ops.formulas import paired, precise, pullback, times_j
from complextorch_fast.ops.softmax import formula as softmaxes


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    codes: Tensor | None,
    dropout_p: float,
    causal: bool,
    scale: float,
    softmax: str,
) -> Tensor:
    dtype, queries = query.dtype, query.shape[2]
    query, key, value = precise(query), precise(key) * scale, precise(value)
    if causal:
        mask = masks.with_causal(mask, queries, key.shape[2], query.device)
    weights = _weights(query, key, mask, softmax)
    if codes is not None:
        kept = dropout.kept(codes, queries, dropout_p).unbind(-1)
        weights = [part * each * dropout.gain(dropout_p) for part, each in zip(weights, kept, strict=False)]
    output = weights[0] @ value.flatten(-2)
    if len(weights) == 2:
        output = output + weights[1] @ times_j(value).flatten(-2)
    return output.unflatten(-1, value.shape[-2:]).to(dtype)


def gradients(
    grad: Tensor, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *rest: Any
) -> tuple[Tensor, ...]:
    """Those of the query, the key, the value and the mask. The last is empty unless the mask is additive."""
    if mask is not None and mask.dtype != torch.bool:
        return tuple(pullback(lambda *inputs: attend(*inputs, *rest), grad, query, key, value, mask))
    found = pullback(lambda q, k, v: attend(q, k, v, mask, *rest), grad, query, key, value)
    return *found, grad.new_empty(0)


def _weights(query: Tensor, key: Tensor, mask: Tensor | None, softmax: str) -> list[Tensor]:
    """The real part of the weights, and their imaginary part if they have one."""
    real = query.flatten(-2) @ key.flatten(-2).mT
    if softmax == "real":
        return [softmaxes.masked_softmax(real, mask)]
    imag = query.flatten(-2) @ times_j(key).flatten(-2).mT
    if softmax == "split":
        return [softmaxes.masked_softmax(part, mask) for part in (real, imag)]
    if softmax == "magnitude":
        return [softmaxes.magnitude(paired(real, imag), mask, 3)]
    return list(softmaxes.phase(paired(real, imag), mask, 3).unbind(-1))
