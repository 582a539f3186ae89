"""Argument checks that all ops share. They raise ``RuntimeError``, as torch's own ops do."""

from collections.abc import Sequence

import torch
from torch import Tensor

COMPLEX_DTYPES = (torch.complex64, torch.complex128)


def require_tensor(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, but got {type(tensor).__name__}")


def require_complex(name: str, tensor: Tensor) -> None:
    require_tensor(name, tensor)
    if tensor.dtype not in COMPLEX_DTYPES:
        raise RuntimeError(f"{name} must be complex64 or complex128, but got {tensor.dtype}")


def require(
    name: str, tensor: Tensor | None, *, shape: Sequence[int], dtype: torch.dtype, device: torch.device
) -> None:
    """Check a parameter or buffer, if it is given, against what the input calls for."""
    if tensor is None:
        return
    if tensor.shape != tuple(shape):
        raise RuntimeError(f"{name} must have shape {tuple(shape)}, but got {tuple(tensor.shape)}")
    if tensor.dtype != dtype:
        raise RuntimeError(f"{name} must be {dtype} to match the input, but got {tensor.dtype}")
    require_device(name, tensor, device)


def require_device(name: str, tensor: Tensor, device: torch.device) -> None:
    if tensor.device != device:
        raise RuntimeError(f"{name} is on {tensor.device}, but the input is on {device}")


def per_axis(name: str, value: int | Sequence[int], rank: int) -> tuple[int, ...]:
    """One value for each of ``rank`` spatial axes, from a number or a sequence."""
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    if len(values) not in (1, rank):
        raise RuntimeError(f"{name} must be one number or {rank}, but got {value}")
    return values * (rank // len(values))
