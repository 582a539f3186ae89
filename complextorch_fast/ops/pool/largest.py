"""Pooling by modulus: torch's real max pooling finds the positions, and a gather takes their values."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from complextorch_fast.ops.images import has_channels_last, require_spatial
from complextorch_fast.ops.planes import moduli
from complextorch_fast.runtime.checks import per_axis
from complextorch_fast.runtime.layout import dense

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
        window = (
            per_axis("kernel_size", kernel_size, rank),
            per_axis("stride", kernel_size if stride is None else stride, rank),
            per_axis("padding", padding, rank),
            per_axis("dilation", dilation, rank),
        )
        last = has_channels_last(input, rank)
        indices = _positions(moduli(input), window, ceil_mode, last)
        output = _taken(input, indices, rank, last)
        return (output, indices) if return_indices else output

    mag_max_pool.__name__ = mag_max_pool.__qualname__ = f"mag_max_pool{rank}d"
    return mag_max_pool


mag_max_pool1d, mag_max_pool2d, mag_max_pool3d = map(_mag_max_pool, (1, 2, 3))


def _positions(values: Tensor, window: Any, ceil_mode: bool, last: bool) -> Tensor:
    if len(window[0]) == 1:  # Torch has no channels-last kernel for one axis.
        window = tuple((first, *each) for first, each in zip((1, 1, 0, 1), window, strict=True))
        return _positions(values.unsqueeze(-2), window, ceil_mode, last).squeeze(-2)
    pool: Any = F.max_pool2d_with_indices if len(window[0]) == 2 else F.max_pool3d_with_indices
    return dense(pool(dense(values, last), *window, ceil_mode=ceil_mode)[1], last)


def _taken(input: Tensor, indices: Tensor, rank: int, last: bool) -> Tensor:
    if not last:
        return input.flatten(-rank).gather(-1, indices.flatten(-rank)).view(indices.shape)
    values, indices = input.movedim(1, -1), indices.movedim(1, -1)
    return values.flatten(1, -2).gather(1, indices.flatten(1, -2)).view(indices.shape).movedim(-1, 1)
