"""Convolution on overlapping tiles, with one matrix product for each frequency of a tile.

On short tiles this is Winograd's algorithm on roots of unity, which keeps it well conditioned.
Complex data wastes no half of the spectrum.
"""

import math
from functools import cached_property

from torch import Tensor

from complextorch_fast.ops.conv import dft
from complextorch_fast.ops.conv.costs import tile_lengths
from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.products import product
from complextorch_fast.ops.conv.steps import Result, Steps, fitting
from complextorch_fast.ops.conv.windows import Windows


class Tiles(Steps):
    """Packed operands are (frequency, group, tile, channel)."""

    def __init__(self, problem: Conv) -> None:
        super().__init__(problem)
        g = problem.geometry
        self.lengths = tile_lengths(g, problem.weight.is_cpu)
        self.outputs = g.outputs_of(self.lengths)
        self.frequencies = math.prod(self.lengths)
        # With one channel on either side, the products need no matrices, and so the FFTs no transposing.
        self.elementwise = min(g.x_width, g.y_width) == 1
        self.ones = (1,) * g.rank
        self.last = dft.uses_matrix(max(self.lengths), problem.weight.is_cpu)

    def piece_size(self) -> tuple[int, int]:
        g = self.problem.geometry
        per_tile = self.frequencies * max(g.x_channels, g.y_channels)
        # With fewer tiles than channels, the products would spend their time reading the weight's spectrum.
        tiles = max(fitting(self.frugal_budget, per_tile), 2 * min(g.x_width, g.y_width))
        first, *others = self._counts(g)
        strips = fitting(tiles, math.prod(others))
        return fitting(strips, first), strips * self.outputs[0]

    def _counts(self, g: Geometry) -> tuple[int, ...]:
        return tuple(-(-size // outputs) for size, outputs in zip(g.y_size, self.outputs, strict=True))

    def _x_tiles(self, g: Geometry) -> Windows:
        steps = tuple(outputs * stride for outputs, stride in zip(self.outputs, g.stride, strict=True))
        return Windows(self._counts(g), steps, self.lengths, self.ones, g.padding)

    def _y_tiles(self, g: Geometry) -> Windows:
        return Windows(self._counts(g), self.outputs, self.outputs, self.ones, (0,) * g.rank)

    def _order(self, rank: int) -> list[int]:
        """From (N, group, channel, *tile, *point) to (*point, group, N, *tile, channel)."""
        return [*range(3 + rank, 3 + 2 * rank), 1, 0, *range(3, 3 + rank), 2]

    def _analysed(self, signal: Tensor, tiles: Windows, spacing: tuple[int, ...], g: Geometry) -> Tensor:
        points = tiles.of(signal, self.last).unflatten(1, (g.groups, -1)).permute(self._order(g.rank))
        spectra = dft.analyse(points, self.lengths, spacing)
        return self._for_products(spectra, g).reshape(self.frequencies, g.groups, -1, spectra.shape[-1])

    def _for_products(self, spectra: Tensor, g: Geometry) -> Tensor:
        return spectra if self.elementwise else dft.transposed_copy(spectra, g.rank)

    def _synthesised(self, spectra: Tensor, tiles: Windows, spacing: tuple[int, ...], g: Geometry) -> Tensor:
        spectra = spectra.reshape(*self.lengths, g.groups, g.batch, *tiles.counts, -1)
        points = dft.synthesise(spectra, tiles.length, spacing)
        order = self._order(g.rank)
        return points.permute([order.index(axis) for axis in range(len(order))]).flatten(1, 2)

    def pack_x(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self._analysed(x, self._x_tiles(geometry), self.ones, geometry)

    def pack_y(self, y: Tensor, geometry: Geometry) -> Tensor:
        return self._analysed(y, self._y_tiles(geometry), geometry.stride, geometry)

    @cached_property
    def spectrum(self) -> Tensor:
        """What takes the given signal's spectrum to the wanted one's: (frequency, group, in, out)."""
        g = self.problem.geometry
        taps = self.weight.flatten(0, 1).movedim(0, -1)
        scaled = (taps * (1 / self.frequencies)).conj_physical_()
        spectrum = self._for_products(dft.analyse(scaled, self.lengths, g.dilation), g)
        spectrum = spectrum.reshape(self.frequencies, g.groups, g.y_width, g.x_width)
        return spectrum if self.problem.wanted.x else spectrum.conj_physical_().mT

    def make_y(self, x: Tensor, geometry: Geometry, result: Result) -> None:
        tiles = self._y_tiles(geometry)
        points = self._synthesised(self._mix(x, self.spectrum), tiles, geometry.stride, geometry)
        result.put(tiles.added_up(points, geometry.y_size, self.problem.channels_last))

    def make_x(self, y: Tensor, geometry: Geometry, result: Result) -> None:
        tiles = self._x_tiles(geometry)
        points = self._synthesised(self._mix(y, self.spectrum), tiles, self.ones, geometry)
        result.put(tiles.added_up(points, geometry.x_size, self.last))

    def make_weight(self, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        # Whichever signal is not needed again is conjugated in place, where a lazy conjugate would be copied.
        (y if self.problem.wanted.y else x).conj_physical_()
        return self._mix(y.mT, x)

    def finish_weight(self, total: Tensor) -> Tensor:
        g = self.problem.geometry
        total = total if self.problem.wanted.y else total.conj_physical_()
        taps = dft.synthesise(total.reshape(*self.lengths, -1), g.kernel, g.dilation).movedim(-1, 0)
        gradient = (taps * (1 / self.frequencies)).conj_physical_()
        return gradient.reshape(self.weight.shape)

    def _mix(self, a: Tensor, b: Tensor) -> Tensor:
        if a.shape[-1] == 1:
            return a * b
        if not self.elementwise:
            return product(a.flatten(0, 1), b.flatten(0, 1)).unflatten(0, a.shape[:2])
        terms = a.unsqueeze(-1) * b.unsqueeze(-3)
        # A sum's result is contiguous, so put the axes in the order that the terms are stored in.
        return terms.sum(-2) if self.last else terms.movedim(0, -1).sum(-3).movedim(-1, 0)
