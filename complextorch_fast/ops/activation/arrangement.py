"""How both paths see an elementwise op: dense (batch, rows, columns), with parameters by row or by column."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Arrangement(NamedTuple):
    order: list[int] | None
    """The axes from outermost to innermost in memory, or None if they are in that order."""
    sizes: tuple[int, int, int]
    spread: tuple[int, ...]
    """One parameter's shape, in memory order, once it has a value for every row or every column."""
    by_column: bool

    @classmethod
    def of(cls, result: Tensor, parameters: Tensor | None) -> "Arrangement":
        """``result`` is dense and not empty. Each of ``parameters`` has its rank, and broadcasts to it."""
        order = (
            None if result.is_contiguous() else sorted(range(result.dim()), key=result.stride, reverse=True)
        )
        if parameters is None:
            return cls(order, (1, 1, result.numel()), (), False)
        axes = order or range(result.dim())
        full, own = ([shape[axis] for axis in axes] for shape in (result.shape, parameters.shape[1:]))
        # From the innermost axis: a run along which the parameters vary, then one that shares them.
        end = len(full)
        while end and own[end - 1] == full[end - 1]:
            end -= 1
        start = end
        while start and own[start - 1] == 1:
            start -= 1
        outer, shared, inner = map(math.prod, (full[:start], full[start:end], full[end:]))
        sizes = (outer, shared, inner) if inner > 1 else (1, outer, shared)
        return cls(order, sizes, (*full[:start], *own[start:]), inner > 1)

    def view(self, tensor: Tensor) -> Tensor:
        """A view of a tensor with the result's layout, and a copy of any other."""
        return (tensor.permute(self.order) if self.order else tensor).contiguous().view(self.sizes)

    def tabulate(self, parameters: Tensor) -> Tensor:
        """Dense (count, batch, 1, columns) or (count, 1, rows, 1)."""
        batch, rows, columns = self.sizes
        if self.order:
            parameters = parameters.permute(0, *(axis + 1 for axis in self.order))
        table = parameters.expand(-1, *self.spread).contiguous()
        return table.view(-1, batch, 1, columns) if self.by_column else table.view(-1, 1, rows, 1)

    def total(self, sums: Tensor, parameters: Tensor) -> Tensor:
        """The parameters' gradient from that of their table."""
        sums = sums.view(len(sums), *self.spread)
        if self.order:
            sums = sums.movedim(tuple(range(1, sums.dim())), tuple(axis + 1 for axis in self.order))
        return sums.sum_to_size(parameters.shape).clone(memory_format=torch.contiguous_format)
