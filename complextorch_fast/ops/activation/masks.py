"""The functionals of the masks, and the product that applies one."""

import torch
from torch import Tensor

from complextorch_fast.ops.activation.functional import apply
from complextorch_fast.ops.activation.op import activation, modulus
from complextorch_fast.ops.shortcuts import is_tiny, tame_divisor
from complextorch_fast.runtime.checks import require_complex
from complextorch_fast.runtime.layout import is_channels_last
from complextorch_fast.runtime.operator import may_be_skipped
from complextorch_fast.runtime.views import as_real, by_parts

# Up to this many elements, the temporaries of plain torch ops cost less than the template's calls.
LARGEST_PLAIN_PRODUCT = 2**17
LARGEST_PLAIN_STRETCH = 2**15


def ratio_mask(input: Tensor) -> Tensor:
    """``sigmoid(r) z / r``, and 0 where z is."""
    return apply("ratio_mask", input)


def mag_min_max_norm(input: Tensor, dim: int | None = None) -> Tensor:
    """``(r - min r) / (max r - min r) z / r`` along ``dim``, or over the whole tensor.

    It is 0 where all moduli are equal. Of several equal extremes, one takes that extreme's gradient.
    """
    require_complex("input", input)
    if dim is not None:
        if not isinstance(dim, int):
            raise TypeError(f"dim must be an int or None, but got {dim!r}")
        if not -(axes := input.dim() or 1) <= dim < axes:
            raise IndexError(f"dim must be from {-axes} to {axes - 1}, but got {dim}")
    if input.numel() <= 1:
        return input * 0
    if is_tiny(input, LARGEST_PLAIN_STRETCH) and (divisor := tame_divisor(r := input.abs())) is not None:
        lines, axis = (r.flatten(), 0) if dim is None else (r, dim)
        low, high = lines.min(axis, keepdim=True).values, lines.max(axis, keepdim=True).values
        return input * ((r - low) / _nonzero(high - low) / divisor)
    low, high = _extremes(input, dim)
    return activation(input, torch.stack([low, _nonzero(high - low)]), "stretch", ())


def _nonzero(span: Tensor) -> Tensor:
    """A span of 0 becomes so large that the value is 0 and the gradient underflows."""
    return torch.threshold(span, 0, torch.inf)


def _extremes(input: Tensor, dim: int | None) -> tuple[Tensor, Tensor]:
    """The least and greatest moduli, taken again from their elements so that no modulus is saved."""
    lines, axis = input, dim or 0
    if dim is None:
        lines = (input.movedim(1, -1) if is_channels_last(input) else input).flatten()
    r = modulus(by_parts(torch.detach, lines))
    places = torch.cat([r.min(axis, keepdim=True).indices, r.max(axis, keepdim=True).indices], axis)
    low, high = modulus(by_parts(torch.gather, lines, axis, places)).split(1, axis)
    return (low.view((1,) * input.dim()), high.view((1,) * input.dim())) if dim is None else (low, high)


def apply_mask(input: Tensor, mask: Tensor) -> Tensor:
    """``input * mask``, for a real or complex mask of the input's rank, with one pass for both gradients."""
    if mask.shape == input.shape or (may_be_skipped() and input.numel() <= LARGEST_PLAIN_PRODUCT):
        return input * mask
    return activation(input, as_real(mask.to(input.dtype)).movedim(-1, 0), "scale", ())
