import functools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import complextorch_fast as ctf
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.activation import portable
from complextorch_fast.ops.activation.masks import apply_mask
from tests.contract.cases import activation as cases
from tests.rigs.compare import (
    assert_matches_oracle,
    by_oracle,
    differentiate,
    poisoned_memory,
    relative_error,
)
from tests.rigs.routes import Route

every_route = pytest.mark.parametrize("route", cases.TEMPLATE, ids=str)
FORCED = Route("cpu", "torch")


def randn(*shape, route=FORCED, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype).to(route.device)


def values(route, *numbers):
    return torch.tensor(numbers, dtype=torch.complex64, device=route.device)


@every_route
@pytest.mark.parametrize("name", [name for name in cases.ELEMENTWISE if name != "sigmoid"])
def test_each_modulus_is_right_on_its_own_scale(name, route):
    function, oracle = cases.ELEMENTWISE[name]
    exponents = (-36, -25, -16, -14, -11, -4, 4, 11, 14, 16, 25, 30)
    # One call for each modulus tries every range check. The interpreter is slow, and has none.
    for group in [exponents] if route.backend else [[each] for each in exponents] + [exponents]:
        scales = torch.tensor(group, dtype=torch.float64)[:, None].mul(math.log(10)).exp()
        z = (randn(len(group), 8) * scales).cfloat().to(route.device)
        grad = torch.randn_like(oracle(z))
        with route.taken():
            actual = differentiate(function, [z], grad)
        for key, exact in by_oracle(oracle, [z], grad).items():
            for exponent, row, truth in zip(group, actual[key], exact, strict=True):
                # Below 1e-19 the squash itself underflows, and so may its gradient.
                if not (name == "polar_squash" and exponent < -19):
                    assert relative_error(row, truth) < 2e-6, (key, exponent)


@every_route
@pytest.mark.parametrize(
    ("name", "slope"),
    [
        *[(name, 1) for name in ("polar_tanh", "polar_log", "polar_activation")],
        *[(name, 0) for name in ("polar_squash", "ratio_mask", "modrelu-fixed", "modrelu-positive")],
        *[(name, 0) for name in ("cardioid", "polar_activation-phase")],
        ("siglog", 1 / 3),
    ],
)
def test_zeros_among_ordinary_values(name, slope, route):
    function, oracle = cases.ELEMENTWISE[name]
    z, grad = randn(12, route=route), randn(12, route=route)
    z[::2] = 0
    with route.taken():
        actual = differentiate(function, [z], grad)
    assert not actual["output"][::2].any()
    torch.testing.assert_close(actual["grad 0"][::2], slope * grad[::2], rtol=1e-6, atol=0)
    for key, exact in by_oracle(oracle, [z[1::2]], grad[1::2]).items():
        assert relative_error(actual[key][1::2], exact) < 1e-6


@every_route
def test_subnormal_input_keeps_its_phase_and_a_finite_gradient(route):
    z = values(route, 1.5e-45 + 1.5e-45j, -3e-45j, 3e-40 + 4e-40j)
    grad = values(route, 1j, 1, 1e-5)
    with route.taken():
        mask = differentiate(F.ratio_mask, [z], grad)
        stretched = differentiate(F.mag_min_max_norm, [z], grad)
        smooth = differentiate(F.polar_tanh, [z], grad)
    exact = by_oracle(cases.ELEMENTWISE["ratio_mask"][1], [z], grad)
    assert relative_error(mask["output"], exact["output"]) < 1e-6
    assert relative_error(mask["grad 0"][2], exact["grad 0"][2]) < 1e-5
    assert mask["grad 0"].isfinite().all()
    assert stretched["grad 0"].isfinite().all()
    torch.testing.assert_close(smooth["grad 0"], grad)


@every_route
def test_an_infinite_gradient_is_not_hidden(route):
    """A loss scaler finds overflow by it."""
    with route.taken():
        found = differentiate(F.ratio_mask, [values(route, 1e-42, 1j)], values(route, *[math.inf] * 2))
    assert not found["grad 0"].isfinite().any()


