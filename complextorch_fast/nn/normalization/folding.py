"""A convolution and the eval-mode batch norm after it, as one layer for inference."""

import copy
import itertools
from typing import Any

from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.activation import CReLU
from complextorch_fast.nn.conv import Conv1d, Conv2d, Conv3d
from complextorch_fast.nn.module import Module
from complextorch_fast.nn.normalization.batch import BatchNorm, BatchNormCReLU
from complextorch_fast.ops.conv.functional import pad
from complextorch_fast.ops.norm.folding import folded
from complextorch_fast.runtime.checks import require, require_tensor

Conv = Conv1d | Conv2d | Conv3d


class FoldedConv(Module):
    """``norm(conv(input))`` as one convolution, whose taps are real 2x2 matrices.

    ``weight`` is (out, in / groups, *kernel, 2, 2), ending in [out part, in part], and ``bias`` is complex.
    """

    _holds_kernels = False

    def __init__(self, conv: Conv, norm: BatchNorm) -> None:
        super().__init__()
        if (reason := _obstacle(conv, norm)) is not None:
            raise ValueError(f"cannot fold {type(norm).__name__} into {type(conv).__name__}: {reason}")
        statistics: Any = norm.running_mean, norm.running_var
        shape, dtype = (2, conv.out_channels), conv.weight.dtype.to_real()
        require(
            "the norm's running_mean", norm.running_mean, shape=shape, dtype=dtype, device=conv.weight.device
        )
        weight, bias = folded(conv.weight, conv.bias, statistics[0], statistics[1], norm.weight, norm.bias)
        self.weight = nn.Parameter(weight, requires_grad=False)
        self.bias = nn.Parameter(bias, requires_grad=False)
        self.activation = CReLU() if isinstance(norm, BatchNormCReLU) else nn.Identity()
        self.stride, self.dilation, self.groups = conv.stride, conv.dilation, conv.groups
        self.padding_mode = conv.padding_mode
        amounts = conv._reversed_padding_repeated_twice
        self.padding = list(zip(amounts[-2::-2], amounts[::-2], strict=True))
        self.eval()

    def forward(self, input: Tensor) -> Tensor:
        require_tensor("input", input)
        if self.padding_mode == "zeros":  # Only "same" with an even span pads one side more than the other.
            padding = [before for before, _ in self.padding]
            input = pad(input, [(0, after - before) for before, after in self.padding])
        else:
            input, padding = pad(input, self.padding, self.padding_mode), [0]
        return self.activation(
            F.widely_linear_conv(
                input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
            )
        )

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not keep_vars and prefix + "weight" in destination:  # safetensors takes no other layout.
            destination[prefix + "weight"] = destination[prefix + "weight"].contiguous()

    def extra_repr(self) -> str:
        out_channels, per_group, *kernel, _, _ = self.weight.shape
        return f"{per_group * self.groups}, {out_channels}, kernel_size={tuple(kernel)}, stride={self.stride}"


def fold_batch_norms(model: nn.Module) -> nn.Module:
    """A copy of an eval-mode model with each convolution and batch norm in a ``Sequential`` folded."""
    if model.training:
        raise ValueError("folding freezes the running statistics, so call model.eval() first")
    model = copy.deepcopy(model)
    for module in list(model.modules()):
        if isinstance(module, nn.Sequential) and (
            type(module).forward is nn.Sequential.forward or hasattr(module, "_calls_layers_in_order")
        ):
            for index, (conv, norm) in enumerate(itertools.pairwise(list(module))):
                if _obstacle(conv, norm) is None:
                    module[index], module[index + 1] = FoldedConv(conv, norm), nn.Identity().eval()  # type: ignore[arg-type]
    return model


def _obstacle(conv: nn.Module, norm: nn.Module) -> str | None:
    if not isinstance(conv, Conv) or type(conv).forward is not Conv1d.forward:
        return "the first must be a plain Conv1d, Conv2d or Conv3d"
    if not isinstance(norm, BatchNorm) or type(norm).forward not in (
        BatchNorm.forward,
        BatchNormCReLU.forward,
    ):
        return "the second must be a plain whitening batch norm"
    if norm.training:
        return "the norm is in training mode"
    if norm.running_var is None:
        return "the norm has no running statistics"
    if any(layer._forward_hooks or layer._forward_pre_hooks for layer in (conv, norm)):
        return "a forward hook would be lost"
    return None
