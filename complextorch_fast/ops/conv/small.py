"""Small 1-D and 2-D convolutions on the CPU, where the count of Python calls is what costs.

Three torch ops and their own autograd do the job in under half the time of torch's complex convolution.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.runtime import layout

_MOST_UNFOLDED = 2**17
_MOST_PRODUCTS = 2**22


def suits(input: Tensor, weight: Tensor, rows: int, groups: int) -> bool:
    if not input.is_cpu or input.dim() > 4 or input.numel() == 0 or weight.numel() == 0:
        return False
    products = rows * weight.numel()
    # The weight's gradient is made for each sample, and then summed.
    largest = max(products // weight.shape[0] * groups, (len(input) - 1) * weight.numel())
    return largest <= _MOST_UNFOLDED and products <= _MOST_PRODUCTS


def convolve(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool,
) -> Tensor:
    batch = len(input)
    window: tuple[tuple[int, ...], ...]
    if len(size) == 1:
        window = ((1, weight.shape[2]), (1, *dilation), (0, *padding), (1, *stride))
    else:
        window = (tuple(weight.shape[2:]), tuple(dilation), tuple(padding), tuple(stride))
    matrices = weight.reshape(groups, len(weight) // groups, -1)
    if batch > 1:
        matrices = matrices.expand(batch, -1, -1, -1).flatten(0, 1)
    if transposed:
        columns = torch.bmm(matrices.mT, input.reshape(batch * groups, matrices.shape[1], -1))
        columns = columns.view(batch, -1, columns.shape[2])
        output = torch.nn.functional.fold(columns, (1, *size)[-2:], *window)
    else:
        columns = torch.nn.functional.unfold(input.unsqueeze(2) if len(size) == 1 else input, *window)
        output = torch.bmm(
            matrices, columns.view(batch * groups, -1, columns.shape[2]) if groups > 1 else columns
        )
    output = output.view(batch, -1, *size)
    if bias is not None:
        output = output + bias.view(-1, *[1] * len(size))
    return layout.channels_last(output) if layout.is_channels_last(input) else output
