"""Convolutions on random geometries, cut into pieces, as modules, and on bad input."""

import contextlib
import copy
import functools
import subprocess
import sys
from unittest import mock

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import complextorch_fast as ctf
from benchmarks.memory import peak_bytes
from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.conv import costs, steps, winograd
from complextorch_fast.runtime import workspace
from tests.contract.cases.conv import ALGORITHMS, oracle
from tests.rigs.compare import assert_matches_oracle, by_oracle, differentiate, poisoned_memory
from tests.rigs.routes import KERNEL_DEVICE, Route

KERNEL = Route(KERNEL_DEVICE, "kernel", backend="triton")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


@st.composite
def layers(draw, most_taps=4, longest=12, depthwise=False):
    """A functional's name, its options, and the shapes of its input, weight and bias."""
    rank, transposed, groups = draw(st.integers(1, 3)), draw(st.booleans()), draw(st.integers(1, 2))

    def each_axis(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    ins, outs = (1, 1) if depthwise else draw(st.tuples(st.integers(1, 3), st.integers(1, 3)))
    size, kernel = each_axis(1, longest if rank < 3 else 5), each_axis(1, most_taps if rank < 3 else 2)
    options = {"stride": each_axis(1, 3), "padding": each_axis(0, 3), "dilation": each_axis(1, 3)}
    axes = list(zip(size, kernel, *options.values(), strict=True))
    if transposed:
        options["output_padding"] = tuple(draw(st.integers(0, max(s, d) - 1)) for _, _, s, _, d in axes)
        assume(all((n - 1) * s + d * (k - 1) >= 2 * p for n, k, s, p, d in axes))
    else:
        assume(all(n + 2 * p > d * (k - 1) for n, k, _, p, d in axes))
    weight = (groups * ins, outs, *kernel) if transposed else (groups * outs, ins, *kernel)
    shapes = (draw(st.integers(1, 3)), groups * ins, *size), weight, (groups * outs,)
    return f"conv{'_transpose' * transposed}{rank}d", {**options, "groups": groups}, shapes


def check(layer, route, last):
    name, options, shapes = layer
    torch.manual_seed(0)
    input, *parameters = (randn(*shape).to(route.device) for shape in shapes)
    ours, exact = functools.partial(getattr(F, name), **options), functools.partial(oracle, name, **options)
    grad = torch.randn_like(exact(input.cdouble(), parameters[0].cdouble())).cfloat()
    # Where padding is all that the taps reach, the exact gradients are zero and have no relative error.
    assume(exact(input.cdouble(), parameters[0].cdouble()).count_nonzero() > 3)
    inputs = [ctf.channels_last(input) if last else input, *parameters]
    before = [each.clone() for each in inputs]
    with route.taken(), poisoned_memory():
        assert_matches_oracle(ours, exact, inputs, grad)
    assert all(map(torch.equal, inputs, before))


@pytest.mark.parametrize("algorithm", [None, *ALGORITHMS, "depthwise"])
@settings(max_examples=60)
@given(st.data(), st.booleans(), st.sampled_from([8, 200, steps.PIECE_ON_CPU]))
def test_any_geometry_in_pieces_of_any_size(algorithm, data, last, budget):
    with mock.patch.object(steps, "PIECE_ON_CPU", budget):
        check(data.draw(layers(depthwise=algorithm == "depthwise")), Route("cpu", None, algorithm), last)


@settings(max_examples=10)
@given(layers(most_taps=2, longest=5).filter(lambda layer: "3d" not in layer[0]), st.booleans())
def test_any_geometry_on_the_kernel(layer, last):
    check(layer, KERNEL, last)


def test_kernel_cuts_a_large_batch():
    with KERNEL.taken(), mock.patch("complextorch_fast.ops.gauss.config.MOST_PACKED", 1):
        check(("conv1d", {"padding": 1}, [(2, 2, 5), (3, 2, 2), (3,)]), KERNEL, last=True)


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("conv1d", [(2, 64, 128), (32, 64, 3), (32,)], {"padding": 1}),
        ("conv1d", [(8, 1, 2048), (8, 1, 63), (8,)], {}),
        ("conv1d", [(2, 256, 128), (256, 256, 7), (256,)], {"padding": 3}),
        ("conv1d", [(4, 512, 128), (512, 512, 3), (512,)], {"padding": 1}),
        ("conv2d", [(2, 32, 32, 32), (32, 32, 7, 7), (32,)], {"padding": 3}),
        ("conv2d", [(2, 32, 64, 64), (32, 1, 7, 7), (32,)], {"padding": 3, "stride": 2, "groups": 32}),
        ("conv_transpose2d", [(2, 64, 16, 16), (64, 32, 4, 4), (32,)], {"padding": 1, "stride": 2}),
    ],
)
@pytest.mark.parametrize("last", [False, True])
def test_default_choice_errs_at_most_four_times_as_much_as_torch(name, shapes, options, last):
    input, *parameters = (randn(*shape) for shape in shapes)
    inputs = [ctf.channels_last(input) if last else input, *parameters]
    ours, torchs = (functools.partial(getattr(each, name), **options) for each in (F, torch.nn.functional))
    grad = torch.randn_like(ours(*inputs))
    exact = by_oracle(functools.partial(oracle, name, **options), inputs, grad)
    actual, theirs = differentiate(ours, inputs, grad), differentiate(torchs, inputs, grad)
    for key, truth in exact.items():
        assert (actual[key] - truth).norm() <= 4 * (theirs[key] - truth).norm(), key


