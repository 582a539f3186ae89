"""Adaptive average pooling in differentiable torch ops on (..., 2) pairs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import pullback
from complextorch_fast.ops.pool.windows import windows
from complextorch_fast.runtime.modes import surely


def pool(input: Tensor, lengths: Sequence[int], sizes: Sequence[int], last: bool) -> Tensor:
    for axis, (length, size) in enumerate(zip(lengths, sizes, strict=True), -len(sizes) - 1):
        input = _means(input, axis, length, size) if size else input.narrow(axis, 0, 0)
    return input


def spread(grad: Tensor, lengths: Sequence[int], sizes: Sequence[int], last: bool) -> Tensor:
    zeros = grad.new_zeros(*grad.shape[: -len(sizes) - 1], *lengths, 2)
    return pullback(lambda input: pool(input, lengths, sizes, last), grad, zeros)[0]


def _means(values: Tensor, axis: int, length: int, size: int) -> Tensor:
    if surely(length % size == 0):
        return values.unflatten(axis, (size, length // size)).mean(axis)
    starts, counts = windows(length, size, values.device)
    steps = torch.arange(length // size + 2, device=values.device)
    places = (starts[:, None] + steps).clamp_max(length - 1)
    inside = (steps < counts[:, None]).flatten()
    taken = values.movedim(axis, -1).index_select(-1, places.flatten()).masked_fill(~inside, 0)
    return (taken.unflatten(-1, places.shape).sum(-1) / counts).movedim(-1, axis)
