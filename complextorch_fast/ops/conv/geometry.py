"""The shapes of a convolution of any rank, from its input x to its output y."""

import math
from collections.abc import Iterator
from typing import NamedTuple

Sizes = tuple[int, ...]


class Geometry(NamedTuple):
    """``y[o] = sum over taps t of weight[t] x[o * stride - padding + t * dilation]``, x being 0 outside."""

    batch: int
    groups: int
    x_channels: int
    y_channels: int
    x_size: Sizes
    y_size: Sizes
    kernel: Sizes
    stride: Sizes
    padding: Sizes
    dilation: Sizes

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def x_shape(self) -> Sizes:
        return (self.batch, self.x_channels, *self.x_size)

    @property
    def y_shape(self) -> Sizes:
        return (self.batch, self.y_channels, *self.y_size)

    @property
    def x_width(self) -> int:
        """Input channels in one group."""
        return self.x_channels // self.groups

    @property
    def y_width(self) -> int:
        return self.y_channels // self.groups

    @property
    def is_depthwise(self) -> bool:
        return self.x_width == 1 == self.y_width

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def rows(self) -> int:
        return self.batch * math.prod(self.y_size)

    @property
    def weights(self) -> int:
        return self.y_channels * self.x_width * self.taps

    @property
    def signals(self) -> int:
        return math.prod(self.x_shape) + math.prod(self.y_shape)

    @property
    def unfolded(self) -> int:
        """The size of x with each point repeated for each tap that reads it."""
        return self.rows * self.taps * self.x_channels

    @property
    def products(self) -> int:
        return self.rows * self.weights

    @property
    def span(self) -> Sizes:
        """How far the kernel reaches along each axis."""
        return tuple(d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation, strict=True))

    @property
    def reach(self) -> Sizes:
        """How much of the padded x all of y reads."""
        return tuple(
            (o - 1) * s + span for o, s, span in zip(self.y_size, self.stride, self.span, strict=True)
        )

    def outputs_of(self, lengths: Sizes) -> Sizes:
        """How many points of y a tile of x with these lengths gives."""
        return tuple((n - span) // s + 1 for n, span, s in zip(lengths, self.span, self.stride, strict=True))

    def tile_counts(self, lengths: Sizes) -> Sizes:
        """How many such tiles cover y."""
        return tuple(
            -(-size // each) for size, each in zip(self.y_size, self.outputs_of(lengths), strict=True)
        )

    def raised_to(self, rank: int) -> "Geometry":
        """The same convolution with leading axes of size 1."""
        ones, zeros = (1,) * (rank - self.rank), (0,) * (rank - self.rank)
        x_size, y_size, kernel, stride, padding, dilation = self[4:]
        sizes = (ones + x_size, ones + y_size, ones + kernel, ones + stride, zeros + padding, ones + dilation)
        return Geometry(*self[:4], *sizes)


class Piece(NamedTuple):
    """A part of a convolution, with where its x and y lie in the whole ones."""

    geometry: Geometry
    x_index: tuple[slice, ...]
    y_index: tuple[slice, ...]


def even_share(count: int, most: int) -> int:
    """The size, at most ``most``, of the fewest like runs that cover ``count``."""
    return math.ceil(count / math.ceil(count / most))


def pieces(whole: Geometry, samples: int, slices: int) -> Iterator[Piece]:
    """Cut the batch into runs of ``samples``, and y's first spatial axis into runs of ``slices``.

    A piece that is cut in space has padding of its own on the left only, and its x overlaps its neighbours'.
    """
    if samples >= whole.batch and slices >= whole.y_size[0]:
        yield Piece(whole, (), ())
        return
    samples = even_share(whole.batch, samples)
    for first in range(0, whole.batch, samples):
        batch = (slice(first, first + samples), slice(None))
        part = whole._replace(batch=min(samples, whole.batch - first))
        if slices >= whole.y_size[0]:
            yield Piece(part, batch, batch)
            continue
        for start in range(0, whole.y_size[0], slices):
            count = min(slices, whole.y_size[0] - start)
            low = start * whole.stride[0] - whole.padding[0]
            high = low + (count - 1) * whole.stride[0] + whole.span[0]
            x_low, x_high = (min(max(bound, 0), whole.x_size[0]) for bound in (low, high))
            cut = part._replace(
                x_size=(x_high - x_low, *whole.x_size[1:]),
                y_size=(count, *whole.y_size[1:]),
                padding=(max(-low, 0), *whole.padding[1:]),
            )
            yield Piece(cut, (*batch, slice(x_low, x_high)), (*batch, slice(start, start + count)))
