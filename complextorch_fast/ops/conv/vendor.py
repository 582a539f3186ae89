"""Real convolutions on cuDNN or oneDNN, and the views that hand them complex tensors."""

import math

import torch
from torch import Tensor

from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.forms import widened
from complextorch_fast.runtime import layout


def real_channels(tensor: Tensor) -> Tensor:
    """(N, C, *spatial) complex as channels-last (N, 2C, *spatial) real: a view if it is channels-last."""
    return torch.view_as_real(_channels_innermost(tensor)).flatten(-2).movedim(-1, 1)


def _channels_innermost(tensor: Tensor) -> Tensor:
    batch, channels = tensor.shape[:2]
    moved, positions = tensor.movedim(1, -1), math.prod(tensor.shape[2:])
    # Rows of such a length fall into the same cache sets, which slows a direct transposition threefold.
    if tensor.is_cpu and channels >= 32 and positions % 128 == 0 and tensor.is_contiguous():
        blocks = tensor.view(batch, channels, positions // 16, 16).transpose(1, 2).contiguous()
        return blocks.mT.contiguous().view(moved.shape)
    return moved.contiguous()


def complex_channels(tensor: Tensor) -> Tensor:
    pairs = widened(tensor).movedim(1, -1).contiguous()
    return torch.view_as_complex(pairs.view(*pairs.shape[:-1], pairs.shape[-1] // 2, 2)).movedim(-1, 1)


def is_too_deep_for_channels_last(g: Geometry, last: bool) -> bool:
    """Whether oneDNN's channels-last kernels would round much more than torch's own complex op does.

    They add all channels in one chain, and the others 16 at a time. torch uses them only for channels-last
    input in 2-D and 3-D.
    """
    return max(g.x_width, g.y_width) > 160 and g.taps > 1 and (g.rank == 1 or not last)


def is_slow_on_one_sample(g: Geometry, parts: int) -> bool:
    """torch keeps one small sample from oneDNN, and in 3-D it leaves the width out of that size."""
    is_small = parts * g.x_channels * math.prod(g.x_size[:2]) <= 20480
    return g.groups == 1 and g.rank > 1 and min(g.kernel[-2:]) <= 3 and is_small


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, g: Geometry) -> Tensor:
    if _skips_points(g):
        return convolve(x[_used_points(g)], weight, bias, _unstrided(g))
    return torch.convolution(x, weight, bias, g.stride, g.padding, g.dilation, False, (0,) * g.rank, g.groups)


def convolve_transposed(y: Tensor, weight: Tensor, bias: Tensor | None, g: Geometry) -> Tensor:
    x = layout.empty(y, (len(y), weight.shape[1] * g.groups, *g.x_size), layout.is_channels_last(y))
    if _skips_points(g):
        x.zero_()[_used_points(g)] = convolve_transposed(y, weight, None, _unstrided(g))
    else:
        # As a gradient, not as ``conv_transpose``, for which oneDNN has fewer fast kernels.
        x = _backward(y, x, weight, g, (True, False, False))[0]
    if bias is not None:
        x.movedim(1, -1).add_(bias)
    return x


def correlate(x: Tensor, y: Tensor, g: Geometry) -> Tensor:
    """The weight's gradient, in at least single precision."""
    if _skips_points(g):
        return correlate(x[_used_points(g)], y, _unstrided(g))
    weight = layout.empty(x, (y.shape[1], x.shape[1] // g.groups, *g.kernel), layout.is_channels_last(x))
    return widened(_backward(y, x, weight, g, (False, True, False))[1])


def _backward(y: Tensor, x: Tensor, weight: Tensor, g: Geometry, wanted: tuple[bool, ...]) -> list[Tensor]:
    sizes = (g.stride, g.padding, g.dilation, False, (0,) * g.rank, g.groups)
    return torch.ops.aten.convolution_backward.default(y, x, weight, None, *sizes, wanted)


def _skips_points(g: Geometry) -> bool:
    """oneDNN's strided 1x1 kernels write past their buffers on narrow channels-last tensors."""
    return max(g.kernel) == 1 and max(g.stride) > 1 and not any(g.padding)


def _used_points(g: Geometry) -> tuple[slice, ...]:
    return slice(None), slice(None), *(slice(None, None, stride) for stride in g.stride)


def _unstrided(g: Geometry) -> Geometry:
    return g._replace(x_size=g.y_size, stride=(1,) * g.rank)
