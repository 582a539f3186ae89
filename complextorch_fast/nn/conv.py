"""Convolution layers. torch's own classes hold the state, check the arguments and draw the first weights."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.module import Module, complex_dtype
from complextorch_fast.ops.conv.functional import Size, pad

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Conv(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = torch.complex64,
    ) -> None:
        sizes = (in_channels, out_channels, kernel_size, stride, padding, dilation)
        super().__init__(*sizes, groups, bias, padding_mode, device, complex_dtype(dtype))

    def forward(self: Any, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            amounts = self._reversed_padding_repeated_twice
            input, padding = (
                pad(input, list(zip(amounts[-2::-2], amounts[::-2], strict=True)), self.padding_mode),
                0,
            )
        return self._function(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Conv, nn.Conv1d):
    """``torch.nn.Conv1d`` with complex weights: a cross-correlation, with no conjugate, plus the bias."""

    _function = staticmethod(F.conv1d)


class Conv2d(_Conv, nn.Conv2d):
    """``torch.nn.Conv2d`` with complex weights: a cross-correlation, with no conjugate, plus the bias."""

    _function = staticmethod(F.conv2d)


class Conv3d(_Conv, nn.Conv3d):
    """``torch.nn.Conv3d`` with complex weights: a cross-correlation, with no conjugate, plus the bias."""

    _function = staticmethod(F.conv3d)


class _ConvTranspose(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = torch.complex64,
    ) -> None:
        sizes = (in_channels, out_channels, kernel_size, stride, padding, output_padding)
        super().__init__(*sizes, groups, bias, dilation, padding_mode, device, complex_dtype(dtype))

    def forward(self: Any, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        stride, padding, kernel, dilation = self.stride, self.padding, self.kernel_size, self.dilation
        extra = self._output_padding(input, output_size, stride, padding, kernel, len(kernel), dilation)
        return self._function(input, self.weight, self.bias, stride, padding, extra, self.groups, dilation)


class ConvTranspose1d(_ConvTranspose, nn.ConvTranspose1d):
    """``torch.nn.ConvTranspose1d`` with complex weights, which are not conjugated."""

    _function = staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_ConvTranspose, nn.ConvTranspose2d):
    """``torch.nn.ConvTranspose2d`` with complex weights, which are not conjugated."""

    _function = staticmethod(F.conv_transpose2d)


class ConvTranspose3d(_ConvTranspose, nn.ConvTranspose3d):
    """``torch.nn.ConvTranspose3d`` with complex weights, which are not conjugated."""

    _function = staticmethod(F.conv_transpose3d)
