"""The layout that the attention kernels read, and the kernel that writes it.

An operand is contiguous (head, block, slab, piece, row, 2 SLAB) in bfloat16, zero past its edges, and its
pieces add up to its real view. A slab is SLAB complex features. A block is QUERIES queries, or KEYS keys with
each one's row followed by j times that row: one real product then gives a complex one, with its parts
interleaved.
"""

import triton
import triton.language as tl

from complextorch_fast.ops.gauss.indexing import parts_of, reveal, reveal_all

QUERIES = tl.constexpr(64)
SLAB = tl.constexpr(32)
# Tokens to a program of the packing kernel. Every block holds whole runs.
RUN = tl.constexpr(16)


@triton.jit(do_not_specialize_on_alignment=["source"])
def pack_tokens(
    source: tl.tensor,
    packed: tl.tensor,
    sizes: tl.tensor,
    counts: tl.tuple,
    strides: tl.tuple,
    form: tl.tuple,
    PIECES: tl.constexpr,
) -> None:
    """One program packs RUN tokens of one head of ``source``, (batch, head, token, feature) with any strides.

    If ``normalised``, it divides each token by a power of two, its entry in ``sizes``, which leaves the
    largest part below 4. The scores can then be squared whatever the inputs' range.
    """
    heads, length, width, runs = reveal_all(counts)
    batch_stride, head_stride, token_stride, feature_stride = reveal_all(strides)
    block_runs, rows_per_token, normalised = reveal(form[0]), reveal(form[1]), reveal(form[2])
    program = tl.program_id(0).to(tl.int64)
    head, lane = program // runs, tl.arange(0, RUN)
    token = program % runs * RUN + lane
    source += head // heads * batch_stride + head % heads * head_stride + token[:, None] * token_stride
    slabs = tl.cdiv(width, SLAB)

    exponent = tl.full((RUN,), 127, tl.int32)
    if normalised:
        largest = tl.zeros((RUN, SLAB), tl.float32)
        for slab in range(slabs):
            real, imag = _load_slab(source, slab, token < length, width, feature_stride)
            largest = tl.maximum(largest, tl.maximum(tl.abs(real), tl.abs(imag)))
        exponent = tl.minimum(tl.maximum(tl.max(largest, 1).to(tl.int32, bitcast=True) >> 23, 1), 253)
        tl.store(sizes + program * RUN + lane, (exponent << 23).to(tl.float32, bitcast=True))
    gain = ((254 - exponent) << 23).to(tl.float32, bitcast=True)[:, None]

    for slab in range(slabs):
        real, imag = _load_slab(source, slab, token < length, width, feature_stride)
        reals, imags = in_pieces(real * gain, PIECES), in_pieces(imag * gain, PIECES)
        negated = in_pieces(imag * -gain, PIECES)
        for piece in tl.static_range(PIECES):
            tile = (program // block_runs * slabs + slab) * PIECES + piece
            row = ((tile * block_runs + program % block_runs) * RUN + lane) * rows_per_token
            pointers = packed + row[:, None] * (2 * SLAB) + tl.arange(0, 2 * SLAB)[None, :]
            tl.store(pointers, tl.interleave(reals[piece], imags[piece]))
            if rows_per_token == 2:
                tl.store(pointers + 2 * SLAB, tl.interleave(negated[piece], reals[piece]))


@triton.jit
def _load_slab(
    rows: tl.tensor, slab: tl.tensor, present: tl.tensor, width: tl.tensor, stride: tl.tensor
) -> tl.tuple:
    feature = (tl.arange(0, SLAB) + slab * SLAB)[None, :]
    return parts_of(
        tl.load(rows + feature.to(tl.int64) * stride, present[:, None] & (feature < width), other=0)
    )


@triton.jit
def in_pieces(values: tl.tensor, PIECES: tl.constexpr) -> tl.tuple:
    pieces = ()  # type: tl.tuple
    for piece in tl.static_range(PIECES):
        pieces += (values.to(tl.bfloat16),)
        values -= pieces[piece].to(tl.float32)
    return pieces


@triton.jit
def load_tile(
    packed: tl.tensor, index: tl.tensor, ROWS: tl.constexpr, TRANSPOSED: tl.constexpr, PIECES: tl.constexpr
) -> tl.tuple:
    """The pieces of tile ``block * slabs + slab``."""
    row, column = tl.arange(0, ROWS) * (2 * SLAB), tl.arange(0, 2 * SLAB)
    offsets = column[:, None] + row[None, :] if TRANSPOSED else row[:, None] + column[None, :]
    pieces = ()  # type: tl.tuple
    for piece in tl.static_range(PIECES):
        pieces += (tl.load(packed + (index * PIECES + piece) * (ROWS * 2 * SLAB) + offsets),)
    return pieces
