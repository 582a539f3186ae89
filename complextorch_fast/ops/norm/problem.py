"""Every norm as one problem: an (N, C, S) tensor, cut into groups that each have their own moments.

A *cell* is a set of values that share both their moments and their weight: a channel in batch norm, and one
channel of one sample otherwise. Two float64 tensors describe the groups:

- *moments*, (3, 2, groups): the two rows of ``V + eps I``, then the mean. Ranks can merge these.
- a *whitening*, (6, groups): the mean, the xx, xy and yy of that matrix's inverse square root, and one over
  the trace of its square root.
"""

import math
from typing import NamedTuple

from torch import Tensor

# The whitening of a smaller group would add over a tenth to what backward keeps, so it is measured again.
SMALLEST_GROUP_WITH_KEPT_WHITENING = 64


class Problem(NamedTuple):
    samples: int
    channels: int
    positions: int
    groups: int
    """In one sample."""
    last: bool
    """Stored as (N, S, C)."""
    eps: float
    across_samples: bool = False
    frozen: bool = False
    """The moments are running statistics: rounded to the input's precision, and constant."""
    isotropic: bool = False
    """RMS norm: the mean is taken as 0, and V as ``mean(|z|^2) I``."""

    @classmethod
    def of(cls, input: Tensor, kind: str, size: int, eps: float, last: bool) -> "Problem":
        """``size`` counts the trailing axes of a "layer" or "rms" norm, and the groups of a "group" norm."""
        shape = input.shape
        if kind in ("layer", "rms"):
            rows, length = math.prod(shape[:-size]), math.prod(shape[-size:])
            return cls(rows, length, 1, 1, last, eps, isotropic=kind == "rms")
        groups = size if kind == "group" else shape[1]
        across = kind in ("batch", "frozen")
        positions = math.prod(shape[2:])
        return cls(shape[0], shape[1], positions, groups, last, eps, across, kind == "frozen")

    @property
    def width(self) -> int:
        """The channels in one group."""
        return self.channels // self.groups

    @property
    def group_size(self) -> int:
        return self.positions * (self.samples if self.across_samples else self.width)

    @property
    def group_count(self) -> int:
        return self.groups * (1 if self.across_samples else self.samples)

    @property
    def keeps_whitening(self) -> bool:
        return self.across_samples or self.group_size >= SMALLEST_GROUP_WITH_KEPT_WHITENING
