import math
from typing import Any, Literal

import torch
from torch import Tensor

from benchmarks.case import Case, Floor, Shape, Side, Work
from benchmarks.precision import Precision
from benchmarks.sides import forced, peer, plain
from complextorch_fast import nn


def formula(layer: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    scores = query / layer.temperature @ key.mH
    if layer.softmax_on == "real":
        return scores.real.softmax(-1).to(value.dtype) @ value
    if isinstance(layer.softmax, nn.PhaseSoftMax):
        return scores.abs().softmax(-1) * scores.sgn() @ value
    return torch.complex(scores.real.softmax(-1), scores.imag.softmax(-1)) @ value


def complextorch(class_name: str, softmax_on: str) -> Side:
    def build(layer: Any) -> torch.nn.Module:
        softmax = type(peer(f"complextorch.nn.{class_name}")(layer))
        return peer("complextorch.nn.ScaledDotProductAttention", layer.temperature, 0.0, softmax, softmax_on)(
            layer
        )

    return build


def attention(
    softmax: str, shape: Shape, precision: Precision = "full", only_on: Literal["cuda"] | None = None
) -> Case:
    class_name = "PhaseSoftMax" if softmax == "phase" else "CVSoftMax"
    softmax_on: Literal["real", "complex"] = "real" if softmax == "real" else "complex"
    size = math.prod(shape)
    product = (4 if softmax == "real" else 8) * size * shape[2]
    return Case(
        name=f"ScaledDotProductAttention({softmax})",
        group="Attention",
        shape=shape,
        more_inputs=(shape, shape),
        ours=lambda: nn.ScaledDotProductAttention(shape[3] ** 0.5, 0.0, getattr(nn, class_name), softmax_on),
        reference=formula,
        baselines={"naive": plain(formula), "complextorch": complextorch(class_name, softmax_on)},
        variants={} if softmax == "phase" or only_on else {"fused": forced(algorithm="native")},
        floor=Floor(Work(32 * size, 2 * product), Work(56 * size, 4 * product)),
        precision=precision,
        only_on=only_on,
    )


SHAPES = [(1, 4, 1024, 32), (8, 4, 128, 32), (2, 4, 512, 64), (1, 1, 4096, 32), (1, 2, 16, 8)]
CARD_SHAPES = [(8, 8, 1024, 64), (1, 2, 4096, 32)]
CARD_PRECISIONS: tuple[Precision, ...] = ("full", "tf32")

CASES = [
    *(attention(softmax, shape) for shape in SHAPES for softmax in ("split", "phase")),
    attention("real", (1, 4, 1024, 32)),
    *(
        attention(softmax, shape, precision, "cuda")
        for shape in CARD_SHAPES
        for softmax in ("split", "phase")
        for precision in CARD_PRECISIONS
    ),
]
