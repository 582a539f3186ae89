"""Attention with an online softmax, and its gradients. No atomics, so results repeat exactly.

Each program owns one slab of features, so a wider head takes several. Operands are laid out as ``pack`` says.
A ``target`` is a tensor of complex numbers as int64, (batch, head, token, feature), followed by its first
three strides. The loops hoist nothing, because the hoisted addresses would spill.
"""

import triton
import triton.language as tl

from complextorch_fast.ops.attention.flash import tiles
from complextorch_fast.ops.attention.flash.pack import QUERIES, SLAB, in_pieces, load_tile
from complextorch_fast.ops.gauss.indexing import reveal, words_of
from complextorch_fast.ops.gauss.product_kernels import _add_split_product


@triton.jit
def attend(call: tl.tuple, target: tl.tuple, PIECES: tl.constexpr, KEYS: tl.constexpr) -> None:
    """One program gives QUERIES queries' output, and each one's largest logit and 1 / sum of exponentials."""
    slabs = tl.cdiv(reveal(call.value_width), SLAB)
    head, block, slab, steps = _queries_of_program(call, slabs, KEYS)
    top, total = tl.full((QUERIES,), -float("inf"), tl.float32), tl.zeros((QUERIES,), tl.float32)
    result = tl.zeros((QUERIES, 2 * SLAB), tl.float32)
    tl.assume(steps > 0)
    for step in tl.range(steps, disable_licm=True):
        at = tiles.place(call, head, block, step, KEYS)
        logits, polar = tiles.scores(call, at, PIECES)
        new_top = tl.maximum(top, tl.max(logits, 1))
        shift = _finite(new_top)
        exponentials, decay = tl.exp(logits - shift[:, None]), tl.exp(top - shift)
        top, total = new_top, total * decay + tl.sum(exponentials, 1)
        weights = in_pieces(tiles.weights(call, at, exponentials, polar), PIECES)
        values = load_tile(call.value, at.packed_keys * slabs + slab, 2 * KEYS, False, PIECES)
        result = _add_split_product(result * decay[:, None], weights, values, PIECES)

    # A query that sees no key has summed nothing, and its output is 0.
    share = 1.0 / tl.where(total == 0.0, 1.0, total)
    own = tiles.place(call, head, block, 0, KEYS)
    if slab == 0:
        row, present = tiles.rows_of(call, own)
        tl.store(call.statistics + 2 * row, _finite(top), present)
        tl.store(call.statistics + 2 * row + 1, share, present)
    words = _words(result * share[:, None])
    _store(call, target, head, own.query, call.queries, slab, call.value_width, words)


@triton.jit
def query_gradient(
    call: tl.tuple, upstream: tl.tuple, target: tl.tuple, PIECES: tl.constexpr, KEYS: tl.constexpr
) -> None:
    """One program gives QUERIES queries' gradient, ``dS K``."""
    slabs = tl.cdiv(reveal(call.key_width), SLAB)
    head, block, slab, steps = _queries_of_program(call, slabs, KEYS)
    result = tl.zeros((QUERIES, 2 * SLAB), tl.float32)
    tl.assume(steps > 0)
    for step in tl.range(steps, disable_licm=True):
        at = tiles.place(call, head, block, step, KEYS)
        logits, polar = tiles.scores(call, at, PIECES)
        probabilities = tiles.probabilities_again(call, at, logits)
        query_size, key_size = tiles.sizes_of(call, at)
        tile = tiles.score_gradient(call, at, upstream, probabilities, polar, query_size, key_size, PIECES)
        keys = load_tile(call.key, at.packed_keys * slabs + slab, 2 * KEYS, False, PIECES)
        result = _add_split_product(result, in_pieces(tile, PIECES), keys, PIECES)

    query = tiles.place(call, head, block, 0, KEYS).query
    _store(call, target, head, query, call.queries, slab, call.key_width, _words(result))


