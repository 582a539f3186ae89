"""Overlapping windows of a zero-padded signal, and their adjoint. Signals are (N, C, *spatial)."""

import itertools
from typing import NamedTuple

from torch import Tensor

from complextorch_fast.ops.conv.geometry import Sizes
from complextorch_fast.runtime import layout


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

    def of(self, signal: Tensor, last: bool) -> Tensor:
        """A view (N, C, *counts, *length), on a padded copy in the layout ``last`` if padding is needed."""
        extent, sizes = self.extent, signal.shape[2:]
        if not any(self.lead) and all(reach <= size for reach, size in zip(extent, sizes, strict=True)):
            return self._view(signal)
        padded = layout.empty(signal, (*signal.shape[:2], *extent), last).zero_()
        inner = padded
        for axis, (lead, size, reach) in enumerate(zip(self.lead, sizes, extent, strict=True), 2):
            used = max(0, min(size, reach - lead))
            inner, signal = inner.narrow(axis, min(lead, reach), used), signal.narrow(axis, 0, used)
        inner.copy_(signal)
        return self._view(padded)

    def added_up(self, windows: Tensor, sizes: Sizes, last: bool) -> Tensor:
        """The signal of ``sizes`` in which each point is the sum of the windows' points that lie on it."""
        extent = [
            max(reach, lead + size) for reach, lead, size in zip(self.extent, self.lead, sizes, strict=True)
        ]
        padded = layout.empty(windows, (*windows.shape[:2], *extent), last)
        target = self._view(padded)
        if self.step == self.length and tuple(extent) == self.extent and set(self.spacing) == {1}:
            target.copy_(windows)
        else:
            padded.zero_()
            # Points less than a step apart never meet another window's, so each such run is one addition.
            runs = [
                [slice(first, first + run) for first in range(0, length, run)]
                for length, run in zip(self.length, self._runs(), strict=True)
            ]
            every_window = [[slice(None)]] * (2 + len(runs))
            for index in itertools.product(*every_window, *runs):
                target[index].add_(windows[index])
        inner = (slice(lead, lead + size) for lead, size in zip(self.lead, sizes, strict=True))
        return padded[(slice(None), slice(None), *inner)]

    def _runs(self) -> list[int]:
        return [length if n == 1 else -(-step // gap) for n, step, length, gap, _ in zip(*self, strict=True)]

    def _view(self, padded: Tensor) -> Tensor:
        batch, channel, *strides = padded.stride()
        steps = [stride * step for stride, step in zip(strides, self.step, strict=True)]
        gaps = [stride * gap for stride, gap in zip(strides, self.spacing, strict=True)]
        return padded.as_strided(
            (*padded.shape[:2], *self.counts, *self.length), (batch, channel, *steps, *gaps)
        )
