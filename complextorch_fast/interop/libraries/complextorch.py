"""complextorch 2.1."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from complextorch_fast import nn
from complextorch_fast.interop.inspection import class_of, path_of
from complextorch_fast.interop.libraries import shared
from complextorch_fast.interop.rule import (
    Rule,
    are_alike,
    are_complex,
    has_precision,
    has_rank,
    matches_weight,
    stock,
)
from complextorch_fast.nn import functional as F
from complextorch_fast.nn.normalization.batch import BatchNorm
from complextorch_fast.runtime.checks import COMPLEX_DTYPES

_ROOT = "complextorch.nn.modules"
_RANKS = (1, 2, 3)


def _same(*names: str, **options: Any) -> dict[str, Rule]:
    """Layers that have the attributes of ours, so that our ``forward`` runs on them."""
    return {name: Rule(getattr(nn, name), **options) for name in names}


def _splits(**names: tuple[str, ...]) -> dict[str, Rule]:
    return {
        name: shared.split_activation(kind, "activation_r", "activation_i")
        for kind, aliases in names.items()
        for name in aliases
    }


def _changes_phase(layer: Any) -> str | None:
    return None if layer.activation_phase is None else "with a phase function it is not 0 at 0, and ours is"


def _polar(ours: type, part: str, compute: Callable[..., Tensor] | None = None, **options: Any) -> Rule:
    path = stock("activation", part) if part == "Tanh" else (f"{_ROOT}.activation.split_type_B.{part}",)
    return Rule(ours, compute, parts={"activation_mag": path}, settings=_changes_phase, **options)


def _modrelu(layer: Any, input: Tensor) -> Tensor:
    return F.modrelu(input, layer.activation_mag.bias)


def _has_one_bias(layer: Any, input: Tensor) -> bool:
    return input.dtype in COMPLEX_DTYPES and layer.activation_mag.bias.dim() == 0


def _any_polar_obstacle(layer: Any) -> str | None:
    in_place = getattr(layer.activation_mag, "inplace", False)
    return "its real layer works in place" if in_place else _changes_phase(layer)


def _batch_norm(layer: Any, input: Tensor, crelu: bool = False) -> Tensor:
    return BatchNorm._normalize(layer, input, None, crelu)


def _batch_norm_takes(layer: Any, input: Tensor) -> bool:
    has_state = layer.track_running_stats or layer.running_var is None
    is_one_value = layer.training and input.numel() == layer.num_features
    return has_state and not is_one_value and has_precision(input, shared.state_of(layer, layer.running_var))


def _rms_norm_takes(layer: Any, input: Tensor) -> bool:
    # Without a weight it keeps its input's strides, which a later view may count on.
    return matches_weight(layer, input) and (layer.weight is not None or input.is_contiguous())


def _upsample(layer: Any, input: Tensor) -> Tensor:
    output = nn.Upsample.forward(layer, input)
    return output.contiguous() if input.dim() == 3 else output  # torch has no channels-last in 1-D.


def _softmax(ours: type, kind: Any) -> Rule:
    def compute(layer: Any, input: Tensor) -> Tensor:
        dim = layer.softmax.dim
        if dim is None:  # As torch's real softmax guesses it.
            dim = 0 if input.dim() in (0, 1, 3) else 1
        return F.softmax(input, dim, kind)

    return Rule(ours, compute, parts={"softmax": stock("activation", "Softmax")}, contiguous=True, fresh=True)


def _dropout(layer: Any, input: Tensor) -> Tensor:
    part = layer.dropout_r
    output = F.dropout(input, part.p, part.training, part.inplace)
    return output.clone() if output is input else output


_DROPOUT = Rule(
    nn.Dropout,
    _dropout,
    parts={"dropout_r": stock("dropout", "Dropout"), "dropout_i": stock("dropout", "Dropout")},
    settings=shared.parts_differ("dropout_r", "dropout_i", "p", "training", "inplace"),
)


def _channel_dropout(rank: int) -> Rule:
    function = getattr(F, f"dropout{rank}d")
    # On complex input it ignores ``inplace``, and takes the first two axes for the batch and the channels.
    return Rule(
        getattr(nn, f"Dropout{rank}d"),
        lambda layer, input: function(input, layer.p, layer.training),
        has_rank(rank + 2),
    )


_SOFTMAXES = {
    f"{_ROOT}.softmax.CVSoftMax": "split",
    f"{_ROOT}.softmax.PhaseSoftMax": "phase",
    stock("activation", "Softmax")[0]: "real",
}


def _attention_obstacle(layer: Any) -> str | None:
    is_real = _SOFTMAXES[path_of(class_of(layer.softmax))] == "real"
    if is_real != (layer.softmax_on == "real"):
        return "its softmax does not go with softmax_on"
    if not is_real and (reason := _ANY_SOFTMAX.obstacle(layer.softmax)) is not None:
        return reason
    if (layer.softmax if is_real else layer.softmax.softmax).dim != -1:
        return "its softmax is not over the keys"
    return _DROPOUT.obstacle(layer.dropout)


def _attention_takes(layer: Any, q: Tensor, k: Tensor, v: Tensor) -> bool:
    is_scalar = not isinstance(layer.temperature, Tensor) or layer.temperature.numel() == 1
    return is_scalar and all(each.dtype in COMPLEX_DTYPES and each.dim() >= 2 for each in (q, k, v))


def _attention(layer: Any, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    kind: Any = _SOFTMAXES[path_of(class_of(layer.softmax))]
    scale, dropout = 1 / layer.temperature, layer.dropout.dropout_r
    if isinstance(scale, Tensor):  # A learned temperature.
        q, scale = q * scale, 1.0
    p = dropout.p if dropout.training else 0.0
    return F.scaled_dot_product_attention(q, k, v, dropout_p=p, scale=scale, softmax=kind)


def _split_loss(ours: type, kind: str, function: Callable[..., Tensor]) -> Rule:
    return Rule(
        ours,
        lambda layer, x, y: function(x, y, layer.loss_r.reduction),
        are_alike,
        inputs=2,
        parts={"loss_r": stock("loss", kind), "loss_i": stock("loss", kind)},
        settings=shared.parts_differ("loss_r", "loss_i", "reduction"),
    )


def _cauchy_error(layer: Any, x: Tensor, y: Tensor) -> Tensor:
    return F.cauchy_error(x, y, math.sqrt(layer.c2), layer.reduction)


def _ssim(layer: Any, x: Tensor, y: Tensor, data_range: Tensor | None = None, full: bool = False) -> Tensor:
    return F.ssim(x, y, data_range, layer.win_size, layer.k1, layer.k2, "none" if full else "mean")


def _ssim_takes(layer: Any, x: Tensor, y: Tensor) -> bool:
    return x.dtype == y.dtype == layer.w.dtype and x.shape == y.shape and x.dim() == 4


def _window_is_not_uniform(layer: Any) -> str | None:
    is_uniform = layer.w.is_meta or torch.allclose(layer.w, layer.w.new_tensor(layer.win_size**-2))
    return None if is_uniform else "its window is not uniform"


_ANY_SOFTMAX = _softmax(nn.CVSoftMax, "split")
_BY_MODULE: dict[str, dict[str, Rule]] = {
    "linear": {
        "Linear": Rule(None, inner="linear"),
        "Bilinear": Rule(nn.Bilinear, takes=are_complex, inputs=2),
    },
    "conv": {
        f"{kind}{rank}d": Rule(None, inner=inner)
        for kind, inner in (("Conv", "conv"), ("ConvTranspose", "conv_transposed"))
        for rank in _RANKS
    },
    "batchnorm": {
        **{
            f"BatchNorm{rank}d": Rule(
                getattr(nn, f"BatchNorm{rank}d"),
                _batch_norm,
                _batch_norm_takes,
                state=shared.has_complex_weight,
                contiguous=rank == 1,
            )
            for rank in _RANKS
        },
        **{f"NaiveBatchNorm{rank}d": shared.naive_batch_norm(rank) for rank in _RANKS},
    },
    "layernorm": _same("LayerNorm", takes=matches_weight, state=shared.has_complex_weight),
    "rmsnorm": _same("RMSNorm", takes=_rms_norm_takes, state=shared.has_complex_weight),
    "groupnorm": _same("GroupNorm", takes=matches_weight, state=shared.has_complex_weight),
    "activation.complex_relu": {
        **_splits(ReLU=("CVSplitReLU", "CReLU"), PReLU=("CPReLU",)),
        **_same("zAbsReLU", "zLeakyReLU"),
    },
    "activation.split_type_A": {
        **_splits(
            Tanh=("CVSplitTanh", "CTanh"),
            Sigmoid=("CVSplitSigmoid", "CSigmoid"),
            ELU=("CVSplitELU", "CELU"),
            CELU=("CVSplitCELU", "CCELU"),
            GELU=("CVSplitGELU", "CGELU"),
        ),
        **_same("CVSplitAbs"),
        "GeneralizedSplitActivation": shared.any_split_activation("activation_r", "activation_i"),
    },
    "activation.split_type_B": {
        "CVPolarTanh": _polar(nn.CVPolarTanh, "Tanh"),
        "CVPolarSquash": _polar(nn.CVPolarSquash, "_Squash"),
        "CVPolarLog": _polar(nn.CVPolarLog, "_LogXPlus1"),
        "modReLU": _polar(nn.modReLU, "_modReLU", _modrelu, takes=_has_one_bias),
        "AdaptiveModReLU": _polar(nn.AdaptiveModReLU, "_AdaptiveModReLUBias", _modrelu),
        **_same("GeneralizedPolarActivation", settings=_any_polar_obstacle),
    },
    "activation.fully_complex": {
        **_same("CVSigmoid", "zReLU", "CVSigLog", "Mod"),
        **_same("CVCardiod", contiguous=True),
    },
    "mask": _same("ComplexRatioMask", "PhaseSigmoid", "MagMinMaxNorm"),
    "softmax": {
        "CVSoftMax": _ANY_SOFTMAX,
        "PhaseSoftMax": _softmax(nn.PhaseSoftMax, "phase"),
        "MagSoftMax": _softmax(nn.MagSoftMax, "magnitude"),
    },
    "dropout": {"Dropout": _DROPOUT, **{f"Dropout{rank}d": _channel_dropout(rank) for rank in _RANKS}},
    "pooling": {
        name: replace(rule, contiguous=rank == 3 or "Max" in name)
        for rank in _RANKS
        for name, rule in {
            **_same(f"AdaptiveAvgPool{rank}d", f"AvgPool{rank}d"),
            **_same(f"MagMaxPool{rank}d", takes=has_rank(rank + 2)),
        }.items()
    },
    "upsampling": _same("Upsample", compute=_upsample),
    "attention": {
        "ScaledDotProductAttention": Rule(
            nn.ScaledDotProductAttention,
            _attention,
            _attention_takes,
            inputs=3,
            parts={"softmax": tuple(_SOFTMAXES), "dropout": (f"{_ROOT}.dropout.Dropout",)},
            settings=_attention_obstacle,
            contiguous=True,
            fresh=True,
        )
    },
    "loss": {
        **_same("MSELoss", "CVQuadError", "CVFourthPowError", "CVLogCoshError", takes=are_alike, inputs=2),
        "HolographicReconstructionLoss": Rule(nn.MSELoss, takes=are_alike, inputs=2),
        "CVCauchyError": Rule(nn.CVCauchyError, _cauchy_error, are_alike, inputs=2),
        "SplitL1": _split_loss(nn.SplitL1, "L1Loss", F.split_l1_loss),
        "SplitMSE": _split_loss(nn.SplitMSE, "MSELoss", F.mse_loss),
        "SSIM": Rule(nn.SSIM, _ssim, _ssim_takes, inputs=2, state=_window_is_not_uniform),
    },
}

RULES = {
    **{
        f"{_ROOT}.{module}.{name}": rule
        for module, rules in _BY_MODULE.items()
        for name, rule in rules.items()
    },
    "complextorch.nn.gauss.linear.Linear": shared.split_product(
        "Linear", "linear_r", "linear_i", own_bias=True
    ),
    **{
        f"complextorch.nn.gauss.conv.{kind}{rank}d": shared.split_product(
            f"{kind}{rank}d", f"{stem}_r", f"{stem}_i", own_bias=True
        )
        for kind, stem in (("Conv", "conv"), ("ConvTranspose", "convt"))
        for rank in _RANKS
    },
}

OTHER_FUNCTIONS = {
    f"{_ROOT}.{path}": reason
    for reason, paths in {
        "ours follows a scaling or rotation of the input, and this one does not": [
            f"manifold.{name}" for name in ("wFMConv1d", "wFMConv2d", "wFMReLU", "wFMDistanceLinear")
        ],
        "ours wraps the phase difference, and this one does not": [
            "loss.CVLogError",
            "loss.GeneralizedPolarLoss",
        ],
        "it divides its SSIM term by the batch size, and ours does not": ["loss.PerpLossSSIM"],
        "ours gives no weight to a score of 0": ["attention.holographic.HolographicAttention"],
        "it rounds its angles to single precision, and ours does not": ["position.RotaryEmbedding"],
    }.items()
    for path in paths
}
