"""torchcvnn 0.10. Its convolutions and linear layers are torch's own."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from complextorch_fast import nn
from complextorch_fast.interop.libraries import shared
from complextorch_fast.interop.rule import Rule, are_alike, has_rank, stock
from complextorch_fast.nn import foreign
from complextorch_fast.nn import functional as F
from complextorch_fast.runtime.checks import COMPLEX_DTYPES

_ROOT = "torchcvnn.nn.modules"


def _batch_norm(layer: Any, input: Tensor, crelu: bool = False) -> Tensor:
    tracked = layer.training and layer.track_running_stats
    output, mean, var = shared.batch_norm(layer, input, layer.running_var, crelu, True, tracked)
    if mean is not None and var is not None:
        layer.running_mean.lerp_(mean.to(layer.running_mean.dtype), layer.momentum)
        layer.running_var.lerp_(foreign.with_eps(var, -layer.eps).permute(2, 0, 1), layer.momentum)
    return output


def _batch_norm_takes(layer: Any, input: Tensor) -> bool:
    return layer.affine and layer.momentum is not None and shared.has_a_batch(layer, input, layer.running_var)


def _modrelu(layer: Any, input: Tensor) -> Tensor:
    # It gives 0 the phase 0, so a positive bias shows there.
    return torch.where(input == 0, layer.b.relu().to(input.dtype), F.modrelu(input, layer.b))


def _pools_parts_together(layer: Any) -> str | None:
    """It runs a 3-D pool on the real view."""
    window = layer.m.kernel_size, layer.m.stride, layer.m.padding
    last = [sizes[-1] if isinstance(sizes, list | tuple) and len(sizes) == 3 else None for sizes in window]
    return None if last == [1, 1, 0] else "its window spans the real and imaginary parts"


def _avg_pool(layer: Any, input: Tensor) -> Tensor:
    pool = layer.m
    window = pool.kernel_size[:2], pool.stride[:2], pool.padding[:2]
    return F.avg_pool2d(input, *window, pool.ceil_mode, pool.count_include_pad, pool.divisor_override)


def _dropout(layer: Any, input: Tensor) -> Tensor:
    output = F.dropout(input, layer.p, layer.training, shared_mask=True)
    return output.clone() if output is input else output


def _dropout2d(layer: Any, input: Tensor) -> Tensor:
    output = F.dropout2d(input, layer.p, layer.training)
    return output.clone() if output is input else output


def _attention_takes(layer: Any, *inputs: Tensor) -> bool:
    return all(each.dtype in COMPLEX_DTYPES and each.dim() == 3 for each in inputs)


def _attention(
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    need_weights: bool = True,
    average_attn_weights: bool = True,
) -> Any:
    if (
        need_weights and not layer.batch_first
    ):  # Only then does it return the weights, which ours never holds.
        return layer._original.forward(layer, query, key, value, need_weights, average_attn_weights)
    inputs = [each.transpose(0, 1) if layer.batch_first else each for each in (query, key, value)]
    biases = [None] * 3 if layer.in_proj_bias is None else layer.in_proj_bias.chunk(3)
    q, k, v = map(F.linear, inputs, layer.in_proj_weight.chunk(3), biases)
    q, k, v = (
        each.unflatten(2, (layer.num_heads, -1)).permute(1, 2, 0, 3)
        for each in (layer.q_norm(q), layer.k_norm(k), v)
    )
    p = layer.dropout if layer.training else 0.0
    heads = F.scaled_dot_product_attention(q, k, v, dropout_p=p, softmax="real").transpose(1, 2).flatten(2)
    output = layer.out_proj(heads.flatten(0, 1)).view(heads.shape)
    return output if layer.batch_first else output.transpose(0, 1)


_SPLITS = {"CReLU": "ReLU", "CPReLU": "PReLU", "CELU": "ELU", "CCELU": "CELU", "CGELU": "GELU"}
_SPLITS |= {"CSigmoid": "Sigmoid", "CTanh": "Tanh"}
_BY_PATH = {
    **{
        f"batchnorm.BatchNorm{rank}d": Rule(
            getattr(nn, f"BatchNorm{rank}d"),
            _batch_norm,
            _batch_norm_takes,
            state=shared.has_complex_weight,
            contiguous=True,
        )
        for rank in (1, 2)
    },
    "conv.ConvTranspose2d": replace(
        shared.split_product("ConvTranspose2d", "m_real", "m_imag"), contiguous=True
    ),
    **{
        f"activation.{name}": shared.split_activation(kind, "act_real", "act_imag")
        for name, kind in _SPLITS.items()
    },
    "activation.IndependentRealImag": shared.any_split_activation("act_real", "act_imag"),
    "activation.zReLU": Rule(
        nn.zReLU, lambda layer, input: F.zleaky_relu(input, 0.0)
    ),  # It is 0 on the axes.
    "activation.Mod": Rule(nn.Mod),
    "activation.Cardioid": Rule(nn.CVCardioid, contiguous=True),
    "activation.modReLU": Rule(nn.modReLU, _modrelu),
    "activation.MultiheadAttention": Rule(None, _attention, _attention_takes, inputs=3),
    "pooling.AvgPool2d": Rule(
        None,
        _avg_pool,
        has_rank(3, 4),
        parts={"m": stock("pooling", "AvgPool3d")},
        settings=_pools_parts_together,
        contiguous=True,
    ),
    "pooling.AdaptiveAvgPool2d": Rule(
        nn.AdaptiveAvgPool2d,
        lambda layer, input: F.adaptive_avg_pool2d(input, layer.m.output_size),
        parts={"m": stock("pooling", "AdaptiveAvgPool2d")},
    ),
    "upsampling.Upsample": Rule(
        None,
        lambda layer, input: nn.Upsample.forward(layer.up_module, input),
        parts={"up_module": stock("upsampling", "Upsample")},
        contiguous=True,
    ),
    "dropout.Dropout": Rule(nn.Dropout, _dropout, contiguous=True),
    "dropout.Dropout2d": Rule(nn.Dropout2d, _dropout2d, has_rank(3, 4), contiguous=True),
    "loss.ComplexMSELoss": Rule(nn.MSELoss, takes=are_alike, inputs=2),
}
RULES = {f"{_ROOT}.{path}": rule for path, rule in _BY_PATH.items()}

OTHER_FUNCTIONS = {
    f"{_ROOT}.{path}": reason
    for path, reason in {
        "normalization.LayerNorm": "it takes its statistics across samples",
        "normalization.RMSNorm": "it takes its statistics across samples",
        "pooling.MaxPool2d": "it takes every value from the first channel of the first sample",
        "activation.zAbsReLU": "it keeps the moduli below its threshold, and ours those above",
        "activation.zLeakyReLU": "it learns its slope, and ours does not",
    }.items()
}
