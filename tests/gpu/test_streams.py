"""Every contract case on a side stream, and captured in a CUDA graph."""

import pytest
import torch
from functorch.compile import aot_function, nop

from tests.contract.cases import CASES
from tests.contract.test_contract import THOROUGH, arranged, random_grad, runs_in_layouts
from tests.rigs.compare import assert_matches_oracle, differentiate
from tests.rigs.routes import HAS_GPU, KERNEL_DEVICE

# About 10 ms: far longer than Python takes to queue an op behind it.
STALL_CYCLES = 20_000_000

on_card = runs_in_layouts(CASES, lambda route: route.device == "cuda")
on_cpu = runs_in_layouts(THOROUGH, lambda route: route.path is None and route.algorithm is None)
each_run = pytest.mark.parametrize(("case", "route", "last"), on_card if HAS_GPU else on_cpu)


class Late(torch.autograd.Function):
    """The identity, behind a stall of the current stream. A kernel on another stream reads NaN instead."""

    @staticmethod
    def forward(ctx, tensor):
        late = torch.full_like(tensor, torch.nan)
        if tensor.is_cuda:
            torch.cuda._sleep(STALL_CYCLES)
        return late.copy_(tensor)

    @staticmethod
    def backward(ctx, grad):
        return Late.forward(ctx, grad)


@each_run
def test_side_stream(case, route, last):
    def stalled(*inputs):
        return Late.apply(case.function(*map(Late.apply, inputs)))

    device = torch.get_device_module(KERNEL_DEVICE)
    with route.taken(), device.stream(device.Stream()):
        # Compiling and tuning would outlast the stall.
        differentiate(case.function, arranged(case, route, last))
        inputs = arranged(case, route, last)
        assert_matches_oracle(stalled, case.oracle, inputs, random_grad(case, inputs))


@each_run
def test_graph_replays_on_new_values(case, route, last):
    examples = tuple(each.requires_grad_() for each in arranged(case, route, last))
    with route.taken():
        replay = captured(case.function, examples)
    for _ in range(2):
        inputs = arranged(case, route, last)
        assert_matches_oracle(replay, case.oracle, inputs, random_grad(case, inputs))


def captured(function, examples):
    """Both passes, recorded once: as CUDA graphs, or on the CPU as traced graphs."""
    if HAS_GPU:
        return torch.cuda.make_graphed_callables(function, examples, allow_unused_input=True)
    traced = aot_function(function, nop)
    traced(*examples)
    return traced
