"""The interface of a convolution algorithm, and the loop that drives one over pieces of the input."""

import abc
from typing import Any, ClassVar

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

    adds_bias: ClassVar[bool] = False

    def __init__(self, problem: Conv) -> None:
        self.problem = problem
        self.weight = problem.weight
        self.budget = PIECE_ON_CPU if problem.weight.is_cpu else PIECE_ON_GPU

    def piece_size(self) -> tuple[int, int]:
        """How many samples, and how many slices of y's first spatial axis, to take at a time."""
        return self.problem.geometry.batch, self.problem.geometry.y_size[0]

    @abc.abstractmethod
    def pack_x(self, x: Tensor, geometry: Geometry) -> Any: ...

    @abc.abstractmethod
    def pack_y(self, y: Tensor, geometry: Geometry) -> Any: ...

    @abc.abstractmethod
    def make_y(self, x: Any, geometry: Geometry) -> Tensor:
        """(N, C, *spatial), with any strides."""

    @abc.abstractmethod
    def make_x(self, y: Any, geometry: Geometry) -> Tensor: ...

    @abc.abstractmethod
    def make_weight(self, x: Any, y: Any, geometry: Geometry) -> Tensor:
        """One piece's share of the weight gradient, in any form that can be summed."""

    def finish_weight(self, total: Tensor) -> Tensor:
        return total

    @classmethod
    def run(cls, problem: Conv) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """x, y and the weight, each None unless it is wanted."""
        with on_device_of(problem.weight):
            return cls(problem)._run()

    def _run(self) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        whole, x, y, _, bias, wanted, last, _ = self.problem
        samples, slices = self.piece_size()
        bias = None if self.adds_bias else bias
        new_x = _Result(whole.x_shape, last, bias, overlaps=slices < whole.y_size[0])
        new_y = _Result(whole.y_shape, last, bias, overlaps=False)
        total = None
        for geometry, x_index, y_index in pieces(whole, samples, slices):
            packed_x = packed_y = None
            if x is not None and (wanted.y or wanted.weight):
                packed_x = self.pack_x(x if geometry == whole else x[x_index], geometry)
            if y is not None and (wanted.x or wanted.weight):
                packed_y = self.pack_y(y if geometry == whole else y[y_index], geometry)
            if wanted.weight:
                share = self.make_weight(packed_x, packed_y, geometry)
                total = share if total is None else total.add_(share)
                del share
            if wanted.x:
                del packed_x
                new_x.put(x_index, self.make_x(packed_y, geometry))
            elif wanted.y:
                del packed_y
                new_y.put(y_index, self.make_y(packed_x, geometry))
        return new_x.tensor, new_y.tensor, None if total is None else self.finish_weight(total).contiguous()


class _Result:
    """x or y, put together from pieces in the caller's layout."""

    def __init__(self, shape: Sizes, last: bool, bias: Tensor | None, overlaps: bool) -> None:
        self.tensor: Tensor | None = None
        self._shape, self._last, self._overlaps = shape, last, overlaps
        self._bias = None if bias is None else bias.view(-1, *[1] * (len(shape) - 2))

    def put(self, index: tuple[slice, ...], piece: Tensor) -> None:
        if self.tensor is None:
            if not self._overlaps and self._is_finished(piece):
                self.tensor = piece if self._bias is None else piece.add_(self._bias)
                return
            self.tensor = layout.empty(piece, self._shape, self._last)
            if self._overlaps:
                self.tensor.zero_() if self._bias is None else self.tensor.copy_(self._bias)
        target = self.tensor[index]
        if self._overlaps:
            target.add_(piece)
        elif self._bias is None:
            target.copy_(piece)
        else:
            target.copy_(piece).add_(self._bias)

    def _is_finished(self, piece: Tensor) -> bool:
        if piece.shape != self._shape or piece.untyped_storage().nbytes() != piece.nbytes:
            return False
        return (piece.movedim(1, -1) if self._last else piece).is_contiguous()


def fitting(budget: int, cost: float) -> int:
    """How many things of ``cost`` fit into ``budget``; at least one."""
    return max(1, int(budget / cost))
