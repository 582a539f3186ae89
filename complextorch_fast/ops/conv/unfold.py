"""Convolution as one complex matrix product with the input's windows.

The weight is used as it is stored, which wins where it is larger than the input, and the output needs no
transposing for a single sample or channel.
"""

import math

from torch import Tensor

from complextorch_fast.ops.conv.geometry import Geometry, Sizes
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.products import product
from complextorch_fast.ops.conv.steps import Result, Steps, fitting
from complextorch_fast.ops.conv.windows import Windows

_FEW_COLUMNS = 64


def _windows(g: Geometry) -> Windows:
    return Windows(g.y_size, g.stride, g.kernel, g.dilation, g.padding)


def keeps_samples_apart(g: Geometry) -> bool:
    """A product for each sample needs no transposing at all, but makes a weight gradient for each too."""
    return g.batch > 1 and g.x_width * g.taps <= _FEW_COLUMNS <= math.prod(g.y_size)


class Unfold(Steps):
    """Packed operands are (matrix, channel and tap, row).

    There is a matrix for each group, with rows over samples and positions of y, or one for each sample too.
    """

    def __init__(self, problem: Conv) -> None:
        super().__init__(problem)
        self.apart = keeps_samples_apart(problem.geometry)

    def piece_size(self) -> tuple[int, int]:
        g = self.problem.geometry
        per_slice = max(g.x_channels * g.taps, g.y_channels) * math.prod(g.y_size[1:])
        slices = fitting(max(self.frugal_budget, g.weights), per_slice)
        return fitting(slices, g.y_size[0]), slices

    def _matrices(self, g: Geometry) -> int:
        return g.groups * g.batch if self.apart else g.groups

    def _as_matrices(self, values: Tensor, g: Geometry) -> Tensor:
        """From (N, C, *taps, *positions)."""
        if self.apart:
            return values.reshape(self._matrices(g), -1, math.prod(g.y_size))
        return values.movedim(0, -g.rank - 1).reshape(g.groups, -1, g.rows)

    def _from_matrices(self, matrices: Tensor, inner: Sizes, g: Geometry) -> Tensor:
        if self.apart:
            return matrices.view(g.batch, *inner, *g.y_size)
        return matrices.view(*inner, g.batch, *g.y_size).movedim(len(inner), 0)

    def pack_x(self, x: Tensor, geometry: Geometry) -> Tensor:
        windows = _taps_and_positions_swapped(_windows(geometry).of(x, last=False), geometry.rank)
        return self._as_matrices(windows, geometry).contiguous()

    def pack_y(self, y: Tensor, geometry: Geometry) -> Tensor:
        return self._as_matrices(y, geometry)

    def _weights(self, g: Geometry) -> Tensor:
        matrices = self.weight.reshape(g.groups, g.y_width, -1)
        return matrices.expand(g.batch, -1, -1, -1).flatten(0, 1) if self.apart else matrices

    def make_y(self, x: Tensor, geometry: Geometry, result: Result) -> None:
        y = product(self._weights(geometry), x)
        result.put(self._from_matrices(y, (geometry.y_channels,), geometry))

    def make_x(self, y: Tensor, geometry: Geometry, result: Result) -> None:
        columns = product(self._weights(geometry).mH, y)
        windows = self._from_matrices(columns, (geometry.x_channels, *geometry.kernel), geometry)
        windows = _taps_and_positions_swapped(windows, geometry.rank)
        result.put(_windows(geometry).added_up(windows, geometry.x_size, last=False))

    def make_weight(self, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        gradients = product(y, x.mH).view(-1, *self.weight.shape)
        return gradients.sum(0) if self.apart else gradients[0]


def _taps_and_positions_swapped(windows: Tensor, rank: int) -> Tensor:
    return windows.permute(0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank))
