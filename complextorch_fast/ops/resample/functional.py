"""Resampling of both parts by torch's real interpolation."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from complextorch_fast.ops.images import on_both_parts, on_each_part, require_spatial
from complextorch_fast.ops.pool import tiles
from complextorch_fast.runtime.checks import require_complex
from complextorch_fast.runtime.modes import is_traced, surely

_ANY_RANK = ("nearest", "nearest-exact", "area")
MODES = {1: (*_ANY_RANK, "linear"), 2: (*_ANY_RANK, "bilinear", "bicubic"), 3: (*_ANY_RANK, "trilinear")}


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """``interpolate(x) + j interpolate(y)`` for (N, C, *spatial). Arguments as in torch."""
    require_complex("input", input)
    if (rank := input.dim() - 2) not in MODES:
        raise RuntimeError(f"input must have 3, 4 or 5 dimensions, but has shape {tuple(input.shape)}")
    require_spatial(input, rank)
    if mode not in MODES[rank]:
        raise ValueError(f"mode must be one of {MODES[rank]} for {rank + 2}-D input, but got {mode!r}")
    sizes, factors = _per_axis("size", size, rank), _per_axis("scale_factor", scale_factor, rank)
    if (sizes is None) == (factors is None):
        raise ValueError(
            f"exactly one of size and scale_factor must be given, but got {size} and {scale_factor}"
        )
    if mode in _ANY_RANK and align_corners is None and not recompute_scale_factor:
        ratios = factors or [_ratio(new, old) for new, old in zip(sizes, input.shape[2:], strict=True)]
        tile = [int(ratio) for ratio in ratios]
        if tile == list(ratios) and tiles.suits(input, tile):
            return tiles.tile_repeats(input, tile, 1.0)

    def resample(values: Tensor) -> Tensor:
        return F.interpolate(values, sizes, factors, mode, align_corners, recompute_scale_factor)

    def resample_channels_last(values: Tensor) -> Tensor:
        if rank > 1:
            return resample(values.movedim(-1, 1)).movedim(1, -1)
        # Torch has no such kernel for one axis.
        options = (sizes and (1, *sizes), factors and (1, *factors), "bilinear" if mode == "linear" else mode)
        rows = values.unsqueeze(1).movedim(-1, 1)
        return F.interpolate(rows, *options, align_corners, recompute_scale_factor).movedim(1, -1).squeeze(1)

    if mode == "bicubic":  # Nor for this mode.
        return on_each_part(resample, input, rank)
    return on_both_parts(resample, resample_channels_last, input, rank)


def _ratio(new: int, old: int) -> float:
    """In a traced call, 0 unless it is whole whatever the sizes turn out to be."""
    if not is_traced():
        return new / old
    return max(side * surely(new == side * old) for side in range(1, tiles.LONGEST_SIDE + 1))


def _per_axis(name: str, value: Any, rank: int) -> Any:
    if value is None:
        return None
    values = tuple(value) if isinstance(value, tuple | list) else (value,) * rank
    if len(values) != rank:
        raise ValueError(f"{name} must be one number or {rank}, but got {value}")
    return values
