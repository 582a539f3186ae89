import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch
from torch import Tensor

from benchmarks.case import Case, Floor, Shape, Work
from benchmarks.precision import Precision
from benchmarks.sides import forced, peer, plain
from complextorch_fast import nn

Device = Literal["cuda"] | None
GAUSS_AND_BLOCK = {"gauss": forced(algorithm="gauss"), "block": forced(algorithm="block")}


def product_floor(input: int, weight: int, output: int, multiplications: int) -> Floor:
    moved = 8 * (input + weight + output)
    return Floor(Work(moved, 8 * multiplications), Work(2 * moved - 8 * output, 16 * multiplications))


def four_multiplies(real: Callable[[Tensor, Tensor], Tensor], z: Tensor, w: Tensor) -> Tensor:
    parts = real(z.real, w.real) - real(z.imag, w.imag), real(z.real, w.imag) + real(z.imag, w.real)
    # ``torch.complex`` takes no bfloat16, which autocast leaves here.
    return torch.complex(*(part.to(z.dtype.to_real()) for part in parts))


def under(prefix: str) -> Callable[[Any], dict[str, Tensor]]:
    return lambda layer: layer.state_dict(prefix=prefix)


def by_torch(layer: Any, z: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    function = getattr(torch.nn.functional, f"conv{'_transpose' * layer.transposed}{weight.dim() - 2}d")
    return function(z, weight, bias, layer.stride, layer.padding, groups=layer.groups)


def torch_conv(layer: Any, z: Tensor) -> Tensor:
    return by_torch(layer, z, layer.weight, layer.bias)


def naive_conv(layer: Any, z: Tensor) -> Tensor:
    output = four_multiplies(lambda a, b: by_torch(layer, a, b), z, layer.weight)
    return output + layer.bias.view(-1, *[1] * (z.dim() - 2))


def conv(
    group: str,
    shape: Shape,
    outputs: int,
    kernel: int,
    *,
    stride: int = 1,
    groups: int = 1,
    transposed: bool = False,
    **options: Any,
) -> Case:
    batch, inputs, *size = shape
    name = f"Conv{'Transpose' * transposed}{len(size)}d"
    arguments = (inputs, outputs, kernel, stride, (kernel - 1) // 2)
    weights = inputs * outputs // groups * kernel ** len(size)
    points, thinning = batch * math.prod(size), stride ** len(size)
    output_points = points * thinning if transposed else points // thinning
    notes = f", stride={stride}" * (stride > 1) + f", groups={groups}" * (groups > 1)
    state = under("conv_transposed." if transposed else "conv.")
    return Case(
        name=f"{name}({inputs}, {outputs}, {kernel}{notes})",
        group=group,
        shape=shape,
        ours=lambda: getattr(nn, name)(*arguments, groups=groups),
        reference=torch_conv,
        baselines={
            "naive": plain(naive_conv),
            "torch": plain(torch_conv),
            "complextorch": peer(f"complextorch.nn.{name}", *arguments, groups=groups, state=state),
        },
        floor=product_floor(
            points * inputs, weights, output_points * outputs, min(points, output_points) * weights
        ),
        **options,
    )


def short_kernels(group: str, **options: Any) -> Iterator[Case]:
    yield conv(group, (256, 32, 128), 32, 3, **options)
    yield conv(group, (256, 16, 128), 32, 7, **options)
    yield conv(group, (16, 8, 4096), 8, 5, **options)
    yield conv(group, (256, 64, 128), 64, 5, groups=64, **options)
    yield conv(group, (32, 128, 128), 128, 7, **options)
    yield conv(group, (8, 512, 128), 512, 3, **options)
    yield conv(group, (1, 16, 128), 16, 3, **options)
    yield conv(group, (1, 64, 4096), 64, 3, stride=2, **options)
    yield conv(group, (8, 16, 128, 128), 16, 3, **options)
    yield conv(group, (4, 64, 64, 64), 64, 3, **options)
    yield conv(group, (4, 32, 64, 64), 32, 7, groups=32, **options)
    yield conv(group, (4, 64, 32, 32), 32, 2, stride=2, transposed=True, **options)
    yield conv(group, (1, 8, 32, 32, 32), 8, 3, **options)
    yield conv(group, (256, 128, 1024), 128, 5, only_on="cuda", **options)
    yield conv(group, (32, 64, 128, 128), 64, 3, only_on="cuda", **options)


def torch_linear(layer: Any, z: Tensor) -> Tensor:
    return torch.nn.functional.linear(z, layer.weight, layer.bias)


def naive_linear(layer: Any, z: Tensor) -> Tensor:
    return four_multiplies(torch.nn.functional.linear, z, layer.weight) + layer.bias


def linear(group: str, rows: int, inputs: int, outputs: int, **options: Any) -> Case:
    return Case(
        name=f"Linear({inputs}, {outputs})",
        group=group,
        shape=(rows, inputs),
        ours=lambda: nn.Linear(inputs, outputs),
        reference=torch_linear,
        baselines={
            "naive": plain(naive_linear),
            "torch": plain(torch_linear),
            "complextorch": peer("complextorch.nn.Linear", inputs, outputs, state=under("linear.")),
        },
        floor=product_floor(rows * inputs, inputs * outputs, rows * outputs, rows * inputs * outputs),
        **options,
    )


def matmul(batch: int, size: int, only_on: Device = None) -> Case:
    shape, elements = (batch, size, size), batch * size * size
    return Case(
        name="matmul",
        group=LINEAR,
        shape=shape,
        more_inputs=[shape],
        ours=lambda: nn.functional.matmul,
        reference=lambda _, a, b: a @ b,
        baselines={
            "naive": plain(lambda _, a, b: four_multiplies(torch.matmul, a, b)),
            "torch": plain(lambda _, a, b: a @ b),
        },
        floor=product_floor(elements, elements, elements, elements * size),
        only_on=only_on,
    )


def wide(precision: Precision) -> Iterator[Case]:
    options: dict[str, Any] = {"variants": GAUSS_AND_BLOCK, "precision": precision}
    yield conv(WIDE, (16, 256, 128), 256, 3, channels_last=True, **options)
    yield conv(WIDE, (1, 256, 32, 32), 256, 3, channels_last=True, **options)
    yield conv(WIDE, (256, 256, 128), 256, 3, channels_last=True, only_on="cuda", **options)
    yield conv(WIDE, (32, 512, 32, 32), 512, 3, channels_last=True, only_on="cuda", **options)
    yield linear(WIDE, 8192, 4096, 4096, only_on="cuda", **options)


LINEAR = "Linear and matmul"
LONG = "Convolution, 1-D kernels from 31"
ONE_CHANNEL = "Convolution, one input channel"
WIDE = "Wide layers, Gauss and block form"
AUTOCAST = "Products under bf16 autocast"

CASES = [
    *short_kernels("Convolution, kernels to 7, channels-last", channels_last=True),
    *short_kernels("Convolution, kernels to 7, contiguous"),
    conv(ONE_CHANNEL, (256, 1, 128), 16, 7),
    conv(ONE_CHANNEL, (1, 1, 4096), 32, 5),
    conv(ONE_CHANNEL, (2, 1, 256, 256), 16, 3),
    conv(LONG, (8, 32, 2048), 32, 31),
    conv(LONG, (4, 16, 4096), 16, 127),
    conv(LONG, (256, 8, 128), 8, 31, channels_last=True),
    conv(LONG, (32, 1, 4096), 8, 63),
    conv(LONG, (8, 64, 1024), 64, 63, groups=64),
    conv(LONG, (1, 64, 1024), 64, 31),
    conv(LONG, (256, 64, 4096), 64, 127, only_on="cuda"),
    linear(LINEAR, 1024, 1024, 1024),
    linear(LINEAR, 256, 512, 512),
    linear(LINEAR, 8192, 64, 128),
    linear(LINEAR, 32, 2048, 1024),
    linear(LINEAR, 1, 2048, 2048),
    linear(LINEAR, 32, 32, 11),
    linear(LINEAR, 4096, 4096, 4096, only_on="cuda"),
    matmul(8, 256),
    matmul(1, 2048, only_on="cuda"),
    *wide("full"),
    *wide("tf32"),
    linear(AUTOCAST, 1024, 1024, 1024, precision="bf16"),
    linear(AUTOCAST, 256, 512, 512, precision="bf16"),
    linear(AUTOCAST, 4096, 4096, 4096, precision="bf16", only_on="cuda"),
    conv(AUTOCAST, (4, 64, 64, 64), 64, 3, channels_last=True, precision="bf16"),
]
