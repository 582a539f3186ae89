"""What the softmaxes promise beyond the contract: masks, hard inputs, every way of tiling, and memory."""

import functools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import complextorch_fast as ctf
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.softmax import portable
from complextorch_fast.ops.softmax.passes import Pass
from tests.contract.cases.softmax import KINDS, oracle, ours
from tests.rigs.compare import (
    assert_matches_oracle,
    by_oracle,
    differentiate,
    poisoned_memory,
    relative_error,
)
from tests.rigs.routes import routes

LAYERS = {"split": "CVSoftMax", "phase": "PhaseSoftMax", "magnitude": "MagSoftMax"}
POLAR = ("phase", "magnitude")
# Lines that take torch's own kernels, our steps, the kernel that holds a line, and the one that streams it.
SHAPES = [(3, 8), (40, 100), (1, 9000)]

each_kind = pytest.mark.parametrize("kind", KINDS)
each_route = pytest.mark.parametrize("route", routes("cuda"), ids=str)
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def grad_for(kind, z):
    return torch.randn(z.shape, dtype=z.dtype.to_real() if kind == "magnitude" else z.dtype)


def both(kind, dim):
    return [functools.partial(function, dim=dim, kind=kind) for function in (ours, oracle)]


def check(route, kind, dim, *inputs):
    grad = grad_for(kind, inputs[0]).to(route.device)
    with route.taken(), poisoned_memory():
        results = assert_matches_oracle(*both(kind, dim), [each.to(route.device) for each in inputs], grad)
    return {name: value.cpu() for name, value in results.items()}


def run(route, kind, inputs, grad):
    with route.taken():
        inputs = [each.to(route.device) for each in inputs]
        results = differentiate(both(kind, -1)[0], inputs, grad.to(route.device))
    return {name: value.cpu() for name, value in results.items()}


@st.composite
def problems(draw):
    """An input in any memory order, an axis, and perhaps a mask, which broadcasts in any way."""
    shape = draw(st.lists(st.integers(1, 5), max_size=3))
    dim = draw(st.integers(0, len(shape)))
    shape.insert(dim, draw(st.integers(1, 40) | st.sampled_from([64, 129, 256, 520, 1025])))
    order = draw(st.permutations(range(len(shape))))
    z = torch.empty_permuted(shape, order, dtype=torch.complex64).copy_(randn(*shape))
    mask_shape = [draw(st.sampled_from([1, size])) for size in shape[draw(st.integers(0, len(shape))) :]]
    mask = torch.randn(mask_shape)
    return z, dim, draw(st.sampled_from([[], [mask > -0.5], [mask]]))


@each_kind
@each_route
@given(problems())
def test_any_axis_order_and_mask(kind, route, problem):
    z, dim, mask = problem
    grad = grad_for(kind, z)
    function, expected = both(kind, dim)
    with route.taken(), poisoned_memory():
        actual = differentiate(
            function, [each.to(route.device) for each in (z, *mask)], grad.to(route.device)
        )
    exact = by_oracle(expected, [z, *mask], grad)
    assert actual["output"].stride() == z.stride()
    # An absolute bound, because some gradients are exactly 0, as for a mask that shifts a whole line.
    for name, value in actual.items():
        torch.testing.assert_close(value.cpu(), exact[name].to(value.dtype), rtol=1e-5, atol=1e-5)


@each_kind
@each_route
@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        *(((2, length), 1) for length in (2, 3, 17, 256, 257, 4096, 4097, 8192, 8193)),
        *(((length, 18), 0) for length in (4, 5, 33, 128, 129, 512, 513, 1024, 1025)),
        ((3, 9, 130), 1),
        ((17, 4100, 2), 1),
        ((1, 2**20 + 2), 1),
    ],
    ids=str,
)
def test_lengths_where_the_tiling_changes(kind, route, shape, dim):
    check(route, kind, dim, randn(*shape))


@each_kind
@pytest.mark.parametrize("mask_shape", [None, (70,), (3, 1, 1, 1), (5, 40, 70)], ids=str)
@pytest.mark.parametrize("dim", [1, 2, 3])
def test_slabs(monkeypatch, kind, dim, mask_shape):
    monkeypatch.setattr(portable, "SLAB", 6000)
    mask = [] if mask_shape is None else [torch.rand(mask_shape) < 0.7]
    check(routes()[0], kind, dim, randn(3, 5, 40, 70), *mask)


