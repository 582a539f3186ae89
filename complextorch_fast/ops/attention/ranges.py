"""Whether single precision can hold the scores, which leave its range long before the inputs do."""

import math

import torch
from torch import Tensor

from complextorch_fast.ops.attention.problem import Attention
from complextorch_fast.runtime.views import as_real

_LARGEST_SCORE = 2.0**120
# A score keeps its phase however small it is, and its gradient grows as it shrinks.
_SMALLEST_SCORE = 2.0**-50
_SMALLEST_KEY = 2.0**-100


def needs_double(problem: Attention) -> bool:
    """Never off the CPU, where looking at a value would stall the device."""
    query, key = problem.query, problem.key
    if query.dtype != torch.complex64 or not query.is_cpu:
        return False
    least_query, most_query = _extremes(query, problem.is_polar)
    least_key, most_key = _extremes(key, problem.is_polar)
    least_key, most_key = least_key * problem.scale, most_key * problem.scale
    return (
        most_key * max(2 * query.shape[3] * most_query, 1) > _LARGEST_SCORE
        or least_query * least_key < _SMALLEST_SCORE
        or least_key < _SMALLEST_KEY
    )


def _extremes(tokens: Tensor, with_least: bool) -> tuple[float, float]:
    """The smallest token that is not 0, and the largest, each measured by its largest part."""
    tokens = tokens.detach()
    parts = as_real(tokens.transpose(1, 2) if tokens.stride(1) < tokens.stride(2) else tokens)
    if not with_least:
        low, high = parts.aminmax()
        return math.inf, max(-low.item(), high.item())
    sizes = torch.maximum(parts.amax((3, 4)), parts.amin((3, 4)).neg_())
    least, most = (each.item() for each in sizes.aminmax())
    return least or sizes.masked_fill_(sizes == 0, math.inf).amin().item(), most
