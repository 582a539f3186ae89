"""Real convolutions on cuDNN or oneDNN, and the views that hand them complex tensors."""

import torch
from torch import Tensor

from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.runtime import layout


def real_channels(tensor: Tensor) -> Tensor:
    """(N, C, *spatial) complex as channels-last (N, 2C, *spatial) real: a view if it is channels-last."""
    return torch.view_as_real(tensor.movedim(1, -1).contiguous()).flatten(-2).movedim(-1, 1)


def complex_channels(tensor: Tensor) -> Tensor:
    pairs = _widened(tensor).movedim(1, -1).contiguous()
    return torch.view_as_complex(pairs.view(*pairs.shape[:-1], pairs.shape[-1] // 2, 2)).movedim(-1, 1)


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
    return _widened(_backward(y, x, weight, g, (False, True, False))[1])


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


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.element_size() < 4 else tensor
