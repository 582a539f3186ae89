import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.case import Case, Formula, Shape, streaming
from benchmarks.sides import peer, plain
from complextorch_fast import nn


def split(function: Callable[[Tensor], Tensor]) -> Formula:
    return lambda _, z: torch.complex(function(z.real), function(z.imag))


def polar(function: Callable[[Any, Tensor], Tensor]) -> Formula:
    def formula(layer: Any, z: Tensor) -> Tensor:
        r = z.abs()
        return function(layer, r) / r * z

    return formula


def prelu(layer: Any, z: Tensor) -> Tensor:
    return torch.complex(torch.prelu(z.real, layer.weight[:1]), torch.prelu(z.imag, layer.weight[1:]))


def stretched(layer: Any, r: Tensor) -> Tensor:
    low, high = r.amin(layer.dim, keepdim=True), r.amax(layer.dim, keepdim=True)
    return (r - low) / (high - low)


def masked(z: Tensor, scores: Tensor) -> Tensor:
    return z * (scores.abs().sigmoid() * scores.sgn()).view(*z.shape[:2], 1, 1)


def efficient_attention(layer: Any, z: Tensor) -> Tensor:
    return masked(z, torch.conv1d(z.mean((2, 3))[:, None], layer.conv.weight, padding="same"))


def masked_attention(layer: Any, z: Tensor) -> Tensor:
    hidden = FORMULAS["CReLU"](None, z.mean((2, 3)) @ layer.conv_down.weight.flatten(1).T)
    return masked(z, hidden @ layer.conv_up.weight.flatten(1).T)


FORMULAS: dict[str, Formula] = {
    "CReLU": split(torch.relu),
    "CGELU": split(torch.nn.functional.gelu),
    "CTanh": split(torch.tanh),
    "CPReLU": prelu,
    "CVPolarTanh": polar(lambda _, r: r.tanh()),
    "AdaptiveModReLU": polar(lambda layer, r: (r + layer.bias[:, None, None]).relu()),
    "ComplexRatioMask": polar(lambda _, r: r.sigmoid()),
    "MagMinMaxNorm": polar(stretched),
    "CVCardiod": lambda _, z: (1 + z.real / z.abs()) * z / 2,
    "CVSigLog": lambda _, z: z / (1 + z.abs()),
    "zReLU": lambda _, z: z * ((z.real >= 0) & (z.imag >= 0)),
    "EfficientChannelAttention2d": efficient_attention,
    "MaskedChannelAttention2d": masked_attention,
}
# What complextorch needs to compute the same: our parameters under its names, and no in-place ReLU.
FOR_THE_PEER: dict[str, dict[str, Any]] = {
    "CReLU": {"inplace": False},
    "CPReLU": {"state": lambda m: {"activation_r.weight": m.weight[:1], "activation_i.weight": m.weight[1:]}},
    "AdaptiveModReLU": {"state": lambda m: {"activation_mag.bias": m.bias}},
    "MaskedChannelAttention2d": {
        "act": lambda: peer("complextorch.nn.CReLU", inplace=False)(nn.CReLU()),
        "state": lambda m: {
            f"conv_{end}.conv.weight": getattr(m, f"conv_{end}").weight for end in ("down", "up")
        },
    },
}


def case(name: str, shape: Shape, *arguments: int, **options: Any) -> Case:
    attention = "Attention" in name
    return Case(
        name=name + (f"({', '.join(map(str, arguments))})" if arguments else ""),
        group="Channel attention" if attention else "Activations and masks",
        shape=shape,
        ours=functools.partial(getattr(nn, name), *arguments),
        reference=FORMULAS[name],
        baselines={
            "naive": plain(FORMULAS[name]),
            "complextorch": peer(f"complextorch.nn.{name}", *arguments, **FOR_THE_PEER.get(name, {})),
        },
        # Attention reads its input once for the mask and once more to apply it, and so with the gradient.
        floor=streaming(shape, 24, 32) if attention else streaming(shape, 16, 24),
        **options,
    )


LARGE = (32, 64, 128, 128)
CASES = [
    case("CReLU", (64, 128, 256)),
    case("CReLU", (2, 8, 16)),
    case("CGELU", (32, 16, 128)),
    case("CTanh", (8, 32, 64, 64), channels_last=True),
    case("CPReLU", (256, 32, 128)),
    case("CVPolarTanh", (64, 128, 256)),
    case("AdaptiveModReLU", (8, 32, 64, 64), 32, channels_last=True),
    case("CVCardiod", (8, 32, 64, 64)),
    case("CVSigLog", (32, 16, 128)),
    case("zReLU", (256, 32, 128)),
    case("ComplexRatioMask", (16, 257, 200)),
    case("MagMinMaxNorm", (16, 257, 200), -1),
    case("EfficientChannelAttention2d", (8, 64, 48, 48), 64),
    case("MaskedChannelAttention2d", (8, 64, 48, 48), 64, channels_last=True),
    *(
        case(name, LARGE, only_on="cuda")
        for name in ("CReLU", "CPReLU", "CVPolarTanh", "CVCardiod", "zReLU", "ComplexRatioMask")
    ),
    *(case("AdaptiveModReLU", LARGE, 64, channels_last=last, only_on="cuda") for last in (False, True)),
    case("MagMinMaxNorm", LARGE, -1, only_on="cuda"),
    case("EfficientChannelAttention2d", LARGE, 64, only_on="cuda"),
]
