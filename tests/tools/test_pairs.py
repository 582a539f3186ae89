"""The (real, imag) API, against the contract suite's oracles."""

import functools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import complextorch_fast as ctf
from complextorch_fast.nn import pairs
from tests.contract.cases import conv, norm
from tests.rigs.compare import differentiate


def on_complex(function, count=3):
    """A function of pairs as one of complex tensors, which are its first ``count`` arguments."""

    def call(*arguments):
        real, imag = function(
            *((z.real.clone(), z.imag.clone()) for z in arguments[:count]), *arguments[count:]
        )
        return torch.complex(real, imag)

    return call


def check(function, oracle, shapes, last=False, extra=()):
    first, *rest = (torch.randn(shape, dtype=torch.complex128) for shape in shapes)
    inputs = [ctf.channels_last(first) if last else first, *rest, *extra]
    grad = torch.randn_like(oracle(*inputs))
    results = differentiate(on_complex(function, len(shapes)), inputs, grad)
    assert_close(results, differentiate(oracle, inputs, grad))
    return results["output"]


@given(
    rank=st.integers(1, 3),
    transposed=st.booleans(),
    channels=st.tuples(st.sampled_from([2, 10]), st.sampled_from([2, 12])),
    kernel=st.integers(1, 3),
    options=st.fixed_dictionaries(
        {"stride": st.integers(1, 2), "groups": st.integers(1, 2), "padding": st.integers(0, 1)}
    ),
    biased=st.booleans(),
    last=st.booleans(),
    path=st.sampled_from([None, None, "torch"]),
)
def test_convolutions(rank, transposed, channels, kernel, options, biased, last, path):
    name = f"conv{'_transpose' * transposed}{rank}d"
    rows, columns = channels if transposed else channels[::-1]
    shapes = [
        (2, channels[0], *[5] * rank),
        (rows, columns // options["groups"], *[kernel] * rank),
        channels[1:],
    ]
    function, oracle = (
        functools.partial(getattr(pairs, name), **options),
        functools.partial(conv.oracle, name, **options),
    )
    with ctf.force(path):
        output = check(function, oracle, shapes[: 2 + biased], last)
    assert (output.movedim(1, -1) if last else output).is_contiguous()


def test_only_a_deep_convolution_interleaves_the_parts():
    input, weight = torch.randn(2, 4, 2, 200).unbind(), torch.randn(2, 3, 2, 41)
    assert [each.op for each in ctf.explain(pairs.conv1d, input, weight.unbind())] == ["conv"]
    assert not ctf.explain(pairs.conv1d, input, weight[..., :3].contiguous().unbind())
    check(pairs.conv1d, functools.partial(conv.oracle, "conv1d"), [(4, 2, 200), (3, 2, 41), (3,)])


@pytest.mark.parametrize("path", [None, "torch"])
@pytest.mark.parametrize("shape", [(5,), (4, 5), (2, 4, 5), (0, 5)])
def test_matrix_products(shape, path):
    with ctf.force(path):
        check(pairs.linear, lambda z, w, b: z @ w.T + b, [shape, (3, 5), (3,)])
        check(pairs.linear, lambda z, w: z @ w.T, [shape, (3, 5)])
        for other in ((5,), (5, 3), (2, 5, 3)):
            check(pairs.matmul, torch.matmul, [shape, other])


NORMS = {
    "batch": (lambda z, *p: pairs.batch_norm(z, None, None, *p), norm.batch_norm),
    "group": (lambda z, *p: pairs.group_norm(z, 2, *p), functools.partial(norm.group_norm, 2)),
    "instance": (lambda z, *p: pairs.instance_norm(z, None, None, *p), functools.partial(norm.group_norm, 4)),
    "layer": (lambda z, *p: pairs.layer_norm(z, 4, *p), functools.partial(norm.layer_norm, 1)),
}


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("kind", NORMS)
def test_whitening(kind, last):
    check(*NORMS[kind], [(3, 4, 5, 4)], last, [torch.randn(2, 2, 4).double(), torch.randn(2, 4).double()])


def test_pairs_work_with_torch_s_tools():
    def network(x, y):
        hidden = pairs.batch_norm(pairs.conv1d((x, y), kernel.unbind()))
        return torch.hypot(*pairs.linear(hidden, matrix.unbind())).sum()

    (x, y), kernel, matrix = torch.randn(2, 3, 2, 7), torch.randn(2, 4, 2, 3), torch.randn(2, 6, 5)
    expected = differentiate(network, [x, y])
    torch.compiler.reset()
    assert_close(differentiate(torch.compile(network, fullgraph=True, backend="aot_eager"), [x, y]), expected)
    assert_close(torch.func.grad(network)(x, y), expected["grad 0"], rtol=1e-4, atol=1e-4)
    with torch.autocast("cpu"):
        assert_close(network(x.bfloat16(), y.bfloat16()), expected["output"], rtol=0.03, atol=0)


def test_wrong_pairs_are_refused():
    x, weight = torch.ones(3, 2), torch.ones(2, 4, 2).unbind()
    for wrong in (x[:2], (x,), (x, None)):
        with pytest.raises(TypeError, match="input must be a pair"):
            pairs.linear(wrong, weight)
    for wrong in ((x, x[:1]), (x, x.double()), (x.cfloat(), x.cfloat())):
        with pytest.raises(RuntimeError, match="the parts of input"):
            pairs.batch_norm(wrong)
    with pytest.raises(RuntimeError, match=r"input must have shape \(\*, 2\)"):
        pairs.linear((x.T, x.T), weight)
    with pytest.raises(RuntimeError, match="bias must have shape"):
        pairs.linear((x, x), weight, (x[0, :1], x[0, :1]))
