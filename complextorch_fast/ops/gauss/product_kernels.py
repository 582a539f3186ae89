"""The two products of packed operands: a sum over channels and taps, and a sum over rows.

An operand's ``layout`` is (start, group stride, piece stride). Like its row and tap strides it counts in runs
of LANES elements, which proves 16-byte alignment to the compiler and keeps the index arithmetic in 32 bits.
Outputs hold each complex number as one int64.
"""

import triton
import triton.language as tl

from complextorch_fast.ops.gauss.indexing import (
    parts_of,
    ravel,
    reveal,
    reveal_all,
    rows_fastest,
    unravel,
    words_of,
)

# A tile is stored this many columns at a time. All at once, its addresses would not fit in the registers.
_SLAB = tl.constexpr(16)


@triton.jit(do_not_specialize_on_alignment=["output", "bias"])
def sum_over_channels(
    left: tl.tuple,
    right: tl.tuple,
    output: tl.tensor,
    bias: tl.tensor,
    counts: tl.tuple,
    row_sizes: tl.tuple,
    tap_sizes: tl.tuple,
    output_strides: tl.tuple,
    PIECES: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """One program computes a tile of ``output[row, column] = sum left[row + tap] right[column, tap]``.

    ``left`` and ``right`` are (planes, layout, row strides, tap strides). The last tap axis runs over blocks
    of channels. ``output_strides`` covers the four row axes, the column and the group.
    """
    rows, columns, steps, biased_columns = reveal_all(counts)
    first_row, first_column, group = _tile_of_program(rows, columns, ROWS, COLUMNS)
    row, column = first_row + tl.arange(0, ROWS), first_column + tl.arange(0, COLUMNS)
    lane = tl.arange(0, LANES)
    # Rows past the edge repeat the last one, so that no load needs a mask.
    left_rows = ravel(unravel(tl.minimum(row, rows - 1), row_sizes), left[2], tl.int32)
    right_rows = tl.minimum(column, columns - 1) * reveal(right[2][0])
    a = _origin(left, group, LANES) + _elements(left_rows, LANES)[:, None] + lane[None, :]
    b = _origin(right, group, LANES) + _elements(right_rows, LANES)[None, :] + lane[:, None]
    real, imag = _gauss(a, b, left, right, tap_sizes, 0, steps, None, PIECES, LANES)

    output += group.to(tl.int64) * reveal(output_strides[5])
    row_pointers = output + ravel(unravel(row, row_sizes), output_strides, tl.int64)
    column_stride = reveal(output_strides[4])
    slabs = _slabs(real, imag)
    for slab in tl.static_range(len(slabs)):
        at = first_column + slab * _SLAB + tl.arange(0, _SLAB)
        bias_real, bias_imag = parts_of(tl.load(bias + group * columns + at, at < biased_columns, other=0))
        words = words_of(slabs[slab][0] + bias_real[None, :], slabs[slab][1] + bias_imag[None, :])
        inside = (row < rows)[:, None] & (at < columns)[None, :]
        if column_stride == 1:
            tl.store(row_pointers[:, None] + at[None, :], words, inside)
        else:
            pointers = row_pointers[:, None] + at.to(tl.int64)[None, :] * column_stride
            tl.store(rows_fastest(pointers), rows_fastest(words), rows_fastest(inside))


@triton.jit
def sum_over_rows(
    left: tl.tuple,
    right: tl.tuple,
    partials: tl.tensor,
    counts: tl.tuple,
    row_sizes: tl.tuple,
    tap_sizes: tl.tuple,
    PIECES: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """One program computes a tile of ``sum left[row, i] right[row + tap, j]`` over one share of the rows.

    The operands are those of ``sum_over_channels``. ``partials`` is contiguous (group, share, i, tap, j),
    with both channel axes padded. The shares are added afterwards, without atomics, so results repeat.
    """
    height, width, rows, shares = reveal_all(counts)
    first_i, first_j, matrix = _tile_of_program(height, width, ROWS, COLUMNS)
    i, j = first_i + tl.arange(0, ROWS), first_j + tl.arange(0, COLUMNS)
    group, share = matrix // shares, matrix % shares
    left_runs = tl.minimum(i // LANES, height // LANES - 1)
    right_runs = ravel(unravel(tl.minimum(j // LANES, width // LANES - 1), tap_sizes), right[3], tl.int32)
    a = _origin(left, group, LANES) + _lanes_of_runs(left_runs, LANES)[:, None]
    b = _origin(right, group, LANES) + _lanes_of_runs(right_runs, LANES)[None, :]
    steps = tl.cdiv(tl.cdiv(rows, LANES), shares)
    real, imag = _gauss(a, b, left, right, row_sizes, share * steps, steps, rows, PIECES, LANES)

    row_pointers = partials + (matrix.to(tl.int64) * height + i) * width
    slabs = _slabs(real, imag)
    for slab in tl.static_range(len(slabs)):
        at = first_j + slab * _SLAB + tl.arange(0, _SLAB)
        inside = (i < height)[:, None] & (at < width)[None, :]
        tl.store(row_pointers[:, None] + at[None, :], words_of(slabs[slab][0], slabs[slab][1]), inside)


@triton.jit
def _gauss(
    a: tl.tensor,
    b: tl.tensor,
    left: tl.tuple,
    right: tl.tuple,
    sizes: tl.tuple,
    first: tl.tensor,
    steps: tl.tensor,
    summed_rows: tl.tensor,
    PIECES: tl.constexpr,
    LANES: tl.constexpr,
) -> tl.tuple:
    """Both parts of a tile. A step is LANES channels of one tap or, given ``summed_rows``, LANES rows."""
    walk = (left, right, sizes, first, steps)
    shared = tl.zeros((a.shape[0], b.shape[1]), tl.float32)
    shared = _add_plane(shared, a, b, 0, walk, summed_rows, PIECES, LANES)
    real = _add_plane(shared, a, b, 1, walk, summed_rows, PIECES, LANES)
    imag = _add_plane(shared, a, b, 2, walk, summed_rows, PIECES, LANES)
    return real, imag


@triton.jit
def _add_plane(
    total: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    PLANE: tl.constexpr,
    walk: tl.tuple,
    summed_rows: tl.tensor,
    PIECES: tl.constexpr,
    LANES: tl.constexpr,
) -> tl.tensor:
    left, right, sizes, first, steps = walk
    a_piece, b_piece = _elements(reveal(left[1][2]), LANES), _elements(reveal(right[1][2]), LANES)
    # Without this, ptxas serialises the tensor-core instructions.
    tl.assume(steps > 0)
    for step in range(steps):
        if summed_rows is None:
            at = unravel(first + step, sizes)
            a_step = _elements(ravel(at, left[3], tl.int32), LANES)
            b_step = _elements(ravel(at, right[3], tl.int32), LANES)
            a_mask, b_mask = tl.full((1, 1), True, tl.int1), tl.full((1, 1), True, tl.int1)
        else:
            row = (first + step) * LANES + tl.arange(0, LANES)
            at = unravel(row, sizes)
            a_step = _elements(ravel(at, left[2], tl.int32), LANES)[None, :]
            b_step = _elements(ravel(at, right[2], tl.int32), LANES)[:, None]
            a_mask, b_mask = row[None, :] < summed_rows, row[:, None] < summed_rows
        a_pieces: tl.tuple = ()
        b_pieces: tl.tuple = ()
        for piece in tl.static_range(PLANE * PIECES, (PLANE + 1) * PIECES):
            a_pieces += (tl.load(a + (a_step + piece * a_piece), a_mask, other=0.0),)
            b_pieces += (tl.load(b + (b_step + piece * b_piece), b_mask, other=0.0),)
        total = _add_split_product(total, a_pieces, b_pieces, PIECES)
    return total


@triton.jit
def _add_split_product(total: tl.tensor, a: tl.tuple, b: tl.tuple, PIECES: tl.constexpr) -> tl.tensor:
    """Add the products of pieces that matter, smallest first."""
    # Tensor cores truncate as they accumulate. At full precision, each step starts from zero and is added
    # outside them, or the error would grow with the length of the sum.
    part = tl.zeros_like(total) if PIECES == 3 else total
    for order in tl.static_range(PIECES - 1, -1, -1):
        for piece in tl.static_range(order + 1):
            part = tl.dot(a[piece], b[order - piece], part, input_precision="tf32")
    return total + part if PIECES == 3 else part


@triton.jit
def _tile_of_program(
    height: tl.tensor, width: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tuple:
    """This program's first row, first column and matrix, in an order that shares operands in the L2 cache."""
    down, across = tl.cdiv(height, ROWS), tl.cdiv(width, COLUMNS)
    tile = tl.program_id(0) % (down * across)
    row, column = tl.swizzle2d(tile // across, tile % across, down, across, 8)
    matrix = tl.program_id(0) // (down * across)
    return row * ROWS, column * COLUMNS, matrix


@triton.jit
def _elements(runs: tl.tensor, LANES: tl.constexpr) -> tl.tensor:
    return tl.cast(runs, tl.int64) * LANES


@triton.jit
def _origin(operand: tl.tuple, group: tl.tensor, LANES: tl.constexpr) -> tl.tensor:
    return operand[0] + _elements(reveal(operand[1][0]) + group * reveal(operand[1][1]), LANES)


@triton.jit
def _lanes_of_runs(runs: tl.tensor, LANES: tl.constexpr) -> tl.tensor:
    """The element offsets of whole runs, from the run that each element is in."""
    offsets = _elements(runs, LANES) + tl.arange(0, runs.shape[0]) % LANES
    return tl.max_contiguous(tl.multiple_of(offsets, LANES), LANES)


@triton.jit
def _slabs(real: tl.tensor, imag: tl.tensor) -> tl.tuple:
    """The (real, imag) pairs of each slab of columns, from left to right."""
    if real.shape[1] == _SLAB:
        slabs = ((real, imag),)
    else:
        reals, imags = _halves(real), _halves(imag)
        slabs = _slabs(reals[0], imags[0]) + _slabs(reals[1], imags[1])
    return slabs


@triton.jit
def _halves(tile: tl.tensor) -> tl.tuple:
    return tl.split(tl.permute(tl.reshape(tile, (tile.shape[0], 2, tile.shape[1] // 2)), (0, 2, 1)))
