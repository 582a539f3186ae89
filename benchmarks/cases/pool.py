import math
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.case import Case, Shape, streaming
from benchmarks.sides import peer, plain
from complextorch_fast import nn


def on_each_part(layer: Any, z: Tensor) -> Tensor:
    pool = getattr(F, f"adaptive_avg_pool{z.dim() - 2}d")
    return torch.complex(pool(z.real, layer.output_size), pool(z.imag, layer.output_size))


def complex_mean(_: Any, z: Tensor) -> Tensor:
    return z.mean(tuple(range(2, z.dim())), keepdim=True)


def pool(
    shape: Shape, size: int, channels_last: bool = False, only_on: Literal["cuda"] | None = None
) -> Case:
    lengths = shape[2:]
    name = f"AdaptiveAvgPool{len(lengths)}d"
    kind = "global" if size == 1 else "uneven" if any(length % size for length in lengths) else "divisible"
    baselines = {"naive": plain(on_each_part), "complextorch": peer(f"complextorch.nn.{name}", size)}
    if size == 1:  # Torch pools complex tensors to no other size.
        baselines["torch"] = plain(complex_mean)
    moved = 8 * (1 + size ** len(lengths) / math.prod(lengths))
    return Case(
        name=f"{name}({size})",
        group=f"Pooling, {kind}",
        shape=shape,
        channels_last=channels_last,
        ours=lambda: getattr(nn, name)(size),
        reference=on_each_part,
        baselines=baselines,
        floor=streaming(shape, forward=moved, backward=moved),
        only_on=only_on,
    )


CASES = [
    pool((256, 32, 128), 1),
    pool((32, 256, 7, 7), 1, channels_last=True),
    pool((2, 16, 32, 32, 32), 1),
    pool((32, 64, 128, 128), 1, only_on="cuda"),
    pool((16, 32, 64, 64), 32),
    pool((64, 32, 512), 32),
    pool((2, 16, 32, 32, 32), 8, channels_last=True),
    pool((16, 32, 64, 64), 7),
    pool((16, 32, 64, 64), 48, channels_last=True),
    pool((64, 32, 512), 100),
]
