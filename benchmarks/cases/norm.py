import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.case import Case, Shape, streaming
from benchmarks.sides import peer, plain
from complextorch_fast import nn
from complextorch_fast.nn import functional as F


def whitened(x: Tensor, y: Tensor, xx: Tensor, xy: Tensor, yy: Tensor) -> tuple[Tensor, Tensor]:
    root = (xx * yy - xy * xy).sqrt()
    scale = root * (xx + yy + 2 * root).sqrt()
    a, b, c = (yy + root) / scale, -xy / scale, (xx + root) / scale
    return a * x + b * y, b * x + c * y


def whitened_over(z: Tensor, axes: tuple[int, ...], eps: float) -> tuple[Tensor, Tensor]:
    x, y = (part - part.mean(axes, keepdim=True) for part in (z.real, z.imag))
    xx, xy, yy = (product.mean(axes, keepdim=True) for product in (x * x, x * y, y * y))
    return whitened(x, y, xx + eps, xy, yy + eps)


def spread(values: Tensor, spatial_axes: int) -> Tensor:
    return values.reshape(*values.shape, *[1] * spatial_axes)


def affine(layer: Any, x: Tensor, y: Tensor, spatial_axes: int = 0) -> Tensor:
    parts = [row[0] * x + row[1] * y for row in spread(layer.weight, spatial_axes)]
    if layer.bias is not None:
        parts = [part + bias for part, bias in zip(parts, spread(layer.bias, spatial_axes), strict=True)]
    return torch.complex(*parts)


def batch_formula(layer: Any, z: Tensor) -> Tensor:
    spatial_axes = z.dim() - 2
    if layer.training:
        return affine(layer, *whitened_over(z, (0, *range(2, z.dim())), layer.eps), spatial_axes)
    mean, var = spread(layer.running_mean, spatial_axes), spread(layer.running_var, spatial_axes)
    return affine(
        layer, *whitened(z.real - mean[0], z.imag - mean[1], var[0, 0], var[0, 1], var[1, 1]), spatial_axes
    )


def fused_batch_formula(layer: Any, z: Tensor, residual: Tensor) -> Tensor:
    total = batch_formula(layer, z) + residual
    return torch.complex(total.real.relu(), total.imag.relu())


def group_formula(layer: Any, z: Tensor) -> Tensor:
    x, y = whitened_over(z.reshape(len(z), layer.num_groups, -1), (2,), layer.eps)
    return affine(layer, x.reshape(z.shape), y.reshape(z.shape), z.dim() - 2)


def layer_formula(layer: Any, z: Tensor, residual: Tensor | None = None) -> Tensor:
    axes = tuple(range(-len(layer.normalized_shape), 0))
    return affine(layer, *whitened_over(z if residual is None else z + residual, axes, layer.eps))


def rms_formula(layer: Any, z: Tensor) -> Tensor:
    scale = ((z.real.square() + z.imag.square()).mean(-1, keepdim=True) + layer.eps).rsqrt()
    return affine(layer, z.real * scale, z.imag * scale)


def torchcvnn_state(layer: Any) -> dict[str, Tensor]:
    return {"weight": layer.weight.permute(2, 0, 1), "bias": torch.complex(*layer.bias)}


def batch_norm(shape: Shape, channels_last: bool = False, training: bool = True, **options: Any) -> Case:
    name, channels = f"BatchNorm{max(len(shape) - 2, 1)}d", shape[1]
    return Case(
        name=name,
        group="Batch norm" + (", eval" if not training else ", channels-last" if channels_last else ""),
        shape=shape,
        channels_last=channels_last,
        training=training,
        ours=lambda: getattr(nn, name)(channels),
        reference=batch_formula,
        baselines={
            "complextorch": peer(f"complextorch.nn.{name}", channels),
            "torchcvnn": peer(f"torchcvnn.nn.{name}", channels, state=torchcvnn_state),
            "naive": plain(batch_formula),
        },
        floor=streaming(shape, *((24, 40) if training else (16, 24))),
        **options,
    )


def per_sample(
    group: str, name: str, formula: Callable[..., Tensor], shape: Shape, *args: Any, **options: Any
) -> Case:
    return Case(
        name=f"{name}({', '.join(map(str, args))})",
        group=group,
        shape=shape,
        ours=lambda: getattr(nn, name)(*args),
        reference=formula,
        baselines={"complextorch": peer(f"complextorch.nn.{name}", *args), "naive": plain(formula)},
        floor=streaming(shape, forward=16, backward=24),
        **options,
    )


layer_norm = functools.partial(per_sample, "Layer norm", "LayerNorm", layer_formula)
group_norm = functools.partial(per_sample, "Group norm", "GroupNorm", group_formula)
rms_norm = functools.partial(per_sample, "RMS norm", "RMSNorm", rms_formula)


def batch_norm_add_crelu(shape: Shape, **options: Any) -> Case:
    return Case(
        name="BatchNormCReLU2d + residual",
        group="Fused norms",
        shape=shape,
        more_inputs=[shape],
        ours=lambda: nn.BatchNormCReLU2d(shape[1]),
        reference=fused_batch_formula,
        baselines={"naive": plain(fused_batch_formula)},
        variants={
            "unfused": plain(lambda m, z, r: F.crelu(F.batch_norm(z, None, None, m.weight, m.bias) + r))
        },
        floor=streaming(shape, forward=32, backward=48),
        **options,
    )


def add_layer_norm(shape: Shape, **options: Any) -> Case:
    return Case(
        name="LayerNorm + residual",
        group="Fused norms",
        shape=shape,
        more_inputs=[shape],
        ours=lambda: nn.LayerNorm(shape[-1]),
        reference=layer_formula,
        baselines={"naive": plain(layer_formula)},
        variants={"unfused": plain(lambda layer, z, residual: layer(z + residual))},
        floor=streaming(shape, forward=32, backward=24),
        **options,
    )


BATCHES = [(256, 64, 128), (8, 16, 128, 128), (32, 256, 7, 7), (32, 16, 128), (2, 4, 8)]

CASES = [
    *map(batch_norm, [*BATCHES, (1024, 512)]),
    *(batch_norm(shape, channels_last=True) for shape in BATCHES),
    *(batch_norm((32, 64, 128, 128), last, only_on="cuda") for last in (False, True)),
    batch_norm((8, 16, 128, 128), training=False),
    *(layer_norm(shape, shape[-1]) for shape in [(16, 256, 512), (8, 128, 64), (512, 4096), (4, 16)]),
    layer_norm((16, 32, 32, 32), [32, 32, 32]),
    *(layer_norm(shape, shape[-1], only_on="cuda") for shape in [(32768, 1024), (262144, 128), (32, 2**20)]),
    group_norm((16, 32, 64, 64), 8, 32),
    group_norm((16, 32, 64, 64), 8, 32, channels_last=True),
    group_norm((16, 256, 7, 7), 32, 256),
    group_norm((32, 16, 128), 4, 16),
    *(group_norm((256, 128, 32, 32), 32, 128, channels_last=last, only_on="cuda") for last in (False, True)),
    rms_norm((16, 256, 512), 512),
    rms_norm((8, 128, 64), 64),
    rms_norm((32768, 1024), 1024, only_on="cuda"),
    batch_norm_add_crelu((8, 32, 64, 64), channels_last=True),
    batch_norm_add_crelu((32, 64, 128, 128), channels_last=True, only_on="cuda"),
    add_layer_norm((16, 256, 256)),
    add_layer_norm((32768, 1024), only_on="cuda"),
]
