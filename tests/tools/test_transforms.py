"""Second derivatives and ``torch.func``, through every layer.

Plain calls are held to their oracles elsewhere. Here they judge the transforms, and their finite differences
judge second derivatives.
"""

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import functional_call, jvp, vjp, vmap
from torch.testing import assert_close

import complextorch_fast as ctf
from complextorch_fast import nn
from tests.tools.layers import LAYERS

pytestmark = pytest.mark.filterwarnings("error:There is a performance drop(?!.*unfold_backward)")
each_layer = pytest.mark.parametrize("case", LAYERS, ids=lambda case: case.name)


class Pure:
    """A layer in training mode as a function of its inputs and its parameters, with one dropout mask."""

    def __init__(self, case, precision=torch.float64):
        self.layer = case.build().to(precision)
        self.names = [name for name, _ in self.layer.named_parameters()]
        self.inputs = [torch.randn(shape, dtype=precision.to_complex()) for shape in case.shapes]
        parameters = [each.detach() * (1 + 0.1 * torch.randn_like(each)) for each in self.layer.parameters()]
        self.arguments = (*self.inputs, *parameters)
        self.grad = torch.randn_like(self(*self.arguments))

    def __call__(self, *arguments):
        inputs, parameters = arguments[: len(self.inputs)], arguments[len(self.inputs) :]
        # As for torch's own norms, running statistics must be batched if anything is.
        zero = sum(each.detach().real.sum() for each in arguments).nan_to_num() * 0
        buffers = {
            name: each + zero if each.is_floating_point() else each.clone()
            for name, each in self.layer.named_buffers()
        }
        torch.default_generator.manual_seed(1)
        return functional_call(self.layer, buffers | dict(zip(self.names, parameters, strict=True)), inputs)

    def by_autograd(self, *arguments):
        leaves = [each.detach().requires_grad_() for each in arguments]
        output = self(*leaves)
        return output.detach(), *torch.autograd.grad(output, leaves, self.grad, materialize_grads=True)

    def by_transform(self, *arguments):
        output, pull = vjp(self, *arguments)
        return output, *pull(self.grad)

    def by_double_backward(self, arguments, directions, path):
        """The Hessian times ``directions``, and then the Jacobian times them."""
        leaves = [each.detach().requires_grad_() for each in (*arguments, self.grad)]
        with ctf.force(path):
            output = self(*leaves[:-1])
        first = torch.autograd.grad(
            output, leaves[:-1], leaves[-1], create_graph=True, materialize_grads=True
        )
        return torch.autograd.grad(dot(first, directions), leaves, materialize_grads=True)

    def directions(self):
        return tuple(map(torch.randn_like, self.arguments))


def dot(lefts, rights):
    return sum((left.conj() * right).real.sum() for left, right in zip(lefts, rights, strict=True))


@each_layer
def test_forward_mode_is_the_adjoint_of_backward(case):
    pure = Pure(case)
    directions = pure.directions()
    expected, *grads = pure.by_autograd(*pure.arguments)
    output, tangent = jvp(pure, pure.arguments, directions)
    assert_close(output, expected)
    assert_close(dot([pure.grad], [tangent]), dot(grads, directions))
    with forward_ad.dual_level():
        dual = pure(*map(forward_ad.make_dual, pure.arguments, directions))
        assert_close(forward_ad.unpack_dual(dual).tangent, tangent)


@each_layer
def test_batched_gradients_equal_a_loop(case):
    """Each input is batched alone, and then the parameters, as for an ensemble."""
    pure = Pure(case)
    count = len(pure.inputs)
    for chosen in filter(None, (*([index] for index in range(count)), range(count, len(pure.arguments)))):
        axes = tuple(-1 if index in chosen else None for index in range(len(pure.arguments)))
        pairs = list(zip(pure.arguments, axes, strict=True))
        others = [each * (1 + 0.3 * torch.randn_like(each)) if axis else each for each, axis in pairs]
        stacks = [torch.stack([a, b], -1) if axis else a for (a, axis), b in zip(pairs, others, strict=True)]
        loop = zip(pure.by_autograd(*pure.arguments), pure.by_autograd(*others), strict=True)
        assert_close(vmap(pure.by_transform, axes, randomness="same")(*stacks), list(map(torch.stack, loop)))


@each_layer
def test_second_derivatives_match_finite_differences(case):
    pure, step = Pure(case), 1e-6
    directions = pure.directions()
    ahead, behind = (
        pure.by_autograd(*(each + sign * d for each, d in zip(pure.arguments, directions, strict=True)))[1:]
        for sign in (step, -step)
    )
    expected = [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]
    tolerance = {"rtol": 1e-5, "atol": 1e-6 * max(1, *(each.abs().max().item() for each in expected))}
    tangent, *second = jvp(pure.by_transform, pure.arguments, directions)[1]
    assert_close(second, expected, **tolerance)
    for path in (None, "torch"):  # An input this small reaches the ops only if forced.
        assert_close(pure.by_double_backward(pure.arguments, directions, path), (*second, tangent))


