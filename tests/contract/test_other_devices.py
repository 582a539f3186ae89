"""The PyTorch paths have branches for devices other than the CPU. These tests take them without one."""

from unittest import mock

import pytest
import torch

from complextorch_fast.runtime.operator import Operator
from complextorch_fast.runtime.precision import autocast_dtype
from complextorch_fast.runtime.views import resolved
from tests.contract.cases import CASES
from tests.contract.test_contract import arranged, check, random_grad, runs_in_layouts
from tests.rigs.routes import Route


def is_portable(route):
    return route.device == "cpu" and not route.backend and route.algorithm != "native"


each_torch_route = pytest.mark.parametrize(
    ("case", "route", "last"),
    runs_in_layouts(CASES, is_portable),
)


def through_the_body(op, args):
    """Meta tensors would go to the op's fake rule."""
    return op._function.apply(*(resolved(each) if torch.is_tensor(each) else each for each in args))


def claiming(**facts):
    return mock.patch.multiple(torch.Tensor, **facts)


@each_torch_route
def test_branches_for_other_devices_match_the_oracle(case, route, last):
    inputs = arranged(case, route, last)
    grad = random_grad(case, inputs)
    with claiming(is_cpu=False):
        check(case, route, inputs, grad)


@each_torch_route
def test_no_stray_cpu_tensor_and_no_stall(case, route, last):
    """Meta tensors refuse to mix with others, and to give up a value, which on a card would need a sync."""
    inputs = [each.requires_grad_() for each in arranged(case, Route("meta"), last)]
    with mock.patch.object(Operator, "_dispatch", through_the_body), route.taken():
        output = case.function(*inputs)
        grads = torch.autograd.grad(output, inputs, torch.empty_like(output), allow_unused=True)
    assert {each.device.type for each in (output, *grads) if each is not None} == {"meta"}


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), None), ((8, 0), torch.bfloat16)])
def test_a_card_without_bfloat16_stays_in_single_precision(capability, expected):
    z = torch.ones(2, dtype=torch.complex64)
    with (
        torch.autocast("cpu", torch.bfloat16),
        claiming(is_cuda=True),
        mock.patch("torch.cuda.get_device_capability", return_value=capability),
    ):
        assert autocast_dtype(z) == expected
