"""The methods of taking window means, and their transposes, on contiguous (outer, *lengths, inner) memory.

Each takes a contiguous tensor of any shape and returns a fresh one. Scaling is done on real views, because a
complex product is slower and turns an infinite part into NaN in the other.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from complextorch_fast.ops.pool.windows import ownership, windows


class Step(Protocol):
    def pool(self, values: Tensor) -> Tensor: ...

    def spread(self, grad: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class RealKernel:
    """Torch's real channels-last kernel over two axes, with the parts of ``inner`` as its channels."""

    outer: int
    lengths: tuple[int, int]
    sizes: tuple[int, int]
    inner: int

    def pool(self, values: Tensor) -> Tensor:
        return self._from_image(torch._adaptive_avg_pool2d(self._image(values, self.lengths), self.sizes))

    def spread(self, grad: Tensor) -> Tensor:
        (height, width), (rows, columns) = self.lengths, self.sizes
        if height % rows == 0 and width % columns == 0:
            sizes = (self.outer * rows, 1, columns, 1, self.inner)
            return _repeated(grad, sizes, (sizes[0], height // rows, columns, width // columns, self.inner))
        # The kernel takes its result's shape and layout from a tensor that it never reads.
        template = self._image(grad.new_empty(self.outer * height * width * self.inner), self.lengths)
        image = self._image(grad, self.sizes)
        return self._from_image(torch.ops.aten._adaptive_avg_pool2d_backward.default(image, template))

    def _image(self, values: Tensor, shape: tuple[int, int]) -> Tensor:
        (height, width), parts = shape, 2 * self.inner
        strides = (height * width * parts, 1, width * parts, parts)
        return torch.view_as_real(values).as_strided((self.outer, parts, height, width), strides)

    @staticmethod
    def _from_image(image: Tensor) -> Tensor:
        return image.permute(0, 2, 3, 1).reshape(-1).view(image.dtype.to_complex())


@dataclass(frozen=True)
class _OneAxis:
    outer: int
    length: int
    size: int
    inner: int

    def spread(self, grad: Tensor) -> Tensor:
        outer, length, size, inner = self.outer, self.length, self.size, self.inner
        if length % size == 0:
            return _repeated(grad, (outer * size, 1, inner), (outer * size, length // size, inner))
        table = ownership(length, size, grad)
        shares = torch.view_as_complex(torch.view_as_real(grad.view(outer, size, inner)) * table.scales)
        return _add_at(_take(shares, table.owners), table.borders, _take(shares, table.bordering))


class EvenWindows(_OneAxis):
    """Windows of one length that do not overlap: a sum over a view."""

    def pool(self, values: Tensor) -> Tensor:
        window = self.length // self.size
        if self.inner == 1:
            sums = values.view(-1, window).sum(1)
            torch.view_as_real(sums).div_(window)
            return sums
        return torch.view_as_real(values).view(-1, window, 2 * self.inner).mean(1).view(values.dtype)


class ScatteredWindows(_OneAxis):
    """Adds each value to its windows by index. On the CPU nothing else is fast along the last axis."""

    def pool(self, values: Tensor) -> Tensor:
        values = values.view(self.outer, self.length, self.inner)
        table = ownership(self.length, self.size, values)
        sums = _add_at(values.new_zeros(self.outer, self.size, self.inner), table.owners, values)
        if self.length % self.size:
            _add_at(sums, table.bordering, _take(values, table.borders))
        torch.view_as_real(sums).mul_(table.scales)
        return sums


class GatheredWindows(_OneAxis):
    """Copies the windows out at the shortest one's length, sums them, and adds what the longer have left."""

    def pool(self, values: Tensor) -> Tensor:
        values = values.view(self.outer, self.length, self.inner)
        starts, counts = windows(self.length, self.size, values.device)
        shortest = -(-self.length // self.size)
        sums = values.unfold(1, shortest, 1).transpose(2, 3)[:, starts].sum(2).contiguous()
        sums += _take(values, starts + counts - 1).masked_fill_((counts == shortest)[:, None], 0)
        torch.view_as_real(sums).div_(counts[:, None, None])
        return sums


def _repeated(grad: Tensor, shape: tuple[int, ...], repeated: tuple[int, ...]) -> Tensor:
    """Share each value equally among its copies, as ``shape`` is expanded to ``repeated``."""
    shares = torch.view_as_real(grad).div(math.prod(repeated) // grad.numel())
    # Torch copies 8-byte reals much faster than complex numbers.
    words = shares.view(torch.float64).view(*shape[:-1], -1)
    return words.expand(*repeated[:-1], -1).contiguous().view(grad.dtype)


def _take(values: Tensor, positions: Tensor) -> Tensor:
    rows = values.squeeze(2)
    return rows.gather(1, _index(positions, rows)).view(len(values), len(positions), values.shape[2])


def _add_at(target: Tensor, positions: Tensor, values: Tensor) -> Tensor:
    rows = values.squeeze(2)
    target.squeeze(2).scatter_add_(1, _index(positions, rows), rows)
    return target


def _index(positions: Tensor, rows: Tensor) -> Tensor:
    """Gather and scatter run several times faster along a last axis, so an ``inner`` of 1 is squeezed."""
    positions = positions if rows.dim() == 2 else positions[:, None]
    return positions.expand(len(rows), -1, *rows.shape[2:])