@each_layer
def test_a_plain_call_takes_a_batch_of_gradients(case):
    pure = Pure(case)
    leaves = [each.requires_grad_() for each in pure.inputs]
    with ctf.force("torch"):
        output = pure(*pure.arguments)

    def pull(grad):
        return torch.autograd.grad(output, leaves, grad, retain_graph=True)

    grads = torch.stack([pure.grad, torch.randn_like(pure.grad)])
    expected = list(map(torch.stack, zip(*map(pull, grads), strict=True)))
    assert_close(vmap(pull)(grads), expected)
    assert_close(torch.autograd.grad(output, leaves, grads, is_grads_batched=True), expected)


@each_layer
def test_transforms_agree_at_zeros_and_at_extreme_moduli(case):
    pure = Pure(case, torch.float32)
    parameters = pure.arguments[len(pure.inputs) :]
    gaps = [each * (torch.rand(each.shape) < 0.5) for each in pure.inputs]
    scales = (0, 1, 1e-30, 1e4, case.largest / 10) if case.at_zero != "kink" else (0, 1)
    for scale in scales:
        arguments = (*(each * scale for each in gaps), *parameters)
        results = zip(pure.by_transform(*arguments), pure.by_autograd(*arguments), strict=True)
        for actual, expected in results:
            if expected.isfinite().all():
                assert actual.isfinite().all(), scale
            if scale <= 1 and expected.isfinite().all():
                assert_close(actual, expected, rtol=0, atol=2e-4 * max(1, expected.abs().max().item()))
        if scale in (0, 1):
            second = jvp(pure.by_transform, arguments, pure.directions())[1]
            assert all(each.isfinite().all() for each in second), scale
            for path in (None, "torch"):
                second = pure.by_double_backward(arguments, pure.directions(), path)
                assert all(each.isfinite().all() for each in second), (scale, path)


def test_every_layer_is_listed():
    built = {kind for case in LAYERS for module in case.build().modules() for kind in type(module).__mro__}
    layers = {
        each for each in vars(nn).values() if isinstance(each, type) and issubclass(each, torch.nn.Module)
    }
    # The other ranks of a layer share its code.
    families = {each.__name__.rstrip("123d") for each in built}
    assert {each.__name__.rstrip("123d") for each in layers} - families == {"SyncBatchNormCReLU"}


def randn(*shape):
    return torch.randn(shape, dtype=torch.complex128)


@pytest.mark.parametrize("softmax", ["split", "real"])
def test_second_derivatives_go_round_the_fused_attention(softmax):
    inputs = [randn(1, 2, 3, 2).requires_grad_() for _ in range(3)]
    mask = torch.tensor([True, False, True])

    def attend(*inputs):
        return nn.functional.scaled_dot_product_attention(*inputs, mask, softmax=softmax)

    with ctf.force(algorithm="native"):
        assert torch.autograd.gradcheck(attend, inputs, fast_mode=True)
        assert torch.autograd.gradgradcheck(attend, inputs, fast_mode=True)


def test_running_statistics_follow_a_transform_or_stay_as_they_were():
    norm, twin, z = nn.BatchNorm1d(4).double(), nn.BatchNorm1d(4).double(), randn(2, 5, 4)
    for transformed in (vmap(norm), torch.func.grad(lambda z: norm(z[0]).abs().sum())):
        with pytest.raises(RuntimeError, match="running_mean and running_var cannot be updated"):
            transformed(z)
        assert_close(norm.state_dict(), twin.state_dict())
    buffers = dict(norm.named_buffers())
    torch.func.grad(lambda z, buffers: functional_call(norm, buffers, z).abs().sum())(z[0], buffers)
    twin(z[0])
    assert_close(norm.state_dict(), twin.state_dict())


def test_a_hessian_is_the_same_by_every_method():
    model = torch.nn.Sequential(nn.Conv1d(2, 3, 2), nn.GroupNorm(1, 3), nn.CVPolarTanh(), nn.PhaseSoftMax())
    model, pairs = model.double(), torch.randn(1, 2, 4, 2, dtype=torch.float64)

    def loss(pairs):
        return model(torch.view_as_complex(pairs)).real.pow(3).sum()

    with ctf.force("torch"), torch.autograd.graph.save_on_cpu():
        expected = torch.autograd.functional.hessian(loss, pairs)
    assert_close(torch.func.hessian(loss)(pairs), expected)
    assert_close(torch.func.jacrev(torch.func.jacrev(loss))(pairs), expected)
    assert_close(torch.func.jacfwd(torch.func.jacfwd(loss))(pairs), expected)
    with ctf.force("torch"):
        assert_close(torch.autograd.functional.hessian(loss, pairs, vectorize=True), expected)


def test_moments_from_other_ranks_are_never_taken_for_constants():
    given = torch.eye(3, 2, dtype=torch.float64)[..., None]

    def synchronised(pairs):
        options = (False, given, False, False, None, None, None, "a group", True)
        return torch.ops.complextorch_fast.norm(pairs, "batch", 0, 1e-5, *options)[0].sum()

    with pytest.raises(NotImplementedError, match="synchronised across processes"):
        torch.func.grad(synchronised)(torch.randn(4, 1, 2))
