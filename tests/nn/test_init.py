import functools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from complextorch_fast.nn import init

SHAPE = (120, 80, 3, 3)
FAN_IN, FAN_OUT = 720, 1080
CASES = [
    *(
        case
        for shape in ("normal", "uniform")
        for case in (
            (f"kaiming_{shape}_", {}, 2 / FAN_IN),
            (f"kaiming_{shape}_", {"a": 2, "mode": "fan_out"}, 0.4 / FAN_OUT),
            (f"kaiming_{shape}_", {"nonlinearity": "tanh"}, 25 / 9 / FAN_IN),
            (f"xavier_{shape}_", {"gain": 3}, 18 / (FAN_IN + FAN_OUT)),
        )
    ),
    *(
        case
        for name in ("trabelsi_standard_", "trabelsi_independent_")
        for case in ((name, {}, 2 / (FAN_IN + FAN_OUT)), (name, {"kind": "he"}, 2 / FAN_IN))
    ),
]
each_initialiser = pytest.mark.parametrize("fill", [getattr(init, name) for name in init.__all__])


def blank(*shape):
    return torch.full(shape, complex(math.nan, math.nan))


@pytest.mark.parametrize(("name", "options", "variance"), CASES)
def test_is_circular_with_its_variance(name, options, variance):
    w = getattr(init, name)(blank(*SHAPE), **options) / math.sqrt(variance)
    assert w.abs().square().mean().item() == pytest.approx(1, rel=0.015)
    assert w.mean().abs() < 0.015
    assert w.square().mean().abs() < 0.015
    # A Rayleigh modulus gives 2, and uniform parts 1.4.
    assert w.abs().pow(4).mean().item() == pytest.approx(1.4 if "uniform" in name else 2, rel=0.04)


@pytest.mark.parametrize(("name", "options"), [case[:2] for case in CASES if "independent" not in case[0]])
def test_spread_matches_complextorch(name, options):
    peer = pytest.importorskip("complextorch.nn.init")
    ours, theirs = (getattr(each, name)(blank(*SHAPE), **options).std().item() for each in (init, peer))
    assert ours == pytest.approx(theirs, rel=0.01)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4))
def test_independent_weights_are_semi_unitary(shape):
    w = init.trabelsi_independent_(blank(*shape), "he").flatten(1)
    singular = torch.linalg.svdvals(w)
    torch.testing.assert_close(singular, torch.full_like(singular, math.sqrt(2 * max(w.shape) / w.shape[1])))


@each_initialiser
def test_fills_parameters_and_views_in_place(fill):
    for tensor in (torch.nn.Parameter(blank(4, 6)), blank(4, 6).conj(), blank(6, 8).T[::2], blank(0, 3)):
        assert fill(tensor) is tensor
        assert tensor.isfinite().all()


@each_initialiser
def test_a_generator_repeats_it(fill):
    first, second = (fill(blank(4, 6), generator=torch.Generator().manual_seed(3)) for _ in range(2))
    assert torch.equal(first, second)


@pytest.mark.parametrize(
    ("fill", "tensor", "message"),
    [
        (init.xavier_normal_, torch.ones(2, 2), "tensor must be complex"),
        (functools.partial(init.kaiming_normal_, mode="fanin"), blank(2, 2), "mode must be"),
        (functools.partial(init.trabelsi_standard_, kind="lecun"), blank(2, 2), "kind must be"),
        (init.trabelsi_independent_, blank(2), "at least 2 dimensions"),
    ],
)
def test_bad_arguments(fill, tensor, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fill(tensor)
