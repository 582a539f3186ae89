"""Checking, converting and joining masks. Here a boolean one is True where a key takes part."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.runtime.checks import require_device, require_tensor


def require_mask(name: str, mask: Tensor, device: torch.device) -> None:
    require_tensor(name, mask)
    if not (mask.dtype == torch.bool or mask.is_floating_point()):
        raise RuntimeError(f"{name} must be boolean or real floating point, but got {mask.dtype}")
    require_device(name, mask, device)


def require_broadcast(name: str, mask: Tensor, shape: Sequence[int]) -> None:
    sizes = zip(reversed(mask.shape), reversed(shape), strict=False)
    if mask.dim() > len(shape) or any(size != 1 and size != full for size, full in sizes):
        raise RuntimeError(f"{name} must broadcast to {tuple(shape)}, but got {tuple(mask.shape)}")


def compact(mask: Tensor) -> Tensor:
    """Undo ``expand``, which a conversion would otherwise fill in."""
    if mask.requires_grad or 0 not in mask.stride():
        return mask
    return mask[tuple(slice(None) if stride else slice(1) for stride in mask.stride())]


def joined(first: Tensor | None, second: Tensor) -> Tensor:
    """A mask that hides what either does."""
    if first is None:
        return second
    if first.dtype == torch.bool:
        return first & second if second.dtype == torch.bool else second.where(first, -math.inf)
    return first.where(second, -math.inf) if second.dtype == torch.bool else first + second


def with_causal(mask: Tensor | None, queries: int, keys: int, device: torch.device, first: int = 0) -> Tensor:
    """``mask``, with query i, counted from ``first``, also kept from the keys after i."""
    return joined(mask, torch.ones(queries, keys, dtype=torch.bool, device=device).tril(first))


def inverted(name: str, mask: Tensor, device: torch.device) -> Tensor:
    """From the convention of torch's modules, where True hides a key."""
    require_mask(name, mask, device)
    return ~compact(mask) if mask.dtype == torch.bool else mask


def with_padding(mask: Tensor | None, padding: Tensor | None, query: Tensor, key: Tensor) -> Tensor | None:
    """Join to ``mask`` a (batch, S) or (S,) one that is True at padding. The batch is the first axis."""
    if padding is None:
        return mask
    require_tensor("query", query)
    require_tensor("key", key)
    visible = inverted("key_padding_mask", padding, query.device)
    rank = max(query.dim(), key.dim(), 2)
    queries, keys = ((1,) * (rank - each.dim()) + tuple(each.shape) for each in (query, key))
    leading = [other if size == 1 else size for size, other in zip(queries[:-2], keys[:-2], strict=True)]
    wanted = (*leading[:1], keys[-2])
    if tuple(padding.shape) not in (wanted, wanted[-1:]):
        raise RuntimeError(f"key_padding_mask must have shape {wanted}, but got {tuple(padding.shape)}")
    if padding.dim() == 2:
        visible = visible[(slice(None), *(None,) * (rank - 2))]
    if mask is None:
        return visible
    require_mask("attn_mask", mask, query.device)
    require_broadcast("attn_mask", mask, (*leading, queries[-2], keys[-2]))
    return joined(compact(mask), visible)
