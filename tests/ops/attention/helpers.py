import functools

import pytest
import torch

from complextorch_fast.nn import functional as F
from tests.contract.cases.attention import SOFTMAXES, routes_of
from tests.rigs.compare import cast, differentiate


def runs(softmaxes=SOFTMAXES, keep=lambda route: True):
    found = [(each, route) for each in softmaxes for route in routes_of(each) if keep(route)]
    return pytest.mark.parametrize(("softmax", "route"), found, ids=str)


def tokens(*shapes, dtype=torch.complex64):
    return [torch.randn(shape, dtype=dtype) for shape in shapes]


def attend(route, inputs, grad=None, **options):
    """The output and gradients on ``route``, back on the CPU."""
    moved = {name: each.to(route.device) if torch.is_tensor(each) else each for name, each in options.items()}
    function = functools.partial(F.scaled_dot_product_attention, **moved)
    grad = None if grad is None else grad.to(route.device)
    with route.taken():
        results = differentiate(function, [each.to(route.device) for each in inputs], grad)
    return {name: each.cpu() for name, each in results.items()}


def assert_near(actual, exact, tolerance, least=0.0):
    """Each tensor is within ``tolerance`` of its largest exact value, or of ``least`` if that is more."""
    for name, value in actual.items():
        error = (cast(value, torch.float64) - exact[name]).abs().max()
        assert error <= tolerance * max(exact[name].abs().max(), least), f"{name} is off by {error:.3g}"
