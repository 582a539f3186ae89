"""CPU scratch memory that a thread keeps, as faulting in fresh pages takes longer than the arithmetic."""

import math
import threading
from collections.abc import Sequence

import torch
from torch import Tensor

MOST_BYTES_PER_NAME = 2**23


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.by_name: dict[tuple[str, torch.dtype], Tensor] = {}


_buffers = _Buffers()


def borrow(name: str, like: Tensor, shape: Sequence[int]) -> Tensor:
    """An uninitialised contiguous tensor, which is good until this thread next borrows ``name``."""
    size, key = math.prod(shape), (name, like.dtype)
    if not like.is_cpu or size * like.element_size() > MOST_BYTES_PER_NAME:
        return like.new_empty(shape)
    buffer = _buffers.by_name.get(key)
    if buffer is None or buffer.numel() < size:
        with torch.inference_mode(False):  # An inference tensor could not be written in training.
            buffer = _buffers.by_name[key] = torch.empty(size, dtype=like.dtype, device="cpu")
    return buffer[:size].view(shape)