def test_strided_pointwise_leaves_the_heap_intact():
    source = """if True:
        import torch, complextorch_fast as ctf
        layer = ctf.nn.Conv1d(2, 2, 1, stride=2)
        with ctf.force(algorithm="block"):
            for _ in range(3):
                layer(torch.randn(64, 2, 4096, dtype=torch.cfloat, requires_grad=True)).abs().sum().backward()
    """
    assert subprocess.run([sys.executable, "-c", source], check=False).returncode == 0


@pytest.mark.parametrize("name", ["conv1d", "conv_transpose1d"])
@pytest.mark.parametrize("algorithm", [None, "block"])
def test_second_derivatives(name, algorithm):
    inputs = [
        randn(*shape, dtype=torch.complex128).requires_grad_() for shape in ((1, 2, 4), (2, 2, 2), (2,))
    ]
    with ctf.force(algorithm=algorithm):
        assert torch.autograd.gradgradcheck(
            functools.partial(getattr(F, name), stride=2), inputs, fast_mode=True
        )


@pytest.mark.parametrize("frozen", [0, 1])
@pytest.mark.parametrize("name", ["conv1d", "conv_transpose1d"])
@pytest.mark.parametrize("route", [KERNEL, *(Route("cpu", "torch", each) for each in ALGORITHMS)], ids=str)
def test_one_gradient_alone(route, name, frozen):
    operands = [randn(2, 2, 6), randn(2, 2, 2)]

    def of_one(function):
        constant = operands[frozen]
        return lambda z: function(*[constant.to(z), z][:: -1 if frozen else 1])

    with route.taken():
        free = operands[1 - frozen].to(route.device)
        assert_matches_oracle(of_one(getattr(F, name)), of_one(functools.partial(oracle, name)), [free])


MODULES = [
    ("Conv1d", (4, 6, 4), {"padding": "same", "groups": 2, "dilation": 3}),
    ("Conv1d", (4, 2, 3), {"padding": "valid", "bias": False}),
    *(
        (f"Conv{rank}d", (4, 2, (2, 3, 3)[:rank]), {"padding": padding, "padding_mode": mode})
        for rank, padding in ((1, 2), (2, "same"), (3, (2, 0, 1)))
        for mode in ("reflect", "replicate", "circular")
    ),
    ("ConvTranspose1d", (4, 6, 3), {"stride": 2, "output_padding": 1, "groups": 2}),
    ("ConvTranspose2d", (4, 2, (3, 2)), {"stride": 2, "padding": 1, "dilation": 2}),
    ("ConvTranspose3d", (4, 2, 2), {"stride": (1, 2, 3)}),
]


@pytest.mark.parametrize(("name", "arguments", "options"), MODULES)
def test_modules_equal_torchs(name, arguments, options):
    ours = getattr(nn, name)(*arguments, **options)
    torch.manual_seed(0)
    theirs = getattr(torch.nn, name)(*arguments, **options, dtype=torch.complex64)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    input = randn(2, 4, *(7, 5, 6)[: int(name[-2])])
    for context in (contextlib.nullcontext(), ctf.force(algorithm="block")):
        with context:
            assert_matches_oracle(
                ours, lambda z: copy.deepcopy(theirs)._apply(lambda p: p.to(z.dtype))(z), [input]
            )
            torch.testing.assert_close(ours(input[0]), theirs(input[0]))
            assert ours(ctf.channels_last(input)).movedim(1, -1).is_contiguous()


def test_output_size_settles_the_output_padding():
    layer = nn.ConvTranspose2d(2, 3, 3, stride=2, padding=1)
    input = randn(1, 2, 6, 6)
    expected = oracle(
        "conv_transpose2d", input, layer.weight, layer.bias, stride=2, padding=1, output_padding=(1, 0)
    )
    torch.testing.assert_close(layer(input, output_size=(12, 11)), expected)
    with pytest.raises(ValueError, match="output size"):
        layer(input, output_size=(13, 11))


