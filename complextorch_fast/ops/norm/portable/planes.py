"""Scratch memory for one tile, with real and imaginary parts in planes of their own.

On planes a 2x2 map is two vectorised multiply-adds, which no precision switch lowers as it would a matmul.
"""

import math
import threading

import torch
from torch import Tensor

from complextorch_fast.ops.norm.portable.plan import Cache, Plan, Tile
from complextorch_fast.ops.norm.tape import Tape

PAIRS = 5


class Planes:
    """Pairs of planes for one tile shape. Outer products lie between the gradients, to sum with either."""

    def __init__(self, tape: Tape, memory: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        self._tape = tape
        # Each lane keeps to its own part of the memory, whatever the tile's size.
        self._memory, self._lane_stride = memory, len(memory) // shape[0]
        pairs = self._pairs(shape, dtype)
        self.input, self.grad, self.result, self.spare, self.weighted_grad = pairs.unbind()
        self.products = pairs[2:4]
        self.grad_and_products, self.products_and_weighted_grad = pairs[1:4], pairs[2:5]

    def load(self, tile: Tile, pair: Tensor, name: str) -> Tensor:
        """Fill ``pair`` with a tile of a dense complex argument."""
        shape, strides = pair.shape, (1, *[2 * stride for stride in tile.strides])

        def split(dense: Tensor) -> None:
            start = 2 * (dense.storage_offset() + tile.offset)
            pair.copy_(torch.view_as_real(dense).as_strided(shape, strides, start))

        self._tape.exchange(name, split)
        return pair

    def sums_of(self, tile: Tile, name: str, axes: tuple[int, ...]) -> Tensor:
        """The pair of sums over ``axes`` of a tile of a dense complex argument, which is not loaded."""
        sums = self._tape.empty(tile.summed_over(axes), self.input.dtype.to_complex())
        self._tape.exchange(name, lambda dense: torch.sum(tile.of(dense), axes, True, out=sums))
        return torch.view_as_real(sums).movedim(-1, 0)

    def store_result(self, tile: Tile, name: str) -> None:
        result = self.result
        if result.dtype != self._tape.arguments[name].dtype.to_real():
            result = self._pairs(tile.shape, torch.float32)[2]  # Where the wider ``grad`` is, which is spent.
            self._tape.do(result.copy_, self.result)
        x, y = result.unbind()
        self._tape.exchange(name, lambda dense: torch.complex(x, y, out=tile.of(dense)))

    def assign(
        self, tile: Tile, target: Tensor, source: Tensor, matrix: Tensor, offset: Tensor | None = None
    ) -> Tensor:
        """``target = source @ matrix + offset``, from tables. A matrix with no leading axes is a scale."""
        tape, matrix = self._tape, tile.part_of(matrix)
        if matrix.dim() < source.dim():
            return tape(torch.mul, source, matrix, out=target)
        (x, y), (top, bottom) = source.unbind(), matrix.unbind()
        if offset is not None and matrix.shape[tile.innermost] > 1:
            tape(torch.addcmul, tile.part_of(offset), x, top, out=target)
        else:  # With two operands that are constant along a run, torch would not vectorise.
            tape(torch.mul, x, top, out=target)
            if offset is not None:
                tape.do(target.add_, tile.part_of(offset))
        tape.do(target.addcmul_, y, bottom)
        return target

    def add(self, tile: Tile, target: Tensor, source: Tensor, matrix: Tensor) -> None:
        matrix = tile.part_of(matrix)
        terms = [(source, matrix)] if matrix.dim() < source.dim() else zip(source, matrix, strict=True)
        for part, row in terms:
            self._tape.do(target.addcmul_, part, row)

    def multiply(self, left: Tensor, right: Tensor, diagonal_only: bool = False) -> Tensor:
        """The outer product of each two values."""
        if diagonal_only:
            return self._tape(torch.mul, left, right, out=self.result)
        return self._tape(torch.mul, left.unsqueeze(1), right, out=self.products)

    def _pairs(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        size, memory = math.prod(shape[1:]), self._memory.view(dtype)
        lane_stride = self._lane_stride * len(memory) // len(self._memory)
        within = [math.prod(shape[axis:]) for axis in range(2, 6)]
        return memory.as_strided((PAIRS, 2, *shape), (2 * size, size, lane_stride, *within))


_of_thread = threading.local()


def scratch_memory(plan: Plan, device: torch.device) -> Tensor:
    """Each thread keeps its CPU scratch, as faulting in fresh pages takes longer than the arithmetic."""
    if device.type != "cpu":
        return torch.empty(2 * PAIRS * math.prod(plan.tiles[0].shape), dtype=torch.float64, device=device)
    size = 2 * PAIRS * Cache.of(device).tile
    if len(getattr(_of_thread, "memory", ())) != size:
        _of_thread.memory = torch.empty(size, dtype=torch.float64, device=device)
    return _of_thread.memory
