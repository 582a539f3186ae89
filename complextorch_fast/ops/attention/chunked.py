"""Attention in PyTorch, one tile of scores at a time. The backward pass computes each tile again."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.attention import dropout, masks
from complextorch_fast.ops.attention.problem import Attention, InputGradients
from complextorch_fast.ops.attention.ranges import needs_double
from complextorch_fast.ops.attention.tiling import Heads, Tiling, real_matrices, unstack
from complextorch_fast.ops.softmax.formula import additive

# Past this many, fresh memory for the probabilities costs more than computing them again.
MOST_SAVED = 2**22
# Causal tiles come in about this many widths, because oneDNN builds and keeps a kernel for each.
SPANS = 16


def saved_size(problem: Attention) -> int:
    """How many probabilities are kept for the backward pass: all, if about as few as the inputs, or none."""
    size = problem.score_parts * math.prod(problem.sizes)
    short = problem.key.shape[2] <= 4 * (problem.key.shape[3] + problem.value.shape[3])
    return size if short and size <= MOST_SAVED and not problem.is_polar else 0


def forward(problem: Attention, saved: Tensor | None = None, statistics: Tensor | None = None) -> Tensor:
    """If given, ``saved`` is filled with the probabilities, and ``statistics`` as the kernel fills them."""
    if needs_double(problem):
        if saved is not None:
            saved.zero_()
        return problem.new_output().copy_(forward(problem.in_double(), None, statistics))
    tiles = _Tiles(problem, saved, statistics)
    output = problem.new_output()
    for heads in tiles.head_slices:
        keys, values = tiles.keys_and_values(heads)
        for rows in tiles.row_slices:
            _forward_tile(tiles, heads, rows, keys, values, output)
    if saved is not None and problem.causal:
        saved[tiles.used :].zero_()
    return output


def _forward_tile(
    tiles: "_Tiles", heads: Heads, rows: slice, keys: Tensor, values: Tensor, output: Tensor
) -> None:
    problem, at = tiles.problem, (*heads, rows)
    if problem.causal:
        keys, values = keys[:, : tiles.seen(rows)], values[:, : tiles.seen(rows)]
    scores = tiles.product(tiles.stack("queries", problem.query[at], problem.score_parts), keys.mT)
    if problem.softmax == "phase":
        modulus = tiles.modulus(scores)
        weights = scores.mul_(tiles.softmax(modulus, heads, rows, keep=True).div_(modulus))
    elif problem.softmax == "magnitude":
        weights = tiles.softmax(tiles.modulus(scores), heads, rows)
    else:
        weights = tiles.softmax(scores, heads, rows, out=tiles.next_saved(scores.shape))
    del scores
    if (kept := tiles.kept(heads, rows)) is not None:
        weights = _dropped(weights, kept, out=kept)
    unstack(tiles.product(weights, values), output[at])


def backward(problem: Attention, grad: Tensor, saved: Tensor | None, gradients: InputGradients) -> None:
    """Fill ``gradients``."""
    if needs_double(problem):
        wide = InputGradients.empty(problem := problem.in_double(), [each is not None for each in gradients])
        backward(problem, grad.to(torch.complex128), None, wide)
        for target, source in zip(gradients, wide, strict=True):
            if target is not None and source is not None:
                target.copy_(source)
        return
    tiles = _Tiles(problem, saved)
    for heads in tiles.head_slices:
        keys, values = tiles.keys_and_values(heads)
        totals: dict[str, Tensor] = {}
        for rows in tiles.row_slices:
            _backward_tile(tiles, heads, rows, keys, values, grad, gradients, totals)
        if gradients.key is not None:
            _write_tokens(totals["key"], problem.scale, gradients.key[heads])
        if gradients.value is not None:
            _write_tokens(totals["value"], dropout.gain(problem.dropout_p), gradients.value[heads])


def _backward_tile(
    tiles: "_Tiles",
    heads: Heads,
    rows: slice,
    keys: Tensor,
    values: Tensor,
    grad: Tensor,
    gradients: InputGradients,
    totals: dict[str, Tensor],
) -> None:
    """Write the queries' gradient, and add to the mask's and to the ``totals`` of the keys and values."""
    problem, at = tiles.problem, (*heads, rows)
    if problem.causal:
        keys, values = keys[:, : tiles.seen(rows)], values[:, : tiles.seen(rows)]
    queries, grads = (
        tiles.stack("queries", problem.query[at], problem.score_parts),
        tiles.stack("grads", grad[at], problem.weight_parts),
    )
    tile = tiles.recompute(queries, keys, heads, rows)
    kept = tiles.kept(heads, rows)
    if not (gradients.query is gradients.key is gradients.mask is None):
        grad_weights = tiles.product(grads, values.mT)
        if kept is not None:
            _dropped(grad_weights, kept, out=grad_weights)
        grad_mask = None if gradients.mask is None else tiles.part_of(gradients.mask, heads, rows)
        grad_scores = tiles.softmax_backward(tile, grad_weights, grad_mask)
        if gradients.query is not None:
            unstack(tiles.product(grad_scores, keys), gradients.query[at])
        if gradients.key is not None:
            totals["key"] = tiles.add_transposed_product(totals.get("key"), grad_scores, queries)
    if gradients.value is not None:
        weights = tile.units.mul_(tile.probabilities) if problem.softmax == "phase" else tile.probabilities
        if kept is not None:
            weights = _dropped(weights, kept, out=kept)
        totals["value"] = tiles.add_transposed_product(totals.get("value"), weights, grads)


class _Tile(NamedTuple):
    probabilities: Tensor
    units: Tensor
    modulus: Tensor
    """The last two are ``scores / |scores|`` and ``|scores|``, for the polar softmaxes only."""


class _Tiles(Tiling):
    """The steps between the products."""

    def __init__(self, problem: Attention, saved: Tensor | None, statistics: Tensor | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.saved = saved
        self.statistics = statistics
        self.used = 0

    def keys_and_values(self, heads: Heads) -> tuple[Tensor, Tensor]:
        """As real matrices, which carry the scale and dropout's gain."""
        problem = self.problem
        keys = real_matrices(problem.key[heads], problem.scale)
        return keys, real_matrices(problem.value[heads], dropout.gain(problem.dropout_p))

    def seen(self, rows: slice) -> int:
        """How many keys these queries' tile spans."""
        keys = self.problem.key.shape[2]
        step = max(1, keys // (16 * SPANS) * 16)
        return min(keys, -(-rows.stop // step) * step) if self.problem.causal else keys

    def part_of(self, mask: Tensor, heads: Heads, rows: slice) -> Tensor:
        index = zip((*heads, rows, slice(self.seen(rows))), mask.shape, strict=True)
        return mask[tuple(each if size > 1 else slice(None) for each, size in index)]

    def next_saved(self, shape: tuple[int, ...]) -> Tensor | None:
        if self.saved is None:
            return None
        start, self.used = self.used, self.used + math.prod(shape)
        return self.as_tile(self.saved[start : self.used], shape)

    def modulus(self, scores: Tensor) -> Tensor:
        """Never 0, so that it can be divided by."""
        out = self.scratch("modulus", scores, (1, *scores.shape[1:]))
        return torch.hypot(scores[:1], scores[1:], out=out).clamp_min_(_least(scores))

    def softmax(
        self, logits: Tensor, heads: Heads, rows: slice, keep: bool = False, out: Tensor | None = None
    ) -> Tensor:
        """The masked softmax. It overwrites ``logits`` unless told to ``keep`` them."""
        problem = self.problem
        if out is None:
            out = self.scratch("probabilities", logits, logits.shape) if keep else logits
        count, seen = logits.shape[3:]
        dead = None
        if problem.mask is not None:
            mask = self.part_of(problem.mask, heads, rows)
            if problem.causal:
                mask = masks.with_causal(mask, count, seen, logits.device, rows.start)
            bias = additive(mask, logits.dtype)
            dead = bias.amax(3, keepdim=True) == -math.inf
            logits = torch.add(logits, bias, out=out)
        elif problem.causal and seen > rows.start:
            logits = out.copy_(logits) if keep else logits
            logits[..., rows.start :].add_(logits.new_full((count, seen - rows.start), -math.inf).triu_(1))
        top = None if self.statistics is None else logits[0].amax(3).nan_to_num_(neginf=0)
        torch.softmax(self.stored(logits), 4, out=self.stored(out))
        # Only on the CPU is it free to look at a value.
        if dead is not None and (not dead.is_cpu or dead.any()):
            out.masked_fill_(dead, 0)
        if self.statistics is not None and top is not None:
            self.statistics[(*heads, rows)] = torch.stack((top, out[0].amax(3)), 3)
        return out

    def kept(self, heads: Heads, rows: slice) -> Tensor | None:
        """1 for each weight that dropout keeps and 0 for the others, in integers as wide as the weights."""
        problem = self.problem
        if problem.codes is None:
            return None
        of_queries, of_keys = dropout.split_codes(problem.codes[heads], problem.query.shape[2])
        of_queries, of_keys = of_queries[: problem.weight_parts, :, :, rows], of_keys[..., : self.seen(rows)]
        products = self.scratch("kept", of_keys, (*of_queries.shape[:4], of_keys.shape[4]))
        kept = torch.mul(of_queries, of_keys, out=products).ge_(dropout.threshold(problem.dropout_p))
        return kept if problem.query.dtype == torch.complex64 else kept.long()

    def recompute(self, queries: Tensor, keys: Tensor, heads: Heads, rows: slice) -> _Tile:
        if (saved := self.next_saved((*queries.shape[:4], keys.shape[1]))) is not None:
            return _Tile(saved, saved, saved)
        scores = self.product(queries, keys.mT)
        if not self.problem.is_polar:
            return _Tile(self.softmax(scores, heads, rows), scores, scores)
        modulus = self.modulus(scores)
        return _Tile(self.softmax(modulus, heads, rows, keep=True), scores.div_(modulus), modulus)

    def softmax_backward(self, tile: _Tile, grad: Tensor, grad_mask: Tensor | None) -> Tensor:
        """The scores' gradient from the weights', which is overwritten, as is the tile's modulus."""
        probabilities, units, modulus = tile
        softmax = self.problem.softmax
        if softmax == "phase":
            along = torch.mul(units[:1], grad[:1], out=self.scratch("along", modulus, modulus.shape))
            along.addcmul_(units[1:], grad[1:])
            grad_logits = self.scratch("grad_logits", along, along.shape)
        else:
            along = grad_logits = grad
        torch._softmax_backward_data(
            self.stored(along), self.stored(probabilities), 4, grad.dtype, grad_input=self.stored(grad_logits)
        )
        if grad_mask is not None:
            grad_mask.add_(grad_logits.sum_to_size(1, *grad_mask.shape)[0])
        if softmax == "magnitude":
            return units.mul_(grad_logits)
        if softmax == "phase":
            # What lies across the unit vector turns it, by p / |s|; a zero score has no gradient.
            turn = torch.div(probabilities, torch.threshold_(modulus, _least(modulus), math.inf), out=modulus)
            return grad.mul_(turn).addcmul_(units, grad_logits.addcmul_(turn, along, value=-1))
        return grad_logits


def _least(tensor: Tensor) -> float:
    return torch.finfo(tensor.dtype).tiny


def _dropped(weights: Tensor, kept: Tensor, out: Tensor) -> Tensor:
    """Multiplying the bits by 0 or 1 saves a conversion of ``kept``."""
    return torch.mul(weights.view(kept.dtype), kept, out=out.view(kept.dtype)).view(weights.dtype)


def _write_tokens(total: Tensor, factor: float, target: Tensor) -> None:
    batch, heads, length, width = target.shape
    seen = total.shape[1]
    torch.mul(total.view(batch, heads, seen, width, 2), factor, out=torch.view_as_real(target[:, :, :seen]))
    if seen < length:
        target[:, :, seen:].zero_()
