from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.runtime.precision import Precision, gpu_precision
from complextorch_fast.runtime.tuner import size_class


class Wanted(NamedTuple):
    x: bool = False
    y: bool = False
    weight: bool = False


class Conv(NamedTuple):
    """Some of the three products of one geometry, each of which makes one tensor from the other two.

    y from x is a convolution. x from y is its input gradient, which is also the transposed convolution. The
    weight from x and y is the weight gradient of either. ``bias`` goes onto whichever of x and y is wanted.
    """

    geometry: Geometry
    x: Tensor | None
    y: Tensor | None
    weight: Tensor
    bias: Tensor | None
    wanted: Wanted
    channels_last: bool
    half: torch.dtype | None

    @property
    def input(self) -> Tensor:
        return self.weight

    @property
    def precision(self) -> Precision:
        return gpu_precision("conv", self.half)

    def shape_class(self) -> Hashable:
        g = self.geometry
        layer = (g.groups, g.x_channels, g.y_channels, g.kernel, g.stride, g.dilation)
        return layer, size_class(g.rows), self.wanted, self.channels_last
