"""Fusing a batch norm with the CReLU after it.

The ``Sequential`` does it, call by call. Both layers stay what they are, so they are still right when they
are called apart, shared, sliced out or given hooks.
"""

import itertools
from typing import Any

from torch import Tensor, nn

from complextorch_fast.interop.inspection import class_of, customisation, has_global_hooks
from complextorch_fast.interop.swapped import Derived, Swapped
from complextorch_fast.nn import CReLU
from complextorch_fast.nn.normalization.batch import BatchNorm


class Fusing(Derived):
    _calls_layers_in_order = True

    def forward(self: Any, input: Any) -> Any:
        layers, fused = list(self), False
        for layer, following in itertools.zip_longest(layers, layers[1:]):
            if fused:
                fused = False
                continue
            fused = can_fuse(layer, following) and _takes(layer, following, input)
            input = _fused(layer, input) if fused else layer(input)
        return input


def is_plain_sequential(module: nn.Module) -> bool:
    cls: Any = type(module)
    return (
        isinstance(module, nn.Sequential)
        and cls.forward is nn.Sequential.forward
        and cls.__call__ is nn.Sequential.__call__
        and class_of(module) is cls
        and "forward" not in vars(module)
    )


def can_fuse(norm: nn.Module, activation: nn.Module | None) -> bool:
    return (
        isinstance(norm, BatchNorm)
        and isinstance(activation, CReLU)
        and (isinstance(norm, Swapped) or type(norm).forward is BatchNorm.forward)
        and (isinstance(activation, Swapped) or type(activation).forward is CReLU.forward)
        and customisation(norm) is None
        and customisation(activation) is None
    )


def _takes(norm: nn.Module, activation: nn.Module, input: Any) -> bool:
    if has_global_hooks():
        return False
    # The norm's output has the dtype and shape of its input.
    return all(each._rule.covers(each, (input,)) for each in (norm, activation) if isinstance(each, Swapped))


def _fused(norm: Any, input: Tensor) -> Tensor:
    if isinstance(norm, Swapped):
        return norm._rule.run(norm, input, crelu=True)
    return norm._normalize(input, None, crelu=True)
