"""Estimates of what each algorithm costs."""

import functools
import itertools
import math

from complextorch_fast.ops.conv import dft
from complextorch_fast.ops.conv.geometry import Geometry, Sizes


@functools.lru_cache(maxsize=1024)
def tile_lengths(g: Geometry, on_cpu: bool) -> Sizes:
    options = [_lengths(*axis, on_cpu) for axis in zip(g.span, g.stride, g.reach, strict=True)]
    return min(itertools.product(*options), key=lambda lengths: tile_cost(g, lengths, on_cpu))


def _lengths(span: int, stride: int, reach: int, on_cpu: bool) -> list[int]:
    if span == 1:
        return [1]
    short = [n for n in (4, 5, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 28, 32, 36, 40) if on_cpu]
    long = [base << shift for shift in range(2 if not on_cpu else 4, 26) for base in (3, 4)]
    fit = [n for n in short + long if n >= span]
    enough = next(index for index, n in enumerate(fit) if n >= min(reach, 16 * span))
    return fit[: enough + 1]


def tile_cost(g: Geometry, lengths: Sizes, on_cpu: bool) -> float:
    outputs = [(n - span) // s + 1 for n, span, s in zip(lengths, g.span, g.stride, strict=True)]
    tiles = g.batch * math.prod(-(-size // each) for size, each in zip(g.y_size, outputs, strict=True))
    f = math.prod(lengths)
    transform = 0.5 + sum(
        0 if n == 1 else max(n, 8) * 0.05 if dft.uses_matrix(n, on_cpu) else 1.5 for n in lengths
    )
    pairs = g.y_channels * g.x_width
    return f * (
        tiles * (3 * g.x_channels + 2 * g.y_channels) * transform
        + 3 * tiles * pairs * 0.04
        + 3 * pairs * (transform + 1)
    )


