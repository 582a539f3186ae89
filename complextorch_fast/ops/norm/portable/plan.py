"""How the PyTorch path walks a problem: the order of its axes in scratch memory, and its cache-sized tiles.

The axes are samples, groups, the channels of a group, and positions. torch vectorises only a long innermost
axis, so whichever is long goes there; splitting real from imaginary parts is a strided copy in any order.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.norm.problem import Problem

SAMPLES, GROUPS, WIDTH, POSITIONS = range(4)
POSITIONS_INNERMOST = (SAMPLES, GROUPS, WIDTH, POSITIONS)
CHANNELS_INNERMOST = (SAMPLES, POSITIONS, GROUPS, WIDTH)
SAMPLES_INNERMOST = (GROUPS, WIDTH, POSITIONS, SAMPLES)
WIDTH_INNERMOST = (SAMPLES, GROUPS, POSITIONS, WIDTH)
BATCH_INNERMOST = (GROUPS, WIDTH, SAMPLES, POSITIONS)

TILE_PER_THREAD = 1 << 17
MOST_THREADS_PER_TILE = 8
# torch runs a call on fewer values in one thread.
GRAIN = 1 << 15
# On an accelerator a tile only bounds the scratch memory.
ACCELERATOR_TILE = 1 << 21
LONG_RUN = 32
LONG_COPY = 8
# A transposing copy reads its source many times over, so that must stay in the nearest caches.
TRANSPOSED_LANE = 1 << 12
# Below this, batch norm joins a channel's runs from all samples into one.
SHORT_BATCH_RUN = 128
# A weight that is applied apart is read, and its gradient added to, once for each tile.
FEWEST_SAMPLES_PER_WEIGHT = 8
# Folding the weight into the whitening costs 2x2 products for each cell, and saves passes over its values.
SMALLEST_FOLDED_CELL = 48


class View(NamedTuple):
    """Four axes, in scratch order, over one axis of a tensor."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def is_dense(self) -> bool:
        """Whether the four, flattened, are that one axis."""
        strides = [stride for size, stride in zip(self.shape, self.strides, strict=True) if size > 1]
        return strides == sorted(strides, reverse=True)

    def of(self, tensor: Tensor) -> Tensor:
        """``tensor`` with its last axis, which must be dense, as the four."""
        return tensor.as_strided((*tensor.shape[:-1], *self.shape), (*tensor.stride()[:-1], *self.strides))


class Tile(NamedTuple):
    """A block of a tensor, with a fifth axis in front: the lanes, into which one of the four is split.

    torch gives each thread a stretch of the outermost axis. With lanes outermost in every call, a thread
    keeps to the same values; moving them between cores costs more than a second thread gains.
    """

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    starts: tuple[int, ...]
    split_axis: int

    @property
    def innermost(self) -> int:
        """The last axis that is longer than 1."""
        return next((axis for axis in (-1, -2, -3) if self.shape[axis] > 1), -4)

    def of(self, dense: Tensor) -> Tensor:
        return dense.as_strided(self.shape, self.strides, dense.storage_offset() + self.offset)

    def summed_over(self, axes: tuple[int, ...]) -> list[int]:
        return [1 if axis in axes else self.shape[axis] for axis in range(-5, 0)]

    def part_of(self, table: Tensor) -> Tensor:
        """The part of a table that broadcasts over this tile."""
        sizes, strides = table.shape, table.stride()
        shape = [self.shape[axis] if sizes[axis] > 1 else 1 for axis in range(-4, 0)]
        start = sum(self.starts[axis] * strides[axis] for axis in range(-4, 0) if sizes[axis] > 1)
        lanes = self.shape[0] if sizes[self.split_axis] > 1 else 1
        lane_stride = strides[self.split_axis] * shape[self.split_axis]
        return table.as_strided(
            (*sizes[:-4], lanes, *shape),
            (*strides[:-4], lane_stride, *strides[-4:]),
            table.storage_offset() + start,
        )


class Cache(NamedTuple):
    """The elements in a tile and in a lane that is transposed, and the threads that share a tile."""

    tile: int
    transposed_lane: int
    threads: int

    @classmethod
    def of(cls, device: torch.device) -> "Cache":
        if device.type != "cpu":
            return cls(ACCELERATOR_TILE, ACCELERATOR_TILE, 1)
        threads = torch.get_num_threads()
        return cls(TILE_PER_THREAD * min(threads, MOST_THREADS_PER_TILE), TRANSPOSED_LANE, threads)