@triton.jit(do_not_specialize=["of_values"])
def key_or_value_gradient(
    call: tl.tuple,
    upstream: tl.tuple,
    target: tl.tuple,
    of_values: tl.int32,
    PIECES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """One program gives the gradient of KEYS keys, ``dS^H Q``, or of their values, ``W^H dO``."""
    width = tl.where(of_values != 0, call.value_width, call.key_width)
    slabs = tl.cdiv(reveal(width), SLAB)
    head, block, slab = _place_of_program(tl.cdiv(reveal(call.keys), KEYS), slabs)
    query_blocks = tl.cdiv(reveal(call.queries), QUERIES)
    start = tl.where(reveal(call.causal) != 0, tl.minimum(block * KEYS // QUERIES, query_blocks - 1), 0)
    steps = query_blocks - start
    result = tl.zeros((2 * SLAB, 2 * KEYS), tl.float32)
    tl.assume(steps > 0)
    for step in tl.range(steps, disable_licm=True):
        at = tiles.place(call, head, start + step, block, KEYS)
        logits, polar = tiles.scores(call, at, PIECES)
        probabilities = tiles.probabilities_again(call, at, logits)
        if of_values:
            tile = tiles.weights(call, at, probabilities, polar)
            source = upstream[0]
        else:
            query_size, key_size = tiles.sizes_of(call, at)
            tile = tiles.score_gradient(
                call, at, upstream, probabilities, polar, key_size, query_size, PIECES
            )
            source = call.query
        tokens = load_tile(source, at.packed_queries * slabs + slab, QUERIES, True, PIECES)
        result = _add_split_product(result, tokens, in_pieces(tile, PIECES), PIECES)

    # Each key has two columns: the sums with the real parts, and with the imaginary ones, which take -j.
    by_real, by_imag = tl.split(tl.permute(tl.reshape(result, (SLAB, 2, KEYS, 2)), (2, 0, 1, 3)))
    a, b = tl.split(by_real)
    c, d = tl.split(by_imag)
    key = tiles.place(call, head, 0, block, KEYS).key
    _store(call, target, head, key, call.keys, slab, width, words_of(a + d, b - c))


@triton.jit
def _place_of_program(blocks: tl.tensor, slabs: tl.tensor) -> tl.tuple:
    """This program's head, block and slab."""
    program = tl.program_id(0)
    return (program // slabs // blocks).to(tl.int64), program // slabs % blocks, program % slabs


@triton.jit
def _queries_of_program(call: tl.tuple, slabs: tl.tensor, KEYS: tl.constexpr) -> tl.tuple:
    """Also how many blocks of keys they see. The last queries start first, since they may see the most."""
    blocks, keys = tl.cdiv(reveal(call.queries), QUERIES), reveal(call.keys)
    head, from_end, slab = _place_of_program(blocks, slabs)
    block = blocks - 1 - from_end
    seen = tl.where(reveal(call.causal) != 0, tl.minimum(keys, (block + 1) * QUERIES), keys)
    return head, block, slab, tl.cdiv(seen, KEYS)


@triton.jit
def _finite(top: tl.tensor) -> tl.tensor:
    return tl.where(top == -float("inf"), 0.0, top)


@triton.jit
def _words(interleaved: tl.tensor) -> tl.tensor:
    real, imag = tl.split(tl.reshape(interleaved, (QUERIES, SLAB, 2)))
    return words_of(real, imag)


@triton.jit
def _store(
    call: tl.tuple,
    target: tl.tuple,
    head: tl.tensor,
    token: tl.tensor,
    length: tl.tensor,
    slab: tl.tensor,
    width: tl.tensor,
    words: tl.tensor,
) -> None:
    heads, feature = reveal(call.heads), tl.arange(0, SLAB) + slab * SLAB
    rows = target[0] + head // heads * reveal(target[1]) + head % heads * reveal(target[2])
    rows += token.to(tl.int64) * reveal(target[3])
    inside = (token < reveal(length))[:, None] & (feature < reveal(width))[None, :]
    tl.store(rows[:, None] + feature[None, :], words, inside)
