"""The PyTorch template: a formula's passes, one slab at a time, so that its temporaries stay in cache."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.activation.formulas import FORMULAS
from complextorch_fast.ops.activation.scratch import Scratch

SLAB = 2**18


def forward(name: str, z: Tensor, out: Tensor, table: Tensor | None, constants: Sequence[float]) -> None:
    for (z_slab, out_slab), scratch, (parameters,) in _slabs((z, out), (table,)):
        FORMULAS[name].forward(z_slab, out_slab, scratch, *parameters, *constants)


def backward(
    name: str,
    z: Tensor,
    grad: Tensor,
    out: Tensor,
    table: Tensor | None,
    constants: Sequence[float],
    summed: bool,
) -> Tensor | None:
    """Fills ``out``. If ``summed``, returns the table's gradient."""
    sums = torch.zeros_like(table) if summed and table is not None else None
    for slabs, scratch, (parameters, totals) in _slabs((z, grad, out), (table, sums)):
        terms = FORMULAS[name].backward(slabs[0], slabs[1], slabs[2], scratch, *parameters, *constants)
        if summed and terms:
            for total, term in zip(totals, terms(), strict=True):
                total.add_(term.sum_to_size(total.shape))
    return sums


def _slabs(
    tensors: Sequence[Tensor], tables: Sequence[Tensor | None]
) -> Iterator[tuple[Sequence[Tensor], Scratch, list[Sequence[Tensor]]]]:
    """Contiguous pieces of (batch, rows, columns) tensors, with the entries of each table that they use."""
    first = tensors[0]
    if first.numel() <= SLAB or not first.is_cpu:
        yield tensors, Scratch(first), [() if table is None else table.unbind() for table in tables]
        return
    cuts, inner = [], first.numel()
    for size in first.shape:
        inner //= size
        # Equal steps, so that no slab is a sliver.
        pieces = -(-size // max(SLAB // inner, 1))
        step = -(-size // pieces)
        cuts.append([slice(start, start + step) for start in range(0, size, step)])
    scratches: dict[torch.Size, Scratch] = {}
    for index in itertools.product(*cuts):
        slabs = [tensor[index] for tensor in tensors]
        scratch = scratches.setdefault(slabs[0].shape, Scratch(slabs[0]))
        yield slabs, scratch, [_entries(table, index) for table in tables]


def _entries(table: Tensor | None, index: Sequence[slice]) -> Sequence[Tensor]:
    if table is None:
        return ()
    whole = slice(None)
    own = [cut if size > 1 else whole for cut, size in zip(index, table.shape[1:], strict=True)]
    return table[(whole, *own)].unbind()
