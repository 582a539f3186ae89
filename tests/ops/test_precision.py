"""Each precision mode computes in the precision that it names, and follows torch's switches."""

from unittest import mock

import pytest
import torch

from benchmarks.accuracy import PRODUCTS, errors, operands
from complextorch_fast.nn import functional as F
from complextorch_fast.runtime import cpu
from tests.rigs.compare import relative_error
from tests.rigs.routes import KERNEL_DEVICE, Route

KERNEL = Route(KERNEL_DEVICE, "kernel", backend="triton")
TORCH_ROUTES = [Route(), Route("cpu", "torch", "block"), Route("cpu", "torch", "gauss")]
each_product = pytest.mark.parametrize("product", PRODUCTS)


def errors_on(route, product, **options):
    with route.taken():
        return errors(product, device=route.device, **options)


@each_product
@pytest.mark.parametrize("route", [*TORCH_ROUTES, Route("cpu", "torch", "fft"), KERNEL], ids=str)
def test_full_precision_is_within_four_times_torchs_error(route, product):
    assert errors_on(route, product).whole <= 4 * errors(product, library=torch.nn.functional).whole


@pytest.mark.parametrize(("dtype", "unit"), [(torch.bfloat16, 2**-9), (torch.float16, 2**-12)])
@each_product
@pytest.mark.parametrize("route", [*TORCH_ROUTES, KERNEL], ids=str)
def test_autocast_rounds_to_its_dtype(route, product, dtype, unit):
    with torch.autocast(route.device, dtype):
        assert unit / 2 < errors_on(route, product).whole < 4 * unit


@each_product
@pytest.mark.parametrize("has_16_bits", [False, True])
def test_autocast_rounds_alike_on_any_cpu(product, has_16_bits):
    with (
        torch.autocast("cpu", torch.bfloat16),
        mock.patch.object(cpu, "multiplies_in", return_value=has_16_bits),
    ):
        whole, small_imaginary = errors_on(Route(), product)
    assert 2**-10 < whole < 2**-7
    assert small_imaginary < 2**-7


@each_product
def test_autocast_keeps_a_small_imaginary_part_unless_gauss_is_forced(product):
    with torch.autocast(KERNEL_DEVICE, torch.bfloat16):
        assert errors_on(Route(KERNEL_DEVICE), product).small_imaginary < 2**-7
        assert errors_on(Route(KERNEL_DEVICE, None, "gauss"), product).small_imaginary > 0.05


@each_product
@pytest.mark.parametrize("route", [Route(), KERNEL], ids=str)
def test_backward_of_autocast_runs_in_16_bits_and_returns_complex64(route, product):
    inputs = [each.to(route.device).requires_grad_() for each in operands(product, small=True)]
    wide = [each.detach().cpu().cdouble().requires_grad_() for each in inputs]
    with route.taken(), torch.autocast(route.device, torch.bfloat16):
        output = getattr(F, product)(*inputs)
    grad = torch.randn_like(output)
    exact = torch.autograd.grad(getattr(torch.nn.functional, product)(*wide), wide, grad.cpu().cdouble())
    for actual, expected in zip(torch.autograd.grad(output, inputs, grad), exact, strict=True):
        assert actual.dtype == output.dtype == torch.complex64
        assert 2**-12 < relative_error(actual, expected) < 2**-6


@each_product
def test_autocast_leaves_double_precision_alone(product):
    inputs = [each.cdouble() for each in operands(product, small=True)]
    with torch.autocast("cpu", torch.bfloat16):
        actual = getattr(F, product)(*inputs)
    assert relative_error(actual, getattr(torch.nn.functional, product)(*inputs)) < 1e-14


@each_product
@pytest.mark.parametrize("switch", PRODUCTS)
def test_kernel_uses_tf32_only_under_its_own_switch(switch, product):
    torch.set_float32_matmul_precision("high" if switch == "linear" else "highest")
    torch.backends.cudnn.allow_tf32 = switch == "conv1d"
    error = errors_on(KERNEL, product).whole
    assert 2**-13 < error < 2**-10 if switch == product else error < 2**-20


def test_tf32_operands_are_rounded_not_truncated():
    torch.set_float32_matmul_precision("high")
    input = torch.rand(32, 64, device=KERNEL_DEVICE) + 1
    with KERNEL.taken():
        ratio = F.linear(input, input).real.double() / (input.double() @ input.double().T)
    assert abs(ratio.mean().item() - 1) < 5e-5


def test_tf32_weight_gradient_and_nan():
    torch.backends.cudnn.allow_tf32 = True
    input, weight = (each.to(KERNEL_DEVICE).requires_grad_() for each in operands("conv1d", small=True))
    wide = weight.detach().cdouble().requires_grad_()
    expected = torch.autograd.grad(torch.nn.functional.conv1d(input.cdouble(), wide).real.sum(), wide)[0]
    widest_nan = torch.full((*input.shape, 2), 2**31 - 1, dtype=torch.int32, device=KERNEL_DEVICE)
    with KERNEL.taken():
        actual, _ = torch.autograd.grad(F.conv1d(input, weight).real.sum(), (weight, input))
        assert F.conv1d(torch.view_as_complex(widest_nan.view(torch.float32)), weight).isnan().all()
    assert relative_error(actual, expected.cpu()) < 2**-11


@pytest.mark.parametrize("algorithm", ["fft", "winograd", "unfold"])
def test_matmul_switch_leaves_convolutions_alone(algorithm):
    torch.set_float32_matmul_precision("medium")
    input, weight = torch.randn(4, 128, 512, dtype=torch.cfloat), torch.randn(128, 128, 3, dtype=torch.cfloat)
    with Route("cpu", "torch", algorithm).taken():
        actual = F.conv1d(input, weight)
    assert relative_error(actual, torch.nn.functional.conv1d(input.cdouble(), weight.cdouble())) < 2e-6
