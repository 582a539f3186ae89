"""Average pooling over windows of one size."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from complextorch_fast.ops.images import has_channels_last, on_both_parts, require_spatial
from complextorch_fast.ops.pool import tiles
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.checks import per_axis
from complextorch_fast.runtime.layout import dense
from complextorch_fast.runtime.modes import surely
from complextorch_fast.runtime.views import real_view

Size = int | Sequence[int]
LARGEST_PAIRED = 2**10


def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (N, C, L) or (C, L). Arguments as in torch."""
    return _avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def _with_divisor(rank: int) -> Callable[..., Tensor]:
    def avg_pool(
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window over the last axes. Arguments as in torch."""
        return _avg_pool(
            rank, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        )

    avg_pool.__name__ = avg_pool.__qualname__ = f"avg_pool{rank}d"
    return avg_pool


avg_pool2d, avg_pool3d = map(_with_divisor, (2, 3))


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Tensor:
    require_spatial(input, rank)
    kernel, padding = per_axis("kernel_size", kernel_size, rank), per_axis("padding", padding, rank)
    stride = kernel if stride is None else per_axis("stride", stride, rank)
    if divisor == 0:
        raise RuntimeError("divisor_override must not be 0")
    if rank < 3 and is_tiny(input, LARGEST_PAIRED):  # The pairs are one more axis, which is left as it is.
        window = (*kernel, 1), (*stride, 1), (*padding, 0)
        real_pool = F.avg_pool2d if rank == 1 else F.avg_pool3d
        pairs = real_pool(real_view(input).contiguous(), *window, ceil_mode, count_include_pad, divisor)
        return dense(torch.view_as_complex(pairs), has_channels_last(input, rank))
    tiled = kernel == stride and not any(padding) and tiles.suits(input, kernel)
    if tiled and all(
        surely(length % side == 0) for length, side in zip(input.shape[-rank:], kernel, strict=True)
    ):
        return tiles.tile_sums(input, kernel, 1 / (divisor or math.prod(kernel)))

    def pool(values: Tensor) -> Tensor:
        options = (kernel, stride, padding, ceil_mode, count_include_pad)
        if rank == 1:
            return F.avg_pool1d(values, *options)
        return (F.avg_pool2d if rank == 2 else F.avg_pool3d)(values, *options, divisor)

    def pool_channels_last(values: Tensor) -> Tensor:
        """Torch has such a kernel for two axes only, but means and their divisors are separable."""

        def two_axes(images: Tensor, axes: slice, divisor: int | None) -> Tensor:
            lifted = zip((1, 1, 0), (kernel, stride, padding), strict=True)
            window: list[Any] = [(neutral, *sizes[axes])[-2:] for neutral, sizes in lifted]
            options: list[Any] = [*window, ceil_mode, count_include_pad, divisor]
            return F.avg_pool2d(images.movedim(-1, 1), *options).movedim(1, -1)

        if rank == 1:
            return two_axes(values.unsqueeze(1), slice(None), None).squeeze(1)
        if rank == 2:
            return two_axes(values, slice(None), divisor)
        planes = two_axes(values.flatten(0, 1), slice(1, None), divisor)
        columns = planes.reshape(values.shape[0], 1, values.shape[1], math.prod(planes.shape[1:]))
        return two_axes(columns, slice(1), divisor and 1).squeeze(1).unflatten(-1, planes.shape[1:])

    return on_both_parts(pool, pool_channels_last, input, rank)
