import cmath
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import complextorch_fast as ctf
from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.loss import penalties
from tests.contract.cases import loss as oracles
from tests.rigs.compare import assert_matches_oracle, differentiate, relative_error
from tests.rigs.routes import Route, routes

L1, L2 = torch.nn.L1Loss(), torch.nn.MSELoss()
ELEMENTWISE = [
    "SplitL1",
    "SplitMSE",
    "MSELoss",
    "CVQuadError",
    "CVFourthPowError",
    "CVCauchyError",
    "CVLogCoshError",
    "CVLogError",
]
WINDOWED = ["SplitSSIM", "SplitSSIMLoss", "PerpLossSSIM"]
GENERALIZED = ["GeneralizedSplitLoss", "GeneralizedPolarLoss"]
# By default, inputs as small as most here skip the ops.
ROUTES = [Route(), Route("cpu", "torch")]
KERNELS = [route for route in routes("triton") if route != Route()]


@pytest.fixture(params=[*ROUTES, *KERNELS], ids=str)
def device(request):
    with request.param.taken():
        yield request.param.device


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def build(name, library=nn, **options):
    return getattr(library, name)(*((L1, L2) if name in GENERALIZED else ()), **options)


def of_numbers(layer, x, y, device="cpu"):
    found = differentiate(
        layer, [torch.tensor([each], dtype=torch.complex64, device=device) for each in (x, y)]
    )
    return found["output"].item(), found["grad 0"].item()


def close(value, tolerance=1e-5):
    return pytest.approx(value, rel=tolerance, abs=0)


@pytest.mark.parametrize(
    ("name", "error", "value", "gradient"),
    [
        ("CVCauchyError", 1e-4, 5e-9, 1e-4),
        ("CVCauchyError", 1e30j, math.log(1e30), 1e-30j),
        ("CVLogCoshError", 9.5, 9.5**2 - math.log(2), 19),
        ("CVLogCoshError", 1e-3, 5e-13, 2e-9),
        ("CVLogCoshError", 1e19, 1e38, 2e19),
        ("CVFourthPowError", 4.5e9, 4.5e9**4 / 2, 2 * 4.5e9**3),
        ("CVQuadError", 2e19, 2e38, 2e19),
        ("SplitL1", 3 - 4j, 7, 1 - 1j),
    ],
)
def test_small_and_large_errors(name, error, value, gradient, device):
    assert of_numbers(build(name), error, 0, device) == (close(value), close(gradient))


@pytest.mark.parametrize("c", [1e-15, 1e-3, 50, 1e25])
def test_cauchy_scale(c, device):
    expected = c**2 / 2 * math.log1p(4 / c**2), 2 / (1 + 4 / c**2)
    assert of_numbers(nn.CVCauchyError(c), 2, 0, device) == close(expected)


def test_a_mean_is_finite_where_the_sum_is_not(device):
    x = torch.full((100,), 1e19, dtype=torch.complex64, device=device)
    assert F.mse_loss(x, torch.zeros_like(x)).item() == close(1e38)


@pytest.mark.parametrize("name", ["CVLogError", "GeneralizedPolarLoss"])
@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_phase_difference_is_wrapped(name, route):
    with route.taken():
        assert of_numbers(build(name), -1 + 0.001j, -1 - 0.001j)[0] == close(4e-6, 1e-3)


def test_log_error_at_zero():
    assert of_numbers(nn.CVLogError(), 0, 0) == (0, 0)
    assert of_numbers(nn.CVLogError(), 0, 1j) == (close(math.log(2.0**-149) ** 2), 0)
    assert of_numbers(nn.CVLogError(), 1j, 0) == close((math.log(2.0**-149) ** 2, -2j * math.log(2.0**-149)))


def test_log_error_at_zero_is_the_same_in_double():
    x, y = torch.zeros(3, dtype=torch.complex64), randn(3)
    assert F.log_error(x.cdouble(), y.cdouble()).item() == close(F.log_error(x, y).item())


@pytest.mark.parametrize("zero", [0j, complex(-0.0, 0), complex(-0.0, -0.0)])
def test_zero_has_no_phase_error(zero):
    assert of_numbers(build("GeneralizedPolarLoss"), -2j, zero) == (2, -1j)
    assert of_numbers(build("GeneralizedPolarLoss"), zero, -2 - 0j) == (2, 0)