@every_route
def test_sigmoid_far_from_the_origin(route):
    z = values(route, 100 + 1j, -100 + 1j, 30 + 1e6j, 1e30 - 1e30j, -1e30 + 1j)
    with route.taken():
        found = differentiate(F.sigmoid, [z])
    torch.testing.assert_close(found["output"], values(route, 0, 1, 0, 0, 1), rtol=0, atol=2e-7)
    assert found["grad 0"].abs().max() < 1e-12
    assert relative_error(found["output"][2], 1 / (1 + z[2].cpu().cdouble().exp())) < 1e-5


@every_route
@pytest.mark.parametrize("repeats", [1, 600])
def test_edges_of_the_gates(route, repeats):
    z = values(route, 1, 1j, -1, 3 + 4j, complex(-0.0, 2)).repeat(repeats)
    with route.taken():
        assert F.zrelu(z)[:5].tolist() == [1, 1j, 0, 3 + 4j, 2j]
        assert F.zleaky_relu(z, 0.5)[:5].tolist() == [0.5, 0.5j, -0.5, 3 + 4j, 1j]
        assert F.zabs_relu(z, 5)[:5].tolist() == [0, 0, 0, 3 + 4j, 0]
        assert torch.equal(F.zabs_relu(z, -2), z)
        for scale in (2.0**-100, 2.0**90):
            assert torch.equal(F.zabs_relu(z * scale, 5 * scale), F.zabs_relu(z, 5) * scale)


@every_route
def test_min_max_norm_spans_zero_to_one_and_keeps_the_phase(route):
    z = randn(4, 50, route=route)
    z[2, :2], z[3] = 0, 2j
    with route.taken():
        found = differentiate(functools.partial(F.mag_min_max_norm, dim=1), [z])
    output = found["output"]
    assert not output[:3].abs().amin(1).any()
    torch.testing.assert_close(output[:3].abs().amax(1), output.real.new_ones(3))
    torch.testing.assert_close(output, output.abs() * z.sgn())
    assert not output[3].any()
    assert not found["grad 0"][3].any()
    assert not found["grad 0"][2, :2].any()


