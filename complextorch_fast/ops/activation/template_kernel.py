"""The Triton template: one kernel for both passes of every activation."""

import triton
import triton.language as tl

from complextorch_fast.ops.gauss.indexing import parts_of, words_of


@triton.jit(
    do_not_specialize=["batch", "rows", "columns"],
    do_not_specialize_on_alignment=["input", "grad", "output", "table", "partial"],
)
def activate(
    input: tl.tensor,
    grad: tl.tensor,
    output: tl.tensor,
    table: tl.tensor,
    partial: tl.tensor,
    batch: tl.int64,
    rows: tl.int64,
    columns: tl.int64,
    first_constant: tl.float32,
    second_constant: tl.float32,
    SHAPE: tl.constexpr,
    FUNCTION: tl.constexpr,
    PARAMETERS: tl.constexpr,
    BY_COLUMN: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """One program fills a ROWS by COLUMNS tile of ``output``: the value, or given ``grad`` the gradient.

    Those three are contiguous (batch, rows, columns), each complex number one int64. ``table`` holds the
    parameters, (count, batch, columns) if BY_COLUMN and else (count, rows). ``partial``, if given, takes the
    tile's sums for their gradient: (count, batch, row blocks, columns) or (count, rows, column blocks).
    """
    row_blocks, column_blocks = tl.cdiv(rows, ROWS), tl.cdiv(columns, COLUMNS)
    program = tl.program_id(0)
    if PARAMETERS == 0:  # One long row, which spares the divisions.
        member, row_block, column_block = 0, 0, program
    else:
        above = program // column_blocks.to(tl.int32)
        column_block = program % column_blocks.to(tl.int32)
        member, row_block = above // row_blocks.to(tl.int32), above % row_blocks.to(tl.int32)
    row = tl.cast(row_block, tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = column_block.to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    inside = (row < rows) & (column < columns)
    at = (member * rows.to(tl.int64) + row) * columns + column

    if BY_COLUMN:
        entry, entries, listed = (
            member * columns.to(tl.int64) + column,
            batch.to(tl.int64) * columns,
            column < columns,
        )
    else:
        entry, entries, listed = row, rows.to(tl.int64), row < rows
    # A formula's two arguments are its parameters, and then its constants.
    p, q = first_constant, second_constant
    if PARAMETERS > 0:
        p, q = tl.load(table + entry, listed, other=1), first_constant
    if PARAMETERS > 1:
        q = tl.load(table + entries + entry, listed, other=1)

    x, y = parts_of(tl.load(input + at, inside, other=0))
    if grad is None:
        gx, gy = x, y
    elif grad.dtype.element_ty == tl.int64:
        gx, gy = parts_of(tl.load(grad + at, inside, other=0))
    else:
        gx, gy = tl.load(grad + at, inside, other=0), y
    # The compiler drops whichever results this pass does not store.
    u, v, dx, dy, dp, dq = SHAPE(FUNCTION, x, y, gx, gy, p, q)
    if grad is not None:
        tl.store(output + at, words_of(dx, dy), inside)
    elif output.dtype.element_ty == tl.int64:
        tl.store(output + at, words_of(u, v), inside)
    else:
        tl.store(output + at, u, inside)

    if partial is not None:
        if BY_COLUMN:
            slot, slots = (
                (member * row_blocks.to(tl.int64) + row_block) * columns + column,
                entries * row_blocks,
            )
        else:
            slot, slots = row * column_blocks + column_block, entries * column_blocks
        terms = (dp, dq)
        for index in tl.static_range(PARAMETERS):
            total = tl.sum(tl.where(inside, terms[index], 0), 0 if BY_COLUMN else 1, keep_dims=True)
            tl.store(partial + index * slots + slot, total, listed)
