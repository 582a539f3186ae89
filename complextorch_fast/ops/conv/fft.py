"""Convolution by FFTs of overlapping tiles, for long kernels. Complex data wastes no half of the spectrum."""

import math
from functools import cached_property

import torch
from torch import Tensor

from complextorch_fast.ops.conv.costs import fft_lengths
from complextorch_fast.ops.conv.geometry import Geometry, Sizes
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.products import product
from complextorch_fast.ops.conv.steps import Result
from complextorch_fast.ops.conv.tiled import Tiled
from complextorch_fast.ops.conv.windows import Windows


class Fourier(Tiled):
    """Packed operands are (frequency, group, tile, channel)."""

    def __init__(self, problem: Conv) -> None:
        g = problem.geometry
        super().__init__(problem, fft_lengths(g))
        self.budget = self.frugal_budget
        # With one channel on either side, the products need no matrices, and so the FFTs no transposing.
        self.elementwise = min(g.x_width, g.y_width) == 1
        # From (N, group, channel, *tile, *point) to (*point, group, N, *tile, channel).
        self.order = (*range(3 + g.rank, 3 + 2 * g.rank), 1, 0, *range(3, 3 + g.rank), 2)

    def _analysed(self, signal: Tensor, tiles: Windows, spacing: Sizes, g: Geometry) -> Tensor:
        points = tiles.of(signal, last=False).unflatten(1, (g.groups, -1)).permute(self.order)
        spectra = _analyse(points, self.lengths, spacing)
        return self._for_products(spectra, g).reshape(self.frequencies, g.groups, -1, spectra.shape[-1])

    def _for_products(self, spectra: Tensor, g: Geometry) -> Tensor:
        return spectra if self.elementwise else _transposed_copy(spectra, g.rank)

    def _synthesised(self, spectra: Tensor, tiles: Windows, spacing: Sizes, g: Geometry) -> Tensor:
        spectra = spectra.reshape(*self.lengths, g.groups, g.batch, *tiles.counts, -1)
        points = _synthesise(spectra, tiles.length, spacing)
        return points.movedim(tuple(range(points.dim())), self.order).flatten(1, 2)

    def pack_x(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self._analysed(x, self.x_tiles(geometry), self.ones, geometry)

    def pack_y(self, y: Tensor, geometry: Geometry) -> Tensor:
        return self._analysed(y, self.y_tiles(geometry), geometry.stride, geometry)

    @cached_property
    def spectrum(self) -> Tensor:
        """What takes the given signal's spectrum to the wanted one's: (frequency, group, in, out)."""
        g = self.problem.geometry
        taps = self.weight.flatten(0, 1).movedim(0, -1)
        scaled = (taps * (1 / self.frequencies)).conj_physical_()
        spectrum = self._for_products(_analyse(scaled, self.lengths, g.dilation), g)
        spectrum = spectrum.reshape(self.frequencies, g.groups, g.y_width, g.x_width)
        return spectrum if self.problem.wanted.x else spectrum.conj_physical_().mT

    def make_y(self, x: Tensor, geometry: Geometry, result: Result) -> None:
        tiles = self.y_tiles(geometry)
        points = self._synthesised(self._mix(x, self.spectrum), tiles, geometry.stride, geometry)
        tiles.lay_out(points, result.region())

    def make_x(self, y: Tensor, geometry: Geometry, result: Result) -> None:
        tiles = self.x_tiles(geometry)
        points = self._synthesised(self._mix(y, self.spectrum), tiles, self.ones, geometry)
        result.put(tiles.added_up(points, geometry.x_size, last=False))

    def make_weight(self, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        # Whichever signal is not needed again is conjugated in place, where a lazy conjugate would be copied.
        (y if self.problem.wanted.y else x).conj_physical_()
        return self._mix(y.mT, x)

    def finish_weight(self, total: Tensor) -> Tensor:
        g = self.problem.geometry
        total = total if self.problem.wanted.y else total.conj_physical_()
        taps = _synthesise(total.reshape(*self.lengths, -1), g.kernel, g.dilation).movedim(-1, 0)
        gradient = (taps * (1 / self.frequencies)).conj_physical_()
        return gradient.reshape(self.weight.shape)

    def _mix(self, a: Tensor, b: Tensor) -> Tensor:
        if a.shape[-1] == 1:
            return a * b
        if not self.elementwise:
            return product(a.flatten(0, 1), b.flatten(0, 1)).unflatten(0, a.shape[:2])
        # A sum's result is contiguous, so put the axes in the order that the terms are stored in.
        return (a.unsqueeze(-1) * b.unsqueeze(-3)).movedim(0, -1).sum(-3).movedim(-1, 0)


def _analyse(values: Tensor, lengths: Sizes, spacings: Sizes) -> Tensor:
    """Spectra of ``lengths`` along the leading axes, from the first few points, ``spacings`` apart."""
    if max(lengths) == 1:
        return values.clone()  # Callers write to the spectra.
    for axis, (length, spacing) in enumerate(zip(lengths, spacings, strict=True)):
        if length == 1:
            continue
        points, values = values.shape[axis], values.movedim(axis, -1)
        if points < length:
            spread = values.new_zeros(*values.shape[:-1], length)
            spread[..., : (points - 1) * spacing + 1 : spacing] = values
            values = spread
        values = torch.fft.fft(values.contiguous()).movedim(-1, axis)
    return values


def _synthesise(spectra: Tensor, counts: Sizes, spacings: Sizes) -> Tensor:
    """The adjoint of ``_analyse``: ``counts`` points of the inverse transform, not divided by its length."""
    for axis, (points, spacing) in reversed(list(enumerate(zip(counts, spacings, strict=True)))):
        if spectra.shape[axis] > 1:
            values = torch.fft.ifft(_transposed_copy(spectra.movedim(axis, -1), -1), norm="forward")
            spectra = values[..., : (points - 1) * spacing + 1 : spacing].movedim(-1, axis)
    return spectra


def _transposed_copy(tensor: Tensor, split: int) -> Tensor:
    """``contiguous()``, as a matrix cut at axis ``split``, because torch blocks only a 2-D transposition."""
    if tensor.is_contiguous():
        return tensor
    return tensor.reshape(math.prod(tensor.shape[:split]), -1).contiguous().view(tensor.shape)
