"""The base of every layer that holds parameters or buffers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class Module(nn.Module):
    """A module whose casts change precision only: complex state stays complex, and real state real.

    ``.double()`` and ``.to(torch.complex128)`` both give double precision. State never goes below single
    precision; 16-bit arithmetic comes from ``torch.autocast``.
    """

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        if recurse:
            for child in self.children():
                child._apply(fn)
        return super()._apply(lambda tensor: _cast_keeping_kind(fn, tensor), recurse=False)


def _cast_keeping_kind(cast: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return cast(tensor)
    # torch hands over only a closure, so empty tensors find out what it does.
    single, double = (
        cast(torch.empty(0, dtype=dtype, device=tensor.device)) for dtype in (torch.float32, torch.float64)
    )
    if single.dtype != double.dtype:  # A move, which leaves each dtype as it is.
        return cast(tensor)
    precision = torch.promote_types(single.dtype.to_real(), torch.float32)
    dtype = precision.to_complex() if tensor.is_complex() else precision
    return cast(tensor) if single.dtype == dtype else tensor.to(single.device, dtype)


def complex_dtype(dtype: torch.dtype | None) -> torch.dtype:
    """The dtype of a layer's complex parameters, from its ``dtype`` argument."""
    if dtype in (None, torch.complex64, torch.float32):
        return torch.complex64
    if dtype in (torch.complex128, torch.float64):
        return torch.complex128
    raise ValueError(
        f"dtype must be complex64 or complex128, but got {dtype}; use torch.autocast for 16 bits"
    )
