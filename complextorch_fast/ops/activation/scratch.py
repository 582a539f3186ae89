"""Temporaries that one slab hands on to the next. Fresh ones would cost page faults and cache misses."""

import functools

import torch
from torch import Tensor


class Scratch:
    """Two complex and two real tensors of a slab's shape, each made when it is first used."""

    def __init__(self, slab: Tensor) -> None:
        self._slab = slab

    @functools.cached_property
    def first(self) -> Tensor:
        return torch.empty_like(self._slab)

    @functools.cached_property
    def pairs(self) -> Tensor:
        """The real view of ``first``."""
        return torch.view_as_real(self.first)

    @functools.cached_property
    def parts(self) -> tuple[Tensor, ...]:
        return self.pairs.unbind(-1)

    @functools.cached_property
    def second(self) -> Tensor:
        return torch.empty_like(self._slab)

    @functools.cached_property
    def length(self) -> Tensor:
        return torch.empty_like(self.parts[0])

    @functools.cached_property
    def real(self) -> Tensor:
        return torch.empty_like(self.parts[0])

    def dot(self, a: Tensor, b: Tensor, out: Tensor) -> Tensor:
        """``Re(conj(a) b)``, from real views. It overwrites ``first``."""
        torch.mul(a, b, out=self.pairs)
        return torch.add(*self.parts, out=out)
