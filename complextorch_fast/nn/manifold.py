"""Layers built on the weighted Fréchet mean (wFM), which follows any scaling and rotation of its input."""

import torch
from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.module import Module
from complextorch_fast.ops.manifold.functional import Size
from complextorch_fast.runtime.checks import per_axis

__all__ = ["wFMConv1d", "wFMConv2d", "wFMDistanceLinear", "wFMReLU"]


class _wFMLayer(Module):
    _version = 2  # It tells our state dicts from complextorch's, some of which have the same keys.

    def reset_parameters(self) -> None:
        for name, parameter in self.named_parameters(recurse=False):
            (nn.init.zeros_ if name == "bias" else nn.init.uniform_)(parameter)


class _wFMConv(_wFMLayer):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        weight_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if not 0 <= weight_dropout < 1:
            raise ValueError(f"weight_dropout must be at least 0 and below 1, but got {weight_dropout}")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_axis("kernel_size", kernel_size, self._rank)
        self.stride = per_axis("stride", stride, self._rank)
        self.padding = per_axis("padding", padding, self._rank)
        self.weight_dropout = weight_dropout
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels, *self.kernel_size))
        self.reset_parameters()

    def _kept_weight(self) -> Tensor:
        return nn.functional.dropout(self.weight, self.weight_dropout, self.training)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}, "
            f"padding={self.padding}, weight_dropout={self.weight_dropout}"
        )


class wFMConv1d(_wFMConv):
    """``exp(sum w ln r)`` in the direction of ``sum w z / r``, over each window, so ``f(s z) = s f(z)``.

    ``w`` is ``weight^2``, scaled to sum to 1 over the window's elements that are neither zero nor padding.
    """

    _rank = 1

    def forward(self, input: Tensor) -> Tensor:
        return F.wfm_conv1d(input, self._kept_weight(), self.stride, self.padding)


class wFMConv2d(_wFMConv):
    """:class:`wFMConv1d` over the last two axes."""

    _rank = 2

    def forward(self, input: Tensor) -> Tensor:
        return F.wfm_conv2d(input, self._kept_weight(), self.stride, self.padding)


class wFMReLU(_wFMLayer):
    """``max(r, |m|) (cos t + j relu(sin t)) m / |m|``, so ``f(s z) = s f(z)``.

    ``m`` is the wFM over the channels at each position, and ``t = arg(z / m)``. ``eps`` has no effect.
    """

    def __init__(self, num_channels: int, eps: float = 1e-6) -> None:
        super().__init__()
        self.num_channels = num_channels
        self.weight_phase = nn.Parameter(torch.empty(num_channels))
        self.weight_mag = nn.Parameter(torch.empty(num_channels))
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.wfm_relu(input, self.weight_mag, self.weight_phase)

    def extra_repr(self) -> str:
        return f"num_channels={self.num_channels}"


class wFMDistanceLinear(_wFMLayer):
    """``a0^2 |arg(z / m)| + a1^2 |ln |z / m||``: real features in the input's shape, with ``f(s z) = f(z)``.

    ``a`` is ``combine_weight``, and ``m`` the wFM of the sample times ``exp(bias[1] + j bias[0])``. ``eps``
    has no effect.
    """

    def __init__(self, input_dim: int, eps: float = 1e-6) -> None:
        super().__init__()
        self.input_dim = input_dim
        self.weights = nn.Parameter(torch.empty(input_dim))
        self.combine_weight = nn.Parameter(torch.empty(2))
        self.bias = nn.Parameter(torch.empty(2))
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.wfm_distance(input, self.weights, self.combine_weight, self.bias)

    def extra_repr(self) -> str:
        return f"input_dim={self.input_dim}"
