"""Convolution as one complex matrix product with the input's windows.

The weight is used as it is stored, which wins where it is larger than the input, and the output needs no
transposing for a single sample or channel.
"""

import math

from torch import Tensor

from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.conv.products import product
from complextorch_fast.ops.conv.steps import Result, Steps, fitting
from complextorch_fast.ops.conv.windows import Windows


def _windows(g: Geometry) -> Windows:
    return Windows(g.y_size, g.stride, g.kernel, g.dilation, g.padding)


class Unfold(Steps):
    """Packed operands are (group, channel and tap, row), where a row is a sample and a position of y."""

    def piece_size(self) -> tuple[int, int]:
        g = self.problem.geometry
        per_slice = max(g.x_channels * g.taps, g.y_channels) * math.prod(g.y_size[1:])
        slices = fitting(max(self.frugal_budget, g.weights), per_slice)
        return fitting(slices, g.y_size[0]), slices

    def pack_x(self, x: Tensor, geometry: Geometry) -> Tensor:
        rank = geometry.rank
        windows = _windows(geometry).of(x, last=False)
        columns = windows.permute(1, *range(2 + rank, 2 + 2 * rank), 0, *range(2, 2 + rank))
        return columns.reshape(geometry.groups, -1, geometry.rows).contiguous()

    def pack_y(self, y: Tensor, geometry: Geometry) -> Tensor:
        return y.transpose(0, 1).reshape(geometry.groups, -1, geometry.rows)

    def _matrix(self, geometry: Geometry) -> Tensor:
        return self.weight.reshape(geometry.groups, geometry.y_width, -1)

    def make_y(self, x: Tensor, geometry: Geometry, result: Result) -> None:
        result.put(
            product(self._matrix(geometry), x).view(-1, geometry.batch, *geometry.y_size).transpose(0, 1)
        )

    def make_x(self, y: Tensor, geometry: Geometry, result: Result) -> None:
        rank = geometry.rank
        columns = product(self._matrix(geometry).mH, y)
        columns = columns.view(geometry.x_channels, *geometry.kernel, geometry.batch, *geometry.y_size)
        windows = columns.permute(1 + rank, 0, *range(2 + rank, 2 + 2 * rank), *range(1, 1 + rank))
        result.put(_windows(geometry).added_up(windows, geometry.x_size, last=False))

    def make_weight(self, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        return product(y, x.mH).view(self.weight.shape)