class Table(NamedTuple):
    """The shape of values that broadcast over tiles at full speed, and the axes that sum a tile to it."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]


class Plan(NamedTuple):
    tiles: tuple[Tile, ...]
    folds: bool
    """Whether the weight is folded into the whitening, or applied to the values after it."""
    groups: View
    channels: View
    group_table: Table
    cell_table: Table
    """As fine as the linear maps: by cell if the weight is folded, and else by group."""
    weight_table: Table


@functools.lru_cache(maxsize=256)
def plan_for(problem: Problem, cache: Cache) -> Plan:
    width, positions = problem.width, problem.positions
    sizes = (problem.samples, problem.groups, width, positions)
    stored = CHANNELS_INNERMOST if problem.last else POSITIONS_INNERMOST
    folds = not problem.isotropic and (width == 1 or positions >= SMALLEST_FOLDED_CELL)

    order = _scratch_order(problem, folds)

    def view(*axes: int) -> View:
        strides = _dense_strides(sizes, axes)
        return View(table(*axes).shape, tuple(strides.get(axis, 0) for axis in order))

    def table(*axes: int) -> Table:
        shape = tuple(sizes[axis] if axis in axes else 1 for axis in order)
        return Table(shape, tuple(place - 4 for place, axis in enumerate(order) if axis not in axes))

    group = (GROUPS,) if problem.across_samples else (SAMPLES, GROUPS)
    cells = table(*group, WIDTH)
    groups = cells if order == CHANNELS_INNERMOST else table(*group)
    spans_positions = order in (POSITIONS_INNERMOST, WIDTH_INNERMOST)
    weights = table(GROUPS, WIDTH, POSITIONS) if spans_positions else table(GROUPS, WIDTH)
    tiles = tuple(_tiles(sizes, stored, order, cache, 1 if folds else FEWEST_SAMPLES_PER_WEIGHT))
    return Plan(tiles, folds, view(*group), view(GROUPS, WIDTH), groups, cells if folds else groups, weights)


def _scratch_order(problem: Problem, folds: bool) -> tuple[int, ...]:
    """The first order, from the cheapest to load, whose innermost run is long; failing that, the longest."""
    positions, width, channels = problem.positions, problem.width, problem.channels
    by_position = {POSITIONS_INNERMOST: positions if folds else width * positions}
    if problem.across_samples and positions < SHORT_BATCH_RUN:
        by_position = {BATCH_INNERMOST: positions}
    # Whole complex numbers, as folded maps take them in place, fill twice the vectors.
    by_channel = {CHANNELS_INNERMOST: 2 * channels if folds and problem.last else channels}
    by_sample = {SAMPLES_INNERMOST: min(problem.samples, TRANSPOSED_LANE // (channels * positions))}
    if folds:
        runs = (by_channel | by_position if problem.last else by_position | by_channel) | by_sample
    else:  # With channels innermost, a group's tables are spread over its channels: most of a small tile.
        by_width = {WIDTH_INNERMOST: width * positions} if problem.last and width >= LONG_COPY else {}
        runs = by_width | by_position | by_sample | (by_channel if problem.groups > 1 else {})
    return max(runs, key=lambda order: min(runs[order], LONG_RUN))


def _dense_strides(sizes: Sequence[int], axes: Sequence[int]) -> dict[int, int]:
    return {axis: math.prod(sizes[inner] for inner in axes[place + 1 :]) for place, axis in enumerate(axes)}


def _tiles(
    sizes: Sequence[int], stored: Sequence[int], order: Sequence[int], cache: Cache, fewest_samples: int
) -> Iterator[Tile]:
    """Each tile is one stretch of memory in each of its samples."""
    strides, steps = _dense_strides(sizes, stored), {}
    samples = min(sizes[SAMPLES], fewest_samples)
    in_scratch, in_memory = ([axis for axis in axes if sizes[axis] > 1] for axes in (order, stored))
    innermost, transposes = in_scratch[-1:], in_scratch != in_memory
    for axis in stored:
        most = (
            max(samples, cache.tile // strides[axis])
            if axis == SAMPLES
            else cache.tile // samples // strides[axis]
        )
        steps[axis] = even_step(sizes[axis], max(most, 1), cache.threads)
    for corner in itertools.product(*(range(0, sizes[axis], steps[axis]) for axis in stored)):
        starts = dict(zip(stored, corner, strict=True))
        spans = {axis: min(steps[axis], sizes[axis] - starts[axis]) for axis in stored}
        split, lanes = _lanes(
            spans, innermost, cache.threads, cache.transposed_lane if transposes else cache.tile
        )
        spans[split] //= lanes
        yield Tile(
            (lanes, *(spans[axis] for axis in order)),
            (spans[split] * strides[split], *(strides[axis] for axis in order)),
            sum(starts[axis] * strides[axis] for axis in stored),
            tuple(starts[axis] for axis in order),
            order.index(split) - 4,
        )


def even_step(size: int, most: int, threads: int) -> int:
    """A step of at most ``most`` that cuts ``size`` into like pieces, for the threads to share."""
    if size <= most:
        return size
    unit = threads if most >= threads else 1
    pieces = math.ceil(size / (most - most % unit))
    return unit * math.ceil(size / pieces / unit)


def _lanes(spans: dict[int, int], innermost: list[int], threads: int, lane_size: int) -> tuple[int, int]:
    """The axis to split and into how many lanes: the outermost in memory that the threads can share."""
    size = math.prod(spans.values())
    if 4 * size <= GRAIN:
        return SAMPLES, 1
    whole_turns = range(threads * math.ceil(size / lane_size / threads), 0, -threads)
    for counts in (whole_turns, range(3 * threads, 16 * threads), range(threads + 1, 3 * threads)):
        for (axis, span), lanes in itertools.product(spans.items(), counts):
            if span % lanes == 0 and (axis not in innermost or span // lanes >= LONG_RUN):
                return axis, lanes
    return SAMPLES, 1
