"""Rotary position embedding."""

import torch
from torch import Tensor

from complextorch_fast.runtime.checks import require_device, require_tensor
from complextorch_fast.runtime.precision import as_dtype


def rotary_embedding(input: Tensor, frequencies: Tensor, offset: int = 0) -> Tensor:
    """``input[..., n, k] * exp(j * frequencies[k] * (offset + n))``, for real frequencies."""
    require_tensor("input", input)
    require_tensor("frequencies", frequencies)
    if frequencies.dim() != 1 or not frequencies.is_floating_point():
        found = f"{frequencies.dtype} of shape {tuple(frequencies.shape)}"
        raise RuntimeError(f"frequencies must be a real vector, but got {found}")
    if input.dim() < 2 or input.shape[-1] != len(frequencies):
        raise RuntimeError(
            f"input must have shape (..., length, {len(frequencies)}), but got {tuple(input.shape)}"
        )
    require_device("frequencies", frequencies, input.device)
    # In single precision, the angle at position 100,000 would be off by a hundredth of a radian.
    positions = torch.arange(offset, offset + input.shape[-2], dtype=torch.float64, device=input.device)
    angles = torch.outer(positions, frequencies.double())
    dtype = torch.promote_types(input.dtype, torch.complex64)
    precision = torch.float32 if dtype == torch.complex64 else torch.float64
    return as_dtype(input, dtype) * torch.complex(angles.cos().to(precision), angles.sin().to(precision))
