import pytest
import torch

from complextorch_fast.nn import functional as F
from tests.contract.cases.attention import SOFTMAXES, away_from_zero, weights_oracle
from tests.ops.attention.helpers import assert_near, attend, runs, tokens
from tests.rigs.compare import by_oracle


def kept_parts(output):
    """With the identity as values, the output is the weights."""
    return torch.view_as_real(output) != 0


@runs(keep=lambda route: route.algorithm != "native")
def test_both_passes_drop_the_same_weights(softmax, route):
    query, key, grad = tokens((1, 2, 66, 4), (1, 2, 20, 4), (1, 2, 66, 20))
    inputs = [*away_from_zero(query, key), torch.eye(20, dtype=torch.complex64)]
    results = attend(route, inputs, grad, dropout_p=0.25, softmax=softmax)
    kept = kept_parts(results["output"])
    assert 0.7 < kept[..., 0].float().mean() < 0.8

    def oracle(query, key, value):
        weights = torch.view_as_real(weights_oracle(query, key, softmax=softmax))
        return torch.view_as_complex(weights * kept / 0.75) @ value

    assert_near(results, by_oracle(oracle, inputs, grad), 2e-5)


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_weights_are_dropped_independently(p):
    size = 256
    zeros, identity = torch.zeros(2, size, 1), torch.eye(size)
    first, second = (
        kept_parts(F.scaled_dot_product_attention(zeros, zeros, identity, dropout_p=p)) for _ in range(2)
    )
    noise, later = ((each.double() - (1 - p)) / (p * (1 - p)) ** 0.5 for each in (first, second))
    limit = 5 / noise.numel() ** 0.5
    assert noise.mean().abs() < limit
    assert (noise * later).mean().abs() < limit
    for axis in range(4):
        assert (noise * noise.roll(1, axis)).mean().abs() < 2 * limit
    # A mask that is close to low rank would stand out here: random signs give 2 sqrt(size).
    assert torch.linalg.matrix_norm(noise[0, ..., 0], 2) < 2.15 * size**0.5


@pytest.mark.parametrize("softmax", SOFTMAXES)
@pytest.mark.parametrize("length", [5, 300])
def test_a_seed_repeats_the_mask_and_one_drops_all(softmax, length):
    inputs = tokens(*[(length, 2)] * 3)
    outputs = []
    for _ in range(2):
        torch.manual_seed(3)
        outputs.append(F.scaled_dot_product_attention(*inputs, dropout_p=0.5, softmax=softmax))
    assert torch.equal(*outputs)
    assert not F.scaled_dot_product_attention(*inputs, dropout_p=1.0, softmax=softmax).any()
