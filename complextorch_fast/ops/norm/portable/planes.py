"""Scratch with each part in a plane of its own, so that neither takes on the other's error.

On planes a 2x2 map is two vectorised multiply-adds, which no precision switch lowers as it would a matmul.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.norm.portable.plan import Tile
from complextorch_fast.ops.norm.portable.scratch import SLOTS, Scratch, Term
from complextorch_fast.ops.norm.portable.totals import Totals
from complextorch_fast.ops.norm.tape import Tape


class Planes(Scratch):
    """A slot is a pair of planes. Outer products lie between the gradients, to be summed with either."""

    def __init__(self, tape: Tape, memory: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        super().__init__(tape, memory, shape, dtype)
        self._pairs = self._slots((SLOTS, 2), shape, dtype)
        self.input, self.grad, self.result, self.spare, self.weighted_grad = self._pairs.unbind()

    def load(self, tile: Tile, slot: Tensor, name: str, mean: Tensor | None = None) -> Tensor:
        shape, strides = slot.shape, (1, *[2 * stride for stride in tile.strides])

        def split(dense: Tensor) -> None:
            start = 2 * (dense.storage_offset() + tile.offset)
            slot.copy_(torch.view_as_real(dense).as_strided(shape, strides, start))

        self._tape.exchange(name, split)
        if mean is not None:
            self._tape.do(slot.sub_, tile.part_of(mean))
        return slot

    def assign(
        self, tile: Tile, target: Tensor, source: Tensor, matrix: Tensor, offset: Tensor | None = None
    ) -> Tensor:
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

    def write(self, tile: Tile, name: str, terms: Sequence[Term], offset: Tensor | None) -> None:
        tape, result = self._tape, self.assign(tile, self.result, *terms[0], offset)
        for source, table in terms[1:]:
            matrix = tile.part_of(table)
            rows = [(source, matrix)] if matrix.dim() < source.dim() else zip(source, matrix, strict=True)
            for part, row in rows:
                tape.do(result.addcmul_, part, row)
        if result.dtype != tape.arguments[name].dtype.to_real():
            result = self._slots((SLOTS, 2), tile.shape, torch.float32)[2]  # The wider ``grad`` is spent.
            tape.do(result.copy_, self.result)
        x, y = result.unbind()
        tape.exchange(name, lambda dense: torch.complex(x, y, out=tile.of(dense)))

    def add_sums(self, tile: Tile, totals: Totals, left: Tensor, right: Tensor, diagonal_only: bool) -> None:
        if diagonal_only:
            totals.add(tile, self._tape(torch.mul, left, right, out=self.result))
            return
        self._tape(torch.mul, left.unsqueeze(1), right, out=self._pairs[2:4])
        totals.add(tile, self._pairs[2 - (right is self.grad) : 4 + (right is self.weighted_grad)])
