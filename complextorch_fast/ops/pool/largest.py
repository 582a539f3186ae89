"""Pooling by modulus: torch's real max pooling finds the positions, and a gather takes their values."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from complextorch_fast.ops.images import has_channels_last, planes_to_interleave, require_spatial
from complextorch_fast.ops.planes import moduli
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.checks import per_axis
from complextorch_fast.runtime.layout import dense
from complextorch_fast.runtime.views import by_parts

Size = int | Sequence[int]


def _mag_max_pool(rank: int) -> Callable[..., Any]:
    def mag_max_pool(
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """The element of largest modulus in each window, the first of equals. Arguments as in torch."""
        require_spatial(input, rank)
        window = kernel_size, kernel_size if stride is None else stride, padding, dilation
        last = has_channels_last(input, rank)
        if is_tiny(input):
            indices = _positions(input.detach().abs(), window, ceil_mode, rank, False)
            output = dense(_taken(input, indices, rank, False), last)
            return (output, indices) if return_indices else output
        if last or (group := planes_to_interleave(input, rank)) is None:
            indices = _positions(moduli(input, last), window, ceil_mode, rank, last)
        else:
            images = moduli(input.detach().reshape(-1, group, *input.shape[-rank:]), True)
            indices = _positions(images, window, ceil_mode, rank, True).contiguous()
            indices = indices.view(*input.shape[:-rank], *indices.shape[-rank:])
        output = by_parts(_taken, input, indices, rank, last)
        return (output, indices) if return_indices else output

    mag_max_pool.__name__ = mag_max_pool.__qualname__ = f"mag_max_pool{rank}d"
    return mag_max_pool


mag_max_pool1d, mag_max_pool2d, mag_max_pool3d = map(_mag_max_pool, (1, 2, 3))


def _positions(values: Tensor, window: Any, ceil_mode: bool, rank: int, last: bool) -> Tensor:
    if rank == 1 and last:  # Torch has no channels-last kernel for one axis.
        names, neutral = ("kernel_size", "stride", "padding", "dilation"), (1, 1, 0, 1)
        window = [
            (first, *per_axis(name, each, 1))
            for name, first, each in zip(names, neutral, window, strict=True)
        ]
        return _positions(values.unsqueeze(-2), window, ceil_mode, 2, last).squeeze(-2)
    pool: Any = (F.max_pool1d_with_indices, F.max_pool2d_with_indices, F.max_pool3d_with_indices)[rank - 1]
    return pool(values, *window, ceil_mode)[1]


def _taken(input: Tensor, indices: Tensor, rank: int, last: bool) -> Tensor:
    if not last:
        return input.flatten(-rank).gather(-1, indices.flatten(-rank)).view(indices.shape)
    values, indices = input.movedim(1, -1), indices.movedim(1, -1)
    return values.flatten(1, -2).gather(1, indices.flatten(1, -2)).view(indices.shape).movedim(-1, 1)
