"""The softmax functional: it checks its arguments and picks the op."""

from typing import Literal, get_args

import torch
from torch import Tensor

from complextorch_fast.ops.shortcuts import is_tiny, needs_gradient, tame_divisor
from complextorch_fast.ops.softmax.op import OPS
from complextorch_fast.runtime.checks import require_complex, require_device
from complextorch_fast.runtime.paths import record
from complextorch_fast.runtime.precision import real_dtype

Kind = Literal["split", "phase", "magnitude"]
LARGEST_PLAIN = 2**12


def softmax(input: Tensor, dim: int = -1, kind: Kind = "split", mask: Tensor | None = None) -> Tensor:
    """A softmax of ``z = x + jy`` along ``dim``.

    - "split": ``softmax(x) + j softmax(y)``.
    - "phase": ``softmax(|z|) * z / |z|``, and 0 where z is 0.
    - "magnitude": ``softmax(|z|)``, which is real.

    ``mask`` broadcasts to the input and acts on the real logits: x and y, or ``|z|``. A boolean one is True
    where an element takes part; a floating-point one is added. A line that is masked throughout gives 0.
    """
    require_complex("input", input)
    if (op := OPS.get(kind)) is None:
        raise ValueError(f"kind must be one of {get_args(Kind)}, but got {kind!r}")
    if not isinstance(dim, int):
        raise TypeError(f"dim must be an int, but got {dim!r}")
    rank = input.dim()
    if not -(axes := rank or 1) <= dim < axes:
        raise IndexError(f"dim must be from {-axes} to {axes - 1}, but got {dim}")
    if mask is not None:
        mask = _checked_mask(mask, input)
    elif (
        kind != "split" and is_tiny(input, LARGEST_PLAIN) and (output := _plain(input, dim, kind)) is not None
    ):
        record("softmax", "torch", None, "the input is small")
        return output
    if rank == 0:
        return op(input.unsqueeze(0), mask, 0).squeeze(0)
    return op(input, mask, dim % rank)


def _plain(input: Tensor, dim: int, kind: Kind) -> Tensor | None:
    """A polar softmax by plain ops; None if they may be wrong for these values, or would save too much."""
    if needs_gradient(input) or not input.is_contiguous() or 1 in input.shape:
        return None
    r = input.abs()
    if kind == "magnitude":
        return r.softmax(dim)
    return None if (divisor := tame_divisor(r)) is None else input * r.softmax(dim).div_(divisor)


def _checked_mask(mask: Tensor, input: Tensor) -> Tensor:
    if not isinstance(mask, Tensor):
        raise TypeError(f"mask must be a tensor, but got {type(mask).__name__}")
    if not (mask.dtype == torch.bool or mask.is_floating_point()):
        raise RuntimeError(f"mask must be boolean or real floating point, but got {mask.dtype}")
    sizes = zip(reversed(mask.shape), reversed(input.shape), strict=False)
    if mask.dim() > input.dim() or any(size != 1 and size != full for size, full in sizes):
        raise RuntimeError(f"mask must broadcast to {tuple(input.shape)}, but got {tuple(mask.shape)}")
    require_device("mask", mask, input.device)
    return mask if mask.dtype == torch.bool else mask.to(real_dtype(input))
