"""Inputs on which a float32 covariance cancels or overflows, through every whitening norm."""

import contextlib
import math

import pytest
import torch

from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from tests.contract.cases import norm as oracle
from tests.ops.norm.helpers import bpsk, in_both_layouts, on_every_route, placed, randn
from tests.rigs.compare import by_oracle, differentiate, relative_error

# The larger is past the size at which the PyTorch path first tries single precision.
SHAPES = [(4, 2, 16), (4, 2, 1100)]
NORMS = {
    "batch": (F.batch_norm, oracle.batch_norm),
    "layer": (lambda z: F.layer_norm(z, z.shape[-1]), lambda z: oracle.layer_norm(1, z)),
    "group": (lambda z: F.group_norm(z, 1), lambda z: oracle.group_norm(1, z)),
    "instance": (F.instance_norm, lambda z: oracle.group_norm(z.shape[1], z)),
}
at_both_sizes = pytest.mark.parametrize("shape", SHAPES, ids=["small", "large"])
for_every_norm = pytest.mark.parametrize("norm", NORMS)


def image_through_a_convolution(shape):
    pixels = torch.randint(256, (shape[0], 1, shape[2]))
    return pixels * randn(shape[1], 1) + randn(shape[1], 1)


SINGULAR = {
    "bpsk-100": lambda shape: 100 * bpsk(*shape),
    "bpsk-1000": lambda shape: 1000 * bpsk(*shape),
    "bpsk-1e10": lambda shape: 1e10 * bpsk(*shape),
    "image": image_through_a_convolution,
    "y=x": lambda shape: 30 * torch.randn(shape) * (1 + 1j),
    "real": lambda shape: 1e6 * torch.randn(shape) + 0j,
    "constant": lambda shape: torch.full(shape, 1e30 - 3e29j),
    "zero": lambda shape: torch.zeros(shape) + 0j,
    "subnormal": lambda shape: 1e-40 * randn(*shape),
    "1e15": lambda shape: 1e15 * randn(*shape),
}


def run(function, z, route, last, grad=None):
    z = placed(z.to(torch.complex64), route, last)
    grad = torch.randn_like(z) if grad is None else grad.to(route.device)
    with route.taken():
        return {name: value.cpu() for name, value in differentiate(function, [z], grad).items()}


def assert_finite(results):
    assert all(value.isfinite().all() for value in results.values())


@on_every_route
@in_both_layouts
@at_both_sizes
@pytest.mark.parametrize("data", SINGULAR)
def test_singular_data_stays_finite_in_training_and_in_eval_mode(route, last, shape, data):
    z = SINGULAR[data](shape)
    for function, _ in NORMS.values():
        assert_finite(run(function, z, route, last))
    # With momentum=None the running statistics are the batch's, rounded to float32.
    for momentum in (0.1, None):
        layer = nn.BatchNorm1d(shape[1], momentum=momentum, device=route.device)
        assert_finite(run(layer, z, route, last))
        assert_finite(run(layer.eval(), z, route, last))
        with route.taken():
            layer.train()(placed(z.to(torch.complex64), route, last)).abs().sum().backward()
        assert_finite({name: parameter.grad for name, parameter in layer.named_parameters()})


@on_every_route
@in_both_layouts
@at_both_sizes
@pytest.mark.parametrize("amplitude", [100, 1000, 1e6, 1e15])
def test_bpsk_comes_out_as_its_symbols(route, last, shape, amplitude):
    symbols = bpsk(*shape)
    layer = nn.BatchNorm1d(shape[1], momentum=None, device=route.device)
    for training in (True, False):
        output = run(layer.train(training), amplitude * symbols, route, last)["output"]
        assert (output - symbols / math.sqrt(2)).abs().max() < 0.005
    for function, _ in NORMS.values():
        assert (run(function, amplitude * symbols, route, last)["output"] - symbols).abs().max() < 0.005


