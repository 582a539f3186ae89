"""Rotary position embedding."""

import functools

import torch
from torch import Tensor

from complextorch_fast.runtime.checks import require_device, require_tensor
from complextorch_fast.runtime.operator import may_be_skipped

LARGEST_KEPT_TABLE = 2**19


def rotary_embedding(input: Tensor, frequencies: Tensor | float = 10000.0, offset: int = 0) -> Tensor:
    """``input[..., n, k] * exp(j * frequencies[k] * (offset + n))``, for real frequencies.

    A number stands for the frequencies ``number^(-k / width)``.
    """
    require_tensor("input", input)
    if input.dim() < 2:
        raise RuntimeError(f"input must have shape (..., length, width), but got {tuple(input.shape)}")
    length, width = input.shape[-2:]
    dtype = torch.promote_types(input.dtype, torch.complex64)
    if isinstance(frequencies, Tensor):
        if frequencies.dim() != 1 or not frequencies.is_floating_point():
            found = f"{frequencies.dtype} of shape {tuple(frequencies.shape)}"
            raise RuntimeError(f"frequencies must be a real vector, but got {found}")
        require_width(input, len(frequencies))
        require_device("frequencies", frequencies, input.device)
    elif not frequencies > 0:
        raise ValueError(f"frequencies must be a tensor or a positive number, but got {frequencies}")
    elif (
        may_be_skipped() and input.is_cpu and length * width <= LARGEST_KEPT_TABLE and isinstance(offset, int)
    ):
        return input * _kept_rotors(frequencies, width, offset, length, dtype)
    else:
        frequencies = schedule(frequencies, width, input.device)
    return input.to(dtype) * _rotors(frequencies, offset, length, dtype)


def require_width(input: Tensor, width: int) -> None:
    require_tensor("input", input)
    if input.dim() < 2 or input.shape[-1] != width:
        raise RuntimeError(f"input must have shape (..., length, {width}), but got {tuple(input.shape)}")


def schedule(base: float, width: int, device: torch.device | str | None) -> Tensor:
    return torch.logspace(0, 1 / max(width, 1) - 1, width, base, dtype=torch.float64, device=device)


def _rotors(frequencies: Tensor, offset: int, length: int, dtype: torch.dtype) -> Tensor:
    # In single precision, the angle at position 100,000 would be off by a hundredth of a radian.
    positions = torch.arange(offset, offset + length, dtype=torch.float64, device=frequencies.device)
    angles = torch.outer(positions, frequencies.double())
    precision = torch.float32 if dtype == torch.complex64 else torch.float64
    return torch.complex(angles.cos().to(precision), angles.sin().to(precision))


@functools.lru_cache(maxsize=8)
def _kept_rotors(base: float, width: int, offset: int, length: int, dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        return _rotors(schedule(base, width, "cpu"), offset, length, dtype)
