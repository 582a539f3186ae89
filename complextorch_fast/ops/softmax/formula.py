"""The softmaxes in differentiable torch ops on (..., 2) pairs. ``dim`` is not negative."""

import math

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import paired, polar_form, precise


def masked_softmax(logits: Tensor, mask: Tensor | None, dim: int = -1) -> Tensor:
    """The real softmax; 0 in a line that is masked throughout."""
    if mask is None:
        return logits.softmax(dim, logits.dtype)
    bias = additive(mask, logits.dtype)[(None,) * (logits.dim() - mask.dim())]
    live = (bias != -math.inf).any(dim, keepdim=True)
    return (logits + bias.where(live, 0)).softmax(dim, logits.dtype) * live


def additive(mask: Tensor, dtype: torch.dtype) -> Tensor:
    if mask.dtype != torch.bool:
        return mask.to(dtype)
    return torch.where(mask, mask.new_zeros((), dtype=dtype), -math.inf)


def split(input: Tensor, mask: Tensor | None, dim: int) -> Tensor:
    return paired(*(masked_softmax(part, mask, dim) for part in input.unbind(-1)))


def phase(input: Tensor, mask: Tensor | None, dim: int) -> Tensor:
    modulus, cos, sin = polar_form(precise(input))
    weights = masked_softmax(modulus, mask, dim)
    return paired(weights * cos, weights * sin).to(input.dtype)


def magnitude(input: Tensor, mask: Tensor | None, dim: int) -> Tensor:
    return masked_softmax(polar_form(precise(input))[0], mask, dim).to(input.dtype)
