"""The softmaxes through csrc/softmax. All tensors but the mask are contiguous."""

import torch
from torch import Tensor

from complextorch_fast.ops.softmax.passes import Pass
from complextorch_fast.runtime.backends import extension
from complextorch_fast.runtime.launch import on_device_of, pointer, stream_of


def run(
    step: Pass, axis: int, result: Tensor, first: Tensor, grad: Tensor | None, mask: Tensor | None
) -> None:
    is_bool = mask is not None and mask.dtype == torch.bool
    strides = () if mask is None else mask.expand(first.shape).stride()
    arguments = (step, first.shape, axis, *map(pointer, (first, grad, result, mask)), is_bool, strides)
    with on_device_of(first):
        launch, stream = extension().softmax, stream_of(first)
        if floats := launch(*arguments, 0, stream):
            workspace = first.new_empty(floats, dtype=torch.float32)
            launch(*arguments, pointer(workspace), stream)
