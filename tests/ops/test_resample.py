"""AvgPool, MagMaxPool and Upsample."""

import contextlib

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import complextorch_fast as ctf
from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from tests.contract.cases.resample import largest, on_each_part
from tests.contract.test_contract import AWKWARD, RegisteredCalls, as_leaf
from tests.rigs.compare import differentiate, poisoned_memory

LINEAR = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}
LAYERS = [
    ("AvgPool1d", (3, 2, 1), (3, 4, 11)),
    ("AvgPool2d", (2,), (3, 4, 8, 6)),
    ("AvgPool3d", (3, 2, 1, True, False), (2, 4, 5, 6, 7)),
    ("MagMaxPool1d", (2,), (3, 4, 11)),
    ("MagMaxPool2d", (3, 2, 1, 2), (3, 4, 8, 7)),
    ("MagMaxPool3d", (2, 1, 0, 1, False, True), (2, 4, 5, 6, 7)),
    ("Upsample", (None, 2), (2, 4, 5, 3)),
    ("Upsample", (9, None, "linear", True), (2, 4, 5)),
]
each_layer = pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS)


def randn(*shape):
    return torch.randn(shape, dtype=torch.complex64)


def as_if_large(large=True):
    """A forced path turns off the short cuts for tiny inputs."""
    return ctf.force("torch") if large else contextlib.nullcontext()


@st.composite
def inputs(draw, lengths):
    z = randn(draw(st.integers(1, 4)), draw(st.integers(1, 5)), *lengths)
    return ctf.channels_last(z) if draw(st.booleans()) else z


@st.composite
def windows(draw):
    """An input, and the kernel, stride and padding of each of its axes."""
    tiled, axes = draw(st.booleans()), []
    for _ in range(draw(st.integers(1, 3))):
        kernel = draw(st.integers(1, 4))
        if tiled:
            axes.append((kernel * draw(st.integers(1, 3)), kernel, kernel, 0))
        else:
            rest = st.tuples(st.integers(1, 3), st.integers(0, kernel // 2))
            axes.append((kernel + draw(st.integers(0, 5)), kernel, *draw(rest)))
    lengths, *window = zip(*axes, strict=True)
    return draw(inputs(lengths)), window


def check(name, oracle, z, large, *args):
    grad = torch.randn_like(oracle(name, z, *args))
    with as_if_large(large), poisoned_memory():
        actual = differentiate(lambda z: getattr(F, name)(z, *args), [z], grad)
    torch.testing.assert_close(actual, differentiate(lambda z: oracle(name, z, *args), [z], grad))
    output = actual["output"]
    assert (output if z.is_contiguous() else output.movedim(1, -1)).is_contiguous()


@settings(max_examples=250)
@given(windows(), st.booleans(), st.booleans(), st.sampled_from([None, 5]), st.booleans())
def test_any_average(drawn, ceil_mode, count_include_pad, divisor, large):
    z, window = drawn
    options = (ceil_mode, count_include_pad, divisor)[: z.dim() - 1]
    check(f"avg_pool{z.dim() - 2}d", on_each_part, z, large, *window, *options)


@settings(max_examples=120)
@given(windows(), st.booleans(), st.booleans())
def test_any_largest(drawn, ceil_mode, large):
    z, window = drawn
    check(f"mag_max_pool{z.dim() - 2}d", largest, z, large, *window, 1, ceil_mode)


@settings(max_examples=250)
@given(st.lists(st.integers(2, 6), min_size=1, max_size=3), st.data())
def test_any_interpolation(lengths, data):
    z, linear = data.draw(inputs(lengths)), LINEAR[len(lengths)]
    mode = data.draw(st.sampled_from(["nearest", "nearest-exact", "area", *linear]))
    factors = [data.draw(st.sampled_from([0.5, 1.0, 1.7, 2.0, 3.0])) for _ in lengths]
    sizes = [int(length * factor) for length, factor in zip(lengths, factors, strict=True)]
    size, factor = (sizes, None) if data.draw(st.booleans()) else (None, factors)
    align = data.draw(st.booleans()) if mode in linear else None
    recompute = data.draw(st.booleans()) if factor else None
    check("interpolate", on_each_part, z, data.draw(st.booleans()), size, factor, mode, align, recompute)


@each_layer
def test_matches_complextorch(name, arguments, shape):
    z, peer = randn(*shape), pytest.importorskip("complextorch.nn")
    torch.testing.assert_close(*(differentiate(getattr(each, name)(*arguments), [z]) for each in (nn, peer)))


@pytest.mark.parametrize("last", [False, True])
@each_layer
def test_awkward_tensors_and_gradients(name, arguments, shape, last):
    layer, z = getattr(nn, name)(*arguments), randn(*shape)
    z = ctf.channels_last(z) if last else z
    grad = torch.randn_like(layer(z))
    for form in AWKWARD.values():
        plain = [form(each).resolve_conj().resolve_neg().contiguous() for each in (z, grad)]
        with as_if_large():
            actual = differentiate(layer, [form(z)], form(grad))
        torch.testing.assert_close(actual, differentiate(layer, plain[:1], plain[1]))


@each_layer
def test_compiles_to_one_graph(name, arguments, shape):
    layer, z = getattr(nn, name)(*arguments), randn(*shape).requires_grad_()
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(differentiate(compiled, [z]), differentiate(layer, [z]))


@pytest.mark.parametrize("layer", [nn.AvgPool2d(2), nn.AvgPool2d(3, 2), nn.Upsample(None, 2)])
def test_registered_ops(layer):
    with RegisteredCalls() as seen:
        layer(randn(2, 4, 6, 8).requires_grad_())
    op, arguments = seen.calls[0]
    torch.library.opcheck(op, [as_leaf(each) for each in arguments])


@each_layer
def test_second_derivatives_and_in_place_change(name, arguments, shape):
    layer, z = getattr(nn, name)(*arguments), randn(*shape).cdouble().requires_grad_()
    with as_if_large():
        assert torch.autograd.gradgradcheck(lambda z: layer(z).mul_(2).square(), [z], fast_mode=True)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("scale", [1e-44, 1e-25, 1, 1e30])
def test_largest_at_any_scale_with_its_index(scale, large):
    z = (torch.tensor([[4, 3 + 3j, 0, 0, -5j, 5]], dtype=torch.complex128) * scale * 10).cfloat()
    with as_if_large(large):
        output, indices = nn.MagMaxPool1d(2, return_indices=True)(z)
    assert indices.tolist() == [[1, 2, 4]]
    assert torch.equal(output, z[:, [1, 2, 4]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.AvgPool2d(2)(randn(4, 4)), "input must have 3 or 4 dimensions"),
        (lambda: nn.AvgPool2d((2, 2, 2))(randn(1, 4, 4)), "kernel_size must be one number or 2"),
        (lambda: nn.AvgPool2d(2, divisor_override=0)(randn(1, 4, 4)), "divisor_override must not be 0"),
        (lambda: nn.MagMaxPool1d(2)(randn(1, 4, 0)), "empty only along its batch"),
        (lambda: nn.Upsample(4)(randn(4, 4)), "input must have 3, 4 or 5 dimensions"),
        (lambda: nn.Upsample(4, 2)(randn(1, 4, 4)), "exactly one of size and scale_factor"),
        (lambda: nn.Upsample(4, mode="bilinear")(randn(1, 4, 4)), "mode must be one of"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call()
