"""Summing small tiles that cover a contiguous tensor, and repeating values over them: each other's gradient.

They are the commonest average pooling and upsampling, and on the CPU take a few strided passes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.images import has_channels_last, words
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.modes import takes_formulas
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator

# Each position in a tile costs a pass.
LONGEST_SIDE = 8
LARGEST_UNTILED = 2**12


def suits(input: Tensor, tile: Sequence[int]) -> bool:
    if not input.is_cpu or is_tiny(input, LARGEST_UNTILED) or takes_formulas():
        return False
    return min(tile) >= 1 and 1 < max(tile) <= LONGEST_SIDE and not has_channels_last(input, len(tile))


@Operator
def tile_sums(input: Complex, tile: Sequence[int], scale: float) -> Complex:
    """Outer axes go first: their long rows are the fastest to add, and leave less for the last axis."""
    sums = input.contiguous()
    for axis, side in enumerate(tile, -len(tile)):
        if side > 1:
            first, second, *rest = _positions(sums, axis, side)
            sums = first + second
            for each in rest:
                sums += each
    if scale != 1:
        torch.view_as_real(sums).mul_(scale)
    return sums


@tile_sums.fake
def _(input: Complex, tile: Sequence[int], scale: float) -> Complex:
    sizes = [length // side for length, side in zip(input.shape[-len(tile) :], tile, strict=True)]
    return input.new_empty(*input.shape[: -len(tile)], *sizes)


@tile_sums.gradient()
def _(call: Call, grad: Tensor) -> Gradients:
    return {"input": tile_repeats(grad, call.tile, call.scale)}


@Operator
def tile_repeats(input: Complex, tile: Sequence[int], scale: float) -> Complex:
    values = input if scale == 1 else torch.view_as_complex(torch.view_as_real(input) * scale)
    *outer, side = tile
    rows = input.new_empty(*input.shape[:-1], input.shape[-1] * side)
    for each in _positions(words(rows), -1, side):
        each.copy_(words(values))
    for axis, side in reversed(list(enumerate(outer, -len(tile)))):
        if side > 1:
            rows = rows.unsqueeze(axis)
            rows = rows.expand(*rows.shape[:axis], side, *rows.shape[axis + 1 :]).contiguous()
            rows = rows.flatten(axis - 1, axis)
    return rows


@tile_repeats.fake
def _(input: Complex, tile: Sequence[int], scale: float) -> Complex:
    sizes = [length * side for length, side in zip(input.shape[-len(tile) :], tile, strict=True)]
    return input.new_empty(*input.shape[: -len(tile)], *sizes)


@tile_repeats.gradient()
def _(call: Call, grad: Tensor) -> Gradients:
    return {"input": tile_sums(grad, call.tile, call.scale)}


@tile_sums.formula
def _(input: Tensor, tile: Sequence[int], scale: float) -> Tensor:
    for axis, side in enumerate(tile, -len(tile) - 1):
        input = input.unflatten(axis, (input.shape[axis] // side, side)).sum(axis)
    return input * scale


@tile_repeats.formula
def _(input: Tensor, tile: Sequence[int], scale: float) -> Tensor:
    for axis, side in enumerate(tile, -len(tile) - 1):
        input = input.repeat_interleave(side, axis)
    return input * scale


def _positions(values: Tensor, axis: int, side: int) -> tuple[Tensor, ...]:
    return values.unflatten(axis, (values.shape[axis] // side, side)).unbind(axis)
