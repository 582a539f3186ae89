"""Scratch memory for one tile, with real and imaginary parts in planes of their own.

On planes a 2x2 map is two vectorised multiply-adds, which no precision switch lowers as it would a matmul.
"""

import math
import threading

import torch
from torch import Tensor

from complextorch_fast.ops.norm.plan import Cache, Plan, Tile
from complextorch_fast.ops.norm.tape import Tape

PAIRS = 5


class Planes:
    """Pairs of planes. The two for outer products lie between the gradients, to be summed with either."""

    def __init__(self, tape: Tape, memory: Tensor, tile: Tile, dtype: torch.dtype) -> None:
        self.tape, self.tile = tape, tile
        lanes, *shape = tile.shape
        # Each lane keeps to its own part of the memory, whatever the tile's size.
        by_lane = memory[: len(memory) // lanes * lanes].view(lanes, -1).view(dtype)
        pairs = by_lane[:, : PAIRS * 2 * math.prod(shape)].unflatten(1, (PAIRS, 2, *shape)).movedim(0, 2)
        self.input, self.grad, self.result, self.spare, self.weighted_grad = pairs.unbind()
        self.products, self.grad_and_products, self.products_and_weighted_grad = (
            pairs[2:4],
            pairs[1:4],
            pairs[2:5],
        )
        self._spare_memory = by_lane[:, 6 * math.prod(shape) : 8 * math.prod(shape)]

    def load(self, pair: Tensor, name: str) -> Tensor:
        """Fill ``pair`` with this tile of a dense complex argument."""
        shape, strides, offset = (
            pair.shape,
            (1, *[2 * stride for stride in self.tile.strides]),
            self.tile.offset,
        )

        def split(dense: Tensor) -> None:
            pair.copy_(
                torch.view_as_real(dense).as_strided(shape, strides, 2 * (dense.storage_offset() + offset))
            )

        self.tape.exchange(name, split)
        return pair

    def sums_of(self, name: str, axes: tuple[int, ...]) -> Tensor:
        """A pair of sums over ``axes`` of this tile of a dense complex argument."""
        tile = self.tile
        shape = [1 if axis in axes else tile.shape[axis] for axis in range(-5, 0)]
        sums = self.tape.empty(shape, self.input.dtype.to_complex())
        self.tape.exchange(name, lambda dense: torch.sum(tile.of(dense), axes, True, out=sums))
        return torch.view_as_real(sums).movedim(-1, 0)

    def store_result(self, name: str) -> None:
        result, tile = self.result, self.tile
        if result.dtype != self.tape.arguments[name].dtype.to_real():
            result = self._spare_memory.view(torch.float32)[:, : result[:, 0].numel()]
            result = result.unflatten(1, (2, *tile.shape[1:])).movedim(0, 1)
            self.tape.do(result.copy_, self.result)
        x, y = result.unbind()
        self.tape.exchange(name, lambda dense: torch.complex(x, y, out=tile.of(dense)))

    def assign(self, target: Tensor, source: Tensor, matrix: Tensor, offset: Tensor | None = None) -> Tensor:
        """``target = source @ matrix + offset``, for tables. A matrix without its two leading axes is a scale."""
        tape, matrix = self.tape, self.tile.part_of(matrix)
        if matrix.dim() < source.dim():
            return tape(torch.mul, source, matrix, out=target)
        if offset is not None and matrix.shape[self.tile.innermost] > 1:
            tape(torch.addcmul, self.tile.part_of(offset), source[0], matrix[0], out=target)
        else:  # With two operands that are constant along a run, torch would not vectorise.
            tape(torch.mul, source[0], matrix[0], out=target)
            if offset is not None:
                tape.do(target.add_, self.tile.part_of(offset))
        tape.do(target.addcmul_, source[1], matrix[1])
        return target

    def add(self, target: Tensor, source: Tensor, matrix: Tensor) -> None:
        matrix = self.tile.part_of(matrix)
        for part, row in (
            [(source, matrix)] if matrix.dim() < source.dim() else zip(source, matrix, strict=True)
        ):
            self.tape.do(target.addcmul_, part, row)


_of_thread = threading.local()


def scratch_memory(plan: Plan, device: torch.device) -> Tensor:
    """Each thread keeps its CPU scratch, as faulting in fresh pages takes longer than the arithmetic."""
    if device.type != "cpu":
        return torch.empty(2 * PAIRS * math.prod(plan.tiles[0].shape), dtype=torch.float64, device=device)
    size = 2 * PAIRS * Cache.of(device).tile
    if len(getattr(_of_thread, "memory", ())) != size:
        _of_thread.memory = torch.empty(size, dtype=torch.float64, device=device)
    return _of_thread.memory
