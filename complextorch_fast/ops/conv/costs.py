"""What each algorithm costs on the CPU, forward plus backward, in nanoseconds.

The rates are least-squares fits to the timings of 300 random layers on two cores of an AMD EPYC. Only their
ratios matter: they pick the algorithm, and the FFT's tile.
"""

import functools
import itertools
import math

from complextorch_fast.ops.conv import dft
from complextorch_fast.ops.conv.geometry import Geometry, Sizes

_SHORT_TILES = (4, 5, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24)
_FFT_TILES = tuple(base << shift for shift in range(2, 30) for base in (2, 3))


def block(g: Geometry, last: bool) -> float:
    layout_changes = 0 if last else 2.0
    direct = 0.002 * _padded_products(g, 2) + 0.047 * g.products
    return 1e6 + direct + (0.9 + layout_changes) * g.signals + 13 * g.weights + _off_fast_paths(g, 2)


def planes(g: Geometry, last: bool) -> float:
    reorders = 0 if last else 1.6
    direct = 0.013 * _padded_products(g, 1) + 0.027 * g.products
    return 1.3e6 + direct + (3.5 + reorders) * g.signals + 9 * g.weights + 2 * _off_fast_paths(g, 1)


def depthwise(g: Geometry, last: bool) -> float:
    vectors = (0.2 if g.rank == 1 else 0.083) * g.rows * g.taps * _whole_vectors(2 * g.x_channels)
    slow_kernels = 1.0 * g.products if max(g.stride) > 1 or g.rank == 3 else 0
    return 1.2e6 + vectors + (1.7 if last else 3.9) * g.signals + slow_kernels


def unfold(g: Geometry, last: bool) -> float:
    copies = (3.3 if g.rank == 1 else 4.0) * g.unfolded + (3.7 if last else 0.5) * g.signals
    calls = 8e3 * g.taps * (1 + g.unfolded / max(2**18, g.weights))
    return 1e6 + 0.082 * g.products + copies + 0.8 * g.weights + calls


def tiles(g: Geometry, last: bool) -> float:
    lengths = tile_lengths(g, True)
    return _tiled(g, lengths, True) if _memory_share(g, lengths) <= 2 else math.inf


def _whole_vectors(channels: int) -> int:
    return -(-channels // 16) * 16


def _padded_products(g: Geometry, parts: int) -> int:
    return g.rows * g.taps * g.groups * _whole_vectors(parts * g.x_width) * _whole_vectors(parts * g.y_width)


def _off_fast_paths(g: Geometry, parts: int) -> float:
    """What a real convolution with ``parts`` times the channels loses where it falls back to unfolding."""
    cost = 0.0
    if g.groups > 1 and (parts * g.x_width % 4 or parts * g.y_width % 4):
        cost += 0.5 * g.unfolded + 300 * g.groups * g.batch
    if g.kernel[-1] > 14:
        cost += 0.8 * g.unfolded
    # torch keeps one small sample from oneDNN, and in 3-D it leaves the width out of that size.
    is_small = parts * g.x_channels * math.prod(g.x_size[:2]) <= 20480
    if g.batch == 1 == g.groups and g.rank > 1 and min(g.kernel[-2:]) <= 3 and is_small:
        cost += 3.7 * g.unfolded + 0.065 * parts * g.products
    return cost


@functools.lru_cache(maxsize=1024)
def tile_lengths(g: Geometry, on_cpu: bool) -> Sizes:
    """The cheapest tile among those that hold the weight's spectrum in no more memory than the rest needs."""
    options = [_lengths_for(span, reach, on_cpu) for span, reach in zip(g.span, g.reach, strict=True)]
    return min(
        itertools.product(*options),
        key=lambda lengths: (max(1, _memory_share(g, lengths)), _tiled(g, lengths, on_cpu)),
    )


def _lengths_for(span: int, reach: int, on_cpu: bool) -> list[int]:
    if span == 1:
        return [1]
    fitting = sorted(length for length in {*_SHORT_TILES * on_cpu, *_FFT_TILES} if length >= span)
    enough = next(length for length in fitting if length >= min(reach, 16 * span))
    return [length for length in fitting if length <= enough]


def _memory_share(g: Geometry, lengths: Sizes) -> float:
    return math.prod(lengths) * g.y_channels * g.x_width / (g.signals + 2 * g.weights + 2**16)


def _tiled(g: Geometry, lengths: Sizes, on_cpu: bool) -> float:
    count = g.batch * math.prod(
        -(-size // each) for size, each in zip(g.y_size, g.outputs_of(lengths), strict=True)
    )
    pairs = g.y_channels * g.x_width
    transformed = count * (3 * g.x_channels + 2 * g.y_channels) + 4 * pairs
    axes = (0.041 * max(n, 8) if dft.uses_matrix(n, on_cpu) else 0.9 for n in lengths if n > 1)
    return 1.3e6 + math.prod(lengths) * (transformed * (3.2 + sum(axes)) + 0.09 * count * pairs)
