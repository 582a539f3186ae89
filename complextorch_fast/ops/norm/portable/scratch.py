"""What the passes ask of one tile's scratch memory, whichever way it holds the two parts.

Values are rows: a map is ``(x, y) @ matrix``. Tables lead with the axes of a pair or a matrix.
"""

import abc
import math
import threading
from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.norm.portable.plan import Cache, Plan, Tile
from complextorch_fast.ops.norm.portable.totals import Totals
from complextorch_fast.ops.norm.tape import Tape

SLOTS = 5
Term = tuple[Tensor, Tensor]
"""A slot, and the table of its matrix. One with no leading axes is a scale."""


class Scratch(abc.ABC):
    """Five slots of a tile's size. ``result`` and ``spare`` are overwritten by any sum or write."""

    input: Tensor
    grad: Tensor
    result: Tensor
    spare: Tensor
    weighted_grad: Tensor

    def __init__(self, tape: Tape, memory: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        self._tape, self._dtype = tape, dtype
        # Each lane keeps to its own part of the memory, whatever the tile's size.
        self._memory, self._lane_stride = memory, len(memory) // shape[0]

    @abc.abstractmethod
    def load(self, tile: Tile, slot: Tensor, name: str, mean: Tensor | None = None) -> Tensor:
        """Fill ``slot`` with a tile of a dense complex argument, less the table ``mean``."""

    @abc.abstractmethod
    def assign(self, tile: Tile, target: Tensor, source: Tensor, matrix: Tensor) -> Tensor:
        """``target = source @ matrix``."""

    @abc.abstractmethod
    def write(self, tile: Tile, name: str, terms: Sequence[Term], offset: Tensor | None) -> None:
        """Write the sum of the terms and the offset to a tile of an argument. No term is in ``result``."""

    @abc.abstractmethod
    def add_sums(self, tile: Tile, totals: Totals, left: Tensor, right: Tensor, diagonal_only: bool) -> None:
        """Add up the outer products, or their diagonals.

        Beside whole products go the sums of ``right``: before them for ``grad``, after for ``weighted_grad``.
        """

    def sums_of(self, tile: Tile, name: str, axes: tuple[int, ...]) -> Tensor:
        """The pair of sums over ``axes`` of a tile of a dense complex argument, which is not loaded."""
        sums = self._tape.empty(tile.summed_over(axes), self._dtype.to_complex())
        self._tape.exchange(name, lambda dense: torch.sum(tile.of(dense), axes, True, out=sums))
        return torch.view_as_real(sums).movedim(-1, 0)

    def _slots(self, leading: tuple[int, ...], shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        memory = self._memory.view(dtype)
        lane_stride = self._lane_stride * len(memory) // len(self._memory)
        sizes = (*leading, *shape[1:])
        strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        return memory.as_strided((*leading, *shape), (*strides[:-4], lane_stride, *strides[-4:]))


_of_thread = threading.local()


def scratch_memory(plan: Plan, device: torch.device) -> Tensor:
    """Each thread keeps its CPU scratch, as faulting in fresh pages takes longer than the arithmetic."""
    if device.type != "cpu":
        return torch.empty(2 * SLOTS * math.prod(plan.tiles[0].shape), dtype=torch.float64, device=device)
    size = 2 * SLOTS * Cache.of(device).tile
    if len(getattr(_of_thread, "memory", ())) != size:
        _of_thread.memory = torch.empty(size, dtype=torch.float64, device=device)
    return _of_thread.memory
