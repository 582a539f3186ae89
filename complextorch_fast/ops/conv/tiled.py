"""What the FFT and Winograd algorithms share: overlapping tiles of x, each of which gives one tile of y."""

import math

from complextorch_fast.ops.conv.geometry import Geometry, Sizes, even_share
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.steps import Steps, fitting
from complextorch_fast.ops.conv.windows import Windows


class Tiled(Steps):
    """A tile is transformed, multiplied by one matrix for each frequency, and transformed back."""

    def __init__(self, problem: Conv, lengths: Sizes) -> None:
        super().__init__(problem)
        self.lengths = lengths
        self.outputs = problem.geometry.outputs_of(lengths)
        self.frequencies = math.prod(lengths)
        self.ones = (1,) * len(lengths)

    def piece_size(self) -> tuple[int, int]:
        g = self.problem.geometry
        per_tile = self.frequencies * max(g.x_channels, g.y_channels)
        # With fewer tiles than channels, the products would spend their time reading the weight's spectrum.
        tiles = max(fitting(self.budget, per_tile), 2 * min(g.x_width, g.y_width))
        first, *others = g.tile_counts(self.lengths)
        strips = fitting(tiles, math.prod(others))
        return fitting(strips, first), even_share(first, strips) * self.outputs[0]

    def x_tiles(self, g: Geometry) -> Windows:
        steps = tuple(outputs * stride for outputs, stride in zip(self.outputs, g.stride, strict=True))
        return Windows(g.tile_counts(self.lengths), steps, self.lengths, self.ones, g.padding)

    def y_tiles(self, g: Geometry) -> Windows:
        return Windows(g.tile_counts(self.lengths), self.outputs, self.outputs, self.ones, (0,) * g.rank)
