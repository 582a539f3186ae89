"""What the norms keep for backward, and gradients beyond the usual one."""

import pytest
import torch

from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from tests.contract.cases import norm as cases
from tests.ops.norm.helpers import in_both_layouts, on_every_route, placed, randn, randomised
from tests.rigs.compare import differentiate

LAYERS = {
    "batch": (lambda: nn.BatchNorm1d(4), (8, 4, 32), 1),
    "batch-eval": (lambda: nn.BatchNorm1d(4).eval(), (8, 4, 32), 1),
    "batch-crelu": (lambda: nn.BatchNormCReLU1d(4), (8, 4, 32), 1),
    "batch-add-crelu": (lambda: nn.BatchNormCReLU1d(4), (8, 4, 32), 2),
    "naive": (lambda: nn.NaiveBatchNorm1d(4), (8, 4, 32), 1),
    "layer-2": (lambda: nn.LayerNorm(2), (8, 4, 2), 1),
    "layer-63": (lambda: nn.LayerNorm(63), (8, 4, 63), 1),
    "layer-64": (lambda: nn.LayerNorm(64), (8, 4, 64), 1),
    "add-layer": (lambda: nn.LayerNorm(64), (8, 4, 64), 2),
    "rms": (lambda: nn.RMSNorm(8), (8, 4, 8), 1),
    "group": (lambda: nn.GroupNorm(2, 4), (8, 4, 32), 1),
    "instance": (lambda: nn.InstanceNorm1d(4, affine=True, track_running_stats=True), (8, 4, 3), 1),
}


def prepared(name, route, last=False):
    make, shape, count = LAYERS[name]
    return randomised(make()).to(route.device), [placed(randn(*shape), route, last) for _ in range(count)]


@on_every_route
@in_both_layouts
@pytest.mark.parametrize("name", LAYERS)
def test_saves_little_more_than_one_input(route, last, name):
    layer, inputs = prepared(name, route, last)
    saved = {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with route.taken(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        output = layer(*(each.requires_grad_() for each in inputs))
    for parameter in layer.parameters():
        saved.pop(parameter.untyped_storage().data_ptr(), None)
    assert output.requires_grad
    assert inputs[0].nbytes <= sum(saved.values()) <= 1.1 * inputs[0].nbytes


@on_every_route
@pytest.mark.parametrize("name", LAYERS)
def test_frozen_parameters_leave_the_input_gradient_alone_and_runs_repeat_exactly(route, name):
    layer, inputs = prepared(name, route)
    grad = torch.randn_like(inputs[0])
    with route.taken():
        expected = differentiate(layer, inputs, grad)
        actual = differentiate(layer.requires_grad_(False), inputs, grad)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@on_every_route
@pytest.mark.parametrize("name", LAYERS)
def test_saved_tensors_may_come_back_in_another_layout(route, name):
    layer, inputs = prepared(name, route, last=True)
    grad = torch.randn_like(inputs[0])
    with route.taken():
        expected = differentiate(layer, inputs, grad)
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.contiguous, lambda tensor: tensor):
            torch.testing.assert_close(differentiate(layer, inputs, grad), expected)


@on_every_route
def test_eval_gradient_uses_the_statistics_of_its_own_forward_pass(route):
    layer, z = nn.BatchNorm1d(3, device=route.device), placed(randn(4, 3), route).requires_grad_()
    with route.taken():
        output = layer.eval()(z)
        layer.train()(100 * z.detach())
    output.backward(torch.ones_like(z))
    torch.testing.assert_close(z.grad, torch.full_like(z, 0.5**0.5), rtol=1e-5, atol=0)


@on_every_route
def test_only_the_sum_of_add_layer_norm_is_used(route):
    z, residual, grad = (placed(randn(3, 8), route) for _ in range(3))
    with route.taken():
        results = differentiate(lambda *inputs: F.add_layer_norm(*inputs, 8)[1], [z, residual], grad)
    torch.testing.assert_close(results, {"output": z + residual, "grad 0": grad, "grad 1": grad})


@on_every_route
@in_both_layouts
@pytest.mark.parametrize(
    "case",
    [
        cases.batch((3, 4, 5)),
        cases.frozen((3, 4, 5)),
        cases.batch_add_crelu((3, 4, 5)),
        cases.group(2, (3, 4, 5)),
        cases.layer((3, 4, 9)),
        cases.rms((3, 4, 5)),
        cases.add_layer((3, 4, 9)),
    ],
    ids=lambda case: case.name,
)
def test_gradient_penalty(route, last, case):
    def penalty_gradients(function, inputs):
        leaves = [each.detach().requires_grad_() for each in inputs]
        grads = torch.autograd.grad(function(*leaves).real.pow(3).sum(), leaves, create_graph=True)
        return torch.autograd.grad(sum(grad.abs().square().sum() for grad in grads), leaves)

    first, *rest = case.inputs(route.device)
    with route.taken():
        actual = penalty_gradients(case.function, [placed(first, route, last), *rest])
    wide = [each.cpu().to(torch.promote_types(each.dtype, torch.float64)) for each in (first, *rest)]
    for value, exact in zip(actual, penalty_gradients(case.oracle, wide), strict=True):
        assert (value.cpu() - exact).abs().max() < 1e-5 * exact.abs().max()
