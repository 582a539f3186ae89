"""The windows along one axis: window i spans [floor(i length / size), ceil((i + 1) length / size))."""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

LONGEST_CACHED_AXIS = 2**18


def windows(length: int, size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where each window starts, and how many positions it has."""
    edges = torch.arange(size + 1, device=device) * length
    starts = edges[:-1] // size
    return starts, (edges[1:] + size - 1) // size - starts


class Ownership(NamedTuple):
    """Each position is owned by the last window that holds it, and may also end earlier windows."""

    owners: Tensor
    """For each position, its window."""
    bordering: Tensor
    """The windows that end on a position which a later window owns."""
    borders: Tensor
    """Those positions."""
    scales: Tensor
    """One over each window's length, shaped (size, 1, 2)."""


def ownership(length: int, size: int, like: Tensor) -> Ownership:
    # On a GPU a cached table could come from another stream, or from a graph that was never replayed.
    cached = like.is_cpu and length + size <= LONGEST_CACHED_AXIS
    return (_cached_ownership if cached else _ownership)(length, size, like.dtype.to_real(), like.device)


def _ownership(length: int, size: int, dtype: torch.dtype, device: torch.device) -> Ownership:
    starts, counts = windows(length, size, device)
    owned = starts.diff(append=starts.new_full((1,), length))
    # The pattern repeats, and only the last window of each period ends cleanly.
    bordering = torch.arange(size, device=device).view(math.gcd(length, size), -1)[:, :-1].flatten()
    return Ownership(
        owners=torch.repeat_interleave(owned, output_size=length),
        bordering=bordering,
        borders=(starts + counts - 1)[bordering],
        scales=counts.to(dtype).reciprocal()[:, None, None].repeat(1, 1, 2),
    )


_cached_ownership = functools.lru_cache(maxsize=16)(_ownership)
