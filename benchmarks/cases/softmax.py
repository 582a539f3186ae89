import functools
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from benchmarks.case import Case, Shape, streaming
from benchmarks.sides import peer, plain
from complextorch_fast import nn


def split(layer: Any, z: Tensor) -> Tensor:
    return torch.complex(z.real.softmax(layer.dim), z.imag.softmax(layer.dim))


def magnitude(layer: Any, z: Tensor) -> Tensor:
    return z.abs().softmax(layer.dim)


def phase(layer: Any, z: Tensor) -> Tensor:
    return magnitude(layer, z) * z.sgn()


# Each layer's formula, and the bytes of one output element.
LAYERS: dict[str, tuple[Callable[..., Tensor], int]] = {
    "CVSoftMax": (split, 8),
    "PhaseSoftMax": (phase, 8),
    "MagSoftMax": (magnitude, 4),
}


def softmaxes(
    shape: Shape, dim: int = -1, channels_last: bool = False, only_on: Literal["cuda"] | None = None
) -> list[Case]:
    return [
        Case(
            name=f"{name}(dim={dim})",
            group="Softmax",
            shape=shape,
            channels_last=channels_last,
            ours=functools.partial(getattr(nn, name), dim),
            reference=formula,
            baselines={"naive": plain(formula), "complextorch": peer(f"complextorch.nn.{name}", dim)},
            floor=streaming(shape, forward=8 + output_bytes, backward=16 + output_bytes),
            only_on=only_on,
        )
        for name, (formula, output_bytes) in LAYERS.items()
    ]


CASES = [
    *softmaxes((8, 4, 256, 256)),
    *softmaxes((256, 256)),
    *softmaxes((8192, 11)),
    *softmaxes((8, 16, 64, 64), dim=1),
    *softmaxes((8, 32, 64, 64), dim=1, channels_last=True),
    *softmaxes((2, 2**20)),
    *softmaxes((2, 8, 16)),
    *softmaxes((8, 16, 1024, 1024), only_on="cuda"),
    *softmaxes((2048, 32768), only_on="cuda"),
    *softmaxes((32, 64, 128, 128), dim=1, only_on="cuda"),
]
