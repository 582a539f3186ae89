"""Winograd's convolution on roots of unity, where it is well conditioned, for short kernels on the CPU.

Every step is a complex matrix product or a copy of contiguous runs, in either layout.
"""

import functools
import math
from functools import cached_property

import torch
from torch import Tensor

from complextorch_fast.ops.conv.costs import winograd_lengths
from complextorch_fast.ops.conv.geometry import Geometry, Sizes
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.steps import Result
from complextorch_fast.ops.conv.tiled import Tiled
from complextorch_fast.ops.conv.windows import Windows
from complextorch_fast.runtime.workspace import borrow

# Steps write to these two in turn.
_TURNS = ("even", "odd")


@functools.lru_cache(maxsize=256)
def _roots(
    lengths: Sizes,
    points: Sizes,
    spacings: Sizes,
    sign: int,
    scale: float,
    dtype: torch.dtype,
    device: torch.device,
) -> Tensor:
    """``scale exp(sign 2 pi j f t / length)`` as (frequency f, point t), each over all the given axes."""
    with torch.inference_mode(False):
        roots = torch.full((1, 1), scale, dtype=torch.complex128, device="cpu")
        for length, count, spacing in zip(lengths, points, spacings, strict=True):
            turns = torch.outer(
                torch.arange(length, device="cpu"), spacing * torch.arange(count, device="cpu")
            )
            roots = torch.kron(roots, torch.exp(sign * 2j * math.pi / length * (turns % length).double()))
        return roots.to(device, dtype)


