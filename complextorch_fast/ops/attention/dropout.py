"""Dropout of attention weights that stores no mask.

Each key, and each part of each query, draws a random odd 32-bit code. A weight is kept if the product of its
two codes, modulo 2^32, reaches a threshold. An odd factor only permutes the odd numbers, so the products
along any row or column are independent and uniform. Every path, forward or backward, finds the same mask with
one multiply.
"""

import torch
from torch import Tensor

_HALF = 2**31


def draw_codes(batch: int, heads: int, queries: int, keys: int, device: torch.device) -> Tensor:
    """Along the last axis: the queries' real parts, their imaginary parts, and the keys."""
    shape = (batch, heads, 2 * queries + keys)
    return torch.randint(-_HALF, _HALF - 1, shape, dtype=torch.int32, device=device) | 1


def split_codes(codes: Tensor, queries: int) -> tuple[Tensor, Tensor]:
    """The queries' as (2, batch, heads, queries, 1), and the keys' as (1, batch, heads, 1, keys)."""
    of_queries = codes[..., : 2 * queries].unflatten(2, (2, queries, 1)).movedim(2, 0)
    return of_queries, codes[None, :, :, None, 2 * queries :]


def kept(codes: Tensor, queries: int, p: float) -> Tensor:
    """The whole mask, as (batch, heads, queries, keys, 2)."""
    of_queries, of_keys = split_codes(codes, queries)
    return (of_queries * of_keys >= threshold(p)).movedim(0, -1)


def threshold(p: float) -> int:
    # Never 1 or a multiple of 16, for which Triton would compile anew.
    return min(round(2 * _HALF * p) - _HALF, _HALF - 1) | 3


def gain(p: float) -> float:
    return 0.0 if p == 1 else 1 / (1 - p)
