"""Whole training steps: forward, backward and Adam's update, with the same code for each library."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks import networks
from benchmarks.case import Case, Formula, Shape, Side, streaming
from benchmarks.cases import attention, norm, products
from benchmarks.sides import plain
from complextorch_fast import nn

Network = Callable[[Any], torch.nn.Module]


def split(function: Callable[[Tensor], Tensor]) -> Formula:
    return lambda _, z: torch.complex(function(z.real), function(z.imag))


FORMULAS: dict[type, Formula] = {
    **dict.fromkeys((nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d), products.torch_conv),
    **dict.fromkeys((nn.BatchNorm1d, nn.BatchNorm2d), norm.batch_formula),
    nn.Linear: products.torch_linear,
    nn.LayerNorm: norm.layer_formula,
    nn.CReLU: split(torch.relu),
    nn.CGELU: split(torch.nn.functional.gelu),
    nn.AdaptiveAvgPool1d: lambda _, z: z.mean(-1, keepdim=True),
    nn.Dropout: lambda _, z: z,
    nn.ScaledDotProductAttention: lambda layer, q, k, v, *masks: attention.formula(layer, q, k, v),
}


def with_plain_layers(network: torch.nn.Module, z: Tensor) -> Tensor:
    """The network on torch's complex ops and textbook formulas. Each side has its own copy to change."""
    for layer in network.modules():
        if type(layer) in FORMULAS and "forward" not in vars(layer):
            layer.forward = functools.partial(FORMULAS[type(layer)], layer)
    return network(z)


def on_complextorch(network: Network) -> Side:
    def build(ours: torch.nn.Module) -> torch.nn.Module:
        theirs = network(importlib.import_module("complextorch.nn"))
        for target, source in zip(theirs.parameters(), ours.parameters(), strict=True):
            target.detach().copy_(source.detach().view_as(target))
        return theirs

    return build


def step(name: str, network: Network, shape: Shape, **options: Any) -> Case:
    return Case(
        name=name,
        group="Whole training steps",
        shape=shape,
        ours=lambda: network(nn),
        reference=with_plain_layers,
        baselines={"complextorch": on_complextorch(network), "naive": plain(with_plain_layers)},
        floor=streaming(shape, 0, 0),
        optimizes=True,
        **options,
    )


CASES = [
    step("Radio network", networks.RadioNetwork, (128, 1, 128)),
    step("Radio network", networks.RadioNetwork, (8, 1, 1000)),
    step("U-Net", networks.UNet, (2, 1, 128, 128)),
    step("U-Net", lambda nn: networks.UNet(nn, 8), (1, 8, 116, 92)),
    step("Transformer", networks.transformer, (2, 512, 128)),
    step("Transformer", networks.transformer, (16, 100, 128)),
    step("Radio network", networks.RadioNetwork, (1024, 1, 1024), only_on="cuda"),
    step("U-Net", networks.UNet, (16, 1, 320, 320), only_on="cuda"),
    step("Transformer", lambda nn: networks.transformer(nn, 512, 8), (8, 1024, 512), only_on="cuda"),
]