@pytest.mark.parametrize("name", [*ELEMENTWISE, *GENERALIZED, "SplitSSIM", "PerpLossSSIM"])
@pytest.mark.parametrize("size", [9, 80])
def test_matches_complextorch(name, size):
    peer = pytest.importorskip("complextorch.nn.modules.loss")
    # One sample, whose phases do not straddle the cut, but may be over 90 degrees apart.
    x, y = (torch.polar(torch.rand(1, 1, size, size) + 0.1, torch.rand(1, 1, size, size) * 3) for _ in "xy")
    theirs = differentiate(lambda x, y: build(name, peer)(x, y).sum(), [x, y])
    for key, value in differentiate(build(name), [x, y]).items():
        assert relative_error(value, theirs[key]) < 1e-4, key


def test_ssim_matches_complextorch_with_a_range_for_each_sample():
    peer = pytest.importorskip("complextorch.nn")
    x, y, ranges = torch.rand(2, 1, 20, 30), torch.rand(2, 1, 20, 30), torch.tensor([0.5, 9])
    ours, theirs = (library.SSIM(5, 0.02, 0.04)(x, y, ranges, full=True) for library in (nn, peer))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("name", [*ELEMENTWISE, *WINDOWED])
def test_reductions_agree(name):
    x, y = randn(3, 2, 8, 9), randn(3, 2, 8, 9)
    each = build(name, reduction="none")(x, y)
    assert len(each) == 3
    torch.testing.assert_close(build(name)(x, y), each.mean())
    torch.testing.assert_close(build(name, reduction="sum")(x, y), each.sum())


@pytest.mark.parametrize("layer", [nn.GeneralizedSplitLoss, nn.GeneralizedPolarLoss])
def test_generalized_losses_reduce_what_is_left(layer):
    x, y, each = randn(3, 4), randn(3, 4), torch.nn.L1Loss(reduction="none")
    assert layer(each, each, reduction="none")(x, y).shape == (3, 4)
    torch.testing.assert_close(layer(each, each)(x, y), layer(L1, L1)(x, y))
    torch.testing.assert_close(layer(each, each, reduction="sum")(x, y), 12 * layer(L1, L1)(x, y))


@pytest.mark.parametrize("scale", [0, 1e-40, 1, 1e4, 1e30])
def test_equal_images_have_a_split_ssim_of_two(scale):
    x = randn(2, 2, 30, 30) * scale
    assert nn.SplitSSIM()(x, x) == 2
    assert nn.SplitSSIMLoss()(x, x, torch.zeros(2)) == 0


@pytest.mark.parametrize("size", [9, 40])
def test_split_ssim_with_a_mean_of_1e4(size):
    x = randn(2, 1, size, size) + (1e4 + 1e4j)
    y = x + randn(2, 1, size, size) / 2
    exact = differentiate(lambda x, y: oracles.split_ssim(x, y).mean(), [x.cdouble(), y.cdouble()])
    for key, value in differentiate(nn.SplitSSIM(), [x, y]).items():
        assert relative_error(value, exact[key]) < 1e-6, key


@pytest.mark.parametrize("level", [1.1e3, 1.1e8, 1.1e30])
def test_flat_images_differ_only_in_brightness(level):
    x = torch.full((1, 1, 40, 40), level)
    assert F.ssim(x, 3 * x).item() == close(0.6)


@given(st.integers(2, 9), st.integers(0, 90), st.integers(0, 12), st.integers(1, 3))
def test_ssim_in_blocks(size, rows, columns, images):
    x, y = (torch.rand(images, 2, size + rows, size + columns) for _ in "xy")
    with pytest.MonkeyPatch.context() as patch, ctf.force("torch"):
        patch.setattr("complextorch_fast.ops.loss.similarity.PIXELS_AT_ONCE", 300)
        assert_matches_oracle(
            lambda x, y: F.ssim(x, y, 2, size, reduction="none"),
            lambda x, y: oracles.ssim(x, y, 2, size),
            [x, y],
        )


def test_data_range_gets_a_gradient():
    inputs = [torch.rand(1, 1, 40, 40), torch.rand(1, 1, 40, 40), torch.tensor(3.0)]
    assert_matches_oracle(F.ssim, lambda *inputs: oracles.ssim(*inputs).mean(), inputs)


