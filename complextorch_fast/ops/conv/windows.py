"""Overlapping windows of a zero-padded signal, and their adjoint. Signals are (N, C, *spatial)."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from complextorch_fast.ops.conv.geometry import Sizes

Allocate = Callable[[Sequence[int]], Tensor]


class Windows(NamedTuple):
    """``counts`` windows, ``step`` apart, of ``length`` points, ``spacing`` apart, from ``-lead`` on."""

    counts: Sizes
    step: Sizes
    length: Sizes
    spacing: Sizes
    lead: Sizes

    @property
    def extent(self) -> Sizes:
        return tuple(
            (n - 1) * step + (length - 1) * gap + 1 for n, step, length, gap, _ in zip(*self, strict=True)
        )

    def of(self, signal: Tensor, last: bool, allocate: Allocate | None = None) -> Tensor:
        """A view (N, C, *counts, *length), on a padded copy in the layout ``last`` if padding is needed."""
        extent, sizes = self.extent, signal.shape[2:]
        if not any(self.lead) and all(reach <= size for reach, size in zip(extent, sizes, strict=True)):
            return self._view(signal)
        inner = padded = _empty(signal, extent, last, allocate)
        for axis, (lead, size, reach) in enumerate(zip(self.lead, sizes, extent, strict=True), 2):
            lead, used = min(lead, reach), max(0, min(size, reach - lead))
            before, inner, after = inner.split_with_sizes((lead, used, reach - lead - used), axis)
            before.zero_()
            after.zero_()
            signal = signal.narrow(axis, 0, used)
        inner.copy_(signal)
        return self._view(padded)

    def added_up(self, windows: Tensor, sizes: Sizes, last: bool, allocate: Allocate | None = None) -> Tensor:
        """The signal of ``sizes`` in which each point is the sum of the windows' points that lie on it."""
        extent = [
            max(reach, lead + size) for reach, lead, size in zip(self.extent, self.lead, sizes, strict=True)
        ]
        padded = _empty(windows, extent, last, allocate)
        target = self._view(padded)
        # Points less than a step apart never meet another window's, so each such run is one addition.
        lengths = [min(each) for each in zip(self._runs(), self.length, strict=True)]
        runs = [
            [slice(first, first + run) for first in range(0, length, run)]
            for length, run in zip(self.length, lengths, strict=True)
        ]
        first, *others = itertools.product(*[[slice(None)]] * (2 + len(runs)), *runs)
        axes = list(zip(self.counts, self.step, self.spacing, lengths, strict=True))
        if all(gap == 1 and (count == 1 or step == run) for count, step, gap, run in axes):
            for axis, (count, _, _, run) in enumerate(axes, 2):  # The first runs cover all but the ends.
                padded.narrow(axis, count * run, padded.shape[axis] - count * run).zero_()
        else:
            padded.zero_()
        target[first].copy_(windows[first])
        for index in others:
            target[index].add_(windows[index])
        inner = (slice(lead, lead + size) for lead, size in zip(self.lead, sizes, strict=True))
        return padded[(slice(None), slice(None), *inner)]

    def lay_out(self, windows: Tensor, signal: Tensor) -> None:
        """Write windows that lie side by side into ``signal``, which may end inside the last ones."""
        rank, parts = len(self.counts), []
        for size, length in zip(signal.shape[2:], self.length, strict=True):
            whole, rest = divmod(size, length)
            parts.append([part for part in ((0, whole, length), (whole, 1, rest)) if part[1] and part[2]])
        strides = self._strides(signal)
        for part in itertools.product(*parts):
            firsts, counts, lengths = zip(*part, strict=True)
            shape = (*signal.shape[:2], *counts, *lengths)
            target, source = (
                each.as_strided(
                    shape, steps, each.storage_offset() + sum(map(operator.mul, firsts, steps[2 : 2 + rank]))
                )
                for each, steps in ((signal, strides), (windows, windows.stride()))
            )
            target.copy_(source)

    def _runs(self) -> list[int]:
        return [length if n == 1 else -(-step // gap) for n, step, length, gap, _ in zip(*self, strict=True)]

    def _strides(self, signal: Tensor) -> Sizes:
        batch, channel, *strides = signal.stride()
        return (
            batch,
            channel,
            *map(operator.mul, strides, self.step),
            *map(operator.mul, strides, self.spacing),
        )

    def _view(self, padded: Tensor) -> Tensor:
        return padded.as_strided((*padded.shape[:2], *self.counts, *self.length), self._strides(padded))


def _empty(like: Tensor, sizes: Sequence[int], last: bool, allocate: Allocate | None) -> Tensor:
    batch, channels, allocate = *like.shape[:2], allocate or like.new_empty
    return allocate((batch, *sizes, channels)).movedim(-1, 1) if last else allocate((batch, channels, *sizes))
