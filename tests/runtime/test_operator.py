"""The helper that every op is registered through, on an op of its own."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import complextorch_fast as ctf
from complextorch_fast.runtime import layout
from complextorch_fast.runtime.operator import Complex, Operator
from complextorch_fast.runtime.views import as_complex, as_real
from tests.contract.test_contract import RegisteredCalls


@Operator
def conjugate_square(input: Complex) -> Complex:
    return (input.conj() @ input.conj().mT.mT).mul_(input.conj()).view(input.shape)


conjugate_square.fake(torch.empty_like)


def expected(z):
    return (z @ z * z).conj()


def matrix():
    return torch.randn(3, 3, dtype=torch.complex64)


def test_tracers_see_one_op_on_real_views():
    graph = make_fx(lambda z: conjugate_square(z), tracing_mode="fake")(matrix())
    (node,) = (each for each in graph.graph.nodes if each.target == conjugate_square.registered)
    assert (node.meta["val"].dtype, node.meta["val"].shape) == (torch.float32, (3, 3, 2))
    z = matrix()
    torch.testing.assert_close(graph(z), expected(z))


def test_lazy_conjugates_work_inside_an_op_under_a_dispatch_mode():
    z = matrix()
    with RegisteredCalls():
        actual = conjugate_square(z)
    torch.testing.assert_close(actual, expected(z))


def test_meta_tensors_get_shapes():
    assert conjugate_square(matrix().to("meta")).shape == (3, 3)


def test_a_missing_derivative_raises_instead_of_vanishing():
    with pytest.raises(NotImplementedError, match="conjugate_square has no formula"):
        conjugate_square(matrix().requires_grad_()).abs().sum().backward()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="conjugate_square has no formula"):
        conjugate_square(forward_ad.make_dual(matrix(), matrix()))


def test_a_registered_op_takes_its_formula_under_a_transform():
    def function(pairs):
        return torch.ops.complextorch_fast.split_tanh(pairs, 0.0, 0.0)

    pairs, direction = torch.randn(2, 4, 3, 2)
    expected = direction / pairs.cosh() ** 2
    torch.testing.assert_close(torch.func.jvp(function, (pairs,), (direction,))[1], expected)
    torch.testing.assert_close(torch.func.vjp(function, pairs)[1](direction)[0], expected)
    torch.testing.assert_close(torch.vmap(function, 1, 1)(pairs), pairs.tanh())
    with forward_ad.dual_level():
        dual = function(forward_ad.make_dual(pairs, direction))
        torch.testing.assert_close(forward_ad.unpack_dual(dual).tangent, expected)


def test_keyword_arguments_are_refused():
    with pytest.raises(TypeError):
        conjugate_square(matrix(), scale=2)


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 3, 4, 5), (2, 3, 1, 4, 5)])
def test_channels_last_at_every_rank(shape):
    z = torch.randn(shape, dtype=torch.complex64)
    last = ctf.channels_last(z)
    assert torch.equal(last, z)
    assert ctf.channels_last(last).data_ptr() == last.data_ptr()
    assert [layout.is_channels_last(each) for each in (z, last, last[..., ::2], last[:, :1])] == [
        False,
        True,
        True,
        False,
    ]


@given(
    st.lists(st.integers(1, 3), max_size=4).flatmap(
        lambda shape: st.tuples(st.just(shape), st.permutations(range(len(shape))))
    )
)
def test_traced_views_copy_nothing_in_any_order_of_axes(arrangement):
    shape, order = arrangement
    z = torch.randn(shape, dtype=torch.complex64).permute(order).requires_grad_()
    with RegisteredCalls():
        pairs = as_real(z)
        back = as_complex(pairs)
    assert torch.equal(pairs, torch.view_as_real(z))
    assert torch.equal(back, z)
    grad = torch.randn_like(pairs)
    assert (back.data_ptr(), torch.autograd.grad(pairs, z, grad)[0].data_ptr()) == (
        z.data_ptr(),
        grad.data_ptr(),
    )
