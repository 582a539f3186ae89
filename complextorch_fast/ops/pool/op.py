"""Adaptive average pooling. It and its transpose are each other's gradient, so neither saves a tensor."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import SymInt, Tensor
from torch.nn import functional as F

from complextorch_fast.ops.images import on_each_part
from complextorch_fast.ops.pool import formula, portable
from complextorch_fast.ops.shortcuts import is_tiny, needs_gradient
from complextorch_fast.runtime.checks import require_complex
from complextorch_fast.runtime.layout import dense, empty, is_channels_last
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import record
from complextorch_fast.runtime.views import real_view

OutputSize = int | Sequence[int | None]


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of ``output_size`` windows of an (N, C, L) or (C, L) input."""
    return _checked_pool(input, output_size, 1)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of a grid of windows of an (N, C, H, W) or (C, H, W) input. None keeps an axis."""
    return _checked_pool(input, output_size, 2)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The means of a grid of windows of an (N, C, D, H, W) or (C, D, H, W) input. None keeps an axis."""
    return _checked_pool(input, output_size, 3)


def _checked_pool(input: Tensor, output_size: OutputSize, rank: int) -> Tensor:
    require_complex("input", input)
    shape = tuple(input.shape)
    if len(shape) not in (rank + 1, rank + 2):
        raise RuntimeError(f"input must have {rank + 1} or {rank + 2} dimensions, but has shape {shape}")
    lengths = shape[-rank:]
    if 0 in lengths:
        raise RuntimeError(f"input must not be empty along a pooled axis, but has shape {shape}")
    last = len(shape) == rank + 2 and is_channels_last(input)
    sizes = _sizes(output_size, lengths)
    # Under autograd, torch's own pooling would keep its input.
    if is_tiny(input) and 0 not in sizes and not needs_gradient(input):
        record("adaptive_avg_pool", "torch", None, "the input is small")
        if math.prod(sizes) == 1:
            return input.mean(tuple(range(-rank, 0)), keepdim=True).contiguous()
        real_pool: Any = F.adaptive_avg_pool2d if rank == 1 else F.adaptive_avg_pool3d
        if rank == 3:
            return on_each_part(lambda part: real_pool(part, sizes), input, rank)
        # The pairs are one more axis, which is left as it is.
        return dense(torch.view_as_complex(real_pool(real_view(input).contiguous(), (*sizes, 2))), last)
    return _adaptive_avg_pool(input, lengths, sizes, last)


def _sizes(output_size: OutputSize, lengths: tuple[int, ...]) -> tuple[int, ...]:
    given = output_size if isinstance(output_size, tuple | list) else (output_size,) * len(lengths)
    if len(given) != len(lengths):
        raise RuntimeError(f"output_size must be one number or {len(lengths)}, but got {output_size}")
    return tuple(
        [length if size is None else _size(size) for size, length in zip(given, lengths, strict=True)]
    )


def _size(size: Any) -> int:
    # Converting a symbolic size would tie a compiled graph to its present value.
    if not isinstance(size, int | SymInt):
        if not hasattr(size, "__index__"):
            raise TypeError(f"output_size must hold integers or None, but got {size!r}")
        size = int(size)
    if size < 0:
        raise RuntimeError(f"output_size must not be negative, but got {size}")
    return size


@Operator
def _adaptive_avg_pool(input: Complex, lengths: Sequence[int], sizes: Sequence[int], last: bool) -> Complex:
    record("adaptive_avg_pool", "torch", None, "pooling is built from torch's own ops on every device")
    return portable.pool(input, tuple(lengths), tuple(sizes), last)


@_adaptive_avg_pool.fake
def _(input: Complex, lengths: Sequence[int], sizes: Sequence[int], last: bool) -> Complex:
    return empty(input, (*input.shape[: -len(sizes)], *sizes), last)


@_adaptive_avg_pool.gradient()
def _(call: Call, grad: Tensor) -> Gradients:
    return {"input": _adaptive_avg_pool_backward(grad, call.lengths, call.sizes, call.last)}


@Operator
def _adaptive_avg_pool_backward(
    grad: Complex, lengths: Sequence[int], sizes: Sequence[int], last: bool
) -> Complex:
    return portable.spread(grad, tuple(lengths), tuple(sizes), last)


@_adaptive_avg_pool_backward.fake
def _(grad: Complex, lengths: Sequence[int], sizes: Sequence[int], last: bool) -> Complex:
    return empty(grad, (*grad.shape[: -len(lengths)], *lengths), last)


@_adaptive_avg_pool_backward.gradient()
def _(call: Call, grad: Tensor) -> Gradients:
    return {"grad": _adaptive_avg_pool(grad, call.lengths, call.sizes, call.last)}


_adaptive_avg_pool.formula(formula.pool)
_adaptive_avg_pool_backward.formula(formula.spread)
