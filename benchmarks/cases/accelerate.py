"""Training steps of other libraries' networks of convolution, batch norm and CReLU, after ``accelerate``."""

import importlib
import importlib.util
from typing import Any

import torch
from torch import Tensor

import complextorch_fast as ctf
from benchmarks.case import Case, Shape, streaming
from benchmarks.cases.norm import spread, whitened

BLOCKS = 3


def block(library: str, rank: int, inputs: int, outputs: int, kernel: int) -> list[torch.nn.Module]:
    sizes, padding = (inputs, outputs, kernel), kernel // 2
    if library == "complexPyTorch":
        nn = importlib.import_module("complexPyTorch.complexLayers")
        return [nn.ComplexConv2d(*sizes, padding=padding), nn.ComplexBatchNorm2d(outputs), nn.ComplexReLU()]
    nn = importlib.import_module(f"{library}.nn")
    norm = getattr(nn, f"BatchNorm{rank}d")(outputs)
    if library == "complextorch":
        return [getattr(nn, f"Conv{rank}d")(*sizes, padding=padding), norm, nn.CReLU(inplace=False)]
    return [getattr(torch.nn, f"Conv{rank}d")(*sizes, padding=padding, dtype=torch.cfloat), norm, nn.CReLU()]


def convolved(layer: Any, z: Tensor) -> Tensor:
    def by(conv: Any, values: Tensor) -> Tensor:
        return conv._conv_forward(values, conv.weight, conv.bias)

    if not hasattr(layer, "conv_r"):
        return by(getattr(layer, "conv", layer), z)
    a, b = layer.conv_r, layer.conv_i
    return torch.complex(by(a, z.real) - by(b, z.imag), by(a, z.imag) + by(b, z.real))


def normalized(library: str, layer: Any, z: Tensor) -> tuple[Tensor, ...]:
    axes = (0, *range(2, z.dim()))
    count = z.numel() // z.shape[1] - (library == "torchcvnn")
    x, y = (part - part.mean(axes, keepdim=True) for part in (z.real, z.imag))
    xx, xy, yy = (product.sum(axes, keepdim=True) / count for product in (x * x, x * y, y * y))
    x, y = whitened(x, y, xx + layer.eps, xy, yy + layer.eps)
    weight, bias = layer.weight, layer.bias
    if library == "torchcvnn":
        weight, bias = weight.permute(1, 2, 0), torch.view_as_real(bias).T
    elif library == "complexPyTorch":
        weight, bias = weight.T[[0, 2, 2, 1]].view(2, 2, -1), bias.T
    rows = zip(spread(weight, z.dim() - 2), spread(bias, z.dim() - 2), strict=True)
    return tuple(row[0] * x + row[1] * y + offset for row, offset in rows)


def network(library: str, shape: Shape, width: int, kernel: int, **options: Any) -> Case:
    def theirs() -> torch.nn.Sequential:
        widths = (shape[1], *[width] * (BLOCKS - 1))
        return torch.nn.Sequential(
            *(layer for inputs in widths for layer in block(library, len(shape) - 2, inputs, width, kernel))
        )

    def as_it_was(accelerated: torch.nn.Module) -> torch.nn.Module:
        model = theirs()
        model.load_state_dict(accelerated.state_dict())
        return model

    def formula(model: Any, z: Tensor) -> Tensor:
        layers = list(model)
        for conv, norm in zip(layers[::3], layers[1::3], strict=True):
            x, y = normalized(library, norm, convolved(conv, z))
            z = torch.complex(x.relu(), y.relu())
        return z

    return Case(
        name=f"{library} network({width} wide, kernel {kernel})",
        group=f"accelerate on {library}",
        shape=shape,
        ours=lambda: ctf.accelerate(theirs()),
        reference=formula,
        baselines={library: as_it_was},
        floor=streaming(shape, 0, 0),
        optimizes=True,
        **options,
    )


SIZES: list[tuple[Shape, int, int, dict[str, str]]] = [
    ((8, 1, 64, 64), 16, 3, {}),
    ((128, 1, 128), 32, 5, {}),
    ((32, 2, 1024), 16, 9, {}),
    ((16, 1, 16, 16), 64, 3, {}),
    ((8, 1, 16, 16), 8, 3, {}),
    ((16, 1, 64), 8, 3, {}),
    ((32, 1, 256, 256), 32, 3, {"only_on": "cuda"}),
    ((1024, 1, 1024), 64, 5, {"only_on": "cuda"}),
]
CASES = [
    network(library, shape, width, kernel, **options)
    for library in ("complextorch", "torchcvnn", "complexPyTorch")
    if importlib.util.find_spec(library) is not None
    for shape, width, kernel, options in SIZES
    if len(shape) == 4 or library != "complexPyTorch"  # It has no 1-D convolution.
]
