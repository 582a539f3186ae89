"""complexPyTorch 0.4. Its layers round to complex64, so ours take only that."""

from typing import Any

import torch
from torch import Tensor

from complextorch_fast import nn
from complextorch_fast.interop.libraries import shared
from complextorch_fast.interop.rule import Rule, is_single_precision
from complextorch_fast.nn import functional as F
from complextorch_fast.nn.normalization.state import count_batch, next_momentum

_ROOT = "complexPyTorch.complexLayers"


def _batch_norm(layer: Any, input: Tensor, crelu: bool = False) -> Tensor:
    tracked = layer.training and layer.track_running_stats
    output, mean, var = shared.batch_norm(layer, input, layer.running_covar, crelu, False, tracked)
    if mean is not None and var is not None:
        momentum = next_momentum(layer)
        layer.running_mean.lerp_(mean, momentum)
        # Its 1-D layer leaves a graph on this buffer, which must not grow further.
        layer.running_covar.detach().lerp_(torch.stack([var[0, 0], var[1, 1], var[0, 1]], 1), momentum)
        count_batch(layer)
    return output


def _batch_norm_rule(ours: type, rank: int) -> Rule:
    """On input of another rank, it averages over other axes than ours."""

    def takes(layer: Any, input: Tensor) -> bool:
        is_ordinary = input.dim() == rank and is_single_precision(layer, input)
        return is_ordinary and shared.has_a_batch(layer, input, layer.running_covar)

    return Rule(ours, _batch_norm, takes, state=shared.has_complex_weight)


def _product(kind: str, stem: str) -> Rule:
    return shared.split_product(kind, f"{stem}_r", f"{stem}_i", takes=is_single_precision)


def _max_pool(layer: Any, input: Tensor) -> Any:
    window = layer.kernel_size, layer.stride, layer.padding, layer.dilation
    return F.mag_max_pool2d(input, *window, layer.ceil_mode)  # It ignores ``return_indices``.


_BY_NAME = {
    "ComplexLinear": _product("Linear", "fc"),
    "ComplexConv2d": _product("Conv2d", "conv"),
    "ComplexConvTranspose2d": _product("ConvTranspose2d", "conv_tran"),
    "ComplexBatchNorm1d": _batch_norm_rule(nn.BatchNorm1d, 2),
    "ComplexBatchNorm2d": _batch_norm_rule(nn.BatchNorm2d, 4),
    "NaiveComplexBatchNorm1d": shared.naive_batch_norm(1, is_single_precision),
    "NaiveComplexBatchNorm2d": shared.naive_batch_norm(2, is_single_precision),
    "ComplexReLU": Rule(nn.CReLU, lambda layer, input: F.crelu(input), is_single_precision, fresh=True),
    "ComplexMaxPool2d": Rule(None, _max_pool, is_single_precision),
}
RULES = {f"{_ROOT}.{name}": rule for name, rule in _BY_NAME.items()}

OTHER_FUNCTIONS = {
    f"{_ROOT}.ComplexDropout": "it divides by 1 - p twice",
    f"{_ROOT}.ComplexDropout2d": "it divides by 1 - p twice",
    f"{_ROOT}.ComplexAvgPool2d": "it raises on every input",
}
