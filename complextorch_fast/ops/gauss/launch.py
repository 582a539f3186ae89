"""Launching the Gauss kernels. Every tensor here is (group, four position axes, channel)."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.gauss import config, pack_kernel, product_kernels
from complextorch_fast.ops.gauss.config import LANES, Format, Tile
from complextorch_fast.ops.gauss.indexing import opaque
from complextorch_fast.runtime import card

_PACKED_POSITIONS = 32
# Fewer steps than this in a share would spend the time on filling the pipeline.
_STEPS_PER_SHARE = 8


class Operand(NamedTuple):
    """Packed planes, and how a product walks their last three position axes."""

    planes: Tensor
    start: Sequence[int] = (0, 0, 0)
    row_steps: Sequence[int] = (1, 1, 1)
    tap_steps: Sequence[int] = (1, 1, 1)

    def for_kernel(self) -> tuple[object, ...]:
        piece, group, first, *spatial = (stride // LANES for stride in self.planes.stride()[:-1])

        def scaled(steps: Sequence[int]) -> list[int]:
            return [step * stride for step, stride in zip(steps, spatial, strict=True)]

        layout = opaque(sum(scaled(self.start)), group, piece)
        return self.planes, layout, opaque(first, *scaled(self.row_steps)), opaque(*scaled(self.tap_steps), 1)


def pack(
    source: Tensor,
    format: Format,
    side: Literal["left", "right"],
    leads: Sequence[int] = (0, 0, 0),
    extents: Sequence[int] | None = None,
) -> Tensor:
    """The planes of ``source``, behind ``leads`` zeros and cut or padded to ``extents``."""
    groups, *sizes, channels = source.shape
    padded = sizes if extents is None else (sizes[0], *extents)
    positions, lane_blocks = math.prod(padded), _blocks(channels, LANES)
    planes = source.new_empty((3 * format.pieces, groups, *padded, lane_blocks * LANES), dtype=format.dtype)
    group_stride, *strides, channel_stride = source.stride()
    pack_kernel.pack_planes[(groups * _blocks(positions, _PACKED_POSITIONS) * lane_blocks,)](
        _words(source.conj() if source.is_conj() else source),
        planes,
        opaque(*sizes),
        opaque(*strides),
        opaque(0, *leads),
        opaque(*padded),
        group_stride,
        channel_stride,
        channels,
        positions,
        groups,
        int(side == "right"),
        -1.0 if source.is_conj() else 1.0,
        PIECES=format.pieces,
        POSITIONS_FASTEST=channel_stride != 1,
        POSITIONS=_PACKED_POSITIONS,
        LANES=LANES,
        enable_fp_fusion=False,
    )
    return planes


def sum_over_channels(
    left: Operand, right: Operand, taps: Sequence[int], output: Tensor, bias: Tensor | None
) -> None:
    """``output[g, row, n] = bias[g, n] + sum of left[g, row + tap, c] right[g, n, tap, c]``."""
    groups, *row_sizes, columns = output.shape
    rows, tap_sizes = math.prod(row_sizes), (*taps, left.planes.shape[-1] // LANES)
    gpu = card.of(output.device)
    fills_card = groups * _blocks(rows, 128) * _blocks(columns, 128) >= gpu.processors // 2
    tile = config.choose_tile(gpu, _format(left), wide=fills_card and min(rows, columns) > 64)
    group_stride, *strides = output.stride()
    product_kernels.sum_over_channels[(groups * _tiles(rows, columns, tile),)](
        left.for_kernel(),
        right.for_kernel(),
        _words(output),
        _words(output if bias is None else bias.contiguous()),
        opaque(rows, columns, math.prod(tap_sizes), 0 if bias is None else columns),
        opaque(*row_sizes),
        opaque(*tap_sizes),
        opaque(*strides, group_stride),
        **_options(left, tile),
    )


def sum_over_rows(left: Operand, right: Operand, row_sizes: Sequence[int], output: Tensor) -> None:
    """``output[g, i, tap, j] = sum over rows of left[g, row, i] right[g, row + tap, j]``."""
    groups, left_channels, *taps, right_channels = output.shape
    height, lanes = left.planes.shape[-1], right.planes.shape[-1]
    width, rows = math.prod(taps) * lanes, math.prod(row_sizes)
    gpu = card.of(output.device)
    tile = config.choose_tile(gpu, _format(left), wide=min(height, width) > 64)
    tiles = groups * _tiles(height, width, tile)
    shares = max(1, min(2 * gpu.processors // tiles, rows // (LANES * _STEPS_PER_SHARE)))
    partials = output.new_empty(groups, shares, height, *taps, lanes)
    product_kernels.sum_over_rows[(tiles * shares,)](
        left.for_kernel(),
        right.for_kernel(),
        _words(partials),
        opaque(height, width, rows, shares),
        opaque(*row_sizes),
        opaque(*taps, lanes // LANES),
        **_options(left, tile),
    )
    torch.sum(partials[:, :, :left_channels, ..., :right_channels], 1, out=output)


def _words(tensor: Tensor) -> Tensor:
    return tensor.view(torch.int64)


def _blocks(size: int, block: int) -> int:
    return -(-size // block)


def _tiles(height: int, width: int, tile: Tile) -> int:
    return _blocks(height, tile.rows) * _blocks(width, tile.columns)


def _format(operand: Operand) -> Format:
    return Format(operand.planes.dtype, operand.planes.shape[0] // 3)


def _options(operand: Operand, tile: Tile) -> dict[str, int]:
    return {
        "PIECES": _format(operand).pieces,
        "ROWS": tile.rows,
        "COLUMNS": tile.columns,
        "LANES": LANES,
        "num_warps": tile.warps,
        "num_stages": tile.stages,
        "enable_fp_fusion": False,
    }
