"""What each algorithm costs on the CPU: counts of its work, times a rate for each.

Only the ratios matter: they pick the algorithm and the tile. ``benchmarks.fit_costs`` fits the rates.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable

from complextorch_fast.ops.conv.geometry import Geometry, Sizes
from complextorch_fast.ops.conv.rates import BACKWARD, FORWARD, NARROW_BLAS
from complextorch_fast.ops.conv.vendor import is_slow_on_one_sample
from complextorch_fast.runtime.cpu import blas_is_narrow

Counts = tuple[float, ...]

# BLAS is at its best on multiples of four.
WINOGRAD_TILES = (4, 6, 8, 10, 12, 16, 20, 24)
_FFT_TILES = tuple(base << shift for shift in range(2, 30) for base in (2, 3))
_MOST_KERNEL_ROOTS = 2**17


def nanoseconds(algorithm: str, g: Geometry, last: bool, backward: bool) -> float:
    """For a pass that makes one signal, or a ``backward`` one that makes the weight's gradient too."""
    if algorithm in TILES and _memory_share(g, TILES[algorithm](g)) > 2:
        return math.inf
    return _priced(algorithm, COUNTS[algorithm](g, last), backward)


def _priced(algorithm: str, counts: Counts, backward: bool = True) -> float:
    rates = NARROW_BLAS if blas_is_narrow() else BACKWARD if backward else FORWARD
    return sum(map(operator.mul, rates[algorithm], counts))


def _on_real_convolutions(parts: int, g: Geometry, last: bool) -> Counts:
    """For real convolutions with ``parts`` times the channels."""
    padded = (
        g.rows * g.taps * g.groups * _whole_vectors(parts * g.x_width) * _whole_vectors(parts * g.y_width)
    )
    passes = g.signals, 0 if last else g.signals, g.weights
    return 1, padded, g.products, *passes, _off_fast_paths(g, parts)


def _depthwise(g: Geometry, last: bool) -> Counts:
    vectors = g.rows * g.taps * _whole_vectors(2 * g.x_channels)
    # oneDNN has slower kernels, or none, for these.
    strided = [g.products if max(g.stride) > 1 and g.rank == rank else 0 for rank in (1, 2, 3)]
    slow = *strided, g.products if g.rank == 3 else 0
    return 1, vectors, vectors if g.rank == 1 else 0, g.signals, 0 if last else g.signals, *slow


def _unfold(g: Geometry, last: bool) -> Counts:
    copies = g.unfolded, g.unfolded if g.rank > 1 else 0, g.signals, g.signals if last else 0, g.weights
    return 1, g.products, *copies, g.taps * (1 + g.unfolded / max(2**18, g.weights))


def _tiled(g: Geometry, lengths: Sizes) -> tuple[int, int, int]:
    """The transformed points of the signals and of the weight, and the products between them."""
    frequencies, count = math.prod(lengths), g.batch * math.prod(g.tile_counts(lengths))
    spectrum = frequencies * g.y_channels * g.x_width
    return frequencies * count * (3 * g.x_channels + 2 * g.y_channels), spectrum, spectrum * count


def _fft(g: Geometry, last: bool, lengths: Sizes | None = None) -> Counts:
    lengths = lengths or fft_lengths(g)
    signals, spectrum, products = _tiled(g, lengths)
    points, axes = signals + 4 * spectrum, sum(length > 1 for length in lengths)
    transposed = points if min(g.x_width, g.y_width) > 1 else 0
    return 1, points, points * axes, transposed, products, g.signals if last else 0


def _winograd(g: Geometry, last: bool, lengths: Sizes | None = None) -> Counts:
    lengths = lengths or winograd_lengths(g)
    signals, spectrum, products = _tiled(g, lengths)
    transforms = signals * sum(-(-max(length, 8) // 4) * 4 for length in lengths if length > 1)
    thin = products / min(g.x_width, g.y_width)
    return 1, g.rank, signals, transforms, products, thin, spectrum, spectrum * g.taps


def _whole_vectors(channels: int) -> int:
    lanes = 16 if blas_is_narrow() else 8
    return -(-channels // lanes) * lanes


def _off_fast_paths(g: Geometry, parts: int) -> float:
    """What a real convolution with ``parts`` times the channels loses where it falls back to unfolding."""
    cost = 0.0
    if g.groups > 1 and (parts * g.x_width % 4 or parts * g.y_width % 4):
        cost += 0.5 * g.unfolded + 300 * g.groups * g.batch
    if g.kernel[-1] > 14:
        cost += 0.8 * g.unfolded
    if g.batch == 1 and is_slow_on_one_sample(g, parts):
        cost += 3.7 * g.unfolded + 0.065 * parts * g.products
    return cost


@functools.lru_cache(maxsize=1024)
def fft_lengths(g: Geometry) -> Sizes:
    return _cheapest_tile(g, _FFT_TILES, lambda lengths: _priced("fft", _fft(g, False, lengths)))


@functools.lru_cache(maxsize=1024)
def winograd_lengths(g: Geometry) -> Sizes:
    def cost(lengths: Sizes) -> float:
        excess = max(1, math.prod(lengths) * g.taps / _MOST_KERNEL_ROOTS)
        return excess * _priced("winograd", _winograd(g, False, lengths))

    return _cheapest_tile(g, WINOGRAD_TILES, cost)


def _cheapest_tile(g: Geometry, choices: Iterable[int], cost: Callable[[Sizes], float]) -> Sizes:
    """Among those that hold the weight's spectrum in no more memory than the rest needs."""
    options = []
    for span, reach in zip(g.span, g.reach, strict=True):
        fitting = [1] if span == 1 else [length for length in choices if length >= span]
        enough = next((length for length in fitting if length >= min(reach, 16 * span)), fitting[-1])
        options.append([length for length in fitting if length <= enough])
    return min(itertools.product(*options), key=lambda each: (max(1, _memory_share(g, each)), cost(each)))


def _memory_share(g: Geometry, lengths: Sizes) -> float:
    return math.prod(lengths) * g.y_channels * g.x_width / (g.signals + 2 * g.weights + 2**16)


COUNTS: dict[str, Callable[[Geometry, bool], Counts]] = {
    "block": functools.partial(_on_real_convolutions, 2),
    "gauss": functools.partial(_on_real_convolutions, 1),
    "depthwise": _depthwise,
    "unfold": _unfold,
    "fft": _fft,
    "winograd": _winograd,
}
TILES = {"fft": fft_lengths, "winograd": winograd_lengths}
