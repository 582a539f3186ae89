"""The interface of a convolution algorithm, and the loop that drives one over pieces of the input."""

import abc
from typing import Any

from torch import Tensor

from complextorch_fast.ops.conv.geometry import Geometry, Sizes, pieces
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.runtime import layout
from complextorch_fast.runtime.launch import on_device_of

# Complex numbers in a piece's temporaries. On the CPU they then stay in the cache, and the allocator reuses
# their pages instead of faulting in new ones. A GPU needs larger pieces to stay busy.
PIECE_ON_CPU = 2**19
PIECE_ON_GPU = 2**25


class Steps(abc.ABC):
    """One algorithm for one call. It packs x and y its own way, once each, and multiplies packed operands."""

    adds_bias = False

    def __init__(self, problem: Conv) -> None:
        self.problem = problem
        self.weight = problem.weight
        self.budget = PIECE_ON_CPU if problem.weight.is_cpu else PIECE_ON_GPU

    @property
    def frugal_budget(self) -> int:
        """For algorithms whose temporaries are several times their piece: it keeps them below the signals."""
        return min(self.budget, max(self.budget // 4, self.problem.geometry.signals // 2))

    def piece_size(self) -> tuple[int, int]:
        """How many samples, and how many slices of y's first spatial axis, to take at a time."""
        return self.problem.geometry.batch, self.problem.geometry.y_size[0]

    @abc.abstractmethod
    def pack_x(self, x: Tensor, geometry: Geometry) -> Any: ...

    @abc.abstractmethod
    def pack_y(self, y: Tensor, geometry: Geometry) -> Any: ...

    @abc.abstractmethod
    def make_y(self, x: Any, geometry: Geometry, result: "Result") -> None: ...

    @abc.abstractmethod
    def make_x(self, y: Any, geometry: Geometry, result: "Result") -> None: ...

    def make_weight(self, x: Any, y: Any, geometry: Geometry) -> Tensor:
        """One piece's share of the weight gradient, in any form that can be summed."""
        raise NotImplementedError("an algorithm defines this or add_weight")

    def add_weight(self, total: Tensor | None, x: Any, y: Any, geometry: Geometry) -> Tensor:
        share = self.make_weight(x, y, geometry)
        return share if total is None else total.add_(share)

    def finish_weight(self, total: Tensor) -> Tensor:
        return total

    @classmethod
    def run(cls, problem: Conv) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """x, y and the weight, each None unless it is wanted."""
        with on_device_of(problem.weight):
            return cls(problem)._run()

    def _run(self) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        whole, x, y, weight, bias, wanted, last, _ = self.problem
        samples, slices = self.piece_size()
        overlaps = wanted.x and slices < whole.y_size[0]
        result = Result(weight, whole.x_shape if wanted.x else whole.y_shape, last, overlaps)
        total = gradient = None
        parts = list(pieces(whole, samples, slices))
        for number, (geometry, x_index, y_index) in enumerate(parts, 1):
            packed_x = packed_y = None
            if x is not None and (wanted.y or wanted.weight):
                packed_x = self.pack_x(x[x_index] if x_index else x, geometry)
            if y is not None and (wanted.x or wanted.weight):
                packed_y = self.pack_y(y[y_index] if y_index else y, geometry)
            if wanted.weight:
                total = self.add_weight(total, packed_x, packed_y, geometry)
                if number == len(parts):  # The total can be large, so it goes before the last product.
                    gradient, total = self.finish_weight(total).contiguous(), None
            if wanted.x:
                del packed_x
                self.make_x(packed_y, geometry, result.at(x_index))
            elif wanted.y:
                del packed_y
                self.make_y(packed_x, geometry, result.at(y_index))
        packed_x = packed_y = None
        signal = result.tensor
        if signal is not None and bias is not None and not self.adds_bias:
            signal.movedim(1, -1).add_(bias)
        return signal if wanted.x else None, signal if wanted.y else None, gradient


class Result:
    """x or y in the caller's layout. An algorithm hands it each piece, or writes into the piece's region."""

    def __init__(self, like: Tensor, shape: Sizes, last: bool, overlaps: bool) -> None:
        self.tensor: Tensor | None = None
        self._like, self._shape, self._last, self._overlaps = like, shape, last, overlaps
        self._index: tuple[slice, ...] = ()

    def at(self, index: tuple[slice, ...]) -> "Result":
        self._index = index
        return self

    def region(self) -> Tensor:
        """The piece's place, to be overwritten. Not for pieces of x that are cut in space, which overlap."""
        if self.tensor is None:
            self.tensor = layout.empty(self._like, self._shape, self._last)
            if self._overlaps:
                self.tensor.zero_()
        return self.tensor[self._index] if self._index else self.tensor

    def put(self, piece: Tensor) -> None:
        """The piece may become the result itself."""
        if not (self._overlaps or self._index) and self._is_finished(piece):
            self.tensor = piece
        else:
            self.copy(piece)

    def copy(self, piece: Tensor) -> None:
        if self._overlaps:
            self.region().add_(piece)
        else:
            self.region().copy_(piece)

    def _is_finished(self, piece: Tensor) -> bool:
        owns_storage = piece.untyped_storage().nbytes() == piece.nbytes
        return owns_storage and (piece.movedim(1, -1) if self._last else piece).is_contiguous()


def fitting(budget: int, cost: float) -> int:
    """How many things of ``cost`` fit into ``budget``; at least one."""
    return max(1, int(budget / cost))