class Winograd(Tiled):
    """Packed operands are (frequency and group, tile, channel), with channels or tiles innermost.

    For the weight's gradient, the signal that the other product does not need is packed conjugated.
    """

    def __init__(self, problem: Conv) -> None:
        g = problem.geometry
        super().__init__(problem, winograd_lengths(g))
        self.last = problem.channels_last and max(g.x_width, g.y_width) >= 4
        self.axes = [axis for axis, length in enumerate(self.lengths) if length > 1]
        # Tiles of x overlap, so there the bias would be added more than once.
        self.adds_bias = problem.wanted.y
        # From (N, group, channel, *tile, *point) to the order that points are gathered in.
        tiles, points = range(3, 3 + g.rank), range(3 + g.rank, 3 + 2 * g.rank)
        self.order = (*points, 1, 0, *tiles, 2) if self.last else (1, 2, 0, *tiles, *points)

    def pack_x(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self._analysed("x", x, self.x_tiles(geometry), self.ones, not self.problem.wanted.y)

    def pack_y(self, y: Tensor, geometry: Geometry) -> Tensor:
        return self._analysed("y", y, self.y_tiles(geometry), geometry.stride, self.problem.wanted.y)

    def make_y(self, x: Tensor, geometry: Geometry, result: Result) -> None:
        spectra, tiles = self._mixed(x), self.y_tiles(geometry)
        if self.problem.bias is not None:
            spectra[: geometry.groups].add_(self.problem.bias.view(geometry.groups, 1, -1))
        tiles.lay_out(self._synthesised(spectra, tiles, geometry.stride, geometry), result.region())

    def make_x(self, y: Tensor, geometry: Geometry, result: Result) -> None:
        tiles = self.x_tiles(geometry)
        points = self._synthesised(self._mixed(y), tiles, self.ones, geometry)
        spare = functools.partial(borrow, _TURNS[(len(self.axes) + 1) % 2], points)
        result.copy(tiles.added_up(points, geometry.x_size, self.last, spare))

    def add_weight(self, total: Tensor | None, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        if total is None:
            return torch.bmm(y.mT, x, out=borrow("total", x, (len(x), y.shape[2], x.shape[2])))
        return total.baddbmm_(y.mT, x)

    def finish_weight(self, total: Tensor) -> Tensor:
        total = total.view(self.frequencies, -1)
        return ((total.mH if self.problem.wanted.y else total.T) @ self._kernel_roots(-1)).view(
            self.weight.shape
        )

    @cached_property
    def spectrum(self) -> Tensor:
        """What takes the given signal's spectrum to the wanted one's: (frequency and group, in, out)."""
        g, forward = self.problem.geometry, self.problem.wanted.y
        taps = self.weight.reshape(-1, g.taps)
        out = borrow("spectrum", taps, (self.frequencies, len(taps)))
        torch.mm(self._kernel_roots(1 if forward else -1), taps.T if forward else taps.mH, out=out)
        matrices = out.view(-1, g.y_width, g.x_width)
        return matrices.mT if forward else matrices

    def _kernel_roots(self, sign: int) -> Tensor:
        g, like = self.problem.geometry, self.weight
        return _roots(self.lengths, g.kernel, g.dilation, sign, 1 / self.frequencies, like.dtype, like.device)

    def _axis_roots(self, axis: int, tiles: Windows, spacing: Sizes, sign: int) -> Tensor:
        sizes = (self.lengths[axis],), (tiles.length[axis],), (spacing[axis],)
        return _roots(*sizes, sign, 1.0, self.weight.dtype, self.weight.device)

    def _analysed(self, name: str, signal: Tensor, tiles: Windows, spacing: Sizes, conjugate: bool) -> Tensor:
        groups, width = self.problem.geometry.groups, signal.shape[1] // self.problem.geometry.groups
        windows = tiles.of(signal, self.last, functools.partial(borrow, _TURNS[0], signal))
        points = windows.unflatten(1, (groups, -1)).permute(self.order)
        names = [*(_TURNS[(step + 1) % 2] for step in range(len(self.axes))), name]
        values = borrow(names[0], signal, points.shape).copy_(points.conj() if conjugate else points)
        done = 1
        for axis, target in zip(self.axes if self.last else self.axes[::-1], names[1:], strict=True):
            roots = self._axis_roots(axis, tiles, spacing, 1 if conjugate else -1)
            if self.last:
                values = _in_place_of_axis(roots, values, done, target)
            else:  # The innermost axis goes in, and comes out as the outermost.
                values = _product(roots, values.view(-1, roots.shape[1]).T, target)
            done *= len(roots)
        matrices = self.frequencies * groups
        return values.view(matrices, -1, width) if self.last else values.view(matrices, width, -1).mT

    def _mixed(self, spectra: Tensor) -> Tensor:
        if self.last:
            return _product(spectra, self.spectrum, _TURNS[0])
        return _product(self.spectrum.mT, spectra.mT, _TURNS[0]).mT

    def _synthesised(self, spectra: Tensor, tiles: Windows, spacing: Sizes, g: Geometry) -> Tensor:
        values, done = spectra if self.last else spectra.mT, 1
        for step, axis in enumerate(self.axes, 1):
            roots = self._axis_roots(axis, tiles, spacing, 1)
            if self.last:
                values = _in_place_of_axis(roots.T, values, done, _TURNS[step % 2])
            else:
                values = _product(values.view(len(roots), -1).T, roots, _TURNS[step % 2])
            done *= roots.shape[1]
        shape = (g.batch, g.groups, spectra.shape[2], *tiles.counts, *tiles.length)
        points = values.view([shape[axis] for axis in self.order])
        return points.movedim(tuple(range(len(shape))), self.order).flatten(1, 2)


def _in_place_of_axis(matrix: Tensor, values: Tensor, outer: int, target: str) -> Tensor:
    """``matrix`` applied along the axis that has ``outer`` elements outside it."""
    if outer == 1:
        return _product(matrix, values.view(matrix.shape[1], -1), target)
    return _product(matrix.expand(outer, -1, -1), values.view(outer, matrix.shape[1], -1), target)


def _product(a: Tensor, b: Tensor, target: str) -> Tensor:
    multiply = torch.mm if a.dim() == 2 else torch.bmm
    return multiply(a, b, out=borrow(target, a, (*a.shape[:-1], b.shape[-1])))
