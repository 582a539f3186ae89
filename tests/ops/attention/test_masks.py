import math

import pytest
import torch

from complextorch_fast.nn import functional as F
from tests.contract.cases.attention import SOFTMAXES
from tests.ops.attention.helpers import attend, runs, tokens

SHAPES = [(1, 2, 9, 4), (1, 2, 9, 4), (1, 2, 9, 6), (1, 2, 9, 6)]


def as_additive(mask):
    return torch.zeros(mask.shape).masked_fill(~mask, -math.inf)


@runs()
@pytest.mark.parametrize("form", [torch.clone, as_additive], ids=["boolean", "additive"])
def test_a_masked_token_has_no_effect_at_all(softmax, route, form):
    *inputs, grad = tokens(*SHAPES)
    visible = torch.arange(9) % 3 != 0
    before = attend(route, inputs, grad, attn_mask=form(visible), softmax=softmax)
    for each in inputs[1:]:
        each[:, :, ~visible] *= -1e12j
    after = attend(route, inputs, grad, attn_mask=form(visible), softmax=softmax)
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    assert not after["grad 1"][:, :, ~visible].any()
    assert not after["grad 2"][:, :, ~visible].any()


@runs()
def test_a_future_token_has_no_effect_at_all(softmax, route):
    *inputs, grad = tokens(*SHAPES)
    grad[:, :, 5:] = 0
    before = attend(route, inputs, grad, is_causal=True, softmax=softmax)
    for each in inputs[1:]:
        each[:, :, 5:] *= -1e3j
    after = attend(route, inputs, grad, is_causal=True, softmax=softmax)
    for name in before:
        assert torch.equal(after[name][:, :, :5], before[name][:, :, :5]), name
    assert not after["grad 1"][:, :, 5:].any()
    assert not after["grad 2"][:, :, 5:].any()


@runs()
def test_a_fully_masked_row_gives_zero_with_finite_gradients(softmax, route):
    *inputs, grad = tokens(*SHAPES)
    live = torch.ones(2, 9, 1, dtype=torch.bool)
    live[0, 3] = live[1] = False
    mask = live.repeat(1, 1, 9) if route.algorithm == "native" else live
    results = attend(route, inputs, grad, attn_mask=mask, softmax=softmax)
    assert all(each.isfinite().all() for each in results.values())
    for name in ("output", "grad 0"):
        assert not results[name][0, ~live[..., 0]].any()
    assert results["output"][0, live[..., 0]].all()


@runs()
@pytest.mark.parametrize("low", [-1e9, torch.finfo(torch.float32).min])
def test_a_very_negative_mask_acts_on_the_real_logits(softmax, route, low):
    query, key, value, _ = tokens(*SHAPES)
    mask = torch.tensor([0.0] * 6 + [low] * 3)
    output = attend(route, [query, key, value], attn_mask=mask, softmax=softmax)["output"]
    cut = F.scaled_dot_product_attention(query, key[:, :, :6], value[:, :, :6], softmax=softmax)
    torch.testing.assert_close(output, cut)


@pytest.mark.parametrize("softmax", SOFTMAXES)
def test_a_common_rotation_of_queries_and_keys_changes_nothing(softmax):
    query, key, value, _ = tokens(*SHAPES)
    turn = complex(math.cos(0.7), math.sin(0.7))
    torch.testing.assert_close(
        F.scaled_dot_product_attention(query * turn, key * turn, value, softmax=softmax),
        F.scaled_dot_product_attention(query, key, value, softmax=softmax),
    )
