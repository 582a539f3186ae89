import functools

import pytest
import torch

import complextorch_fast as ctf
from complextorch_fast.nn import functional as F
from complextorch_fast.runtime.paths import PathError
from tests.contract.cases.attention import SOFTMAXES, attention_oracle
from tests.ops.attention.helpers import assert_near, attend, runs, tokens
from tests.rigs.compare import by_oracle

SHAPES = [(2, 6, 4), (2, 7, 4), (2, 7, 3), (2, 6, 3)]


def exactly(inputs, grad, **options):
    return by_oracle(functools.partial(attention_oracle, **options), inputs, grad)


def has_wide_range(route):
    """On a card, only the kernel goes past the range of float32 scores."""
    return route.path == "kernel" or (route.device == "cpu" and route.algorithm != "native")


@runs()
def test_zero_queries_and_keys_are_safe(softmax, route):
    *inputs, grad = tokens(*SHAPES)
    inputs[0][0, 2] = inputs[1][0, 4] = inputs[0][1] = 0
    results = attend(route, inputs, grad, softmax=softmax)
    assert_near(results, exactly(inputs, grad, softmax=softmax), 1e-5)
    if softmax == "phase":
        assert not results["output"][1].any()
        assert not results["grad 0"][1].any()


@runs(keep=has_wide_range)
@pytest.mark.parametrize(("of_query", "of_key"), [(1e-25, 1e-25), (1e30, 1e-30), (1e-30, 1e30)])
def test_scores_too_small_for_single_precision(softmax, route, of_query, of_key):
    query, key, value, grad = tokens(*SHAPES)
    inputs = [query * of_query, key * of_key, value]
    assert_near(attend(route, inputs, grad, softmax=softmax), exactly(inputs, grad, softmax=softmax), 2e-5)


@runs(keep=has_wide_range)
@pytest.mark.parametrize("size", [1e10, 1e30])
def test_huge_scores_pick_one_key(softmax, route, size):
    query, key, value, grad = tokens(*SHAPES)
    inputs = [query * size, key * size, value]
    results, exact = attend(route, inputs, grad, softmax=softmax), exactly(inputs, grad, softmax=softmax)
    assert_near({name: results[name] for name in ("output", "grad 2")}, exact, 1e-5)
    assert max(results[name].abs().max() for name in ("grad 0", "grad 1")) < 100 / size


@runs(["phase"], has_wide_range)
def test_a_subnormal_query_keeps_its_phases(softmax, route):
    query, key, value, grad = tokens(*SHAPES)
    query[0, 1] *= 1e-41
    inputs, grad = [query, key, value], grad * 1e-10
    assert_near(attend(route, inputs, grad, softmax=softmax), exactly(inputs, grad, softmax=softmax), 2e-5)


@pytest.mark.parametrize("softmax", SOFTMAXES)
@pytest.mark.parametrize(
    ("queries", "keys", "width", "value_width"), [(0, 3, 2, 2), (3, 0, 2, 2), (3, 4, 0, 2), (3, 4, 2, 0)]
)
def test_empty_axes(softmax, queries, keys, width, value_width):
    inputs = [each.requires_grad_() for each in tokens((queries, width), (keys, width), (keys, value_width))]
    output = F.scaled_dot_product_attention(*inputs, softmax=softmax)
    torch.testing.assert_close(output, attention_oracle(*inputs, softmax=softmax, scale=1.0))
    assert all(each.isfinite().all() for each in torch.autograd.grad(output.real.sum(), inputs))


@pytest.mark.parametrize("softmax", SOFTMAXES)
def test_second_derivatives_of_self_attention(softmax):
    def function(z, bias):
        torch.manual_seed(1)
        with ctf.force(algorithm="block"):
            return F.scaled_dot_product_attention(z, z, z, bias, 0.2, True, softmax=softmax)

    inputs = [torch.randn(3, 2, dtype=torch.complex128), torch.randn(3, dtype=torch.float64)]
    inputs = [each.requires_grad_() for each in inputs]
    first, again = (
        torch.autograd.grad(function(*inputs).real.sum(), inputs, create_graph=graph)
        for graph in (False, True)
    )
    torch.testing.assert_close(again, first)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_real_input_is_promoted():
    real = torch.randn(5, 4)
    z = real.to(torch.complex64)
    torch.testing.assert_close(F.scaled_dot_product_attention(real, z, real), attention_oracle(z, z, z))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"softmax": "polar"}, ValueError, "softmax"),
        ({"dropout_p": 1.5}, ValueError, "dropout_p"),
        ({"scale": torch.ones(())}, TypeError, "scale"),
        ({"query": [1.0]}, TypeError, "query"),
        ({"query": torch.ones(4)}, RuntimeError, "query must have shape"),
        ({"key": torch.ones(2, 7, 5)}, RuntimeError, "key must be as wide"),
        ({"value": torch.ones(2, 8, 3)}, RuntimeError, "value must be as long"),
        ({"value": torch.ones(3, 7, 3)}, RuntimeError, "must broadcast"),
        ({"value": torch.ones(2, 7, 3, dtype=torch.complex128)}, RuntimeError, "value is torch.complex128"),
        ({"key": torch.ones(2, 7, 4, device="meta")}, RuntimeError, "key is on meta"),
        ({"attn_mask": torch.ones(7, 6)}, RuntimeError, "attn_mask must broadcast"),
        ({"attn_mask": torch.ones(6, 7, dtype=torch.complex64)}, RuntimeError, "attn_mask must be boolean"),
        ({"attn_mask": torch.ones(6, 7, dtype=torch.int64)}, RuntimeError, "attn_mask must be boolean"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    arguments = dict(zip(("query", "key", "value"), tokens(*SHAPES[:3]), strict=True))
    with pytest.raises(error, match=message):
        F.scaled_dot_product_attention(**arguments | change)


def test_fused_attention_is_refused_where_it_would_be_quadratic():
    with ctf.force(algorithm="native"), pytest.raises(PathError, match="no dropout"):
        F.scaled_dot_product_attention(*tokens(*SHAPES[:3]), dropout_p=0.1)
