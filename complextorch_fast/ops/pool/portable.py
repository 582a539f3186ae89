"""Pooling as a few steps over the tensor's memory, each by the method that suits its windows.

A step sees memory as (outer, *lengths, inner). Both layouts and all ranks are then one problem: channels
are part of ``outer`` or of ``inner``.
"""

import functools
import math

import torch
from torch import Tensor

from complextorch_fast.ops.pool.steps import EvenWindows, GatheredWindows, RealKernel, ScatteredWindows, Step
from complextorch_fast.runtime.layout import empty

# On the CPU torch's sum pays a set-up for each result, which only a window of this length repays.
SHORTEST_SUMMED_WINDOW = 16
# Beyond this, adding a window's values one after another loses digits that torch's cascaded sum keeps.
LONGEST_RUNNING_SUM = 256
# Up to this many elements, the number of calls matters more than their speed.
LARGEST_SMALL_INPUT = 2**14
# Fewer rows than this do not repay the building of an index table.
FEWEST_INDEXED_ROWS = 4


def pool(input: Tensor, lengths: tuple[int, ...], sizes: tuple[int, ...], last: bool) -> Tensor:
    leading = input.shape[: -len(sizes)]
    if 0 in leading or 0 in sizes:
        return empty(input, (*leading, *sizes), last)
    values = _in_memory_order(input, last)
    for step in _plan(leading, lengths, sizes, last, input.is_cpu):
        values = step.pool(values)
    return _shaped(values.clone() if lengths == sizes else values, leading, sizes, last)


def spread(grad: Tensor, lengths: tuple[int, ...], sizes: tuple[int, ...], last: bool) -> Tensor:
    """The transpose of ``pool``."""
    leading = grad.shape[: -len(sizes)]
    if 0 in leading or 0 in sizes:
        return empty(grad, (*leading, *lengths), last).zero_()
    values = _in_memory_order(grad, last)
    for step in reversed(_plan(leading, lengths, sizes, last, grad.is_cpu)):
        values = step.spread(values)
    return _shaped(values.clone() if lengths == sizes else values, leading, lengths, last)


@functools.lru_cache(maxsize=256)
def _plan(
    leading: torch.Size, lengths: tuple[int, ...], sizes: tuple[int, ...], last: bool, on_cpu: bool
) -> tuple[Step, ...]:
    """Outer axes go first: their long rows are the fastest to add, and leave less for the slow last axis."""
    outer, channels = leading if last else (math.prod(leading), 1)
    small = math.prod(leading) * math.prod(lengths) <= LARGEST_SMALL_INPUT
    steps: list[Step] = []
    axes = _merged(lengths, sizes)
    while axes:
        length, size = axes.pop(0)
        inner = channels * math.prod(length for length, _ in axes)
        if on_cpu and len(axes) == 1 and (channels > 1 or small) and length != size:
            width, columns = axes[0]
            if width != columns and length * width <= LONGEST_RUNNING_SUM * size * columns:
                return (*steps, RealKernel(outer, (length, width), (size, columns), channels))
        if length != size:
            steps.append(_step(outer, length, size, inner, small, on_cpu))
        outer *= size
    return tuple(steps)


def _merged(lengths: tuple[int, ...], sizes: tuple[int, ...]) -> list[tuple[int, int]]:
    """(length, size) of each axis. One that is pooled whole only lengthens even windows just before it."""
    axes: list[tuple[int, int]] = []
    for length, size in zip(lengths, sizes, strict=True):
        if axes and size == 1 and axes[-1][0] % axes[-1][1] == 0:
            axes[-1] = (axes[-1][0] * length, axes[-1][1])
        else:
            axes.append((length, size))
    return axes


def _step(outer: int, length: int, size: int, inner: int, small: bool, on_cpu: bool) -> Step:
    window, uneven = divmod(length, size)
    # A GPU's scatter adds in no fixed order, and so does the gradient of its pooling kernel.
    if window > LONGEST_RUNNING_SUM or not on_cpu:
        return (GatheredWindows if uneven else EvenWindows)(outer, length, size, inner)
    if inner == 1 and not uneven and window >= SHORTEST_SUMMED_WINDOW:
        return EvenWindows(outer, length, size, inner)
    if inner > 1 or small or outer < FEWEST_INDEXED_ROWS:
        return RealKernel(outer, (1, length), (1, size), inner)
    return ScatteredWindows(outer, length, size, inner)


def _in_memory_order(tensor: Tensor, last: bool) -> Tensor:
    return (tensor.movedim(1, -1) if last else tensor).contiguous()


def _shaped(values: Tensor, leading: torch.Size, spatial: tuple[int, ...], last: bool) -> Tensor:
    return values.view(leading[0], *spatial, -1).movedim(-1, 1) if last else values.view(*leading, *spatial)