@on_every_route
@in_both_layouts
@at_both_sizes
@for_every_norm
def test_faint_noise_across_a_strong_signal_is_whitened_too(route, last, shape, norm):
    function, exact = NORMS[norm]
    z, grad = (100 * bpsk(*shape) + 0.01 * randn(*shape)).to(torch.complex64), randn(*shape)
    expected = by_oracle(exact, [z], grad)
    for name, value in run(function, z, route, last, grad).items():
        assert relative_error(value, expected[name]) < 1e-5, name


@on_every_route
@in_both_layouts
@at_both_sizes
@pytest.mark.parametrize("scale", [1e10, 1e15, 1e30])
def test_large_data_is_as_at_scale_one(route, last, shape, scale):
    z, grad = randn(*shape), randn(*shape)
    rms = (lambda z: F.rms_norm(z, shape[-1]), lambda z: oracle.rms_norm(1, z))
    for function, exact in (*NORMS.values(), rms):
        actual, expected = run(function, scale * z, route, last, grad), by_oracle(exact, [z], grad)
        assert relative_error(actual["output"], expected["output"]) < 1e-3
        assert relative_error(actual["grad 0"] * scale, expected["grad 0"]) < 1e-3


@on_every_route
@in_both_layouts
@at_both_sizes
@for_every_norm
@pytest.mark.parametrize("mean", [10, 1e4, 1e6])
def test_large_mean(route, last, shape, norm, mean):
    function, exact = NORMS[norm]
    z, grad = randn(*shape) + mean * (1 - 0.7j), randn(*shape)
    expected = by_oracle(exact, [z], grad)
    for name, value in run(function, z, route, last, grad).items():
        assert relative_error(value, expected[name]) < 1e-5, name


@on_every_route
@pytest.mark.parametrize("length", [1, 2, 3])
def test_layer_norm_of_very_short_rows(route, length):
    z = 100 * randn(5000, length)
    results = run(lambda z: F.layer_norm(z, length), z, route, False)
    assert_finite(results)
    assert (results["output"] - oracle.layer_norm(1, z.to(torch.complex128))).abs().max() < 1e-4


@on_every_route
@pytest.mark.parametrize("off_diagonal", [1e6, 1e6 + 0.125])
def test_singular_and_indefinite_running_var(route, off_diagonal):
    layer = nn.BatchNorm1d(1).eval()
    layer.running_var.copy_(torch.tensor([[1e6, off_diagonal], [off_diagonal, 1e6]])[..., None])
    results = run(layer.to(route.device), torch.tensor([[1000 + 1000j]]), route, False)
    assert_finite(results)
    assert abs(results["output"].item() - (0.5 + 0.5j)) < 0.005


@contextlib.contextmanager
def lowered_precision(device):
    torch.set_float32_matmul_precision("medium")
    with torch.autocast(device, torch.bfloat16):
        yield
    torch.set_float32_matmul_precision("highest")


@on_every_route
@in_both_layouts
@pytest.mark.parametrize("data", [randn, lambda *shape: 1000 * bpsk(*shape)], ids=["noise", "bpsk"])
def test_precision_switches_change_nothing(route, last, data):
    z, grad = data(4, 32, 128), randn(4, 32, 128)
    frozen = nn.BatchNorm1d(32).eval()
    for layer in (nn.BatchNorm1d(32), frozen, nn.LayerNorm(128), nn.GroupNorm(4, 32), nn.RMSNorm(128)):
        expected = run(layer.to(route.device), z, route, last, grad)
        with lowered_precision(route.device):
            torch.testing.assert_close(run(layer, z, route, last, grad), expected, rtol=0, atol=0)


@on_every_route
@in_both_layouts
@at_both_sizes
def test_nan_stays_in_its_group(route, last, shape):
    z = randn(*shape)
    z[1, 0, 3] = torch.nan
    for function, exact in NORMS.values():
        assert torch.equal(run(function, z, route, last)["output"].isnan(), exact(z).isnan())
    frozen = nn.BatchNormCReLU1d(shape[1], device=route.device).eval()
    assert torch.equal(run(frozen, z, route, last)["output"].isnan(), z.isnan())
