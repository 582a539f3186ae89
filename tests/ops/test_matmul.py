"""Matrix products on random shapes and views, as modules, and on bad input."""

from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import complextorch_fast as ctf
from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from tests.rigs.compare import assert_matches_oracle, differentiate, poisoned_memory
from tests.rigs.routes import KERNEL_DEVICE, Route

VIEWS = {"plain": lambda z: z, "conj": torch.conj, "T": lambda z: z.mT, "H": lambda z: z.mH}


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def check(batches, sizes, views):
    torch.manual_seed(0)
    rows, inner, columns = sizes
    shapes = (rows, inner), (inner, columns)
    inputs = [
        randn(*batch, *shape[:: -1 if view in "TH" else 1])
        for batch, shape, view in zip(batches, shapes, views, strict=True)
    ]

    def of_views(function):
        return lambda a, b: function(VIEWS[views[0]](a), VIEWS[views[1]](b))

    grad = torch.randn_like(of_views(torch.matmul)(*inputs)).contiguous()
    with poisoned_memory():
        assert assert_matches_oracle(of_views(F.matmul), of_views(torch.matmul), inputs, grad)[
            "output"
        ].is_contiguous()


@pytest.mark.parametrize("algorithm", ["block", "gauss", "native"])
@settings(max_examples=100)
@given(
    st.tuples(*[st.sampled_from([(), (1,), (3,), (2, 1), (2, 3)])] * 2),
    st.tuples(*[st.sampled_from([1, 2, 5, 40])] * 3),
    st.tuples(*[st.sampled_from(list(VIEWS))] * 2),
)
def test_any_shapes_and_views(algorithm, batches, sizes, views):
    with ctf.force(algorithm=algorithm):
        check(batches, sizes, views)


@pytest.mark.parametrize("sizes", [(256, 128, 160), (16, 512, 600), (4100, 40, 33), (1, 2048, 2050)])
@pytest.mark.parametrize("views", [("plain", "T"), ("H", "plain"), ("conj", "conj")])
def test_default_choice_at_real_sizes(sizes, views):
    check(((), ()), sizes, views)


@pytest.mark.parametrize("batches", [((), ()), ((2,), (2,))])
@pytest.mark.parametrize("views", [("plain", "T"), ("H", "plain"), ("conj", "conj")])
def test_products_on_onednn(batches, views):
    with mock.patch("complextorch_fast.runtime.cpu.blas_is_narrow", return_value=True):
        check(batches, (400, 40, 70), views)


@pytest.mark.parametrize(
    "shapes", [[(70, 3), (2, 3), (2,)], [(2, 3), (70, 3), (70,)], [(2, 40), (3, 40), (3,)]]
)
def test_kernel_cuts_a_large_product(shapes, monkeypatch):
    monkeypatch.setattr("complextorch_fast.ops.gauss.config.MOST_PACKED", 4000)
    inputs = [randn(*shape).to(KERNEL_DEVICE) for shape in shapes]
    with Route(KERNEL_DEVICE, "kernel", backend="triton").taken(), poisoned_memory():
        assert_matches_oracle(F.linear, lambda x, w, b: x @ w.T + b, inputs)


def test_batch_of_large_products():
    check(((2,), (2,)), (128, 160, 128), ("plain", "H"))


@pytest.mark.parametrize("sizes", [(0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_an_empty_axis(sizes):
    rows, inner, columns = sizes
    inputs = [randn(rows, inner), randn(columns, inner), randn(columns)]
    with ctf.force(algorithm="block"), poisoned_memory():
        torch.testing.assert_close(
            differentiate(F.linear, inputs), differentiate(torch.nn.functional.linear, inputs)
        )


def test_second_derivatives():
    inputs = [randn(*shape, dtype=torch.complex128).requires_grad_() for shape in ((2, 3), (4, 3), (4,))]
    with ctf.force(algorithm="block"):
        assert torch.autograd.gradgradcheck(lambda x, w, b: F.linear(x.conj(), w, b), inputs, fast_mode=True)


def test_weight_gradient_has_the_weights_layout():
    layer = nn.Linear(5, 3)
    with ctf.force(algorithm="block"):
        (gradient,) = torch.autograd.grad(layer(randn(4, 5)), layer.weight, randn(4, 3))
    assert gradient.is_contiguous()


def test_real_operands_are_promoted():
    real, z = torch.randn(3, 3), randn(3, 3)
    assert torch.equal(F.matmul(real, z), real.cfloat() @ z)
    assert torch.equal(F.matmul(z, real), z @ real.cfloat())
    assert F.matmul(z.cdouble(), real).dtype == torch.complex128
    gradient = differentiate(F.linear, [real, z])["grad 0"]
    torch.testing.assert_close(gradient, z.real.sum(0).expand(3, 3))


@pytest.mark.parametrize(
    ("name", "arguments", "prefix", "shapes"),
    [
        ("Linear", (5, 3), "linear.", [(2, 4, 5)]),
        ("Bilinear", (5, 2, 3), "", [(4, 5), (4, 2)]),
        ("Bilinear", (5, 6, 3, True, False), "", [(4, 5), (4, 6)]),
        ("Conv2d", (2, 3, 3, 2, 1), "conv.", [(2, 2, 6, 5)]),
        ("ConvTranspose1d", (2, 3, 3, 2, 1, 1), "conv_transposed.", [(2, 2, 6)]),
    ],
)
def test_modules_equal_complextorchs(name, arguments, prefix, shapes):
    theirs = getattr(pytest.importorskip("complextorch.nn"), name)(*arguments)
    ours = getattr(nn, name)(*arguments)
    theirs.load_state_dict(ours.state_dict(prefix=prefix))
    inputs = [randn(*shape) for shape in shapes]
    torch.testing.assert_close(ours(*inputs), theirs(*inputs))


@pytest.mark.parametrize("name", ["Linear", "Bilinear"])
def test_both_parts_of_the_first_weights_are_drawn(name):
    layer = nn.Linear(100, 400) if name == "Linear" else nn.Bilinear(100, 2, 400)
    for part in (layer.weight.real, layer.weight.imag):
        assert part.std().item() == pytest.approx(0.1 / 3**0.5, rel=0.02)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (F.linear, (randn(2, 4), randn(3, 5)), r"input must have shape \(\*, 5\)"),
        (F.linear, (randn(), randn(3, 1)), r"input must have shape \(\*, 1\)"),
        (F.linear, (randn(2, 5), randn(2, 3, 5)), "weight must have shape"),
        (F.linear, (randn(2, 5), randn(3, 5), randn(2)), "bias must have shape"),
        (F.linear, (randn(2, 5), randn(3, 5).cdouble()), "input is torch.complex64, but weight is"),
        (F.linear, (torch.randn(2, 5).double(), randn(3, 5)), "input is torch.float64"),
        (F.linear, (randn(2, 5).to("meta"), randn(3, 5)), "weight is on cpu"),
        (F.matmul, (randn(2, 4), randn(5, 3)), r"input must have shape \(\*, 5\)"),
        (F.matmul, (randn(2), randn()), "other must have at least one dimension"),
        (F.matmul, (randn(2, 3, 4), randn(3, 4, 5)), "do not broadcast"),
        (F.bilinear, (randn(2, 4), randn(2, 3), randn(1, 4, 4)), "input2 must have shape"),
        (F.bilinear, (randn(2, 4), randn(1, 4), randn(1, 4, 4)), "differ in batch shape"),
    ],
)
def test_bad_input_is_refused_with_its_cause(function, arguments, cause):
    with pytest.raises(RuntimeError, match=cause):
        function(*arguments)
