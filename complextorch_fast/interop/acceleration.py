"""``accelerate``: which layers of a model to swap, and why not the others."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from torch import nn

from complextorch_fast.interop import fusion
from complextorch_fast.interop.inspection import change_class, class_of, customisation, path_of, require_model
from complextorch_fast.interop.libraries import OTHER_FUNCTIONS, RELEASES, RULES, unchecked_release
from complextorch_fast.interop.report import Entry, Report
from complextorch_fast.interop.rule import Rule
from complextorch_fast.interop.swapped import Derived, Swapped, derived_class, swapped_class

Model = TypeVar("Model", bound=nn.Module)
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


def accelerate(model: Model, *, verbose: bool = False) -> Model:
    """Swap the complex layers of complextorch, torchcvnn, complexPyTorch and torch for ours, in place.

    Each layer keeps its parameters, buffers and their names, so optimizers and checkpoints stay valid.
    ``verbose`` prints :func:`acceleration_report`.
    """
    require_model(model)
    # All that can fail comes before the first change.
    changes = [
        (layer, swapped_class(class_of(layer)))
        for _, layer, reason in _verdicts(model)
        if reason is None and not isinstance(layer, Swapped)
    ]
    for layer, cls in changes:
        change_class(layer, cls)
    for module in model.modules():
        if fusion.is_plain_sequential(module) and _fusible_pairs(module):
            change_class(module, derived_class(fusion.Fusing, class_of(module)))
    if verbose:
        print(acceleration_report(model))
    elif not any(
        isinstance(each, Derived) or _library(each) == "complextorch_fast" for each in model.modules()
    ):
        warnings.warn("no layer was swapped; acceleration_report(model) says why", stacklevel=2)
    return model


def acceleration_report(model: nn.Module) -> Report:
    """Which of a model's layers are swapped and fused, which are left, and why."""
    require_model(model)
    names = {module: name for name, module in model.named_modules()}
    fused = {
        layer: f"fused with {names[other]}"
        for module in names
        if isinstance(module, fusion.Fusing)
        for pair in _fusible_pairs(module)
        for layer, other in (pair, pair[::-1])
    }
    wrapped = {each._modules.get(each._rule.inner or "") for each in names if isinstance(each, Swapped)}
    entries = []
    for name, layer, reason in _verdicts(model):
        if layer in wrapped:  # Its wrapper's entry stands for it.
            continue
        label = f"{_library(layer)}.{class_of(layer).__name__}"
        if reason is None and isinstance(layer, Swapped):
            entries.append(Entry(name, label, "swapped", fused.get(layer, "")))
        else:
            entries.append(Entry(name, label, "left", reason or "accelerate would swap it"))
    return Report(tuple(entries))


def _fusible_pairs(sequential: Any) -> list[tuple[nn.Module, nn.Module]]:
    return [pair for pair in itertools.pairwise(sequential) if fusion.can_fuse(*pair)]


class _Verdict(NamedTuple):
    name: str
    layer: nn.Module
    reason: str | None
    """Why the layer is to be left alone."""


def _verdicts(model: nn.Module) -> Iterator[_Verdict]:
    """One for each layer, however often it occurs. Containers, parts of layers and our own have none."""
    seen: set[nn.Module] = set()

    def visit(name: str, module: nn.Module) -> Iterator[_Verdict]:
        if module in seen:
            return
        seen.add(module)
        children = {key: child for key, child in module.named_children() if key != "parametrizations"}
        prefix = f"{name}." if name else ""
        ancestor = next((cls for cls in type(module).__mro__ if path_of(cls) in RULES), None)
        if _library(module) == "complextorch_fast":
            children = {key: child for key, child in children.items() if not _is_real_part(child)}
        elif ancestor is not None:
            rule = RULES[path_of(ancestor)]
            reason = _why_not(module, rule, ancestor)
            yield _Verdict(name, module, reason)
            # A layer that is left alone keeps its parts as they are.
            skipped = [*rule.parts, *([rule.inner] if reason else [])]
            children = {key: child for key, child in children.items() if key not in skipped}
        elif (known := OTHER_FUNCTIONS.get(path_of(class_of(module)))) is not None:
            yield _Verdict(name, module, known)
            children = {key: child for key, child in children.items() if not _is_real_part(child)}
        elif not children and not isinstance(module, _CONTAINERS):
            yield _Verdict(name, module, "we have no such layer")
        elif _library(module) in RELEASES:
            yield _Verdict(name, module, "its own code runs, and calls the layers in it")
        for key, child in children.items():
            yield from visit(prefix + key, child)

    return visit("", model)


def _why_not(layer: nn.Module, rule: Rule, ancestor: type) -> str | None:
    if path_of(class_of(layer)) != path_of(ancestor):
        return f"it is a subclass of {ancestor.__name__}"
    if not isinstance(layer, Swapped):
        if (reason := unchecked_release(_library(layer))) is not None:
            return reason
        if (reason := customisation(layer)) is not None:
            return f"it {reason}"
    if rule.inner is not None:
        inner = getattr(layer, rule.inner)
        inner_rule = RULES.get(path_of(class_of(inner)))
        if inner_rule is None:
            return f"its {rule.inner} is of a kind that ours does not have"
        reason = _why_not(inner, inner_rule, class_of(inner))
        return reason and f"in its {rule.inner}: {reason}"
    return rule.obstacle(layer) or rule.state(layer)


def _is_real_part(module: nn.Module) -> bool:
    is_leaf = next(module.children(), None) is None
    return is_leaf and _library(module) == "torch" and not any(p.is_complex() for p in module.parameters())


def _library(module: nn.Module) -> str:
    return path_of(class_of(module)).partition(".")[0]
