"""Packing the operands and launching the attention kernels."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.attention import dropout
from complextorch_fast.ops.attention.flash import kernels, pack
from complextorch_fast.ops.attention.problem import Attention, InputGradients
from complextorch_fast.ops.gauss.indexing import opaque
from complextorch_fast.ops.softmax.formula import additive
from complextorch_fast.runtime import card
from complextorch_fast.runtime.launch import on_device_of
from complextorch_fast.runtime.precision import Precision, gpu_precision

QUERIES, SLAB, RUN = pack.QUERIES.value, pack.SLAB.value, pack.RUN.value
# bfloat16 pieces to a number. Two hold more than TF32 or float16 does, with none of float16's overflows.
PIECES: dict[Precision, int] = {"full": 3, "tf32": 2, "fp16": 2, "bf16": 1}


class Config(NamedTuple):
    pieces: int
    keys: int

    @property
    def options(self) -> dict[str, int]:
        return {
            "PIECES": self.pieces,
            "KEYS": self.keys,
            "num_warps": 4,
            "num_stages": 1,
            "maxnreg": 255,  # Left to itself, ptxas may spill a little to fit one more block.
            "enable_fp_fusion": False,
        }


class Arguments(NamedTuple):
    """What all three kernels read. Flags and counts are ``opaque``, so that one binary serves every call."""

    query: Tensor
    key: Tensor
    value: Tensor
    query_sizes: Tensor
    key_sizes: Tensor
    largest_keys: Tensor
    statistics: Tensor
    mask: Tensor
    codes: Tensor
    mask_strides: tuple[int, ...]
    heads: int
    queries: int
    keys: int
    key_width: int
    value_width: int
    phase: int
    masked: int
    causal: int
    drops: int
    threshold: int
    gain: float
    scale: float
    room: float
    """The largest product of the scale, a query's size and a key's that cannot make a logit overflow."""


def forward(problem: Attention, half: torch.dtype | None, statistics: Tensor) -> Tensor:
    config = _config(problem, half)
    output = problem.new_output()
    with on_device_of(output):
        call = _arguments(problem, statistics, config)
        kernels.attend[_grid(output, QUERIES)](call, _target(output), **config.options)
    return output


def backward(
    problem: Attention,
    half: torch.dtype | None,
    grad: Tensor,
    output: Tensor,
    statistics: Tensor,
    gradients: InputGradients,
) -> None:
    """Fill the gradients of query, key and value."""
    config = _config(problem, half)
    with on_device_of(output):
        call = _arguments(problem, statistics, config)
        means = (torch.view_as_real(output) * torch.view_as_real(grad)).sum((3, 4)).contiguous()
        upstream = _pack(grad, config, doubled=False, normalised=False)[0], means
        if (target := gradients.query) is not None:
            kernels.query_gradient[_grid(target, QUERIES)](call, upstream, _target(target), **config.options)
        for of_values, target in enumerate((gradients.key, gradients.value)):
            if target is not None:
                launch = kernels.key_or_value_gradient[_grid(target, config.keys)]
                launch(call, upstream, _target(target), of_values, **config.options)


def _config(problem: Attention, half: torch.dtype | None) -> Config:
    pieces, major = PIECES[gpu_precision("matmul", half)], card.of(problem.query.device).major
    if major >= 12:  # Its assembler spills registers in the gradients of one piece.
        pieces = max(pieces, 2)
    # Only Hopper reads operands straight from shared memory, which leaves registers for more keys.
    roomy = pieces < 3 and major == 9
    return Config(pieces, 32 if roomy else 16)


def _arguments(problem: Attention, statistics: Tensor, config: Config) -> Arguments:
    query, query_sizes = _pack(problem.query, config, doubled=False, normalised=True)
    key, key_sizes = _pack(problem.key, config, doubled=True, normalised=True)
    value, _ = _pack(problem.value, config, doubled=True, normalised=False)
    mask, codes = problem.mask, problem.codes
    bias, bias_strides = (statistics, (0, 0, 0, 0)) if mask is None else _in_tiles(mask, config.keys)
    widths = problem.key.shape[3], problem.value.shape[3]
    flags = problem.softmax == "phase", mask is not None, problem.causal, codes is not None
    return Arguments._make(
        (
            *(query, key, value, query_sizes, key_sizes, key_sizes.amax(1), statistics, bias),
            statistics.view(torch.int32) if codes is None else codes.contiguous(),
            opaque(*bias_strides),
            *opaque(*problem.sizes[1:], *widths, *flags),
            dropout.threshold(problem.dropout_p),
            dropout.gain(problem.dropout_p),
            problem.scale,
            2.0**122 / widths[0],
        )
    )


def _pack(tokens: Tensor, config: Config, doubled: bool, normalised: bool) -> tuple[Tensor, Tensor]:
    batch, heads, length, width = tokens.shape
    block, rows_per_token = (config.keys, 2) if doubled else (QUERIES, 1)
    padded = _blocks(length, block) * block
    rows = batch * heads * padded * rows_per_token * _blocks(width, SLAB) * config.pieces
    packed = tokens.new_empty(rows, 2 * SLAB, dtype=torch.bfloat16)
    sizes = tokens.new_empty(batch * heads, padded, dtype=torch.float32)
    pack.pack_tokens[(sizes.numel() // RUN,)](
        tokens.view(torch.int64),
        packed,
        sizes,
        opaque(heads, length, width, padded // RUN),
        opaque(*tokens.stride()),
        opaque(block // RUN, rows_per_token, normalised),
        PIECES=config.pieces,
        enable_fp_fusion=False,
    )
    return packed, sizes


def _in_tiles(mask: Tensor, keys: int) -> tuple[Tensor, tuple[int, ...]]:
    """The mask as contiguous additive tiles, whose addresses need few registers, and its strides in tiles.

    An axis that broadcasts fills one tile.
    """
    batch, heads, rows, columns = mask.shape
    mask = mask.expand(-1, -1, QUERIES if rows == 1 else rows, keys if columns == 1 else columns)
    mask = torch.nn.functional.pad(mask, (0, -mask.shape[3] % keys, 0, -mask.shape[2] % QUERIES))
    tiles = mask.reshape(batch, heads, -1, QUERIES, mask.shape[3] // keys, keys).transpose(3, 4)
    tiles = additive(tiles.contiguous(), torch.float32)
    axes = zip(tiles.shape[:4], tiles.stride(), strict=False)
    return tiles, tuple(stride // (QUERIES * keys) if size > 1 else 0 for size, stride in axes)


def _target(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.view(torch.int64), *opaque(*tensor.stride()[:3])


def _grid(target: Tensor, tokens: int) -> tuple[int]:
    batch, heads, length, width = target.shape
    return (batch * heads * _blocks(length, tokens) * _blocks(width, SLAB),)


def _blocks(size: int, block: int) -> int:
    return -(-size // block)
