from typing import Any, Literal

import torch
from torch import Tensor

from benchmarks.case import Case, Shape, streaming
from benchmarks.sides import peer, plain
from complextorch_fast import nn


def formula(_: Any, z: Tensor) -> Tensor:
    return torch.complex(z.real.relu(), z.imag.relu())


def crelu(shape: Shape, channels_last: bool = False, only_on: Literal["cuda"] | None = None) -> Case:
    return Case(
        name="CReLU",
        group="CReLU",
        shape=shape,
        channels_last=channels_last,
        ours=nn.CReLU,
        reference=formula,
        baselines={"naive": plain(formula), "complextorch": peer("complextorch.nn.CReLU", inplace=False)},
        floor=streaming(shape, forward=16, backward=24),
        only_on=only_on,
    )


CASES = [
    crelu((64, 128, 256)),
    crelu((8, 32, 64, 64), channels_last=True),
    crelu((32, 16, 128)),
    crelu((2, 8, 16)),
    crelu((32, 64, 128, 128), only_on="cuda"),
]