def test_bias_is_added_once():
    with ctf.force(algorithm="gauss"):
        output = F.conv1d(torch.zeros(1, 1, 1), torch.zeros(1, 1, 1), torch.tensor([1 + 2j]))
    assert output.item() == 1 + 2j


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8, torch.complex32])
def test_narrower_input_is_promoted(dtype):
    layer, input = nn.Conv1d(2, 3, 2), torch.randint(9, (2, 2, 5)).float()
    assert torch.equal(layer(input.to(dtype)), layer(input.cfloat()))


def test_widely_linear_convolution():
    input, weight, bias = randn(2, 4, 9), torch.randn(6, 2, 3, 2, 2), randn(6)
    real = functools.partial(torch.nn.functional.conv1d, stride=2, padding=1, groups=2)
    parts = [real(input.real, weight[..., row, 0]) + real(input.imag, weight[..., row, 1]) for row in (0, 1)]
    actual = F.widely_linear_conv(input, weight, bias, stride=2, padding=1, groups=2)
    torch.testing.assert_close(actual, torch.complex(*parts) + bias[:, None])


GOOD = {"input": randn(2, 4, 8), "weight": randn(4, 4, 3), "bias": randn(4)}


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("conv1d", {"input": randn(8)}, "input must be 2-D"),
        ("conv1d", {"input": randn(2, 3, 8)}, "input must have 4 channels"),
        ("conv1d", {"input": randn(2, 4, 2)}, "kernel spans"),
        ("conv1d", {"input": randn(2, 4, 0), "padding": 2}, "empty only along its batch"),
        ("conv1d", {"input": randn(2, 4, 8).cdouble()}, "input is torch.complex128"),
        ("conv1d", {"weight": randn(4, 4)}, "weight must be 3-D"),
        ("conv1d", {"weight": randn(4, 4, 0)}, "non-empty kernel"),
        ("conv1d", {"bias": randn(3)}, "bias must have shape"),
        ("conv1d", {"bias": randn(4).cdouble()}, "bias must be torch.complex64"),
        ("conv1d", {"stride": 0}, "stride must be at least 1"),
        ("conv1d", {"stride": (1, 1)}, "stride must be one number"),
        ("conv1d", {"dilation": 0}, "dilation must be at least 1"),
        ("conv1d", {"padding": -1}, "padding must be at least 0"),
        ("conv1d", {"padding": "full"}, "padding must be 'same'"),
        ("conv1d", {"padding": "same", "stride": 2}, "strided"),
        ("conv1d", {"groups": 3}, "groups must be"),
        ("conv1d", {"groups": 0}, "groups must be"),
        ("conv_transpose1d", {"output_padding": 1}, "output_padding must be smaller"),
        ("conv_transpose1d", {"padding": 6}, "too small"),
        ("conv_transpose1d", {"input": randn(2, 3, 8)}, "input must have 4 channels"),
    ],
)
def test_what_torch_refuses_is_refused_with_its_cause(name, change, cause):
    with pytest.raises(RuntimeError, match=cause):
        getattr(F, name)(**GOOD | change)
    with pytest.raises((RuntimeError, IndexError)):
        getattr(torch.nn.functional, name)(**GOOD | change)


def test_wrong_device_and_types_are_named():
    with pytest.raises(RuntimeError, match="weight is on meta"):
        F.conv1d(GOOD["input"], GOOD["weight"].to("meta"))
    with pytest.raises(TypeError, match="input must be a tensor"):
        F.conv1d(GOOD["input"].numpy(), GOOD["weight"])
    with pytest.raises(TypeError, match="stride must be whole"):
        F.conv1d(**GOOD, stride=1.5)


@pytest.mark.parametrize("algorithm", ["fft", "winograd", "unfold"])
def test_long_signal_needs_less_memory_than_torch(algorithm):
    input, weight = randn(1, 2, 2**18).requires_grad_(), randn(2, 2, 9).requires_grad_()

    def peak(function):
        return peak_bytes(
            lambda: torch.autograd.grad(function(input, weight), (input, weight), grad), input.device
        )

    grad = randn(1, 2, 2**18 - 8)
    with ctf.force(algorithm=algorithm):
        assert peak(F.conv1d) <= peak(torch.nn.functional.conv1d)


def test_wide_winograd_never_holds_two_spectra_of_the_weight():
    input, weight = randn(2, 384, 128).requires_grad_(), randn(384, 384, 3).requires_grad_()

    def peak(function):
        output = function(input, weight)
        return peak_bytes(lambda: torch.autograd.grad(output, (input, weight), output), input.device)

    with ctf.force(algorithm="winograd"), mock.patch.object(workspace, "MOST_BYTES_PER_NAME", 2**21):
        spectrum = weight.nbytes // 3 * costs.WINOGRAD_TILES[1]
        with mock.patch.object(winograd, "winograd_lengths", return_value=costs.WINOGRAD_TILES[1:2]):
            assert spectrum < peak(F.conv1d) < 2 * spectrum
