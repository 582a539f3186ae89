"""What the kernels compute for one tile of QUERIES queries by KEYS keys.

All of them do so with the same instructions, so the backward pass finds the very logits whose largest was
saved. ``call`` is a ``launch.Arguments``.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from complextorch_fast.ops.attention.flash.pack import QUERIES, SLAB, load_tile
from complextorch_fast.ops.gauss.indexing import reveal, reveal_all
from complextorch_fast.ops.gauss.product_kernels import _add_split_product

_LEAST_SQUARE = tl.constexpr(2.0**-126)


@triton.jit
def place(
    call: tl.tuple, head: tl.tensor, query_block: tl.tensor, key_block: tl.tensor, KEYS: tl.constexpr
) -> tl.tuple:
    return Place(
        head,
        tl.cast(query_block, tl.int64),
        tl.cast(key_block, tl.int64),
        head * tl.cdiv(reveal(call.queries), QUERIES) + query_block,
        head * tl.cdiv(reveal(call.keys), KEYS) + key_block,
        tl.arange(0, QUERIES) + query_block * QUERIES,
        tl.arange(0, KEYS) + key_block * KEYS,
    )


class Place(NamedTuple):
    head: tl.tensor
    query_block: tl.tensor
    key_block: tl.tensor
    packed_queries: tl.tensor
    packed_keys: tl.tensor
    """These two count the blocks of all heads."""
    query: tl.tensor
    key: tl.tensor


@triton.jit
def sizes_of(call: tl.tuple, at: tl.tuple) -> tl.tuple:
    """What the queries, as a column, and the keys, as a row, were divided by."""
    KEYS: tl.constexpr = at.key.shape[0]
    of_queries = tl.load(call.query_sizes + at.packed_queries * QUERIES + tl.arange(0, QUERIES))
    of_keys = tl.load(call.key_sizes + at.packed_keys * KEYS + tl.arange(0, KEYS))
    return of_queries[:, None], of_keys[None, :]


@triton.jit
def hermitian_product(
    left: tl.tensor, right: tl.tensor, at: tl.tuple, width: tl.tensor, PIECES: tl.constexpr
) -> tl.tuple:
    KEYS: tl.constexpr = at.key.shape[0]
    slabs = tl.cdiv(reveal(width), SLAB)
    total = tl.zeros((QUERIES, 2 * KEYS), tl.float32)
    # Without this, ptxas serialises the tensor-core instructions.
    tl.assume(slabs > 0)
    for slab in range(slabs):
        a = load_tile(left, at.packed_queries * slabs + slab, QUERIES, False, PIECES)
        b = load_tile(right, at.packed_keys * slabs + slab, 2 * KEYS, True, PIECES)
        total = _add_split_product(total, a, b, PIECES)
    return tl.split(tl.reshape(total, (QUERIES, KEYS, 2)))


@triton.jit
def _bias(call: tl.tuple, at: tl.tuple) -> tl.tensor:
    KEYS: tl.constexpr = at.key.shape[0]
    bias = tl.zeros((QUERIES, KEYS), tl.float32)
    if reveal(call.masked):
        batch_stride, head_stride, query_stride, key_stride = reveal_all(call.mask_strides)
        tile = at.head // reveal(call.heads) * batch_stride + at.head % reveal(call.heads) * head_stride
        tile += at.query_block * query_stride + at.key_block * key_stride
        offsets = tl.arange(0, QUERIES)[:, None] * KEYS + tl.arange(0, KEYS)[None, :]
        bias = tl.load(call.mask + tile * (QUERIES * KEYS) + offsets)
    return bias


@triton.jit
def scores(call: tl.tuple, at: tl.tuple, PIECES: tl.constexpr) -> tl.tuple:
    """The masked logits, and the packed scores as (unit real, unit imaginary, 1 / modulus), all 0 at 0."""
    # Loaded after the product, the mask would pull all that follows into its own register layout.
    bias = _bias(call, at)
    real, imag = hermitian_product(call.query, call.key, at, call.key_width, PIECES)
    square = real * real + imag * imag
    inverse = tl.where(square >= _LEAST_SQUARE, tl.rsqrt(tl.maximum(square, _LEAST_SQUARE)), 0.0)
    query_size, key_size = sizes_of(call, at)
    # Where logits would overflow, a lower scale picks the same key.
    ceiling = call.room / tl.maximum(tl.load(call.largest_keys + at.head), 1.0)
    logits = square * inverse * (tl.minimum(query_size * call.scale, ceiling) * key_size)

    last = reveal(call.keys) - 1
    visible = at.key[None, :] <= tl.where(reveal(call.causal) != 0, tl.minimum(at.query, last), last)[:, None]
    return tl.where(visible, logits + bias, -float("inf")), (real * inverse, imag * inverse, inverse)


@triton.jit
def dropped(call: tl.tuple, at: tl.tuple, real: tl.tensor, imag: tl.tensor) -> tl.tuple:
    if reveal(call.drops):
        queries, keys = reveal(call.queries), reveal(call.keys)
        codes = call.codes + at.head * (2 * queries + keys)
        of_real = tl.load(codes + at.query, at.query < queries, other=0)[:, None]
        of_imag = tl.load(codes + queries + at.query, at.query < queries, other=0)[:, None]
        of_keys = tl.load(codes + 2 * queries + at.key, at.key < keys, other=0)[None, :]
        real *= tl.where(of_real * of_keys >= call.threshold, call.gain, 0.0)
        imag *= tl.where(of_imag * of_keys >= call.threshold, call.gain, 0.0)
    return real, imag


@triton.jit
def weights(call: tl.tuple, at: tl.tuple, probabilities: tl.tensor, polar: tl.tuple) -> tl.tensor:
    """With their parts interleaved, as the scores' gradient is."""
    phase = reveal(call.phase) != 0
    real, imag = tl.where(phase, polar[0], 1.0), tl.where(phase, polar[1], 0.0)
    real, imag = dropped(call, at, probabilities * real, probabilities * imag)
    return tl.interleave(real, imag)


