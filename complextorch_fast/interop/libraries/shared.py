"""Rules that several libraries need: products and activations made of two real layers, and batch norms."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from complextorch_fast import nn
from complextorch_fast.interop.rule import Rule, Takes, has_precision, is_complex, stock
from complextorch_fast.nn import foreign
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.paths import record
from complextorch_fast.runtime.precision import real_dtype

_WINDOW = ("kernel_size", "stride", "padding", "dilation", "output_padding", "groups")
_CONVOLUTIONS = {
    False: (F.conv1d, F.conv2d, F.conv3d),
    True: (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d),
}


def parts_differ(real: str, imag: str, *settings: str) -> Callable[[Any], str | None]:
    def obstacle(layer: Any) -> str | None:
        first, second = layer._modules[real], layer._modules[imag]
        for name in settings:
            if getattr(first, name) != getattr(second, name):
                return f"its {real} and {imag} differ in {name}"
        return None

    return obstacle


def has_complex_weight(layer: Any) -> str | None:
    """As after ``.to(torch.complex64)``, which the libraries' real state does not survive."""
    weights = (each for name, each in layer.named_parameters() if name.endswith("weight"))
    return "its real weights were made complex" if any(map(torch.is_complex, weights)) else None


def split_product(kind: str, real: str, imag: str, own_bias: bool = False, takes: Takes = is_complex) -> Rule:
    """Two of torch's real ``kind`` layers. With ``own_bias`` the bias is ``bias_r + j bias_i``, not theirs.

    The swapped layer does not become one of torch's class, which a search for the real ones would count.
    """
    rank = 0 if kind == "Linear" else int(kind[-2])
    differ = parts_differ(real, imag, *(_WINDOW if rank else ()))

    def settings(layer: Any) -> str | None:
        first, second = getattr(layer, real), getattr(layer, imag)
        if rank and not first.padding_mode == second.padding_mode == "zeros":
            return "it pads with other values than zeros"
        if (first.bias is None) != (second.bias is None) or (own_bias and first.bias is not None):
            return "its biases were changed"
        return differ(layer)

    def takes_input(layer: Any, input: Tensor) -> bool:
        is_batched = not rank or input.dim() == rank + 2
        return is_batched and takes(layer, input) and has_precision(input, getattr(layer, real).weight)

    def compute(layer: Any, input: Tensor) -> Tensor:
        first, second = getattr(layer, real), getattr(layer, imag)
        weight = torch.complex(first.weight, second.weight)
        if own_bias:
            bias = None if layer.bias_r is None else torch.complex(layer.bias_r, layer.bias_i)
        else:
            bias = None if first.bias is None else foreign.bias_of_two_layers(first.bias, second.bias)
        if not rank:
            return F.linear(input, weight, bias)
        window = {name: getattr(first, name) for name in ("stride", "padding", "dilation", "groups")}
        if first.transposed:
            window["output_padding"] = first.output_padding
        return _CONVOLUTIONS[first.transposed][rank - 1](input, weight, bias, **window)

    paths = stock("conv" if rank else "linear", kind)
    parts = {real: paths, imag: paths}
    return Rule(None, compute, takes_input, 1, parts, settings, has_complex_weight, contiguous=rank == 1)


_Split = Callable[[Tensor, Any, Any], Tensor]
# For each of torch's real activations: our layer, the settings that both parts must share, and the function.
_SPLITS: dict[str, tuple[type, tuple[str, ...], _Split]] = {
    "ReLU": (nn.CReLU, ("inplace",), lambda z, a, b: F.crelu(z, a.inplace)),
    "Tanh": (nn.CTanh, (), lambda z, a, b: F.split_tanh(z)),
    "Sigmoid": (nn.CSigmoid, (), lambda z, a, b: F.split_sigmoid(z)),
    "ELU": (nn.CELU, ("alpha", "inplace"), lambda z, a, b: F.split_elu(z, a.alpha, a.inplace)),
    "CELU": (nn.CCELU, ("alpha", "inplace"), lambda z, a, b: F.split_celu(z, a.alpha, a.inplace)),
    "GELU": (nn.CGELU, ("approximate",), lambda z, a, b: F.split_gelu(z, a.approximate)),
    "PReLU": (nn.CPReLU, (), lambda z, a, b: F.cprelu(z, torch.cat([a.weight, b.weight]))),
}


def _suits_plain_autograd(input: Tensor) -> bool:
    """As in a recurrent cell. torch's own autograd then costs a third of a gradient in Python."""
    return is_tiny(input, 2**13) and input.is_contiguous() and not (input.is_conj() or input.is_neg())