@settings(max_examples=25)
@given(st.data())
def test_slabs_and_parameters_in_any_shape_and_order(data):
    shape = data.draw(st.lists(st.integers(2, 5), min_size=2, max_size=4))
    order = data.draw(st.permutations(range(len(shape))))
    dim = data.draw(st.integers(0, len(shape) - 1))
    mask_shape = [data.draw(st.sampled_from([1, size])) for size in shape]
    z = torch.empty_permuted(shape, order, dtype=torch.complex128).normal_()
    calls = [
        (F.modrelu, cases.modrelu, [z, torch.randn(shape[1]).double()]),
        (F.cprelu, cases.cprelu, [z, torch.randn(2).double()]),
        (apply_mask, torch.mul, [z, randn(*mask_shape, dtype=z.dtype)]),
        (functools.partial(F.mag_min_max_norm, dim=dim), functools.partial(cases.min_max, dim=dim), [z]),
    ]
    with pytest.MonkeyPatch.context() as patch, FORCED.taken(), poisoned_memory():
        patch.setattr(portable, "SLAB", data.draw(st.integers(max(z.numel() // 8, 1), z.numel())))
        for function, oracle, inputs in calls:
            grad = torch.randn_like(z)
            torch.testing.assert_close(differentiate(function, inputs, grad), by_oracle(oracle, inputs, grad))


@pytest.mark.parametrize("name", [*cases.ELEMENTWISE, "cprelu"])
@pytest.mark.parametrize("shape", [(3, 5, 401), (3, 5, 9001)], ids=["small", "large"])
def test_default_path_at_larger_sizes(name, shape):
    function, oracle = cases.ELEMENTWISE.get(name, (F.cprelu, cases.cprelu))
    inputs = [randn(*shape), torch.rand(2)][: 1 + (name == "cprelu")]
    # Among so many values, some would be within rounding of a kink or a pole.
    inputs[0] = inputs[0][:1, :1, :401].repeat(*shape[:2], 23)[..., : shape[2]].contiguous()
    assert_matches_oracle(function, oracle, inputs, torch.randn_like(oracle(*inputs)))


@pytest.mark.parametrize("name", [*cases.SPLIT, *cases.ELEMENTWISE, "modrelu", "cprelu", "min_max", "mask"])
def test_second_derivatives(name):
    z = randn(2, 3, dtype=torch.complex128)
    function, *rest = {
        "modrelu": (F.modrelu, torch.randn(3).double()),
        "cprelu": (F.cprelu, torch.randn(2).double()),
        "min_max": (F.mag_min_max_norm,),
        "mask": (apply_mask, z[:1].clone()),
    }.get(name) or (cases.SPLIT | cases.ELEMENTWISE)[name][:1]
    with FORCED.taken():
        inputs = [each.requires_grad_() for each in (z, *rest)]
        assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_a_gradient_penalty_is_right_at_zero():
    z, grad = torch.zeros(2, dtype=torch.complex64, requires_grad=True), randn(2).requires_grad_()
    with FORCED.taken():
        (first,) = torch.autograd.grad(F.polar_tanh(z), z, grad, create_graph=True)
        by_z, by_grad = torch.autograd.grad(torch.view_as_real(first).square().sum(), (z, grad))
    assert not by_z.any()
    torch.testing.assert_close(by_grad, 2 * grad)


@pytest.mark.parametrize("function", [F.polar_tanh, F.sigmoid, F.zrelu, F.modrelu, F.mod, F.mag_min_max_norm])
def test_only_the_input_is_saved(function):
    z, saved = randn(300, 500).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
        function(z)
    assert {each.data_ptr() for each in saved if each.numel() > 2} == {z.data_ptr()}


@pytest.mark.parametrize(
    ("function", "oracle"),
    [(F.split_elu, cases.split(torch.nn.functional.elu)), (F.split_celu, cases.split(torch.celu))],
)
@pytest.mark.parametrize("view", [torch.clone, lambda z: z.clone().conj()], ids=["plain", "conjugated"])
def test_in_place(function, oracle, view):
    def in_place(z):
        given = view(z)
        assert function(given, inplace=True) is given
        return given

    assert_matches_oracle(in_place, lambda z: oracle(view(z)), [randn(3, 5)], randn(3, 5))


def test_a_polar_function_may_be_negative_steep_or_in_place():
    z = randn(9)
    negative = functools.partial(F.polar_activation, magnitude=torch.neg_, phase=torch.sin)
    assert_matches_oracle(negative, lambda z: -z.abs() * torch.exp(1j * z.angle().sin()), [z], randn(9))
    z[0] = 0
    compressed = differentiate(functools.partial(F.polar_activation, magnitude=lambda r: r**0.3), [z])
    assert compressed["output"][0] == compressed["grad 0"][0] == 0


@pytest.mark.parametrize("name", cases.ELEMENTWISE)
def test_an_in_place_layer_may_follow(name):
    function, oracle = cases.ELEMENTWISE[name]
    assert_matches_oracle(lambda z: function(z).mul_(2), lambda z: 2 * oracle(z), [randn(3, 5)])


def test_explain_names_the_formula():
    assert [(each.op, each.path) for each in ctf.explain(F.modrelu, randn(3))] == [("modrelu", "torch")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: F.modrelu(z, torch.zeros(4)), r"bias must be one number or one for each channel.*\(4,\)"),
        (lambda z: F.modrelu(z, z[0]), "bias must be real"),
        (lambda z: F.modrelu(z, "0.1"), "bias must be a tensor"),
        (lambda z: F.cprelu(z, torch.zeros(3)), r"weight must have shape \(2,\)"),
        (lambda z: F.siglog(z, c=0), "c and r must be positive"),
        (lambda z: F.split_celu(z, 0), "alpha must not be 0"),
        (lambda z: F.split_gelu(z, "fast"), "approximate must be"),
        (lambda z: F.mag_min_max_norm(z, 2), "dim must be from -2 to 1"),
        (lambda z: F.polar_activation(z, torch.sum), "magnitude must keep the input's shape"),
        (lambda z: F.split_activation(z, torch.isnan, torch.sin), "real must return a real"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((RuntimeError, ValueError, TypeError, IndexError), match=message):
        call(randn(2, 3))
