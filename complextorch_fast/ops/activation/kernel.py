"""Launching the Triton template. Its arguments are those of the PyTorch template."""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.runtime.launch import on_device_of

# Four 8-byte loads in flight for each of 256 threads, and next to no shared memory, suit every card.
TILE, WARPS = 1024, 8
WIDTHS = (TILE, 128, 16)


def forward(name: str, z: Tensor, out: Tensor, table: Tensor | None, constants: Sequence[float]) -> None:
    _launch(name, z, None, out, table, constants, False)


def backward(
    name: str,
    z: Tensor,
    grad: Tensor,
    out: Tensor,
    table: Tensor | None,
    constants: Sequence[float],
    summed: bool,
) -> Tensor | None:
    return _launch(name, z, grad, out, table, constants, summed)


def _launch(
    name: str,
    z: Tensor,
    grad: Tensor | None,
    out: Tensor,
    table: Tensor | None,
    constants: Sequence[float],
    summed: bool,
) -> Tensor | None:
    from complextorch_fast.ops.activation import kernel_formulas, template_kernel

    batch, rows, columns = z.shape
    by_column = table is not None and table.shape[3] > 1
    width = TILE if table is None else _width(rows, columns, by_column)
    row_blocks, column_blocks = -(-rows // (TILE // width)), -(-columns // width)
    partial = None
    if summed and table is not None:
        partial = table.new_empty(
            len(table), batch, *((row_blocks, columns) if by_column else (rows, column_blocks))
        )
    shape, function = kernel_formulas.FORMULAS[name]
    first, second = (*constants, 0.0, 0.0)[:2]
    with on_device_of(z):
        template_kernel.activate[(batch * row_blocks * column_blocks,)](
            *(_words(each) for each in (z, grad, out)),
            table,
            partial,
            batch,
            rows,
            columns,
            float(first),
            float(second),
            SHAPE=shape,
            FUNCTION=function,
            PARAMETERS=0 if table is None else len(table),
            BY_COLUMN=by_column,
            ROWS=TILE // width,
            COLUMNS=width,
            num_warps=WARPS,
            enable_fp_fusion=False,  # So that every kernel rounds a modulus alike.
        )
    return None if partial is None else partial.sum(2 if by_column else 3, keepdim=True)


def _width(rows: int, columns: int, by_column: bool) -> int:
    """The tile that pads least, give or take an eighth. Of those, the one with the fewest partial sums."""
    padded = {width: -(-columns // width) * -(-rows // (TILE // width)) for width in WIDTHS}
    fitting = [width for width, tiles in padded.items() if 8 * tiles <= 9 * min(padded.values())]
    return min(fitting) if by_column else max(fitting)


def _words(tensor: Tensor | None) -> Tensor | None:
    return tensor.view(torch.int64) if tensor is not None and tensor.is_complex() else tensor