@each_kind
@each_route
@each_shape
@pytest.mark.parametrize(("scale", "shift"), [(4, 0), (30, 0), (1, 5 - 5j), (1, 60 - 200j)])
def test_logits_far_from_zero(kind, route, shape, scale, shift):
    z = randn(*shape) * scale + shift
    grad = grad_for(kind, z)
    actual, exact = run(route, kind, [z], grad), by_oracle(both(kind, -1)[1], [z], grad)
    # Rounding a modulus moves its exponential by that modulus times eps; x and y are exact as given.
    eps = torch.finfo(torch.float32).eps * (8 if kind == "split" else 8 + 2 * z.abs().max().item())
    for name, value in actual.items():
        assert (value - exact[name]).abs().max() <= eps * max(exact[name].abs().max(), 1), name


@each_route
@each_shape
@pytest.mark.parametrize("kind", POLAR)
@pytest.mark.parametrize("scale", [0, 1e-44, 1e-40, 1e-30, 1e-20, 1e-15, 1e-10])
def test_tiny_moduli_among_ordinary_ones(kind, route, shape, scale):
    z = randn(*shape)
    z[:, ::2] = (z[:, ::2].to(torch.complex128) * scale).to(z.dtype)
    z[:, 2] = 0
    # Small enough that the gradient across a subnormal z can be represented.
    grad = grad_for(kind, z) * 1e-8
    actual, exact = run(route, kind, [z], grad), by_oracle(both(kind, -1)[1], [z], grad)
    torch.testing.assert_close(actual["output"], exact["output"].to(grad.dtype), rtol=2e-6, atol=0)
    assert not actual["grad 0"][z == 0].any()
    lengths = z.to(torch.complex128).abs()
    size = 1e-8 / shape[1] * (1 + (1 / lengths).nan_to_num(posinf=0) * (kind == "phase"))
    assert ((actual["grad 0"] - exact["grad 0"]).abs() <= 2e-5 * size).all()


@each_route
@each_shape
def test_gradient_along_a_subnormal_is_not_lost(route, shape):
    z = randn(*shape)
    z[:, 0] = 1e-45
    grad = torch.zeros_like(z)
    grad[:, 0] = 1
    actual, exact = run(route, "phase", [z], grad), by_oracle(both("magnitude", -1)[1], [z], grad.real)
    torch.testing.assert_close(actual["grad 0"], exact["grad 0"].to(z.dtype), rtol=1e-5, atol=0)


@each_kind
@each_route
@each_shape
@pytest.mark.parametrize("scale", [1e15, 1e20, 1e30])
def test_huge_moduli(kind, route, shape, scale):
    z = randn(*shape) * scale
    z[:, 1], z[:, -1] = 6 * scale * (1 + 1j), 6 * scale * (1 + 1j)  # A tie, so that gradients are not all 0.
    z[:, 2] = 1e-40
    grad = grad_for(kind, z)
    actual, exact = run(route, kind, [z], grad), by_oracle(both(kind, -1)[1], [z], grad)
    for name, value in actual.items():
        assert relative_error(value, exact[name]) < 1e-6, name


@each_shape
@pytest.mark.parametrize("kind", POLAR)
@pytest.mark.parametrize("scale", [2.0**-1070, 2.0**-600, 2.0**600])
def test_extreme_moduli_in_double_precision(kind, shape, scale):
    z = torch.full(shape, complex(3 * scale, -4 * scale), dtype=torch.complex128)
    grad = grad_for(kind, z) * min(scale * 1e30, 1)
    results = run(routes()[0], kind, [z], grad)
    expected = (0.6 - 0.8j if kind == "phase" else 1) / shape[1]
    torch.testing.assert_close(results["output"], torch.full_like(grad, expected), rtol=1e-12, atol=0)
    assert results["grad 0"].isfinite().all()
    assert results["grad 0"].any()