def split_activation(kind: str, real: str, imag: str) -> Rule:
    """One of torch's real ``kind`` activations on each part."""
    ours, shared, function = _SPLITS[kind]

    def settings(layer: Any) -> str | None:
        if kind == "PReLU" and any(getattr(layer, name).num_parameters != 1 for name in (real, imag)):
            return "it has a slope for each channel"
        return differ(layer)

    def compute(layer: Any, input: Tensor) -> Tensor:
        first, second = layer._modules[real], layer._modules[imag]
        if kind != "PReLU" and _suits_plain_autograd(input) and not getattr(first, "inplace", False):
            record(f"split_{kind.lower()}", "torch", None, "the input is small")
            return torch.view_as_complex(first.forward(torch.view_as_real(input)))
        output = function(input, first, second)
        return output.clone() if output is input and not keeps_output else output

    differ, paths = parts_differ(real, imag, *shared), stock("activation", kind)
    keeps_output = kind in ("ReLU", "Tanh", "Sigmoid")
    return Rule(ours, compute, parts={real: paths, imag: paths}, settings=settings, fresh=keeps_output)


def any_split_activation(real: str, imag: str) -> Rule:
    def works_in_place(layer: Any) -> str | None:
        in_place = any(getattr(getattr(layer, name), "inplace", False) for name in (real, imag))
        return "its real layers work in place" if in_place else None

    def compute(layer: Any, input: Tensor) -> Tensor:
        return F.split_activation(input, getattr(layer, real), getattr(layer, imag))

    return Rule(nn.GeneralizedSplitActivation, compute, settings=works_in_place)


def naive_batch_norm(rank: int, takes: Takes = is_complex) -> Rule:
    ours, paths = getattr(nn, f"NaiveBatchNorm{rank}d"), stock("batchnorm", f"BatchNorm{rank}d")

    def takes_input(layer: Any, input: Tensor) -> bool:
        return takes(layer, input) and has_precision(input, state_of(layer.bn_r, layer.bn_r.running_var))

    return Rule(ours, None, takes_input, parts={"bn_r": paths, "bn_i": paths}, contiguous=rank == 1)


def state_of(norm: Any, covariance: Tensor | None) -> Tensor | None:
    """A tensor that shows a batch norm's precision."""
    return norm.weight if covariance is None else covariance


def batch_norm(
    layer: Any, input: Tensor, covariance: Tensor | None, crelu: bool, unbiased: bool, tracked: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """A whitening batch norm whose state has the channels first, and which adds eps in eval mode.

    With ``k = n / (n - 1)``, it whitens by ``k V + eps I`` if ``unbiased``, and else by ``V + eps I``.
    If ``tracked``, it also returns the complex mean, and ``k V + eps I`` or ``k (V + eps I)`` as (2, 2, C).
    """
    real = real_dtype(input)
    weight = None if layer.weight is None else foreign.matrices(layer.weight)
    bias = None if layer.bias is None else foreign.pairs(layer.bias).to(real)
    function: Any = F.batch_norm_crelu if crelu else F.batch_norm
    if not layer.training and layer.track_running_stats:
        assert covariance is not None
        mean, var = (
            foreign.pairs(layer.running_mean),
            foreign.with_eps(foreign.matrices(covariance), layer.eps),
        )
        return function(input, mean.to(real), var, weight, bias, False, 0.0, layer.eps), None, None

    count, eps = input.numel() // input.shape[1], layer.eps
    correction = count / (count - 1)
    if unbiased:  # (k V + eps I)^(-1/2) is k^(-1/2) (V + eps / k I)^(-1/2).
        weight, eps = layer.weight.permute(1, 2, 0) * correction**-0.5, eps / correction
    if not tracked:
        return function(input, None, None, weight, bias, True, 0.0, eps), None, None
    mean, var = (input.new_zeros((*axes, input.shape[1]), dtype=real) for axes in ((2,), (2, 2)))
    output = function(input, mean, var, weight, bias, True, 1.0, eps)
    return output, torch.complex(mean[0], mean[1]), var * correction


def has_a_batch(layer: Any, input: Tensor, covariance: Tensor | None) -> bool:
    """Whether :func:`batch_norm` can take the input."""
    return (
        has_precision(input, state_of(layer, covariance))
        and input.dim() >= 2
        and input.shape[1] == layer.num_features
        and (input.numel() > input.shape[1] or (not layer.training and layer.track_running_stats))
    )
