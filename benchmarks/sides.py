"""The ways to name a baseline or a variant in a case."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

import complextorch_fast as ctf
from benchmarks.case import Formula, Side
from complextorch_fast.runtime.paths import Algorithm, Path


class _Applied(nn.Module):
    """A function of a layer and the inputs, as a module that owns the layer's parameters."""

    def __init__(self, function: Formula, layer: Any) -> None:
        super().__init__()
        self.function = function
        self.layer = layer

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(self.layer, *inputs)


def itself(layer: Callable[..., Tensor]) -> nn.Module:
    if isinstance(layer, nn.Module):
        return layer
    return _Applied(lambda function, *inputs: function(*inputs), layer)


def plain(formula: Formula) -> Side:
    """``formula(layer, *inputs)``, differentiated by autograd."""
    return lambda layer: _Applied(formula, layer)


def compiled(formula: Formula) -> Side:
    def build(layer: Any) -> nn.Module:
        torch.compiler.reset()  # Past a few shapes of one function, the compiler gives up and runs it as is.
        return _Applied(torch.compile(formula, dynamic=False), layer)

    return build


def peer(
    path: str, *args: Any, state: Callable[[Any], Mapping[str, Tensor]] | None = None, **kwargs: Any
) -> Side:
    """Another library's module, such as ``peer("complextorch.nn.Linear", 8, 4)``; left out if not installed.

    ``state(layer)`` gives our parameters under its names. By default it loads our ``state_dict`` as it is.
    """

    def build(layer: Any) -> nn.Module:
        package, _, name = path.rpartition(".")
        module: nn.Module = getattr(importlib.import_module(package), name)(*args, **kwargs)
        values = state(layer) if state else itself(layer).state_dict()
        if missing := dict(module.named_parameters()).keys() - values.keys():
            raise ValueError(f"{path} is given no value for {sorted(missing)}")
        module.load_state_dict(values, strict=False)
        return module

    return build


def forced(path: Path | None = None, algorithm: Algorithm | None = None) -> Side:
    """Our layer on one path or with one algorithm. Where that cannot run, the variant is left out."""

    def call(layer: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        with ctf.force(path, algorithm):
            return layer(*inputs)

    return plain(call)
