"""A convolution whose taps are any real 2x2 matrices, which a complex one followed by whitening becomes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.conv.formula import by_blocks
from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.conv.vendor import complex_channels, convolve, real_channels
from complextorch_fast.runtime import layout
from complextorch_fast.runtime.checks import per_axis
from complextorch_fast.runtime.modes import takes_formulas
from complextorch_fast.runtime.views import as_complex, as_real, resolved


def widely_linear_conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """``weight`` is real, (out, in / groups, *kernel, 2, 2), and ends in [out part, in part]."""
    rank = weight.dim() - 4
    if input.dim() == rank + 1:
        return widely_linear_conv(input[None], weight, bias, stride, padding, dilation, groups)[0]
    sizes = [
        per_axis(*each, rank) for each in (("stride", stride), ("padding", padding), ("dilation", dilation))
    ]
    input = input.to(torch.complex128 if weight.dtype == torch.float64 else torch.complex64)
    if takes_formulas():
        real_bias = None if bias is None else as_real(bias)
        return as_complex(
            by_blocks(as_real(input), weight, real_bias, sizes[0], sizes[1], sizes[2], groups).contiguous()
        )
    if rank == 1:
        stride, padding, dilation = ((fill, *size) for fill, size in zip((1, 0, 1), sizes, strict=True))
        input, weight = input.unsqueeze(2), weight.unsqueeze(2)
        return widely_linear_conv(input, weight, bias, stride, padding, dilation, groups).squeeze(2)
    blocks = weight.movedim(-2, 1).movedim(2, -2).flatten(-2).flatten(0, 1).movedim(-1, 1)
    real_bias = None if bias is None else as_real(bias).flatten()
    real_input = real_channels(resolved(input))
    geometry = Geometry(
        input.shape[0], groups, input.shape[1], len(weight), (), (), weight.shape[2:-2], *sizes
    )
    output = convolve(real_input, blocks, real_bias, geometry)
    return layout.dense(complex_channels(output), layout.is_channels_last(input))
