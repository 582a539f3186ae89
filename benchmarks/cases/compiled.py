"""Whole networks under ``torch.compile``, against the same networks in eager mode."""

from typing import Any

import torch
from torch import Tensor

from benchmarks import networks
from benchmarks.case import Case, Shape, streaming
from benchmarks.cases.steps import Network, with_plain_layers
from benchmarks.sides import plain
from complextorch_fast import nn


def _call(network: torch.nn.Module, z: Tensor) -> Tensor:
    return network(z)


class Compiled(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        torch.compiler.reset()  # Past a few shapes of one function, the compiler gives up.
        self.network = network
        self.call = torch.compile(_call, fullgraph=True, dynamic=False)

    def forward(self, z: Tensor) -> Tensor:
        return self.call(self.network, z)


def compiled(name: str, network: Network, shape: Shape, **options: Any) -> Case:
    return Case(
        name=name,
        group="torch.compile",
        shape=shape,
        ours=lambda: Compiled(network(nn)),
        reference=lambda layer, z: with_plain_layers(layer.network, z),
        baselines={"eager": plain(lambda layer, z: layer.network(z))},
        floor=streaming(shape, 0, 0),
        heavy=True,
        **options,
    )


def convolutions(nn: Any) -> torch.nn.Module:
    blocks = ((nn.Conv1d(32, 32, 5, padding=2, bias=False), nn.BatchNorm1d(32), nn.CReLU()) for _ in range(4))
    return torch.nn.Sequential(*(layer for block in blocks for layer in block))


CASES = [
    compiled("Conv1d, BatchNorm1d, CReLU", convolutions, (64, 32, 128)),
    compiled("Conv1d, BatchNorm1d, CReLU", convolutions, (64, 32, 128), channels_last=True),
    compiled("U-Net", networks.UNet, (2, 1, 64, 64)),
    compiled("Transformer", networks.transformer, (2, 512, 128)),
    compiled("Transformer", networks.transformer, (4, 128, 128)),
]