@each_kind
@each_route
@each_shape
@pytest.mark.parametrize("additive", [False, True])
def test_masked_elements_and_lines_give_zero(kind, route, shape, additive):
    z = randn(2, *shape)
    keep = torch.rand(2, *shape) < 0.5
    keep[0, 0], keep[1, :, -1] = False, True
    keep[1, :, : shape[1] // 2] = False  # Whole chunks of a long line.
    z[~keep] *= 1e6  # These would take all the weight if the mask acted before the modulus.
    results = check(route, kind, -1, z, torch.where(keep, 0.0, -torch.inf) if additive else keep)
    for value in results.values():
        assert not value[~keep].any()


@each_kind
@each_route
@each_shape
def test_nan_spoils_its_own_line_only_even_if_masked(kind, route, shape):
    z, keep = randn(3, *shape), torch.ones(3, 1, shape[1], dtype=torch.bool)
    z[:2, :, 3] = complex(torch.nan, torch.nan)
    keep[0], keep[1, :, 3] = False, False
    for inputs in ([z], [z, keep]):
        for value in run(route, kind, inputs, grad_for(kind, z)).values():
            assert value[:2].isnan().all()
            assert value[2].isfinite().all()


@each_kind
@each_route
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_mask_of_any_precision(kind, route, dtype):
    z, mask = randn(4, 6).to(route.device), torch.randn(6).to(route.device, dtype)
    with route.taken():
        assert torch.equal(F.softmax(z, -1, kind, mask), F.softmax(z, -1, kind, mask.float()))


@each_route
def test_mask_offsets_past_32_bits(route):
    # Pages that are never touched take no memory.
    storage = torch.empty(2**32 + 8, dtype=torch.bool, device=route.device)
    keep = storage.as_strided((3, 4), (2**31, 1)).copy_(torch.eye(3, 4, dtype=torch.bool))
    z = randn(3, 4).to(route.device)
    with route.taken():
        for dim in (0, 1):
            torch.testing.assert_close(F.softmax(z, dim, "magnitude", keep), keep.float())


@each_kind
@each_route
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_axis(kind, route, shape):
    z = randn(*shape)
    results = run(route, kind, [z, torch.ones(shape[1], dtype=torch.bool)], grad_for(kind, z))
    assert [value.shape for value in results.values()] == [shape, shape]


@each_kind
@each_route
@pytest.mark.parametrize("shape", [(64, 1), (8, 300)], ids=str)
def test_saves_no_more_than_its_input(kind, route, shape):
    z, saved = randn(*shape).to(route.device).requires_grad_(), []
    with route.taken(), torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        F.softmax(z, -1, kind)
    assert 0 < sum(each.untyped_storage().nbytes() for each in saved) <= 1.1 * z.nbytes


@each_kind
@pytest.mark.parametrize("masked", [False, True])
def test_second_derivatives(kind, masked):
    inputs = [randn(2, 4, dtype=torch.complex128), torch.randn(4, dtype=torch.float64)][: 1 + masked]
    inputs = [each.requires_grad_() for each in inputs]
    function, expected = both(kind, -1)
    assert torch.autograd.gradgradcheck(function, inputs)

    def penalty_gradients(softmax):
        """Here the incoming gradient depends on the input too."""
        (slope,) = torch.autograd.grad(softmax(*inputs).abs().pow(3).sum(), inputs[0], create_graph=True)
        return torch.autograd.grad(slope.abs().square().sum(), inputs)

    torch.testing.assert_close(penalty_gradients(function), penalty_gradients(expected))


@pytest.mark.parametrize("step", Pass)
def test_pytorch_path_reads_no_value_off_the_cpu(step):
    """That would stall a GPU and break graph capture. A meta tensor has no values, and raises."""
    z = torch.empty(64, 64, dtype=torch.complex64, device="meta")
    real, mask = torch.empty(64, 64, device="meta"), torch.empty(1, 64, dtype=torch.bool, device="meta")
    result = real if step == Pass.MAGNITUDE else torch.empty_like(z)
    for each in (mask, None):
        version = result._version
        portable.run(step, 1, result, z, real if step == Pass.MAGNITUDE_BACKWARD else z, each)
        assert result._version > version


@each_kind
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_layers_equal_complextorch(kind, dim):
    peer = pytest.importorskip("complextorch.nn")
    z = randn(6, 20, 30)
    grad = grad_for(kind, z)
    layers = [getattr(library, LAYERS[kind])(dim) for library in (ctf.nn, peer)]
    torch.testing.assert_close(*(differentiate(layer, [z], grad) for layer in layers))


@each_kind
def test_layer_takes_a_mask_and_defaults_to_the_last_axis(kind):
    z, keep = randn(2, 3, 4), torch.tensor([True, False, True, True])
    layer_class = getattr(ctf.nn, LAYERS[kind])
    for layer in (layer_class(), layer_class(None)):
        assert repr(layer) == f"{LAYERS[kind]}(dim=-1)"
        torch.testing.assert_close(layer(z, mask=keep), oracle(z, keep, dim=-1, kind=kind))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"input": torch.zeros(2, 3)}, RuntimeError, "input must be complex"),
        ({"dim": 2}, IndexError, "dim must be from -2 to 1"),
        ({"dim": (0, 1)}, TypeError, "dim must be an int"),
        ({"kind": "real"}, ValueError, "kind must be one of"),
        ({"mask": [True] * 3}, TypeError, "mask must be a tensor"),
        ({"mask": torch.ones(3, dtype=torch.int64)}, RuntimeError, "mask must be boolean or real"),
        ({"mask": torch.ones(3, dtype=torch.complex64)}, RuntimeError, "mask must be boolean or real"),
        ({"mask": torch.ones(2)}, RuntimeError, r"mask must broadcast to \(2, 3\)"),
        ({"mask": torch.ones(1, 2, 3)}, RuntimeError, "mask must broadcast"),
        ({"mask": torch.ones(3, device="meta")}, RuntimeError, "mask is on meta"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        F.softmax(**{"input": randn(2, 3), **arguments})
