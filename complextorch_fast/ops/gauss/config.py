"""How the planes are stored at each precision, and which tiles each card gets."""

from typing import NamedTuple

import torch

from complextorch_fast.runtime.card import Card
from complextorch_fast.runtime.precision import Precision

# Channels are padded to a multiple of this, which is also the depth of one step of a product.
LANES = 32
# Larger products go in pieces. This bounds the planes at a few GB, and their offsets at 32 bits.
MOST_PACKED = 2**28


class Format(NamedTuple):
    """Each number is the sum of ``pieces`` values of ``dtype``. float32 stands for TF32."""

    dtype: torch.dtype
    pieces: int


FORMATS: dict[Precision, Format] = {
    "full": Format(torch.bfloat16, 3),
    "tf32": Format(torch.float32, 1),
    "bf16": Format(torch.bfloat16, 1),
    "fp16": Format(torch.float16, 1),
}
# Summing over rows needs transposed operands, which tensor cores read in 16 bits only. Two bfloat16 pieces
# hold more than TF32 does.
ROW_SUM_FORMATS: dict[Precision, Format] = {**FORMATS, "tf32": Format(torch.bfloat16, 2)}


class Tile(NamedTuple):
    rows: int
    columns: int
    warps: int
    stages: int


def choose_tile(card: Card, format: Format, wide: bool) -> Tile:
    """Only Hopper reads operands straight from shared memory, which leaves registers for 128 x 128."""
    rows, columns, warps = (128, 128 if card.major == 9 else 64, 8) if wide else (64, 64, 4)
    stage_bytes = (rows + columns) * LANES * format.dtype.itemsize * format.pieces
    # Narrow tiles hide their latency behind a second block on the same processor.
    budget = card.shared_bytes if wide else card.shared_bytes // 2
    # These generations keep one stage in registers.
    stages = budget // stage_bytes + (card.major in (8, 12))
    return Tile(rows, columns, warps, max(2, min(4, stages)))
