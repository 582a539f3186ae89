"""The one op behind every polar and fully complex activation. It saves its input and parameters, no more.

``parameters`` is None, or real tensors that broadcast to the input, stacked along a new first axis.
"""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor

from complextorch_fast.ops.activation import kernel, portable
from complextorch_fast.ops.activation.arrangement import Arrangement
from complextorch_fast.ops.activation.formulas import FORMULAS
from complextorch_fast.ops.softmax.op import REAL
from complextorch_fast.runtime.backends import TRITON
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import takes_kernel


def _path(name: str, input: Tensor) -> ModuleType:
    return kernel if takes_kernel(name, TRITON, input) else portable


def _forward(
    name: str, input: Tensor, output: Tensor, parameters: Tensor | None, *constants: float
) -> Tensor:
    path = _path(name, input)
    if output.numel():
        layout = Arrangement.of(output, parameters)
        table = None if parameters is None else layout.tabulate(parameters)
        path.forward(name, layout.view(input), layout.view(output), table, constants)
    return output


def _backward(
    name: str,
    input: Tensor,
    grad: Tensor,
    parameters: Tensor | None,
    constants: Sequence[float],
    summed: bool,
) -> tuple[Tensor, Tensor]:
    path = _path(name, input)
    grad_input, sums = torch.empty_like(input), None
    if input.numel():
        layout = Arrangement.of(grad_input, parameters)
        table = None if parameters is None else layout.tabulate(parameters)
        sums = path.backward(name, *map(layout.view, (input, grad, grad_input)), table, constants, summed)
    if sums is None or parameters is None:
        return grad_input, _zero_sums(input, parameters, summed)
    return grad_input, layout.total(sums, parameters)


def _zero_sums(input: Tensor, parameters: Tensor | None, summed: bool) -> Tensor:
    shape = parameters.shape if summed and parameters is not None else (0,)
    return input.new_zeros(shape, dtype=REAL[input.dtype])


def _real_like(input: Tensor) -> Tensor:
    return torch.empty_like(input, dtype=REAL[input.dtype])


@Operator
def activation(input: Complex, parameters: Tensor | None, name: str, constants: Sequence[float]) -> Complex:
    return _forward(name, input, torch.empty_like(input), parameters, *constants)


@Operator
def _activation_backward(
    input: Complex,
    grad: Complex,
    parameters: Tensor | None,
    name: str,
    constants: Sequence[float],
    summed: bool,
) -> tuple[Complex, Tensor]:
    return _backward(name, input, grad, parameters, constants, summed)


@Operator
def modulus(input: Complex) -> Tensor:
    """The one activation with a real output."""
    return _forward("mod", input, _real_like(input), None)


@Operator
def _modulus_backward(input: Complex, grad: Tensor) -> Complex:
    return _backward("mod", input, grad, None, (), False)[0]


activation.fake(lambda input, *_: torch.empty_like(input))
modulus.fake(_real_like)
_modulus_backward.fake(lambda input, _: torch.empty_like(input))
_activation_backward.fake(
    lambda input, grad, parameters, name, constants, summed: (
        torch.empty_like(input),
        _zero_sums(input, parameters, summed),
    )
)


@activation.gradient(keep=("input", "parameters"))
def _(call: Call, grad: Tensor) -> Gradients:
    summed = "parameters" in call.needs
    gradients = _activation_backward(call.input, grad, call.parameters, call.name, call.constants, summed)
    return {"input": gradients[0], "parameters": gradients[1]}


@modulus.gradient(keep=("input",))
def _(call: Call, grad: Tensor) -> Gradients:
    return {"input": _modulus_backward(call.input, grad)}


@_modulus_backward.gradient(keep=("input", "grad"))
def _(call: Call, outer: Tensor) -> Gradients:
    return _second_derivatives(call, "mod", None, (), (outer, None))


@_activation_backward.gradient(keep=("input", "grad", "parameters"), differentiable=2)
def _(call: Call, outer: Tensor | None, outer_sums: Tensor | None) -> Gradients:
    return _second_derivatives(call, call.name, call.parameters, call.constants, (outer, outer_sums))


def _second_derivatives(
    call: Call,
    name: str,
    parameters: Tensor | None,
    constants: Sequence[float],
    outer: Sequence[Tensor | None],
) -> Gradients:
    """These are rare, as for a gradient penalty, so autograd takes them from the plain formula."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Aliases, because one argument may have been computed from another.
        given = {"input": call.input, "parameters": parameters, "grad": call.grad}
        leaves = {key: torch.ops.aten.alias(each) for key, each in given.items() if each is not None}
        for each in leaves.values():
            each.requires_grad_()
        output = _plain(name, leaves["input"], leaves.get("parameters"), constants)
        # Only what has a gradient of its own is differentiated again.
        pairs = [pair for pair in zip(("input", "parameters"), outer, strict=True) if pair[1] is not None]
        first = torch.autograd.grad(
            output, [leaves[key] for key, _ in pairs], leaves["grad"], create_graph=True
        )
    weights = [weight for _, weight in pairs]
    second = torch.autograd.grad(
        first, list(leaves.values()), weights, create_graph=create_graph, allow_unused=True
    )
    return dict(zip(leaves, second, strict=True))


def _plain(name: str, z: Tensor, parameters: Tensor | None, constants: Sequence[float]) -> Tensor:
    """The plain formula. Where that is singular at zero, it is the line with the op's own gradient there."""
    formula, arguments = FORMULAS[name], (*(() if parameters is None else parameters), *constants)
    if not formula.singular:
        return formula.plain(z, *arguments)
    zero = z == 0
    output = formula.plain(z.masked_fill(zero, 1), *arguments).masked_fill(zero, 0)
    if formula.real_output:
        return output
    with torch.no_grad():
        slope, _ = _activation_backward(z, zero.to(z.dtype), parameters, name, constants, False)
    return output + slope * z
