"""Channel attention: the input times a mask that is computed from it.

On the pooled values a convolution is a small matrix product, and much quicker when it is called as one.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.activation import CReLU
from complextorch_fast.nn.conv import Conv1d, Conv2d, Conv3d
from complextorch_fast.nn.masking import ComplexRatioMask
from complextorch_fast.nn.module import Module
from complextorch_fast.ops.activation.masks import apply_mask
from complextorch_fast.runtime.checks import require_complex
from complextorch_fast.runtime.modes import takes_formulas

__all__ = [
    "EfficientChannelAttention1d",
    "EfficientChannelAttention2d",
    "EfficientChannelAttention3d",
    "MaskedChannelAttention1d",
    "MaskedChannelAttention2d",
    "MaskedChannelAttention3d",
]

MakesLayer = Callable[[], nn.Module]


def _over_channels(make: MakesLayer) -> nn.Module:
    """A layer that has a ``dim`` runs over the channels, where its default could span the batch."""
    layer: Any = make()
    if hasattr(layer, "dim"):
        layer.dim = 1
    return layer


class _ChannelAttention(Module):
    _rank: ClassVar[int]

    def __init__(self, channels: int, MaskingClass: MakesLayer) -> None:
        super().__init__()
        if channels < 1:
            raise ValueError(f"channels must be positive, but got {channels}")
        self.channels = channels
        self.mask = _over_channels(MaskingClass)

    def forward(self, input: Tensor) -> Tensor:
        require_complex("input", input)
        rank = self._rank
        if input.dim() not in (rank + 1, rank + 2) or input.shape[-rank - 1] != self.channels:
            raise RuntimeError(
                f"input must have {self.channels} channels and then {rank} spatial axes, "
                f"but has shape {tuple(input.shape)}"
            )
        batch = input if input.dim() == rank + 2 else input[None]
        output = apply_mask(batch, self.mask(self._scores(batch)))
        return output if batch is input else output[0]

    def _scores(self, input: Tensor) -> Tensor:
        raise NotImplementedError


def _means(input: Tensor) -> Tensor:
    # The gradient of a sum is a view, where that of a mean fills a tensor of the input's size.
    return input.sum(tuple(range(2, input.dim()))) * (1 / max(math.prod(input.shape[2:]), 1))


def _per_channel(values: Tensor, input: Tensor) -> Tensor:
    return values.reshape(*values.shape[:2], *(1,) * (input.dim() - 2))


class _EfficientChannelAttention(_ChannelAttention):
    def __init__(
        self,
        channels: int,
        MaskingClass: MakesLayer = ComplexRatioMask,
        b: int = 1,
        gamma: int = 2,
        dtype: torch.dtype | None = torch.complex64,
    ) -> None:
        super().__init__(channels, MaskingClass)
        if gamma == 0:
            raise ValueError("gamma must not be 0")
        self.b = b
        self.gamma = gamma
        size = self.kernel_size()
        self.conv = Conv1d(1, 1, size, padding=size // 2, bias=False, dtype=dtype)

    def kernel_size(self) -> int:
        """``floor((log2 C + b) / gamma)``, raised to odd."""
        return int(abs((math.log2(self.channels) + self.b) / self.gamma)) | 1

    def _scores(self, input: Tensor) -> Tensor:
        size = self.conv.kernel_size[0]
        if takes_formulas():  # Neither vmap nor ONNX has the windows' op.
            means = _means(input).reshape(input.shape[0], 1, self.channels)
            return _per_channel(F.conv1d(means, self.conv.weight, padding=size // 2).squeeze(1), input)
        weight = self.conv.weight[0]
        windows = nn.functional.pad(_means(input), (size // 2, size // 2)).unfold(1, size, 1)
        return _per_channel(F.linear(windows, weight), input)


class EfficientChannelAttention1d(_EfficientChannelAttention):
    """``z * mask(conv(mean z))`` for (N, C, L): a mean over L, then a convolution along C."""

    _rank = 1


class EfficientChannelAttention2d(_EfficientChannelAttention):
    """:class:`EfficientChannelAttention1d` for (N, C, H, W)."""

    _rank = 2


class EfficientChannelAttention3d(_EfficientChannelAttention):
    """:class:`EfficientChannelAttention1d` for (N, C, D, H, W)."""

    _rank = 3


class _MaskedChannelAttention(_ChannelAttention):
    def __init__(
        self,
        channels: int,
        reduction_factor: int = 2,
        MaskingClass: MakesLayer = ComplexRatioMask,
        act: MakesLayer = CReLU,
        pool: bool = True,
    ) -> None:
        super().__init__(channels, MaskingClass)
        if reduction_factor < 1 or channels % reduction_factor:
            raise ValueError(
                f"reduction_factor must divide the {channels} channels, but got {reduction_factor}"
            )
        self.reduction_factor = reduction_factor
        self.reduced_channels = channels // reduction_factor
        self.pool = pool
        conv = (Conv1d, Conv2d, Conv3d)[self._rank - 1]
        self.conv_down = conv(channels, self.reduced_channels, 1, bias=False)
        self.act = _over_channels(act)
        self.conv_up = conv(self.reduced_channels, channels, 1, bias=False)

    def _scores(self, input: Tensor) -> Tensor:
        if not self.pool:
            return self.conv_up(self.act(self.conv_down(input)))
        hidden = self.act(_per_channel(F.linear(_means(input), self.conv_down.weight.flatten(1)), input))
        return _per_channel(F.linear(hidden.flatten(1), self.conv_up.weight.flatten(1)), input)

    def extra_repr(self) -> str:
        return f"pool={self.pool}"


class MaskedChannelAttention1d(_MaskedChannelAttention):
    """``z * mask(conv_up(act(conv_down(mean z))))`` for (N, C, L). ``pool=False`` leaves out the mean."""

    _rank = 1


class MaskedChannelAttention2d(_MaskedChannelAttention):
    """:class:`MaskedChannelAttention1d` for (N, C, H, W)."""

    _rank = 2


class MaskedChannelAttention3d(_MaskedChannelAttention):
    """:class:`MaskedChannelAttention1d` for (N, C, D, H, W)."""

    _rank = 3
