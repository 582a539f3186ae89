"""Whitening in PyTorch: passes over tiles that sum or map their values, and 2x2 algebra between the passes.

Values are rows here. With ``W = V^(-1/2)``, ``u = (z - mean) W`` and ``h = g G``, the input's gradient is
``(h - mean(h)) W - u (K W - (K - K^T) / trace(V^(1/2)))``, where ``K = mean(u^T h)``.

The tape's arguments are named as the fields of ``buffers.Forward`` and ``buffers.Backward``.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.norm.algebra import identity, inverse_root, product, symmetric
from complextorch_fast.ops.norm.plan import Cache, Table, Tile, plan_for
from complextorch_fast.ops.norm.planes import Planes, scratch_memory
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.ops.norm.tape import Abandoned, Tape

# Rounding grows with the square of the ratio of a group's two deviations, and with its mean in deviations.
LARGEST_DEVIATION_RATIO = 12
LARGEST_MEAN = 100
LARGEST_SCALE = 1e9
# Adding up the sums of more tiles in float32 would lose digits.
MOST_TILES_IN_SINGLE_PRECISION = 64


class Whitener:
    """An input with its whitening. Passes over it run in ``dtype``, and the algebra in float64."""

    def __init__(self, tape: Tape, problem: Problem, dtype: torch.dtype, from_kept: bool) -> None:
        self.tape, self.problem, self.dtype = tape, problem, dtype
        self.plan = plan_for(problem, Cache.of(tape.device))
        self._memory = scratch_memory(self.plan, tape.device)
        self._loaded: Tile | None = None
        self._means: Tensor | None = None

        # The moments and the whitening share the mean, so they overlap here.
        state = tape.empty((10, problem.group_count), torch.float64).zero_()
        self.moments, self.whitening = state[:6].unflatten(0, (3, 2)), state[4:]
        by_group = self.plan.groups.of(state)
        self._covariance, self._mean = by_group[:4].unflatten(0, (2, 2)), by_group[4:6]
        self._matrix, self._root_trace = symmetric(by_group[6:9]), by_group[9]
        self._linear = self._matrix[0, 0] if problem.isotropic else self._matrix

        if from_kept:
            tape.exchange("whitening", self.whitening.copy_)
        elif problem.isotropic:
            self._measure_scale()
        else:
            if self.has("given"):
                tape.exchange("given", self.moments.copy_)
            else:
                self._measure()
            rounded_to = tape.arguments["input"].dtype if problem.frozen else None
            inverse_root(tape, self._covariance, rounded_to, self._matrix, self._root_trace)
        if dtype == torch.float32:
            self._abandon_unless_well_conditioned()
        if self._means is None and not problem.isotropic:
            self._means = self._table(self._mean, self.plan.group_table)

    def has(self, name: str) -> bool:
        return self.tape.arguments.get(name) is not None

    def forward(self) -> None:
        plan, matrix = self.plan, self._linear
        weight, bias = self._weight(), self._by_channel("bias", 1, self.dtype)
        if weight is not None and plan.folds:
            matrix, weight = product(self.tape, matrix, weight.transpose(0, 1)), None
        elif bias is not None:
            bias = self._table(bias, plan.weight_table)
        matrix = self._table(matrix, plan.cell_table)
        for tile in reversed(plan.tiles):  # The last tile is still in the planes.
            planes = self._centred(tile)
            if weight is None:
                planes.assign(planes.result, planes.input, matrix, bias)
            else:
                whitened = planes.assign(planes.spare, planes.input, matrix)
                planes.assign(planes.result, whitened, weight.transpose(0, 1), bias)
            planes.store_result("output")

    def backward(self, accumulates: bool) -> None:
        """Write the gradients; add the weight's and the bias's to what is there if ``accumulates``."""
        tape, plan, problem, affine = self.tape, self.plan, self.problem, self.has("grad_weight")
        folded, apart = (self._weight(), None) if plan.folds else (None, self._weight())
        direct = self._table(
            self._linear if folded is None else product(tape, folded, self._matrix), plan.cell_table
        )
        weight_sums, cell_sums = Totals(self, plan.weight_table), Totals(self, plan.cell_table)

        def load_grad(planes: Planes, sums_for_weight: bool) -> Tensor:
            if apart is None:
                return planes.load(planes.weighted_grad, "grad")
            grad = planes.load(planes.grad, "grad")
            if sums_for_weight:
                whitened = planes.assign(planes.weighted_grad, planes.input, direct)
                tape(torch.mul, whitened.unsqueeze(1), grad, out=planes.products)
                weight_sums.add(planes.tile, planes.grad_and_products)
            return planes.assign(planes.weighted_grad, grad, apart)

        slope = offset = held = None
        if affine or not problem.frozen:
            for held in plan.tiles:
                planes = self._centred(held)
                cell_sums.add(held, self._products(planes, load_grad(planes, affine), with_sum=True))
            sums = self._cast(cell_sums.result, torch.float64)
            if not problem.isotropic:
                sums = self._whitened_sums(sums)
            if affine:
                by_channel = self._summed(sums if plan.folds else weight_sums.result, plan.channels.shape)
                of_weight, of_bias = (
                    (by_channel[:2], by_channel[2]) if plan.folds else (by_channel[1:], by_channel[0])
                )
                self._write_by_channel("grad_weight", of_weight.transpose(0, 1), accumulates)
                self._write_by_channel("grad_bias", of_bias, accumulates)
            if problem.isotropic:
                slope = self._through_scale(sums)
            elif not problem.frozen:
                slope, offset = self._through_moments(sums if folded is None else product(tape, sums, folded))

        for tile in reversed(plan.tiles):
            planes = self._planes(tile) if slope is None else self._centred(tile)
            weighted = planes.weighted_grad if tile is held else load_grad(planes, False)
            planes.assign(planes.result, weighted, direct, offset)
            if slope is not None:
                planes.add(planes.result, planes.input, slope)
            planes.store_result("grad_input")

    def _whitened_sums(self, sums: Tensor) -> Tensor:
        """``sum((u, 1)^T h)``, over ``sum((z - mean, 1)^T h)``."""
        whitened = self.tape.empty(sums.shape, sums.dtype)
        product(self.tape, self._matrix, sums[:2], out=whitened[:2])
        self.tape.do(whitened[2].copy_, sums[2])
        return whitened

    def _through_moments(self, sums: Tensor) -> tuple[Tensor, Tensor]:
        """The matrix by which ``z - mean`` enters the input's gradient, and the constant."""
        tape = self.tape
        means = tape(
            torch.div, self._summed(sums, self.plan.groups.shape), self._scalar(-self.problem.group_size)
        )
        if self.has("average"):
            tape.exchange("average", lambda average: means.copy_(average(means)))
        k, whitened = means[:2], product(tape, means, self._matrix)
        slope = tape(torch.addcdiv, whitened[:2], tape(torch.sub, k.transpose(0, 1), k), self._root_trace)
        slope = product(tape, self._matrix, slope)
        return self._table(slope, self.plan.group_table), self._table(whitened[2], self.plan.cell_table)

    def _through_scale(self, sums: Tensor) -> Tensor:
        tape, sums = self.tape, self._summed(sums, self.plan.groups.shape)
        dot, cube = tape(torch.add, sums[0], sums[1]), tape(torch.pow, self._linear, 3)
        slope = tape(torch.addcmul, self._scalar(0), dot, cube, value=-1 / self.problem.group_size)
        return self._table(slope, self.plan.group_table)

    def _measure(self) -> None:
        tape, plan, problem = self.tape, self.plan, self.problem
        totals = Totals(self, plan.group_table)
        # Summing needs no planes, unless they widen the values or will stay for the next pass.
        loads = len(plan.tiles) == 1 or tape.arguments["input"].dtype.to_real() != self.dtype
        for tile in plan.tiles:
            planes = self._planes(tile)
            if loads:
                totals.add(tile, planes.load(planes.input, "input"))
            else:
                totals.add_sums(tile, planes.sums_of("input", plan.group_table.axes))
        sums = self._cast(self._summed(totals.result, plan.groups.shape), torch.float64)
        tape(torch.div, sums, self._scalar(problem.group_size), out=self._mean)
        self._means = self._table(self._mean, plan.group_table)
        if len(plan.tiles) == 1:
            tape.do(planes.input.sub_, tile.part_of(self._means))
            self._loaded = tile
        floor = identity(tape.device) * problem.eps
        tape(torch.add, floor, self._squares(), alpha=1 / problem.group_size, out=self._covariance)

    def _measure_scale(self) -> None:
        tape, problem = self.tape, self.problem
        total = tape(torch.add, *self._squares().unbind())
        power = tape(torch.add, self._scalar(problem.eps), total, alpha=1 / problem.group_size)
        scale = tape(torch.rsqrt, power, out=self._linear)
        tape.do(self._matrix[1, 1].copy_, scale)
        tape(torch.div, self._scalar(2), scale, out=self._root_trace)

    def _squares(self) -> Tensor:
        totals = Totals(self, self.plan.group_table)
        for tile in self.plan.tiles:
            planes = self._centred(tile)
            totals.add(tile, self._products(planes, planes.input, with_sum=False))
        return self._cast(self._summed(totals.result, self.plan.groups.shape), torch.float64)

    def _products(self, planes: Planes, factor: Tensor, with_sum: bool) -> Tensor:
        """The outer products of the input and ``factor``; if the norm is isotropic, only their diagonals."""
        if self.problem.isotropic:
            return self.tape(torch.mul, planes.input, factor, out=planes.result)
        self.tape(torch.mul, planes.input.unsqueeze(1), factor, out=planes.products)
        return planes.products_and_weighted_grad if with_sum else planes.products

    def _abandon_unless_well_conditioned(self) -> None:
        """Single precision fails near a singular covariance, with a large mean, or past the range of its squares."""
        tape, slack = self.tape, self._scalar(1 / LARGEST_SCALE)
        gain = tape(torch.add, tape(torch.add, self._matrix[0, 0], self._matrix[1, 1]), slack)
        distance = tape(torch.add, *tape(torch.abs, self._mean).unbind())
        reach = tape(torch.add, self._root_trace, distance, alpha=LARGEST_DEVIATION_RATIO / LARGEST_MEAN)
        worst = tape(torch.amax, tape(torch.mul, gain, tape(torch.add, reach, slack)))
        tape.do(_require_at_most, worst, LARGEST_DEVIATION_RATIO)

    def _planes(self, tile: Tile) -> Planes:
        return Planes(self.tape, self._memory, tile, self.dtype)

    def _centred(self, tile: Tile) -> Planes:
        """The planes, with this tile of the input in them, less its mean."""
        planes = self._planes(tile)
        if tile is not self._loaded:
            planes.load(planes.input, "input")
            if self._means is not None:
                self.tape.do(planes.input.sub_, tile.part_of(self._means))
            self._loaded = tile
        return planes

    def _weight(self) -> Tensor | None:
        """Ready to be folded in, or else as a table."""
        weight = self._by_channel("weight", 2, torch.float64 if self.plan.folds else self.dtype)
        return weight if weight is None or self.plan.folds else self._table(weight, self.plan.weight_table)

    def _by_channel(self, name: str, leading_axes: int, dtype: torch.dtype) -> Tensor | None:
        values = self.tape.read(name, dtype)
        return None if values is None else self.plan.channels.of(values.flatten(leading_axes))

    def _write_by_channel(self, name: str, values: Tensor, accumulates: bool) -> None:
        values, write = (
            values.view(self.tape.arguments[name].shape),
            Tensor.add_ if accumulates else Tensor.copy_,
        )
        self.tape.exchange(name, lambda gradient: write(gradient, values))

    def _summed(self, sums: Tensor, shape: Sequence[int]) -> Tensor:
        axes = [axis for axis in range(-4, 0) if sums.shape[axis] != shape[axis]]
        return self.tape(torch.sum, sums, axes, True) if axes else sums

    def _table(self, values: Tensor, table: Table) -> Tensor:
        if values.shape[-4:] == table.shape and values.dtype == self.dtype:
            return values
        spread = self.tape.empty((*values.shape[:-4], *table.shape), self.dtype)
        self.tape.do(spread.copy_, values)
        return spread

    def _cast(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        if values.dtype == dtype:
            return values
        cast = self.tape.empty(values.shape, dtype)
        self.tape.do(cast.copy_, values)
        return cast

    def _scalar(self, value: float) -> Tensor:
        """torch would wrap a number in a tensor on every call."""
        return self.moments.new_full((), value)


class Totals:
    """Sums of tiles, added up in a table."""

    result: Tensor

    def __init__(self, whitener: Whitener, table: Table) -> None:
        self._tape, self._table, self._tiles = whitener.tape, table, len(whitener.plan.tiles)
        # Buffers for one tile's sums, by the tile's shape.
        self._by_lane: dict[tuple[int, ...], Tensor] = {}

    def add(self, tile: Tile, planes: Tensor) -> None:
        leading, lanes = planes.shape[:-5], tile.shape[0]
        if tile.shape not in self._by_lane:
            shape = [1 if axis in self._table.axes else tile.shape[axis] for axis in range(-4, 0)]
            self._by_lane[tile.shape] = self._tape.empty((lanes, *leading, *shape), planes.dtype).movedim(0, -5)
        sums = self._tape(torch.sum, planes, self._table.axes, True, out=self._by_lane[tile.shape])
        if self._tiles == lanes == 1:
            self.result = sums.squeeze(-5)
        else:
            self.add_sums(tile, sums)

    def add_sums(self, tile: Tile, by_lane: Tensor) -> None:
        tape = self._tape
        if not hasattr(self, "result"):
            dtype = torch.float64 if self._tiles > MOST_TILES_IN_SINGLE_PRECISION else by_lane.dtype
            self.result = tape.empty((*by_lane.shape[:-5], *self._table.shape), dtype)
            if self._tiles > 1:
                tape.do(self.result.zero_)
        target = tile.part_of(self.result)
        if by_lane.shape == target.shape:
            tape.do(target.add_ if self._tiles > 1 else target.copy_, by_lane)
        elif self._tiles == 1:
            tape(torch.sum, by_lane, -5, True, out=target)
        else:
            for lane in by_lane.split(1, dim=-5) if tile.shape[0] <= 2 else [tape(torch.sum, by_lane, -5, True)]:
                tape.do(target.add_, lane)


def _require_at_most(value: Tensor, limit: float) -> None:
    if not value.item() <= limit:
        raise Abandoned
