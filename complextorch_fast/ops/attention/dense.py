"""Attention on the whole score matrix, differentiated by autograd: for tiny inputs."""

import torch
from torch import Tensor

from complextorch_fast.ops.attention import dropout, masks
from complextorch_fast.ops.attention.problem import Attention
from complextorch_fast.ops.attention.ranges import needs_double
from complextorch_fast.ops.softmax.formula import masked_softmax


def attend(problem: Attention) -> Tensor:
    if needs_double(problem):
        return attend(problem.in_double()).to(torch.complex64)
    query, key, value, mask, codes, dropout_p, causal, scale, softmax = problem
    batch, heads, queries, keys = problem.sizes
    # With one batch axis, autograd has far fewer views to undo than ``@`` would give it.
    scores = torch.bmm(query.flatten(0, 1), (key.flatten(0, 1) * scale).mH)
    if mask is not None and mask.shape[:2] != (1, 1):
        mask = mask.expand(batch, heads, -1, -1)
    mask = None if mask is None else mask.flatten(0, 1)
    if causal:
        mask = masks.with_causal(mask, queries, keys, query.device)
    if softmax == "split":
        parts = masked_softmax(torch.view_as_real(scores).movedim(3, 0), mask)
        weights = torch.complex(*parts.unbind())
    else:
        logits = scores.real if softmax == "real" else scores.abs()
        weights = masked_softmax(logits, mask)
        if softmax == "phase" and not logits.all():  # At zero, torch's sgn has no second derivative.
            weights, scores = weights * (logits != 0), scores.masked_fill(logits == 0, 1)
        weights = weights * scores.sgn() if softmax == "phase" else weights.to(value.dtype)
    if codes is not None:
        kept = dropout.kept(codes, queries, dropout_p).flatten(0, 1)
        weights = torch.view_as_complex(torch.view_as_real(weights) * kept) * dropout.gain(dropout_p)
    return torch.bmm(weights, value.flatten(0, 1)).view(batch, heads, queries, -1)
