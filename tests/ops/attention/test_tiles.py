import functools
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.profiler import profile

from complextorch_fast import PathError
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.attention import chunked, tiling
from complextorch_fast.runtime import cpu
from tests.contract.cases.attention import SOFTMAXES, attention_oracle, away_from_zero
from tests.ops.attention.helpers import assert_near, attend, tokens
from tests.rigs.compare import by_oracle, poisoned_memory
from tests.rigs.routes import Route

BLOCK = Route(algorithm="block")
NATIVE = Route(algorithm="native")
NEVER = 2**60
PRODUCTS = {
    "batched": {"GROUP_WORK": NEVER, "ALONE_WORK": NEVER},
    "grouped": {"GROUP_WORK": 0, "GROUPED_WORK": 0, "ALONE_WORK": NEVER},
    "alone": {"GROUP_WORK": 0, "GROUPED_WORK": 0, "ALONE_WORK": 0},
}


@pytest.mark.parametrize("products", PRODUCTS)
@settings(max_examples=60)
@given(
    softmax=st.sampled_from(SOFTMAXES),
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(2, 50), st.integers(2, 50)),
    widths=st.tuples(st.integers(2, 7), st.integers(1, 7)),
    tile=st.sampled_from([64, 4096, 2**20]),
    mask=st.sampled_from([None, "boolean", "learned"]),
    mask_axes=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    causal=st.booleans(),
    heads_side_by_side=st.booleans(),
    p=st.sampled_from([0.0, 0.3]),
)
def test_any_tiling_matches_the_formula(
    products, softmax, sizes, widths, tile, mask, mask_axes, causal, heads_side_by_side, p
):
    torch.manual_seed(0)
    *leading, queries, keys = sizes
    lengths = zip((queries, keys, keys, queries), (widths[0], widths[0], widths[1], widths[1]), strict=True)
    *inputs, grad = tokens(*[(*leading, *each) for each in lengths])
    inputs[:2] = away_from_zero(*inputs[:2])
    if heads_side_by_side:
        inputs = [each.transpose(1, 2).contiguous().transpose(1, 2) for each in inputs]
    if mask:
        bias = torch.randn(*(size if full else 1 for size, full in zip(sizes, mask_axes, strict=False)), keys)
        inputs.append(bias if mask == "learned" else bias > -0.3)
    options = {"softmax": softmax, "is_causal": causal}
    exact = by_oracle(functools.partial(attention_oracle, **options), inputs, grad)
    if p:  # Dropout has its own oracle; here the tiles must drop what the whole matrix does.
        torch.manual_seed(1)
        exact = by_oracle(
            functools.partial(F.scaled_dot_product_attention, dropout_p=p, **options), inputs, grad
        )
    torch.manual_seed(1)
    with (
        mock.patch.multiple(tiling, CPU_TILE=tile, FEWEST_QUERIES=8, **PRODUCTS[products]),
        mock.patch.object(cpu, "blas_is_narrow", return_value=True),
        mock.patch.object(chunked, "SPANS", 1),
        poisoned_memory(),
    ):
        results = attend(BLOCK, inputs, grad, dropout_p=p, **options)
    # A gradient of a few elements can cancel to far below the unit size of its terms.
    assert_near(results, exact, 1e-5, least=0.1)


@pytest.mark.parametrize("softmax", SOFTMAXES)
@pytest.mark.parametrize("wanted", range(4))
def test_one_gradient_alone(softmax, wanted):
    inputs = [*tokens((5, 3), (6, 3), (6, 2)), torch.randn(5, 6)]
    leaf = inputs[wanted].requires_grad_()
    with BLOCK.taken():
        outputs = [
            each(*inputs, softmax=softmax) for each in (F.scaled_dot_product_attention, attention_oracle)
        ]
    torch.testing.assert_close(*(torch.autograd.grad(each.imag.sum(), leaf) for each in outputs))


def peak_bytes(route, length, padded=True, **options):
    inputs = tokens((1, 1, length, 4), (1, 1, length, 4), (1, 1, length, 6))
    padding = (torch.arange(length) < length - 3).expand(1, 1, length, length)
    # A tile grows up to a fixed size, which is lowered so that these lengths are past it.
    with mock.patch.object(tiling, "CPU_TILE", 2**16), profile(profile_memory=True) as recording:
        attend(route, inputs, attn_mask=padding if padded else None, **options)
    events = [each for each in recording.profiler.kineto_results.events() if each.name() == "[memory]"]
    changes = [each.nbytes() for each in sorted(events, key=lambda each: each.start_ns())]
    return torch.tensor(changes).cumsum(0).max().item()


@pytest.mark.parametrize(
    ("softmax", "route", "options"),
    [
        *((each, Route(), {"dropout_p": p, "is_causal": True}) for each in SOFTMAXES for p in (0.0, 0.1)),
        *(
            (each, NATIVE, {"is_causal": causal, "padded": not causal})
            for each in ("split", "real")
            for causal in (False, True)
        ),
    ],
    ids=str,
)
def test_training_memory_is_linear_in_length(softmax, route, options):
    short, long = (peak_bytes(route, length, softmax=softmax, **options) for length in (1024, 2048))
    assert 0 < long < 2.2 * short


def test_fused_attention_declines_a_long_causal_call_with_padding():
    with pytest.raises(PathError, match="for every query"):
        peak_bytes(NATIVE, 5000, is_causal=True)
