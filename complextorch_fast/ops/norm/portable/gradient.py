"""The backward pass: one pass over the tiles to sum, and one to write the input's gradient.

With ``W = V^(-1/2)``, ``u = (z - mean) W`` and ``h = g G``, that gradient is
``(h - mean(h)) W - u (K W - (K - K^T) / trace(V^(1/2)))``, where ``K = mean(u^T h)``.
"""

import torch
from torch import Tensor

from complextorch_fast.ops.norm.algebra import product
from complextorch_fast.ops.norm.portable.plan import Tile
from complextorch_fast.ops.norm.portable.totals import Totals, summed_to
from complextorch_fast.ops.norm.portable.whitener import Whitener


class Gradient:
    """If it ``accumulates``, the gradients of weight and bias are added to those of earlier slabs."""

    def __init__(self, whitener: Whitener, accumulates: bool) -> None:
        self._whitener, self._accumulates = whitener, accumulates
        self._tape, self._plan, self._problem = whitener.tape, whitener.plan, whitener.problem
        self._affine = "grad_weight" in self._tape.arguments
        weight = whitener.weight()
        self._folded = weight if self._plan.folds else None
        self._apart = None if self._plan.folds else weight
        direct = (
            whitener.linear if self._folded is None else product(self._tape, self._folded, whitener.matrix)
        )
        self._direct = whitener.table(direct, self._plan.cell_table)
        self._loaded: Tile | None = None

    def write(self) -> None:
        if self._problem.frozen and self._affine:
            self._sums()  # Needing no sums, the input's gradient is written in the same pass.
            return
        slope = offset = None
        if self._problem.isotropic:
            slope = self._through_scale(self._sums())
        elif not self._problem.frozen:
            slope, offset = self._through_moments(self._sums())
        for tile in reversed(self._plan.tiles):  # The last tile is still in the scratch.
            self._write_tile(tile, slope, offset)

    def _write_tile(self, tile: Tile, slope: Tensor | None = None, offset: Tensor | None = None) -> None:
        scratch = self._whitener.scratch(tile) if slope is None else self._whitener.centred(tile)
        terms = [(self._weighted(tile), self._direct)]
        scratch.write(
            tile, "grad_input", terms if slope is None else [*terms, (scratch.input, slope)], offset
        )

    def _weighted(self, tile: Tile, for_affine: Totals | None = None) -> Tensor:
        """A tile of h; or of g, if the weight is folded in."""
        scratch = self._whitener.scratch(tile)
        if tile is self._loaded:
            return scratch.weighted_grad
        self._loaded = tile
        if self._apart is None:
            return scratch.load(tile, scratch.weighted_grad, "grad")
        grad = scratch.load(tile, scratch.grad, "grad")
        if for_affine is not None:
            whitened = scratch.assign(tile, scratch.weighted_grad, scratch.input, self._direct)
            scratch.add_sums(tile, for_affine, whitened, grad, diagonal_only=False)
        return scratch.assign(tile, scratch.weighted_grad, grad, self._apart)

    def _sums(self) -> Tensor:
        """``sum((u, 1)^T h)`` by cell, or if isotropic ``sum(z h)`` by part. Writes the affine gradients."""
        tape, plan, whitener, isotropic = self._tape, self._plan, self._whitener, self._problem.isotropic
        by_cell = whitener.totals(plan.cell_table)
        by_channel = whitener.totals(plan.weight_table) if self._affine and not plan.folds else None
        for tile in plan.tiles:
            scratch = whitener.centred(tile)
            scratch.add_sums(tile, by_cell, scratch.input, self._weighted(tile, by_channel), isotropic)
            if self._problem.frozen:
                self._write_tile(tile)
        sums = by_cell.result(plan.cell_table.shape if plan.folds else plan.groups.shape)
        sums = tape.converted(sums, torch.float64)
        if not isotropic:
            terms = tape(torch.mul, whitener.matrix.unsqueeze(2), sums[:2])
            tape(torch.add, *terms.unbind(1), out=sums[:2])

        if by_channel is not None:
            totals = by_channel.result(plan.channels.shape)
            self._write_affine(totals[1:], totals[0])
        elif self._affine:
            totals = summed_to(tape, sums, plan.channels.shape)
            self._write_affine(totals[:2], totals[2])
        return sums if self._folded is None or self._problem.frozen else product(tape, sums, self._folded)

    def _through_moments(self, sums: Tensor) -> tuple[Tensor, Tensor]:
        """The tables of the matrix by which ``z - mean`` enters the input's gradient, and of the constant."""
        tape, plan, whitener = self._tape, self._plan, self._whitener
        means = summed_to(tape, sums, plan.groups.shape)
        tape.do(means.mul_, tape.scalar(-1 / self._problem.group_size))
        if "average" in tape.arguments:
            tape.exchange("average", lambda average: means.copy_(average(means)))
        whitened, twist = product(tape, means, whitener.matrix), tape(torch.sub, means[1, 0], means[0, 1])
        tape.do(twist.mul_, whitener.per_root_trace)
        tape.do(whitened[0, 1].add_, twist)
        tape.do(whitened[1, 0].sub_, twist)
        slope = product(tape, whitener.matrix, whitened[:2])
        return whitener.table(slope, plan.group_table), whitener.table(whitened[2], plan.cell_table)

    def _through_scale(self, sums: Tensor) -> Tensor:
        tape = self._tape
        dot, cube = tape(torch.add, *sums.unbind()), tape(torch.pow, self._whitener.linear, 3)
        slope = tape(torch.addcmul, tape.scalar(0), dot, cube, value=-1 / self._problem.group_size)
        return self._whitener.table(slope, self._plan.group_table)

    def _write_affine(self, of_products: Tensor, of_grad: Tensor) -> None:
        self._write("grad_weight", of_products.transpose(0, 1))
        self._write("grad_bias", of_grad)

    def _write(self, name: str, values: Tensor) -> None:
        values = values.view(self._tape.arguments[name].shape)
        write = Tensor.add_ if self._accumulates else Tensor.copy_
        self._tape.exchange(name, lambda gradient: write(gradient, values))
