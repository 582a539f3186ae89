"""``nn.pairs`` against the usual code of a library that keeps the real and imaginary parts apart."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.case import Case, Shape, streaming
from benchmarks.sides import plain
from complextorch_fast.nn import pairs

Pair = tuple[Tensor, Tensor]


class OnPairs(torch.nn.Module):
    """Reads the halves of its input's memory as the two parts, so that making them costs nothing."""

    def __init__(self, name: str, weight: Shape) -> None:
        super().__init__()
        self.name = name
        self.real, self.imag = (torch.nn.Parameter(torch.randn(weight)) for _ in range(2))

    def forward(self, z: Tensor, product: Callable[[Pair, Pair], Pair] | None = None) -> Tensor:
        parts = tuple(torch.view_as_real(z).view(2, *z.shape))
        return torch.complex(*(product or getattr(pairs, self.name))(parts, (self.real, self.imag)))


def four_products(name: str, x: Pair, w: Pair) -> Pair:
    real = getattr(torch.nn.functional, name)
    return real(x[0], w[0]) - real(x[1], w[1]), real(x[0], w[1]) + real(x[1], w[0])


def usual(layer: Any, z: Tensor) -> Tensor:
    return layer(z, functools.partial(four_products, layer.name))


def case(name: str, shape: Shape, weight: Shape) -> Case:
    return Case(
        name=f"pairs.{name}({'x'.join(map(str, weight))})",
        group="Products on (real, imag) pairs",
        shape=shape,
        ours=lambda: OnPairs(name, weight),
        reference=usual,
        baselines={"naive": plain(usual)},
        floor=streaming(shape, 0, 0),
    )


CASES = [
    case("conv1d", (256, 32, 128), (32, 32, 3)),
    case("conv1d", (8, 16, 2048), (16, 16, 63)),
    case("conv2d", (16, 64, 16, 16), (64, 64, 3, 3)),
    case("linear", (1024, 512), (512, 512)),
    case("linear", (4, 8), (8, 8)),
]
