"""Convolution on the Triton Gauss kernels. Every rank runs as 3-D, whose extra axes cost them nothing."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.steps import Result, Steps, fitting
from complextorch_fast.ops.gauss import config, launch
from complextorch_fast.ops.gauss.config import FORMATS, LANES, ROW_SUM_FORMATS, Format
from complextorch_fast.ops.gauss.launch import Operand


class Phase(NamedTuple):
    """Along one axis, the points of x that are ``stride`` apart and so share their taps.

    Point ``first + q * stride`` is the sum over ``j < taps`` of
    ``y[source + q - j * dilation / d] conj(weight[tap + j * stride / d])``, with d their common divisor.
    """

    first: int
    points: int
    taps: int
    tap: int
    source: int


def _phases(size: int, kernel: int, stride: int, padding: int, dilation: int) -> Iterator[Phase]:
    """The phases that some tap reaches."""
    period = stride // math.gcd(stride, dilation)
    for tap in range(min(kernel, period)):
        first = (tap * dilation - padding) % stride
        if first < size:
            points, taps = len(range(first, size, stride)), len(range(tap, kernel, period))
            yield Phase(first, points, taps, tap, (first + padding - tap * dilation) // stride)


class Gauss(Steps):
    adds_bias = True

    def __init__(self, problem: Conv) -> None:
        super().__init__(problem)
        self.g = g = problem.geometry.raised_to(3)
        self.format = FORMATS[problem.precision]
        self.row_sum_format = ROW_SUM_FORMATS[problem.precision]
        self.y_leads, self.y_extents = [0, 0, 0], list(g.y_size)
        if problem.wanted.x:
            self._plan_phases()

    def _plan_phases(self) -> None:
        g = self.g
        self.phases = [list(_phases(*axis)) for axis in zip(g.x_size, *g[6:], strict=True)]
        common = list(map(math.gcd, g.stride, g.dilation))
        self.tap_steps = [stride // gcd for stride, gcd in zip(g.stride, common, strict=True)]
        self.source_steps = [-dilation // gcd for dilation, gcd in zip(g.dilation, common, strict=True)]
        for axis, (phases, step) in enumerate(zip(self.phases, self.source_steps, strict=True)):
            self.y_leads[axis] = -min([0, *(each.source + (each.taps - 1) * step for each in phases)])
            end = max([g.y_size[axis], *(each.source + each.points for each in phases)])
            self.y_extents[axis] = self.y_leads[axis] + end

    def piece_size(self) -> tuple[int, int]:
        g = self.g
        x, y = math.prod(g.reach) * (g.x_width + LANES), math.prod(self.y_extents) * (g.y_width + LANES)
        return fitting(config.MOST_PACKED, g.groups * max(x, y)), self.problem.geometry.y_size[0]

    def _grouped(self, signal: Tensor) -> Tensor:
        """(N, C, *spatial) as (group, N, depth, height, width, channel)."""
        batch, channels, *sizes = signal.shape
        grouped = signal.view(
            batch, self.g.groups, channels // self.g.groups, *[1] * (3 - len(sizes)), *sizes
        )
        return grouped.permute(1, 0, 3, 4, 5, 2)

    def _grouped_weight(self, weight: Tensor) -> Tensor:
        """(group, y channel, *taps, x channel)."""
        return weight.view(self.g.groups, self.g.y_width, self.g.x_width, *self.g.kernel).movedim(2, -1)

    # Packing waits until a product asks, because its side, conjugate and format depend on which one does.
    def pack_x(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self._grouped(x)

    def pack_y(self, y: Tensor, geometry: Geometry) -> "_Packings":
        return _Packings(self._grouped(y), self.y_leads, self.y_extents)

    def make_y(self, x: Tensor, geometry: Geometry, result: Result) -> None:
        g = self.g
        y = result.region()
        left = Operand(
            launch.pack(x, self.format, "left", g.padding, g.reach), (0, 0, 0), g.stride, g.dilation
        )
        right = Operand(launch.pack(self._grouped_weight(self.weight), self.format, "right"))
        launch.sum_over_channels(left, right, g.kernel, self._grouped(y), self.problem.bias)

    def make_x(self, y: "_Packings", geometry: Geometry, result: Result) -> None:
        g, bias = self.g, self.problem.bias
        x = result.region()
        if any(
            sum(each.points for each in axis) < size for axis, size in zip(self.phases, g.x_size, strict=True)
        ):
            x.zero_() if bias is None else x.movedim(1, -1).copy_(bias)
        grouped = self._grouped(x)
        weight = launch.pack(self._grouped_weight(self.weight).transpose(1, -1).conj(), self.format, "right")
        for phase in itertools.product(*self.phases):
            firsts, _, taps, first_taps, sources = zip(*phase, strict=True)
            start = [lead + source for lead, source in zip(self.y_leads, sources, strict=True)]
            left = Operand(y.planes(self.format), start, tap_steps=self.source_steps)
            right = Operand(weight, first_taps, tap_steps=self.tap_steps)
            points = [slice(first, None, stride) for first, stride in zip(firsts, g.stride, strict=True)]
            launch.sum_over_channels(left, right, taps, grouped[(slice(None), slice(None), *points)], bias)

    def make_weight(self, x: Tensor, y: "_Packings", geometry: Geometry) -> Tensor:
        g = self.g
        gradient = self.weight.new_empty(self.weight.shape)
        planes = launch.pack(x.conj(), self.row_sum_format, "right", g.padding, g.reach)
        left = Operand(y.planes(self.row_sum_format), self.y_leads)
        right = Operand(planes, (0, 0, 0), g.stride, g.dilation)
        launch.sum_over_rows(left, right, (geometry.batch, *g.y_size), self._grouped_weight(gradient))
        return gradient


class _Packings:
    """y's planes, which both gradients share when they use the same format."""

    def __init__(self, y: Tensor, leads: list[int], extents: list[int]) -> None:
        self._source = (y, leads, extents)
        self._planes: dict[Format, Tensor] = {}

    def planes(self, format: Format) -> Tensor:
        if format not in self._planes:
            y, leads, extents = self._source
            self._planes.clear()
            self._planes[format] = launch.pack(y, format, "left", leads, extents)
        return self._planes[format]
