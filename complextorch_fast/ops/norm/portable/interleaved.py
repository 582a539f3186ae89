"""Scratch that keeps complex numbers whole, since taking them apart costs four vectorised passes.

A 2x2 map is ``a z + conj(b z)``. That mixes the parts' rounding errors, so it is for well-conditioned groups.
"""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.norm.portable.plan import Tile
from complextorch_fast.ops.norm.portable.scratch import SLOTS, Scratch, Term
from complextorch_fast.ops.norm.portable.totals import Totals
from complextorch_fast.ops.norm.tape import Tape

TABLE_AXES = 4


class Interleaved(Scratch):
    def __init__(self, tape: Tape, memory: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        super().__init__(tape, memory, shape, dtype)
        slots = self._slots((SLOTS,), shape, dtype.to_complex())
        self.input, self.grad, self.result, self.spare, self.weighted_grad = slots.unbind()
        self._minus_j = torch.full((), -1j, dtype=slots.dtype, device=slots.device)
        self._tables: dict[Hashable, tuple[Tensor, Sequence[Tensor]]] = {}

    def load(self, tile: Tile, slot: Tensor, name: str, mean: Tensor | None = None) -> Tensor:
        if mean is None:
            self._tape.exchange(name, lambda dense: slot.copy_(tile.of(dense)))
        else:
            (centre,) = self._complex(tile, mean)
            self._tape.exchange(name, lambda dense: torch.sub(tile.of(dense), centre, out=slot))
        return slot

    def assign(self, tile: Tile, target: Tensor, source: Tensor, matrix: Tensor) -> Tensor:
        a, *conjugated = self._complex(tile, matrix)
        if not conjugated:
            return self._tape(torch.mul, source, a, out=target)
        self._tape(torch.mul, source, conjugated[0], out=target)
        self._tape.do(target.conj_physical_)
        self._tape.do(target.addcmul_, source, a)
        return target

    def write(self, tile: Tile, name: str, terms: Sequence[Term], offset: Tensor | None) -> None:
        tape, result = self._tape, self.result
        maps = [(source, self._complex(tile, table)) for source, table in terms]
        conjugated = [(source, factors[1]) for source, factors in maps if len(factors) == 2]
        products = [*conjugated, *((source, factors[0]) for source, factors in maps)]
        last = products.pop() if offset is None else None
        for index, (source, factor) in enumerate(products, 1):
            if index == 1:
                tape(torch.mul, source, factor, out=result)
            else:
                tape.do(result.addcmul_, source, factor)
            if index == len(conjugated):
                tape.do(result.conj_physical_)
        # The last step goes straight to the argument.
        if offset is not None:
            (constant,) = self._complex(tile, offset)
            tape.exchange(name, lambda dense: torch.add(result, constant, out=tile.of(dense)))
        elif last is not None and products:
            tape.exchange(name, lambda dense: torch.addcmul(result, *last, out=tile.of(dense)))
        elif last is not None:
            tape.exchange(name, lambda dense: torch.mul(*last, out=tile.of(dense)))

    def add_sums(self, tile: Tile, totals: Totals, left: Tensor, right: Tensor, diagonal_only: bool) -> None:
        """Real views ``(x, y)`` and ``(u, v)`` multiply to ``(xu, yv)``, and a complex sum keeps both."""
        tape, shape = self._tape, tile.summed_over(totals.axes)

        def summed(values: Tensor) -> Tensor:
            sums = tape(torch.sum, values, totals.axes, True, out=tape.empty(shape, values.dtype))
            return torch.view_as_real(sums).movedim(-1, 0)

        def by_parts(a: Tensor, b: Tensor) -> Tensor:
            tape(torch.mul, torch.view_as_real(a), torch.view_as_real(b), out=torch.view_as_real(self.result))
            return summed(self.result)

        diagonal = by_parts(left, right)
        if diagonal_only:
            totals.add_lanes(tile, diagonal)
            return
        first = int(right is self.grad)
        sums = tape.empty((2 if left is right else 3, 2, *shape), self._dtype)
        products = sums[first : first + 2].flatten(0, 1)
        tape.do(products[::3].copy_, diagonal)
        if left is right:  # The imaginary part of a square is 2xy.
            doubled = summed(tape(torch.mul, left, left, out=self.result))[1]
            tape(torch.mul, doubled.expand(2, *shape), tape.scalar(0.5), out=products[1:3])
        else:
            across = by_parts(left, tape(torch.mul, right, self._minus_j, out=self.result))
            tape.do(products[1].copy_, across[0])
            tape(torch.neg, across[1], out=products[2])
            tape.do(sums[0 if first else 2].copy_, summed(right))
        totals.add_lanes(tile, sums)

    def _complex(self, tile: Tile, table: Tensor) -> list[Tensor]:
        """This tile's part of a scale, of a pair as one number, or of a matrix as ``a`` and ``b``."""
        key = (table.data_ptr(), table.shape, table.stride())
        if key not in self._tables:  # The table is kept too, so that no other gets its address.
            self._tables[key] = table, self._converted(table)
        return [tile.part_of(each) for each in self._tables[key][1]]

    def _converted(self, table: Tensor) -> Sequence[Tensor]:
        tape, dtype = self._tape, self._dtype.to_complex()
        if table.dim() == TABLE_AXES:
            return (tape.converted(table, dtype),)
        rows = tape.empty((*table.shape[: -TABLE_AXES - 1], *table.shape[-TABLE_AXES:]), dtype)
        if table.dim() == TABLE_AXES + 1:
            return (tape(torch.complex, *table.unbind(), out=rows),)
        tape(torch.mul, table, tape.scalar(0.5), out=torch.view_as_real(rows).movedim(-1, 1))
        a, b = (tape(torch.add, *rows.unbind(), alpha=turn) for turn in (-1j, 1j))
        tape.do(b.conj_physical_)
        return a, b
