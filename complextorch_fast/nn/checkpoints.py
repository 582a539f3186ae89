"""Lets ``load_state_dict`` read what complextorch, cplxmodule, torchcvnn and complexPyTorch saved.

An entry is rewritten only if all that it needs is there and its new name is free. Whatever is left over is
then reported by torch, as a missing or unexpected key or a wrong shape.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.nn import foreign
from complextorch_fast.nn.activation import CPReLU, modReLU, zAbsReLU
from complextorch_fast.nn.channel_attention import _MaskedChannelAttention
from complextorch_fast.nn.conv import _Conv, _ConvTranspose
from complextorch_fast.nn.linear import Bilinear, Linear
from complextorch_fast.nn.loss import PerpLossSSIM, _Windowed
from complextorch_fast.nn.manifold import _wFMLayer
from complextorch_fast.nn.module import Entries, MismatchError, translate
from complextorch_fast.nn.normalization.batch import BatchNorm

# complextorch's inner layer, the stem of the two in its gauss layers, and the pairs of the other libraries.
PRODUCTS: dict[type, tuple[str, str, list[tuple[str, str]]]] = {
    Linear: ("linear", "linear", [("fc_r", "fc_i")]),
    _Conv: ("conv", "conv", [("conv_r", "conv_i")]),
    _ConvTranspose: ("conv_transposed", "convt", [("conv_tran_r", "conv_tran_i"), ("m_real", "m_imag")]),
}


def _rewrite(entries: Entries, name: str, *sources: str, using: Callable[..., Tensor] | None = None) -> None:
    if name in entries or not all(isinstance(entries.get(source), Tensor) for source in sources):
        return
    values = [entries.pop(source) for source in sources]
    if len(values) > 1 and (values[0].shape != values[1].shape or any(map(torch.is_complex, values))):
        found = " and ".join(f"{each.dtype} {tuple(each.shape)}" for each in values)
        raise MismatchError(f"{' and '.join(sources)} must be real and of one shape, but are {found}")
    if len(values) > 1:  # torch.complex takes neither bfloat16 nor a mix.
        dtype = torch.promote_types(torch.result_type(*values), torch.float32)
        values = [each.to(dtype) for each in values]
    entries[name] = values[0] if using is None else using(*values)


@translate.register(Linear)
@translate.register(Bilinear)
@translate.register(_Conv)
@translate.register(_ConvTranspose)
def _(layer: Any, entries: Entries, version: int | None) -> None:
    for name in ("weight", "bias"):
        _rewrite(entries, name, f"{name}.real", f"{name}.imag", using=torch.complex)
    for kind, (inner, gauss, pairs) in PRODUCTS.items():
        if not isinstance(layer, kind):
            continue
        _rewrite(entries, "weight", f"{inner}.weight")
        _rewrite(entries, "bias", f"{inner}.bias")
        _rewrite(entries, "bias", "bias_r", "bias_i", using=torch.complex)
        for real, imag in ((f"{gauss}_r", f"{gauss}_i"), *pairs):
            _rewrite(entries, "weight", f"{real}.weight", f"{imag}.weight", using=torch.complex)
            _rewrite(entries, "bias", f"{real}.bias", f"{imag}.bias", using=foreign.bias_of_two_layers)


@translate.register
def _(layer: BatchNorm, entries: Entries, version: int | None) -> None:
    channels = layer.num_features

    def has(name: str, *shape: int) -> bool:
        return isinstance(entries.get(name), Tensor) and entries[name].shape == (channels, *shape)

    # With two channels, only the other entries tell (C, 2, 2) or (C, 2) from ours.
    if not (has("running_mean") or has("bias") or has("weight", 3)):
        return
    if has("running_covar", 3):
        _rewrite(entries, "running_var", "running_covar")
    for name in ("weight", "running_var"):
        if has(name, 3) or has(name, 2, 2):
            values = foreign.matrices(entries[name])
            entries[name] = (values if name == "weight" else foreign.with_eps(values, layer.eps)).contiguous()
    for name in ("bias", "running_mean"):
        if has(name, 2) or (has(name) and entries[name].is_complex()):
            entries[name] = foreign.pairs(entries[name]).contiguous()


@translate.register
def _(layer: CPReLU, entries: Entries, version: int | None) -> None:
    for real, imag in (("activation_r", "activation_i"), ("act_real", "act_imag")):
        _rewrite(entries, "weight", f"{real}.weight", f"{imag}.weight", using=lambda *both: torch.cat(both))


@translate.register
def _(layer: modReLU, entries: Entries, version: int | None) -> None:
    def from_threshold(threshold: Tensor) -> Tensor:
        per_channel = threshold.numel() == layer.bias.numel() and threshold.numel() in threshold.shape[:1]
        return -(threshold.reshape(layer.bias.shape) if per_channel else threshold)

    _rewrite(entries, "bias", "activation_mag.bias")
    _rewrite(entries, "bias", "b")
    _rewrite(entries, "bias", "threshold", using=from_threshold)
    # torch would load the first of several values into a scalar.
    if isinstance(bias := entries.get("bias"), Tensor) and bias.numel() != layer.bias.numel():
        raise MismatchError(f"the layer has {layer.bias.numel()} biases, but {bias.numel()} were saved")


@translate.register
def _(layer: zAbsReLU, entries: Entries, version: int | None) -> None:
    if isinstance(threshold := entries.get("a"), Tensor) and threshold.dim():
        raise MismatchError("torchcvnn's zAbsReLU keeps the moduli below a, and this one those above")


@translate.register
def _(layer: _MaskedChannelAttention, entries: Entries, version: int | None) -> None:
    for name in [name for name in entries if name.startswith("MaskingClass.")]:
        _rewrite(entries, name.replace("MaskingClass", "mask", 1), name)


@translate.register
def _(layer: _wFMLayer, entries: Entries, version: int | None) -> None:
    if entries and version is not None and version < layer._version:
        raise MismatchError(
            f"complextorch's {type(layer).__name__} is another function, so its weights mean nothing here"
        )


def _take_constant(entries: Entries, name: str, expected: Tensor, remedy: str) -> None:
    """Accept an entry that the layer has as an argument, if the two agree."""
    if isinstance(saved := entries.get(name), Tensor):
        del entries[name]
        if saved.shape != expected.shape or not torch.allclose(saved.to(expected), expected):
            raise MismatchError(f"{name} differs from the layer's arguments: {remedy}")


def _take_window(entries: Entries, name: str, size: int) -> None:
    uniform = torch.full((1, 1, size, size), size**-2, device="cpu")
    _take_constant(entries, name, uniform, f"its window is uniform, with win_size={size}")


@translate.register
def _(layer: _Windowed, entries: Entries, version: int | None) -> None:
    for name in ("w", "loss_r.w", "loss_i.w"):
        _take_window(entries, name, layer.win_size)


@translate.register
def _(layer: PerpLossSSIM, entries: Entries, version: int | None) -> None:
    _take_window(entries, "ssim.w", 7)
    if isinstance(learnt := entries.get("param"), Tensor):
        entries["param"] = learnt = learnt.clamp(0, 1)
        alpha = torch.tensor([float(layer.alpha)], device="cpu")
        _take_constant(entries, "param", alpha, f"build it with alpha={learnt.flatten()[0].item():.7g}")
