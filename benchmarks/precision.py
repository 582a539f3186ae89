"""The precision modes. Every side of a case runs under the same switches."""

import contextlib
from collections.abc import Iterator
from typing import Literal

import torch

Precision = Literal["full", "tf32", "bf16"]

# Far above each mode's rounding: an error beyond this is a wrong result, whose time means nothing.
WRONG_ABOVE: dict[Precision, float] = {"full": 1e-4, "tf32": 5e-3, "bf16": 3e-2}


@contextlib.contextmanager
def switches(precision: Precision, device: torch.device) -> Iterator[None]:
    """Set torch's TF32 switches. They are on under "bf16" too, for the complex ops that ignore autocast."""
    before = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    tf32 = precision != "full" and device.type == "cuda"
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    torch.backends.cudnn.allow_tf32 = tf32
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before[0])
        torch.backends.cudnn.allow_tf32 = before[1]


def autocast(precision: Precision, device: torch.device) -> contextlib.AbstractContextManager[object]:
    """The context of a forward pass; a backward pass runs outside it."""
    return torch.autocast(device.type, torch.bfloat16) if precision == "bf16" else contextlib.nullcontext()
