"""Pooling and upsampling. Dropout is random, and complextorch's manifold layers compute another function."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.case import Case, Shape, streaming
from benchmarks.sides import peer
from complextorch_fast import nn


def on_each_part(layer: Any, z: Tensor) -> Tensor:
    real = getattr(torch.nn, type(layer).__name__).forward
    return torch.complex(real(layer, z.real), real(layer, z.imag))


def largest(layer: Any, z: Tensor) -> Tensor:
    pool = getattr(F, f"max_pool{z.dim() - 2}d_with_indices")
    # Moduli that differ only past single precision count as equal.
    moduli = z.detach().to(torch.complex64).abs()
    indices = pool(moduli, layer.kernel_size, layer.stride, layer.padding)[1]
    return z.flatten(2).gather(2, indices.flatten(2)).view(indices.shape)


def layer(name: str, arguments: tuple[Any, ...], shape: Shape, growth: float, last: bool = False) -> Case:
    moved = 8 * (1 + growth)
    return Case(
        name=f"{name}({', '.join(map(repr, arguments))})",
        group="Other layers",
        shape=shape,
        channels_last=last,
        ours=lambda: getattr(nn, name)(*arguments),
        reference=largest if name.startswith("MagMax") else on_each_part,
        baselines={"complextorch": peer(f"complextorch.nn.{name}", *arguments)},
        floor=streaming(shape, forward=moved, backward=moved),
    )


CASES = [
    layer("AvgPool1d", (2,), (64, 32, 256), 1 / 2),
    layer("AvgPool2d", (3, 2, 1), (8, 32, 48, 48), 1 / 4),
    layer("AvgPool3d", (2,), (2, 16, 24, 24, 24), 1 / 8, last=True),
    layer("MagMaxPool1d", (2,), (64, 32, 256), 1 / 2),
    layer("MagMaxPool2d", (3, 2, 1), (8, 32, 48, 48), 1 / 4, last=True),
    layer("Upsample", (None, 2), (8, 32, 32, 32), 4),
    layer("Upsample", (None, 2, "bilinear"), (8, 32, 32, 32), 4, last=True),
]
