"""What every kernel launch needs: the tensor's device made current, its stream, and raw pointers."""

import contextlib

import torch
from torch import Tensor


def on_device_of(tensor: Tensor) -> contextlib.AbstractContextManager[object]:
    """Make the tensor's card current; Triton and the extension both launch on the current one."""
    if tensor.is_cuda and tensor.device.index != torch.cuda.current_device():
        return torch.cuda.device(tensor.device)
    return contextlib.nullcontext()


def stream_of(tensor: Tensor) -> int:
    """The raw handle of torch's current stream on the tensor's card."""
    return torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0


def pointer(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()
