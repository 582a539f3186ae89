"""The classifiers, by name."""

from collections.abc import Callable
from functools import partial

from torch import nn

from complextorch_fast.modulation import recipes
from complextorch_fast.modulation.models import deep, shallow
from complextorch_fast.modulation.models.base import Classifier
from complextorch_fast.modulation.models.compact import Compact, WhiteningKit
from complextorch_fast.modulation.models.kits import ComplexKit, IQKit, Kit

_SHALLOW = {
    "cnn2": partial(shallow.Shallow, shallow.RealFirstLayer, 2),
    "krzyston2020": partial(shallow.Shallow, shallow.ComplexFirstLayer, 1),
}
_DEEP: dict[str, Callable[[Kit, int], Classifier]] = {
    "resnet18": partial(deep.resnet, (2, 2, 2, 2)),
    "resnet34": partial(deep.resnet, (3, 4, 6, 3)),
    "densenet57": partial(deep.densenet, (3, 6, 9, 8)),
    "densenet73": partial(deep.densenet, (4, 8, 12, 10)),
    "dense_resnet35": partial(deep.dense_resnet, 1),
    "dense_resnet68": partial(deep.dense_resnet, 2),
}
_KITS = {"": Kit(), "_c": ComplexKit(), "_iq": IQKit()}
# A complex ResNet's shortcuts are real, so it has less than twice the weights of a real one of its width.
_NARROWER_KITS = {"resnet18_iq": IQKit(1.398), "resnet34_iq": IQKit(1.405)}
_COMPACT_KITS = {"compact": WhiteningKit(), "compact_iq": IQKit()}

MODELS = (*_COMPACT_KITS, *_SHALLOW, *(family + suffix for family in _DEEP for suffix in _KITS))
PAPER_MODELS = (*_SHALLOW, *(family + suffix for family in _DEEP for suffix in ("", "_c")))


def create_model(name: str, num_classes: int = 11, samples: int = 128) -> Classifier:
    """An untrained model that takes complex frames (batch, samples) and gives real logits.

    ``samples`` sizes ``cnn2`` and ``krzyston2020``. The others take frames of any length.
    """
    if name not in MODELS:
        raise ValueError(f"no model is named {name!r}; choose from {', '.join(MODELS)}")
    if num_classes < 1:
        raise ValueError(f"num_classes must be at least 1, but got {num_classes}")
    if name in _COMPACT_KITS:
        return Compact(_COMPACT_KITS[name], num_classes)
    if name in _SHALLOW:
        return _SHALLOW[name](num_classes, samples)
    family = family_of(name)
    return _DEEP[family](_NARROWER_KITS.get(name, _KITS[name.removeprefix(family)]), num_classes)


def family_of(name: str) -> str:
    return name.removesuffix("_c").removesuffix("_iq")


def recipe_for(name: str) -> recipes.Recipe:
    return recipes.COMPACT if name in _COMPACT_KITS else recipes.SHALLOW if name in _SHALLOW else recipes.DEEP


def count_parameters(model: nn.Module) -> int:
    """In real scalars: a complex weight is two."""
    return sum(each.numel() * (1 + each.is_complex()) for each in model.parameters())
