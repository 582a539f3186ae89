import cmath
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from tests.contract.cases import manifold as oracles
from tests.rigs.compare import differentiate, relative_error

FACTORS = [1j, -1, cmath.rect(0.3, 2.5), cmath.rect(1e30, -0.7), cmath.rect(1e-30, 1.9)]
LAYERS = {
    "conv1d": (lambda: nn.wFMConv1d(4, 5, 3), (3, 4, 20)),
    "conv1d-padded": (lambda: nn.wFMConv1d(4, 5, 4, stride=3, padding=5), (3, 4, 20)),
    "conv2d-padded": (lambda: nn.wFMConv2d(3, 4, (3, 2), stride=(2, 1), padding=1), (2, 3, 9, 8)),
    "relu": (lambda: nn.wFMReLU(6), (3, 6, 20)),
    "distance": (lambda: nn.wFMDistanceLinear(40), (3, 4, 10)),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def times(factor, z):
    return (factor * z.cdouble()).cfloat()


@pytest.mark.parametrize("factor", FACTORS)
@pytest.mark.parametrize("kind", ["dense", "sparse", "bpsk"])
@each_layer
def test_follows_any_scaling_and_rotation(name, kind, factor):
    build, shape = LAYERS[name]
    layer, z = build(), randn(*shape)
    z = {"dense": z, "sparse": z * (torch.rand(shape) < 0.4), "bpsk": z.real.sign() * (2 + 1j)}[kind]
    expected = layer(z) if name == "distance" else times(factor, layer(z))
    assert relative_error(layer(times(factor, z)), expected) < 1e-5


def test_a_whole_classifier_is_invariant_and_learns():
    model = torch.nn.Sequential(
        nn.wFMConv1d(1, 4, 3, padding=1),
        nn.wFMReLU(4),
        nn.wFMDistanceLinear(4 * 16),
        torch.nn.Flatten(),
        torch.nn.Linear(4 * 16, 2),
    )
    labels = torch.arange(64) % 2
    tones = torch.exp(1j * (0.05 + 0.2 * labels)[:, None, None] * torch.arange(16))
    z = (tones + 0.1 * randn(64, 1, 16)) * randn(64, 1, 1)
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(40):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(z), labels).backward()
        optimiser.step()
    assert torch.equal(model(z).argmax(1), labels)
    assert relative_error(model(z * 1e3 * randn(64, 1, 1)), model(z)) < 1e-4


def test_mean_of_two_points():
    z = torch.tensor([[cmath.rect(2, 3), cmath.rect(8, -3)]])
    assert F.wfm_conv1d(z, torch.ones(1, 1, 2)).item() == pytest.approx(-4)


def test_opposite_directions_give_zero():
    found = differentiate(F.wfm_conv1d, [torch.tensor([[2j, -5j]]), torch.ones(1, 1, 2)])
    assert not any(each.any() for each in found.values())


def test_moduli_far_apart():
    z = torch.tensor([[1e30, 2.0**-140, 0]], dtype=torch.complex64)
    assert F.wfm_conv1d(z, torch.ones(1, 1, 3)).item() == pytest.approx(math.sqrt(1e30 * 2.0**-140), rel=1e-4)


@given(st.integers(1, 2), st.integers(1, 3), st.integers(1, 3), st.integers(0, 3), st.floats(0, 1))
def test_zeros_are_left_out_like_padding(rank, kernel, stride, padding, density):
    shape = (2, 3, *(6, 5)[:rank])
    z = randn(*shape, dtype=torch.complex128) * (torch.rand(shape) < density)
    weight = torch.rand(4, 3, *(kernel,) * rank, dtype=torch.float64)
    actual = differentiate(lambda z, w: getattr(F, f"wfm_conv{rank}d")(z, w, stride, padding), [z, weight])
    torch.testing.assert_close(
        actual, differentiate(lambda z, w: oracles.conv(z, w, stride, padding), [z, weight])
    )


def test_zeros_stay_zero():
    z = randn(2, 5, 7) * (torch.rand(2, 5, 7) < 0.5)
    for layer in (nn.wFMReLU(5), nn.wFMDistanceLinear(35)):
        found = differentiate(layer, [z])
        assert not found["output"][z == 0].any()
        assert not found["grad 0"][z == 0].any()


def test_weight_dropout_keeps_the_weights_convex():
    layer, z = nn.wFMConv1d(8, 3, 5, padding=2, weight_dropout=0.5), randn(2, 8, 9)
    torch.testing.assert_close(layer(torch.full((2, 8, 9), 3 - 4j)), torch.full((2, 3, 9), 3 - 4j))
    assert not torch.equal(layer(z), layer(z))
    assert torch.equal(layer.eval()(z), layer(z))


@each_layer
def test_autocast_changes_nothing(name):
    build, shape = LAYERS[name]
    layer, z = build(), randn(*shape)
    with torch.autocast("cpu", torch.bfloat16):
        output = layer(z)
    assert torch.equal(output, layer(z))


@each_layer
def test_second_derivatives(name):
    build, shape = LAYERS[name]
    z = randn(*shape, dtype=torch.complex128).requires_grad_()
    assert torch.autograd.gradgradcheck(build().to(torch.complex128), [z], fast_mode=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.wFMConv1d(2, 3, 3)(randn(1, 4, 8)), "input must have 2 channels"),
        (lambda: nn.wFMConv1d(2, 3, 9)(randn(1, 2, 8)), "the kernel spans"),
        (lambda: nn.wFMConv2d(2, 3, 3)(randn(2, 8)), "input must be 3-D or 4-D"),
        (lambda: nn.wFMConv1d(2, 3, 3, stride=0)(randn(1, 2, 8)), "stride must be positive"),
        (lambda: nn.wFMConv1d(2, 3, 3)(randn(1, 2, 8).cdouble()), "weight must be torch.float64"),
        (lambda: nn.wFMConv1d(2, 3, 3, weight_dropout=1), "weight_dropout must be"),
        (lambda: nn.wFMReLU(3)(randn(2, 4)), "input must have 3 channels"),
        (lambda: nn.wFMDistanceLinear(5)(randn(2, 4)), "input must have 5 elements"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call()
