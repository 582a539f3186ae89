"""What one call costs before any arithmetic, for each way to register an op."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.timing import median_seconds
from complextorch_fast.runtime.operator import Call, Gradients, Operator

NAMESPACE = "complextorch_fast_benchmarks"
_library = torch.library.Library(NAMESPACE, "DEF")


def negate(input: Tensor) -> Tensor:
    return torch.neg(input)


def _backward(_: Any, grad: Tensor) -> Tensor:
    return torch.neg(grad)


_custom_op = torch.library.custom_op(f"{NAMESPACE}::custom_negate", negate, mutates_args=())
_custom_op.register_autograd(_backward)

_library.define("negate(Tensor input) -> Tensor")
_library.impl("negate", negate, "CompositeExplicitAutograd")
torch.library.register_autograd(f"{NAMESPACE}::negate", _backward, lib=_library)

_operator = Operator(negate)


@_operator.gradient()
def _(call: Call, grad: Tensor) -> Gradients:
    return {"input": torch.neg(grad)}


ROUTES: dict[str, Callable[[Tensor], Tensor]] = {
    "bare function": negate,
    "torch.library.custom_op": _custom_op,
    "Library.impl": getattr(torch.ops, NAMESPACE).negate.default,
    "our Operator, eager": _operator,
}


def measure_overhead(device: torch.device, budget: float) -> dict[str, dict[str, float]]:
    """Seconds to negate 8 numbers, by route and then by what autograd does."""
    constant = torch.randn(8, device=device)
    leaf = constant.clone().requires_grad_()
    modes: dict[str, Callable[[Callable[[Tensor], Tensor]], object]] = {
        "no autograd": lambda op: op(constant),
        "forward": lambda op: op(leaf),
        "forward + backward": lambda op: torch.autograd.grad(op(leaf), leaf, constant),
    }
    calls = {
        (route, mode): functools.partial(modes[mode], ROUTES[route]) for route in ROUTES for mode in modes
    }
    for call in calls.values():
        call()
    seconds = median_seconds(calls, budget, device)
    return {route: {mode: seconds[route, mode] for mode in modes} for route in ROUTES}
