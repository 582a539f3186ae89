"""The kernel that turns a complex operand into Gauss planes."""

import triton
import triton.language as tl

from complextorch_fast.ops.gauss.indexing import parts_of, ravel, reveal, rows_fastest, unravel


@triton.jit(
    do_not_specialize=["group_stride", "channel_stride", "channels", "positions", "groups", "right"],
    do_not_specialize_on_alignment=["source"],
)
def pack_planes(
    source: tl.tensor,
    planes: tl.tensor,
    sizes: tl.tuple,
    strides: tl.tuple,
    leads: tl.tuple,
    padded_sizes: tl.tuple,
    group_stride: tl.int64,
    channel_stride: tl.int64,
    channels: tl.int32,
    positions: tl.int32,
    groups: tl.int32,
    right: tl.int32,
    imag_sign: tl.float32,
    PIECES: tl.constexpr,
    POSITIONS_FASTEST: tl.constexpr,
    POSITIONS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """One program packs POSITIONS padded positions by LANES channels of one group.

    ``source`` is (group, four position axes, channel) with any strides, each complex number one int64.
    ``planes`` is contiguous (plane, piece, group, position, channel), and zero outside ``source``.
    """
    lane_blocks = tl.cdiv(channels, LANES)
    position_blocks = tl.cdiv(positions, POSITIONS)
    program = tl.program_id(0)
    channel = program % lane_blocks * LANES + tl.arange(0, LANES)
    position = program // lane_blocks % position_blocks * POSITIONS + tl.arange(0, POSITIONS)
    group = (program // lane_blocks // position_blocks).to(tl.int64)

    padded = unravel(position, padded_sizes)
    at = (padded[0], padded[1] - reveal(leads[1]), padded[2] - reveal(leads[2]), padded[3] - reveal(leads[3]))
    inside = position < positions
    for axis in tl.static_range(1, 4):
        inside &= (at[axis] >= 0) & (at[axis] < reveal(sizes[axis]))
    source += group * group_stride + ravel(at, strides, tl.int64)[:, None]
    present = inside[:, None] & (channel < channels)[None, :]
    if POSITIONS_FASTEST:
        source += channel.to(tl.int64)[None, :] * channel_stride
        words = tl.load(rows_fastest(source), rows_fastest(present), other=0)
        words = tl.trans(tl.reshape(words, (LANES, POSITIONS)))
    else:
        words = tl.load(source + channel[None, :], present, other=0)
    real, imag = parts_of(words)
    imag *= imag_sign

    rows = (group * positions + position) * lane_blocks * LANES
    pointers = planes + rows[:, None] + channel[None, :]
    piece_stride = groups.to(tl.int64) * positions * lane_blocks * LANES
    wanted = position[:, None] < positions
    values = (
        tl.where(right != 0, real, real + imag),
        tl.where(right != 0, -real - imag, imag),
        tl.where(right != 0, imag - real, real),
    )
    for plane in tl.static_range(3):
        rest = values[plane]
        for piece in tl.static_range(PIECES):
            rounded = _round_to(rest, planes.dtype.element_ty)
            tl.store(pointers + (plane * PIECES + piece) * piece_stride, rounded, wanted)
            rest -= rounded.to(tl.float32)


@triton.jit
def _round_to(value: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    if tl.float32 == TYPE:
        # Tensor cores truncate to TF32, which would bias every sum. The carry could turn NaN into zero.
        bits = (value.to(tl.int32, bitcast=True) + 0x1000) & -0x2000
        rounded = tl.where(value == value, bits.to(tl.float32, bitcast=True), value)
    else:
        rounded = value.to(TYPE)
    return rounded
