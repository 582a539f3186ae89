"""Sums over tiles, added up in a table."""

import torch
from torch import Tensor

from complextorch_fast.ops.norm.portable.plan import Table, Tile
from complextorch_fast.ops.norm.tape import Tape

# Adding up the sums of more tiles in float32 would lose digits.
MOST_TILES_IN_SINGLE_PRECISION = 64
LANE_AXIS = -5


class Totals:
    """Each lane is summed by itself first, so that no thread reads another's planes."""

    def __init__(self, tape: Tape, table: Table, tiles: int) -> None:
        self._tape, self._table, self._tiles = tape, table, tiles
        self._by_lane: dict[tuple[int, ...], Tensor] = {}
        self._result: Tensor | None = None

    @property
    def axes(self) -> tuple[int, ...]:
        return self._table.axes

    def add(self, tile: Tile, planes: Tensor) -> None:
        if tile.shape not in self._by_lane:
            lanes, *shape = tile.summed_over(self._table.axes)
            buffer = self._tape.empty((lanes, *planes.shape[:LANE_AXIS], *shape), planes.dtype)
            self._by_lane[tile.shape] = buffer.movedim(0, LANE_AXIS)
        sums = self._tape(torch.sum, planes, self._table.axes, True, out=self._by_lane[tile.shape])
        self.add_lanes(tile, sums)

    def add_lanes(self, tile: Tile, sums: Tensor) -> None:
        tape = self._tape
        if self._tiles == 1 and tile.shape[0] == 1:
            self._result = sums.squeeze(LANE_AXIS)
            return
        if self._result is None:
            dtype = torch.float64 if self._tiles > MOST_TILES_IN_SINGLE_PRECISION else sums.dtype
            self._result = tape.empty((*sums.shape[:LANE_AXIS], *self._table.shape), dtype)
            if self._tiles > 1:
                tape.do(self._result.zero_)
        target = tile.part_of(self._result)
        if sums.shape == target.shape:
            tape.do(target.copy_ if self._tiles == 1 else target.add_, sums)
        elif self._tiles == 1:
            tape(torch.sum, sums, LANE_AXIS, True, out=target)
        else:
            tape.do(target.add_, tape(torch.sum, sums, LANE_AXIS, True))

    def result(self, shape: tuple[int, ...]) -> Tensor:
        assert self._result is not None
        return summed_to(self._tape, self._result, shape)


def summed_to(tape: Tape, sums: Tensor, shape: tuple[int, ...]) -> Tensor:
    axes = [axis for axis in range(-4, 0) if sums.shape[axis] != shape[axis]]
    return tape(torch.sum, sums, axes, True) if axes else sums