@given(
    st.sampled_from(sorted(oracles.DISTANCES)),
    st.sampled_from(sorted(oracles.REDUCED)),
    st.lists(st.integers(1, 7), min_size=0, max_size=4),
    st.booleans(),
)
def test_distances_in_blocks(name, reduction, shape, reversed_axes):
    x, y = randn(*shape), randn(*shape)
    if reversed_axes:
        x = randn(*shape[::-1]).permute(list(reversed(range(len(shape)))))
    reduced = oracles.REDUCED[reduction]
    with pytest.MonkeyPatch.context() as patch, ctf.force("torch"):
        patch.setattr(penalties, "ELEMENTS_AT_ONCE", 20)
        actual = differentiate(lambda x, y: getattr(F, name)(x, y, reduction=reduction), [x, y])
    exact = differentiate(lambda x, y: reduced(oracles.DISTANCES[name](x, y)), [x.cdouble(), y.cdouble()])
    for key, value in actual.items():
        assert relative_error(value, exact[key]) < 2e-6, key


@pytest.mark.parametrize("degrees", [0, 30, -89, 91, -150, 180])
def test_perpendicular_term(degrees):
    y = torch.full((1, 1, 7, 7), 3j)
    sine = abs(math.sin(math.radians(degrees)))
    loss = nn.PerpLossSSIM()(y * cmath.rect(1, math.radians(degrees)), y)
    assert loss.item() == pytest.approx(1.5 * (sine if abs(degrees) < 90 else 2 - sine), abs=1e-6)


def test_perp_loss_of_a_repeated_sample_is_that_of_the_sample():
    x, y = randn(1, 1, 12, 12), randn(1, 1, 12, 12)
    repeated = (each.repeat(5, 1, 1, 1) for each in (x, y))
    torch.testing.assert_close(nn.PerpLossSSIM()(*repeated), nn.PerpLossSSIM()(x, y))


@pytest.mark.parametrize("name", [*ELEMENTWISE, *WINDOWED, *GENERALIZED])
def test_second_derivatives(name):
    shape = (1, 1, 7, 8) if name in WINDOWED else (5,)
    inputs = [randn(*shape, dtype=torch.complex128).requires_grad_() for _ in "xy"]
    with ctf.force("torch"):
        assert torch.autograd.gradgradcheck(build(name), inputs, fast_mode=True)


def test_a_target_computed_from_the_input_is_counted_once():
    x = randn(5).requires_grad_()
    with ctf.force("torch"):
        (grad,) = torch.autograd.grad(F.mse_loss(x, 3 * x, "sum"), x, create_graph=True)
    torch.testing.assert_close(grad, 8 * x)


@pytest.mark.parametrize("name", [*ELEMENTWISE, *WINDOWED, *GENERALIZED])
def test_per_sample_gradients(name):
    x, y = randn(3, 1, 1, 7, 8), randn(3, 1, 1, 7, 8)
    expected = [differentiate(build(name), pair)["grad 0"] for pair in zip(x, y, strict=True)]
    torch.testing.assert_close(torch.vmap(torch.func.grad(build(name)))(x, y), torch.stack(expected))


def test_the_target_may_be_real():
    x, y = randn(4, 3), torch.eye(4, 3)
    assert F.mse_loss(x, y) == F.mse_loss(x, y.cfloat())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.MSELoss("average"), "reduction must be one of"),
        (lambda: F.split_ssim_loss(randn(1, 1, 7, 7), randn(1, 1, 7, 7), reduction="all"), "reduction must"),
        (lambda: F.mse_loss(randn(4, 1), randn(4)), r"target must broadcast to the input's \(4, 1\)"),
        (lambda: F.mse_loss(randn(4), randn(4).cdouble()), "target must be torch.complex64"),
        (lambda: F.mse_loss(randn(4), 0), "target must be a tensor"),
        (lambda: nn.CVCauchyError(0)(randn(4), randn(4)), "c must be positive"),
        (lambda: F.ssim(randn(1, 1, 7, 7), randn(1, 1, 7, 7)), "input must be real"),
        (lambda: F.split_ssim(randn(1, 1, 6, 7), randn(1, 1, 6, 7)), "H and W at least 7"),
        (lambda: F.split_ssim(randn(1, 1, 7, 7), randn(1, 1, 7, 7), win_size=1), "win_size must be"),
        (lambda: F.split_ssim(randn(3, 1, 7, 7), randn(3, 1, 7, 7), torch.ones(2)), "data_range must be"),
        (lambda: nn.PerpLossSSIM(2)(randn(1, 1, 7, 7), randn(1, 1, 7, 7)), "alpha must be"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        call()
