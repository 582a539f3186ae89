"""Measuring an input and whitening it: passes over tiles, with 2x2 algebra between them.

Values are rows here: a map is ``(x, y) @ matrix``. The tape's arguments are named as the fields of
``buffers.Forward`` and ``buffers.Backward``.
"""

import torch
from torch import Tensor

from complextorch_fast.ops.norm.algebra import identity, inverse_root, product, symmetric
from complextorch_fast.ops.norm.portable.interleaved import Interleaved
from complextorch_fast.ops.norm.portable.plan import Cache, Table, Tile, plan_for
from complextorch_fast.ops.norm.portable.planes import Planes
from complextorch_fast.ops.norm.portable.scratch import Scratch, scratch_memory
from complextorch_fast.ops.norm.portable.totals import Totals
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.ops.norm.tape import Abandoned, Tape

# Where single precision is given up. Its rounding grows with the square of the ratio of a group's two
# deviations, and with the mean, counted in deviations. Its squares overflow or vanish at extreme scales.
LARGEST_DEVIATION_RATIO = 12
LARGEST_MEAN = 100
LARGEST_SCALE = 1e9


class Whitener:
    """An input with its whitening. Passes over it run in ``dtype``, and the algebra in float64."""

    def __init__(self, tape: Tape, problem: Problem, dtype: torch.dtype, from_kept: bool) -> None:
        self.tape, self.problem, self.dtype = tape, problem, dtype
        self.plan = plan_for(problem, Cache.of(tape.device))
        self._memory = scratch_memory(self.plan, tape.device)
        self._scratches: dict[tuple[int, ...], Scratch] = {}
        self._loaded: Tile | None = None
        self._means: Tensor | None = None

        # The moments end with the mean and the whitening starts with it, so they overlap here.
        state = tape.empty((10, *self.plan.groups.shape), torch.float64).zero_()
        self._moments, self._whitening = state[:6].unflatten(0, (3, 2)), state[4:]
        self._covariance, self._mean = self._moments[:2], self._moments[2]
        self.matrix, self.per_root_trace = symmetric(state[6:9]), state[9]
        self.linear = self.matrix[0, 0] if problem.isotropic else self.matrix

        if from_kept:
            self._read("whitening", self._whitening)
        elif problem.isotropic:
            self._measure_scale()
        else:
            if "given" in tape.arguments:
                self._read("given", self._moments)
            else:
                self._measure()
            rounded_to = tape.arguments["input"].dtype if problem.frozen else None
            inverse_root(tape, self._covariance, rounded_to, self.matrix, self.per_root_trace)
        if dtype == torch.float32:
            self._abandon_unless_well_conditioned()
        if self._means is None and not problem.isotropic:
            self._means = self.table(self._mean, self.plan.group_table)

    def write_statistics(self) -> None:
        for name, values in (("moments", self._moments), ("whitening", self._whitening)):
            if name in self.tape.arguments:
                self._write(name, values)

    def write_output(self) -> None:
        plan, matrix = self.plan, self.linear
        weight, bias = self.weight(), self._by_channel("bias", 1, self.dtype)
        if weight is not None and plan.folds:
            matrix, weight = product(self.tape, matrix, weight.transpose(0, 1)), None
        elif bias is not None:
            bias = self.table(bias, plan.weight_table)
        matrix = self.table(matrix, plan.cell_table)
        for tile in reversed(plan.tiles):  # The last tile is still in the scratch.
            scratch = self.centred(tile)
            term = scratch.input, matrix
            if weight is not None:
                term = scratch.assign(tile, scratch.spare, *term), weight.transpose(0, 1)
            scratch.write(tile, "output", [term], bias)

    def scratch(self, tile: Tile) -> Scratch:
        if tile.shape not in self._scratches:
            # Single precision is abandoned unless all groups are well conditioned. Where a load transposes
            # anyway, or two whole maps follow each other, planes are faster.
            pays = tile.strides[tile.innermost] == 1 and (self.plan.folds or self.problem.isotropic)
            kind = Interleaved if pays and self.dtype == torch.float32 else Planes
            self._scratches[tile.shape] = kind(self.tape, self._memory, tile.shape, self.dtype)
        return self._scratches[tile.shape]

    def centred(self, tile: Tile) -> Scratch:
        """The scratch, with this tile of the input in it, less its mean."""
        scratch = self.scratch(tile)
        if tile is not self._loaded:
            scratch.load(tile, scratch.input, "input", self._means)
            self._loaded = tile
        return scratch

    def weight(self) -> Tensor | None:
        """G as [out, in]: ready to be folded in, or else as a table."""
        weight = self._by_channel("weight", 2, torch.float64 if self.plan.folds else self.dtype)
        return weight if weight is None or self.plan.folds else self.table(weight, self.plan.weight_table)

    def table(self, values: Tensor, table: Table) -> Tensor:
        return self.tape.converted(values, self.dtype, (*values.shape[:-4], *table.shape))

    def totals(self, table: Table) -> Totals:
        return Totals(self.tape, table, len(self.plan.tiles))

    def _measure(self) -> None:
        tape, plan, size = self.tape, self.plan, self.problem.group_size
        totals = self.totals(plan.group_table)
        widens = tape.arguments["input"].dtype.to_real() != self.dtype
        stays = len(plan.tiles) == 1 and self.dtype == torch.float64
        for tile in plan.tiles:
            scratch = self.scratch(tile)
            if stays or widens:
                totals.add(tile, scratch.load(tile, scratch.input, "input"))
            else:
                totals.add_lanes(tile, scratch.sums_of(tile, "input", plan.group_table.axes))
        tape(torch.div, self._by_group(totals), tape.scalar(size), out=self._mean)
        self._means = self.table(self._mean, plan.group_table)
        if stays:
            tape.do(scratch.input.sub_, tile.part_of(self._means))
            self._loaded = tile
        floor = identity(tape.device) * self.problem.eps
        tape(torch.add, floor, self._squares(), alpha=1 / size, out=self._covariance)

    def _measure_scale(self) -> None:
        tape, problem = self.tape, self.problem
        total = tape(torch.add, *self._squares().unbind())
        power = tape(torch.add, tape.scalar(problem.eps), total, alpha=1 / problem.group_size, out=total)
        scale = tape(torch.rsqrt, power, out=self.linear)
        tape.do(self.matrix[1, 1].copy_, scale)
        tape(torch.mul, scale, tape.scalar(0.5), out=self.per_root_trace)

    def _squares(self) -> Tensor:
        totals = self.totals(self.plan.group_table)
        for tile in self.plan.tiles:
            scratch = self.centred(tile)
            scratch.add_sums(tile, totals, scratch.input, scratch.input, self.problem.isotropic)
        return self._by_group(totals)

    def _by_group(self, totals: Totals) -> Tensor:
        return self.tape.converted(totals.result(self.plan.groups.shape), torch.float64)

    def _abandon_unless_well_conditioned(self) -> None:
        tape, slack = self.tape, self.tape.scalar(1 / LARGEST_SCALE)
        gain = tape(torch.add, self.matrix[0, 0], self.matrix[1, 1])
        tape.do(gain.add_, slack)
        reach = tape(torch.addcdiv, slack, tape.scalar(1), self.per_root_trace)
        for distance in () if self.problem.isotropic else tape(torch.abs, self._mean):
            tape(torch.add, reach, distance, alpha=LARGEST_DEVIATION_RATIO / LARGEST_MEAN, out=reach)
        worst = tape(torch.amax, tape(torch.mul, gain, reach, out=reach))

        def check() -> None:
            if not worst.item() <= LARGEST_DEVIATION_RATIO:
                raise Abandoned

        tape.do(check)

    def _by_channel(self, name: str, leading_axes: int, dtype: torch.dtype) -> Tensor | None:
        values = self.tape.read(name, dtype)
        return None if values is None else self.plan.channels.of(values.flatten(leading_axes))

    def _read(self, name: str, values: Tensor) -> None:
        groups = self.plan.groups
        if groups.is_dense:
            self.tape.exchange(name, values.flatten(-4).copy_)
        else:
            self.tape.exchange(name, lambda by_group: values.copy_(groups.of(by_group)))

    def _write(self, name: str, values: Tensor) -> None:
        groups, flat = self.plan.groups, values.flatten(-4)
        if groups.is_dense:
            self.tape.exchange(name, lambda by_group: by_group.copy_(flat))
        else:
            self.tape.exchange(name, lambda by_group: groups.of(by_group).copy_(values))
