"""Dropout: a product with a random real mask, on torch's own generator and autograd."""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.runtime.checks import require_complex
from complextorch_fast.runtime.layout import is_channels_last
from complextorch_fast.runtime.precision import real_dtype
from complextorch_fast.runtime.views import as_real


def dropout(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False, shared_mask: bool = False
) -> Tensor:
    """Zero each part with probability ``p``, and divide the rest by ``1 - p``.

    With ``shared_mask`` the two parts of an element are dropped together, which keeps its phase.
    """
    if not _is_active(input, p, training):
        return input
    if is_channels_last(input):  # In memory order, no gradient of a real view is copied.
        output = _dropout(input.movedim(1, -1), p, inplace, shared_mask)
        return input if inplace else output.movedim(-1, 1)
    return _dropout(input, p, inplace, shared_mask)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero whole channels of (N, C, L) or (C, L)."""
    return _drop_channels(input, p, training, inplace, {2: 1, 3: 2})


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero whole channels of (N, C, H, W). As in torch, three axes are (N, C, L)."""
    return _drop_channels(input, p, training, inplace, {3: 2, 4: 2})


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero whole channels of (N, C, D, H, W) or (C, D, H, W)."""
    return _drop_channels(input, p, training, inplace, {4: 1, 5: 2})


def require_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"p must be from 0 to 1, but got {p}")


def _is_active(input: Tensor, p: float, training: bool) -> bool:
    require_complex("input", input)
    require_probability(p)
    return training and p > 0


def _dropout(input: Tensor, p: float, inplace: bool, shared_mask: bool) -> Tensor:
    if shared_mask:
        return _masked(input, input.shape, p, inplace)
    pairs = as_real(input)
    # A GPU draws and applies a mask in one kernel.
    pairs = pairs * _mask(input, pairs.shape, p) if input.is_cpu else torch.dropout(pairs, p, True)
    output = torch.view_as_complex(pairs)
    return input.copy_(output) if inplace else output


def _drop_channels(
    input: Tensor, p: float, training: bool, inplace: bool, leading_axes: dict[int, int]
) -> Tensor:
    """``leading_axes`` gives, for each allowed number of axes, how many are batch and channels."""
    active = _is_active(input, p, training)
    if (leading := leading_axes.get(input.dim())) is None:
        allowed = " or ".join(map(str, leading_axes))
        raise RuntimeError(f"input must have {allowed} dimensions, but has shape {tuple(input.shape)}")
    if not active:
        return input
    return _masked(input, (*input.shape[:leading], *(1,) * (input.dim() - leading)), p, inplace)


def _masked(input: Tensor, shape: Sequence[int], p: float, inplace: bool) -> Tensor:
    mask = _mask(input, shape, p)
    return input.mul_(mask) if inplace else input * mask


def _mask(like: Tensor, shape: Sequence[int], p: float) -> Tensor:
    # On the CPU, uniform numbers are drawn five times as fast as Bernoulli ones.
    kept = torch.rand(shape, dtype=torch.float32, device=like.device).ge_(p).to(real_dtype(like))
    return kept.mul_(1 / (1 - p)) if p < 1 else kept
