"""How the PyTorch path cuts the score matrix into tiles, and the real products that it runs on them.

A tile is some queries of some heads against all the keys that they may see. It is real, with the axes
(part, batch, head, query, key). Stacking -jQ under Q makes both parts of ``Q K^H`` one real product with K's
real view, and likewise for every other product.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.attention.problem import Attention
from complextorch_fast.runtime.cpu import onednn_product, prefers_onednn

Heads = tuple[slice, slice]

# Real numbers in a tile: on the CPU it should stay in the cache, and on a card outlast its launches.
CPU_TILE = 2**20
DEVICE_TILE = 2**24
# With fewer queries than this, a product spends its time on reading the keys.
FEWEST_QUERIES = 128
# Multiplications from which oneDNN pays: for one head alone, and for several as a grouped convolution.
ALONE_WORK = 2**25
GROUPED_WORK = 2**24
GROUP_WORK = 2**19
_MINUS_J = torch.tensor(-1j, dtype=torch.complex64, device="cpu")


class Tiling:
    def __init__(self, problem: Attention) -> None:
        batch, heads, queries, keys = problem.sizes
        query, parts = problem.query, problem.score_parts
        width = 2 * max(query.shape[3], problem.value.shape[3])
        room = (CPU_TILE if query.is_cpu else DEVICE_TILE) // (parts * max(keys, width))
        fewest = FEWEST_QUERIES * 2 // parts
        rows = max(room, fewest)
        if problem.causal:  # Short tiles skip more of the future.
            rows = min(rows, max(queries // 8, fewest))
        self.row_slices = _even_slices(queries, rows, 16)[::-1]
        """The last queries first, because they see the most keys."""
        rows = min(queries, self.row_slices[-1].stop)
        work = parts * rows * keys * width
        single = query.dtype == torch.complex64 and prefers_onednn(query)
        group = 1 if single and work >= ALONE_WORK else max(1, min(room // rows, batch * heads))
        self.head_slices = [
            (samples, some)
            for samples in _even_slices(batch, max(1, group // heads))
            for some in _even_slices(heads, group)
        ]
        self._onednn = single and work >= GROUP_WORK and work * group >= GROUPED_WORK
        self._order = (0, 3, 1, 2, 4) if self._onednn else (1, 2, 0, 3, 4)
        self._scratch: dict[str, Tensor] = {}

    def stored(self, tile: Tensor) -> Tensor:
        """A tile with its axes in the order of its memory, as torch's softmax needs them."""
        return tile.permute(self._order)

    def scratch(self, name: str, like: Tensor, shape: Sequence[int]) -> Tensor:
        """An uninitialised tile, in the last one of this name, since fresh memory costs page faults."""
        last = self._scratch.get(name)
        if last is None or last.numel() < math.prod(shape):
            last = torch.empty_permuted(shape, self._order, dtype=like.dtype, device=like.device)
            self._scratch[name] = last
        if last.shape == shape:
            return last
        return self.as_tile(self.stored(last).view(-1)[: math.prod(shape)], shape)

    def as_tile(self, flat: Tensor, shape: Sequence[int]) -> Tensor:
        return flat.view([shape[axis] for axis in self._order]).movedim((0, 1, 2, 3, 4), self._order)

    def stack(self, name: str, tokens: Tensor, parts: int) -> Tensor:
        """The real view of ``tokens`` and, as a second part, of -j times them."""
        stacked = self.scratch(name, tokens, (parts, *tokens.shape))
        first = stacked[0].copy_(tokens)
        if parts == 2:
            torch.mul(first, _MINUS_J, out=stacked[1])
        return torch.view_as_real(stacked).flatten(4)

    def product(self, tile: Tensor, matrices: Tensor) -> Tensor:
        """``tile @ matrices``, for each head's matrix in (batch * head, inner, column)."""
        parts, batch, heads, rows, inner = tile.shape
        groups, _, columns = matrices.shape
        if not self._onednn:
            flat = torch.bmm(self._by_head(tile), matrices)
            return flat.view(batch, heads, parts, rows, columns).permute(2, 0, 1, 3, 4)
        left = self.stored(tile).reshape(parts * rows, groups * inner)
        flat = onednn_product(left, matrices[0]) if groups == 1 else _grouped_product(left, matrices)
        return flat.view(parts, rows, batch, heads, columns).permute(0, 2, 3, 1, 4)

    def add_transposed_product(self, total: Tensor | None, tile: Tensor, stacked: Tensor) -> Tensor:
        """``total + tile^T @ stacked``, summed over parts and queries, as (batch * head, key, column)."""
        left, right = self._by_head(tile), self._by_head(stacked)
        if self._onednn and len(left) == 1:
            term = onednn_product(right.mT.contiguous()[0], left[0]).T[None]
        else:
            term = torch.bmm(left.mT, right)
        if total is None:
            return term
        total[:, : term.shape[1]].add_(term)
        return total

    def _by_head(self, tile: Tensor) -> Tensor:
        parts, batch, heads, rows, columns = tile.shape
        return tile.permute(1, 2, 0, 3, 4).reshape(batch * heads, parts * rows, columns)


def unstack(stacked: Tensor, out: Tensor) -> None:
    """Write the first part plus j times the second, each read as complex."""
    parts = torch.view_as_complex(stacked.unflatten(4, (-1, 2)))
    if len(parts) == 1:
        out.copy_(parts[0])
    else:
        torch.add(parts[0], parts[1], alpha=1j, out=out)


def real_matrices(tokens: Tensor, factor: float) -> Tensor:
    """``factor`` times (batch, head, token, width), as real (batch * head, token, 2 width)."""
    parts = torch.view_as_real(tokens)
    parts = parts.contiguous() if factor == 1 else torch.mul(parts, factor, out=parts.new_empty(parts.shape))
    return parts.view(-1, tokens.shape[2], 2 * tokens.shape[3])


def _grouped_product(left: Tensor, matrices: Tensor) -> Tensor:
    """(row, group * inner) by (group, inner, column), as a grouped 1x1 convolution."""
    groups, inner, _ = matrices.shape
    image, weight = left.view(1, len(left), 1, -1).permute(0, 3, 1, 2), matrices.mT.reshape(-1, inner, 1, 1)
    output = torch.mkldnn_convolution(image, weight, None, (0, 0), (1, 1), (1, 1), groups)
    return output.permute(0, 2, 3, 1).contiguous()


def _even_slices(count: int, most: int, multiple: int = 1) -> list[slice]:
    pieces = -(-count // most)
    step = -(-count // (pieces * multiple)) * multiple
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
