"""Swapping a layer by changing its class in place.

The layer stays the same object with the same state under the same names, so whatever refers to it, to its
parameters or to its keys stays right: optimizers, ties, checkpoints, and its parent's code.
"""

import functools
from typing import Any, ClassVar

from torch import Tensor, nn

from complextorch_fast.interop.inspection import path_of
from complextorch_fast.interop.libraries import RULES
from complextorch_fast.interop.rule import Rule
from complextorch_fast.nn.normalization.batch import BatchNorm

# These know the state's names and shapes, which remain the other library's.
_KEPT = ("__init__", "extra_repr", "reset_parameters", "reset_running_stats", "_load_from_state_dict")


class Derived(nn.Module):
    """The base of the classes that are made at run time, each from an ``_original``."""

    _original: ClassVar[Any]
    _base: ClassVar[type]

    def _get_name(self) -> str:
        return f"Fast{super()._get_name()}"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # pickle could not find this class by its name.
        return _blank, (self._base, self._original), self.__getstate__()


def _blank(base: type, original: type) -> nn.Module:
    return object.__new__(derived_class(base, original))


class Swapped(Derived):
    _rule: ClassVar[Rule]

    def forward(self, *arguments: Any, **options: Any) -> Any:
        if self._rule.covers(self, arguments):
            return self._rule.run(self, *arguments, **options)
        return self._original.forward(self, *arguments, **options)


class SwappedBatchNorm(Swapped):
    """A batch norm with our state. It has our ``forward`` too, so that it can be synchronised and folded."""

    forward = BatchNorm.forward

    def _normalize(self, input: Tensor, residual: None) -> Tensor:
        return Swapped.forward(self, input)


def swapped_class(original: type) -> type:
    path = path_of(original)
    has_our_state = path.startswith("complextorch.nn.modules.batchnorm.BatchNorm")
    return derived_class(SwappedBatchNorm if has_our_state else Swapped, original)


@functools.cache
def derived_class(base: type, original: Any) -> type:
    members = {name: getattr(original, name) for name in _KEPT if hasattr(original, name)}
    members |= {"_base": base, "_original": original, "__module__": base.__module__}
    bases = [base, original]
    if issubclass(base, Swapped):
        rule = members["_rule"] = RULES[path_of(original)]
        if rule.inner is not None:
            members["forward"] = original.forward
        if rule.ours is not None:
            bases.insert(1, rule.ours)
    return type(original.__name__, tuple(bases), members)
