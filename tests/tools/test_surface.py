"""The stable surface: the manual lists each function's signature and each stable op's schema, as they are."""

import inspect
import re
from pathlib import Path

import torch

from complextorch_fast.nn import functional, pairs
from complextorch_fast.runtime.views import NAMESPACE

PAGE = (Path(__file__).parents[2] / "docs/library-authors.md").read_text()


def listed(heading):
    return re.search(rf"^#+ {heading}\n.*?^```text\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[
        1
    ].splitlines()


def public(module):
    return {name: each for name, each in sorted(vars(module).items()) if inspect.isfunction(each)}


def without_types(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def test_functions():
    assert listed("Functions") == [name + without_types(each) for name, each in public(functional).items()]


def test_pairs_take_the_arguments_of_their_namesakes():
    assert set(re.findall(r"\w+", " ".join(listed("Pairs")))) == set(public(pairs))
    for name, each in public(pairs).items():
        assert without_types(each) == without_types(getattr(functional, name))


def test_registered_ops():
    schemas = listed("Registered ops")
    assert len(schemas) > 10
    for schema in schemas:
        op = getattr(getattr(torch.ops, NAMESPACE), schema.partition("(")[0]).default
        assert str(op._schema) == f"{NAMESPACE}::{schema}"
