"""Pooling layers."""

from typing import Any

from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.ops.pool.op import OutputSize

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "MagMaxPool1d",
    "MagMaxPool2d",
    "MagMaxPool3d",
]


class _AdaptiveAvgPool(nn.Module):
    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Output ``i`` of ``n`` is ``mean(z[floor(i L / n) : ceil((i + 1) L / n)])``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """:class:`AdaptiveAvgPool1d` along each of the last two axes. A size of None keeps its axis."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """:class:`AdaptiveAvgPool1d` along each of the last three axes. A size of None keeps its axis."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool3d(input, self.output_size)


class AvgPool1d(nn.AvgPool1d):
    """The mean of each window, with the arguments of ``torch.nn.AvgPool1d``."""

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return F.avg_pool1d(input, *window, self.ceil_mode, self.count_include_pad)


class AvgPool2d(nn.AvgPool2d):
    """:class:`AvgPool1d` over the last two axes."""

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return F.avg_pool2d(input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class AvgPool3d(nn.AvgPool3d):
    """:class:`AvgPool1d` over the last three axes."""

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return F.avg_pool3d(input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class MagMaxPool1d(nn.MaxPool1d):
    """The element of largest modulus in each window, with the arguments of ``torch.nn.MaxPool1d``."""

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return F.mag_max_pool1d(input, *window, self.ceil_mode, self.return_indices)


class MagMaxPool2d(nn.MaxPool2d):
    """:class:`MagMaxPool1d` over the last two axes."""

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return F.mag_max_pool2d(input, *window, self.ceil_mode, self.return_indices)


class MagMaxPool3d(nn.MaxPool3d):
    """:class:`MagMaxPool1d` over the last three axes."""

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return F.mag_max_pool3d(input, *window, self.ceil_mode, self.return_indices)
