import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import complextorch_fast as ctf
from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.pool import portable, steps
from tests.contract.cases.pool import oracle
from tests.rigs.compare import assert_matches_oracle, poisoned_memory

axes = st.lists(st.tuples(st.integers(1, 20), st.integers(1, 9)), min_size=1, max_size=3)


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


@settings(max_examples=150)
@given(axes, st.integers(1, 5), st.integers(1, 5), st.booleans())
def test_any_shape_matches_the_oracle(axes, batch, channels, last):
    lengths, sizes = zip(*axes, strict=True)
    z = randn(batch, channels, *lengths, dtype=torch.complex128)
    z = (ctf.channels_last(z) if last else z).requires_grad_()
    grad = randn(batch, channels, *sizes, dtype=torch.complex128)
    with poisoned_memory():
        output = getattr(nn, f"AdaptiveAvgPool{len(axes)}d")(sizes)(z)
        actual = output, *torch.autograd.grad(output, z, grad)
    expected = oracle(z, sizes)
    torch.testing.assert_close(
        actual, (expected, *torch.autograd.grad(expected, z, grad)), rtol=0, atol=1e-13
    )
    assert all((each.movedim(1, -1) if last else each).is_contiguous() for each in actual[1:])


@pytest.mark.parametrize("method", [steps.ScatteredWindows, steps.GatheredWindows])
@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 3), st.integers(1, 3))
def test_indexed_steps_match_the_oracle(method, length, size, outer, inner):
    step = method(outer, length, size, inner)
    z, grad = randn(outer, length, inner).requires_grad_(), randn(outer, size, inner)
    expected = oracle(z, (size, None))
    torch.testing.assert_close(step.pool(z.detach()).view(grad.shape), expected)
    torch.testing.assert_close(step.spread(grad).view(z.shape), torch.autograd.grad(expected, z, grad)[0])


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("on_cpu", [True, False], ids=["cpu plan", "gpu plan"])
@pytest.mark.parametrize("sizes", [(1, 1), (18, 20), (2, 2), (7, 9), (50, 41), (None, 3), (5, 1)])
def test_large_inputs_under_each_plan(monkeypatch, sizes, on_cpu, last):
    plan = portable._plan
    monkeypatch.setattr(portable, "_plan", lambda *args: plan(*args[:-1], on_cpu))
    z = randn(3, 5, 36, 40)
    grad = torch.randn_like(oracle(z, sizes))
    inputs = [ctf.channels_last(z) if last else z]
    assert_matches_oracle(lambda z: F.adaptive_avg_pool2d(z, sizes), lambda z: oracle(z, sizes), inputs, grad)


@pytest.mark.parametrize("size", [1, 3, 4])
def test_long_windows_keep_their_digits(size):
    z = torch.full((1, 1, 10**6), 0.1 + 0.7j)
    torch.testing.assert_close(F.adaptive_avg_pool1d(z, size), z[..., :size], rtol=1e-6, atol=0)


@pytest.mark.parametrize("shape", [(1, 1, 11), (40, 50, 11), (1, 1, 3001), (2, 2, 64)])
def test_infinity_stays_in_its_window_and_part(shape):
    z = randn(*shape)
    z[0, 0, shape[-1] // 2] = complex(torch.inf, 1)
    expected = torch.complex(*(torch.nn.functional.adaptive_avg_pool1d(part, 4) for part in (z.real, z.imag)))
    torch.testing.assert_close(*map(torch.view_as_real, (F.adaptive_avg_pool1d(z, 4), expected)))


def test_saves_no_tensor():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda packed: packed):
        F.adaptive_avg_pool2d(randn(2, 3, 9, 9).requires_grad_(), 4)
    assert not saved


def test_second_derivative():
    z = randn(1, 2, 5, 4, dtype=torch.complex128).requires_grad_()
    assert torch.autograd.gradgradcheck(lambda z: F.adaptive_avg_pool2d(z, (3, 2)), z)


def test_same_size_gives_a_copy():
    z = randn(2, 3, 4)
    assert F.adaptive_avg_pool1d(z, 4).data_ptr() != z.data_ptr()


def test_no_outputs_give_a_zero_gradient():
    z = randn(2, 3, 4).requires_grad_()
    output = F.adaptive_avg_pool1d(z, 0)
    assert output.shape == (2, 3, 0)
    assert torch.equal(torch.autograd.grad(output, z, output.detach())[0], torch.zeros_like(z))


def test_numpy_sizes():
    assert F.adaptive_avg_pool2d(randn(3, 8, 8), np.int64(2)).shape == (3, 2, 2)


def test_one_compiled_graph_serves_every_length():
    torch.compiler.reset()
    pool = torch.compile(nn.AdaptiveAvgPool2d((None, 3)), fullgraph=True, dynamic=True, backend="aot_eager")
    pool(randn(2, 4, 5, 7).requires_grad_())
    z = randn(3, 5, 6, 11).requires_grad_()
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(pool(z), oracle(z, (None, 3)))


@pytest.mark.parametrize(
    ("input", "size", "error", "message"),
    [
        (torch.zeros(2, 3, 4, 4), 2, RuntimeError, "input must be complex"),
        (randn(4, 4), 2, RuntimeError, "input must have 3 or 4 dimensions"),
        (randn(2, 3, 0, 4), 1, RuntimeError, "input must not be empty"),
        (randn(2, 3, 4, 4), (2,), RuntimeError, "output_size must be one number or 2"),
        (randn(2, 3, 4, 4), (2, -1), RuntimeError, "output_size must not be negative"),
        (randn(2, 3, 4, 4), 2.0, TypeError, "output_size must hold integers"),
    ],
)
def test_bad_arguments_are_named(input, size, error, message):
    with pytest.raises(error, match=message):
        F.adaptive_avg_pool2d(input, size)
