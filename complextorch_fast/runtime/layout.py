"""The two memory layouts of an (N, C, *spatial) tensor, at any rank: contiguous and channels-last."""

from collections.abc import Sequence

import torch
from torch import Tensor


def is_channels_last(tensor: Tensor) -> bool:
    """Whether channels vary fastest, in a dense tensor or a slice of one. Ties count as contiguous."""
    if tensor.dim() < 3 or tensor.is_contiguous():
        return False
    shape, strides, found = tensor.shape, tensor.stride(), False
    for axis in range(2, len(shape)):
        if shape[axis] > 1:
            if not 0 < strides[1] < strides[axis]:
                return False
            found = True
    return found and shape[1] != 1


def channels_last(input: Tensor) -> Tensor:
    """An (N, C, *spatial) tensor of any rank, stored with its channels innermost.

    Layers keep the layout they are given, so convert once, at a model's entry. One channel counts as
    contiguous: in that case convert after the first layer.
    """
    if input.dim() < 2:
        raise ValueError(f"input must have shape (N, C, *spatial), but got {tuple(input.shape)}")
    return input.movedim(1, -1).contiguous().movedim(-1, 1)


def dense(tensor: Tensor, last: bool) -> Tensor:
    """``tensor`` without gaps or stride-0 axes: channels-last if ``last``, else contiguous."""
    return channels_last(tensor) if last else tensor.contiguous()


def empty(like: Tensor, shape: Sequence[int], last: bool) -> Tensor:
    """An uninitialised tensor of ``like``'s dtype and device: channels-last if ``last``, else contiguous."""
    if not last:
        return like.new_empty(shape)
    order = (0, *range(2, len(shape)), 1)
    return torch.empty_permuted(shape, order, dtype=like.dtype, device=like.device)
