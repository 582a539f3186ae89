"""The convolution as one real one on twice the channels, in differentiable torch ops on (..., 2) pairs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import paired, times_j


def conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    output_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool,
    *_: object,
) -> Tensor:
    extra = None
    if transposed:
        axes = zip(output_size, input.shape[2:-1], weight.shape[2:-1], stride, padding, dilation, strict=True)
        extra = [size - ((n - 1) * s - 2 * p + d * (k - 1) + 1) for size, n, k, s, p, d in axes]
    return by_blocks(input, paired(weight, times_j(weight)), bias, stride, padding, dilation, groups, extra)


def by_blocks(
    input: Tensor,
    blocks: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    output_padding: Sequence[int] | None = None,
) -> Tensor:
    """``blocks`` ends in [out part, in part]. With ``output_padding``, this is the transposed convolution."""
    # Contiguous, because oneDNN's strided 1x1 kernels write past their buffers on channels-last tensors.
    signal = input.movedim(-1, 2).flatten(1, 2).contiguous()
    weight = blocks.movedim((-2, -1), (1, 3)).flatten(2, 3).flatten(0, 1).contiguous()
    sizes = (stride, padding, dilation, output_padding is not None, output_padding or [0] * len(stride))
    output = torch.convolution(signal, weight, None if bias is None else bias.flatten(), *sizes, groups)
    return output.unflatten(1, (output.shape[1] // 2, 2)).movedim(2, -1)