@triton.jit
def rows_of(call: tl.tuple, at: tl.tuple) -> tl.tuple:
    """The queries' places in an unpadded (head, query) tensor, and which of them exist."""
    return at.head * reveal(call.queries) + at.query, at.query < reveal(call.queries)


@triton.jit
def probabilities_again(call: tl.tuple, at: tl.tuple, logits: tl.tensor) -> tl.tensor:
    row, present = rows_of(call, at)
    top = tl.load(call.statistics + 2 * row, present, other=float("inf"))
    share = tl.load(call.statistics + 2 * row + 1, present, other=0.0)
    return tl.exp(logits - top[:, None]) * share[:, None]


@triton.jit
def score_gradient(
    call: tl.tuple,
    at: tl.tuple,
    upstream: tl.tuple,
    probabilities: tl.tensor,
    polar: tl.tuple,
    own_size: tl.tensor,
    other_size: tl.tensor,
    PIECES: tl.constexpr,
) -> tl.tensor:
    """The scores' gradient, scaled to give one's own when multiplied by the other side's packed tokens.

    ``upstream`` is the output's packed gradient, and each query's ``Re(conj(output) . gradient)``.
    """
    unit_real, unit_imag, inverse = polar
    real, imag = hermitian_product(upstream[0], call.value, at, call.value_width, PIECES)
    real, imag = dropped(call, at, real, imag)
    row, present = rows_of(call, at)
    mean = tl.load(upstream[1] + row, present, other=0.0)[:, None]
    phase = reveal(call.phase) != 0
    along = tl.where(phase, unit_real * real + unit_imag * imag, real)
    across = tl.where(phase, unit_real * imag - unit_imag * real, 0.0)
    # A query that gives one key all its weight has no gradient here, but rounding would leave it some.
    stretch = tl.where(probabilities == 1.0, 0.0, probabilities * (along - mean)) * (other_size * call.scale)
    turn = probabilities * across * inverse * (1.0 / own_size)
    return tl.interleave(unit_real * stretch - unit_imag * turn, unit_imag * stretch + unit_real * turn)
