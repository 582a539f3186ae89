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
from complextorch_fast.ops.formulas import backward_of, precise, pullback
from complextorch_fast.ops.planes import real_like
from complextorch_fast.runtime.backends import TRITON
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import takes_kernel
from complextorch_fast.runtime.precision import real_dtype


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
    return input.new_zeros(shape, dtype=real_dtype(input))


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
    return _forward("mod", input, real_like(input), None)


@Operator
def _modulus_backward(input: Complex, grad: Tensor) -> Complex:
    return _backward("mod", input, grad, None, (), False)[0]


activation.fake(lambda input, *_: torch.empty_like(input))
modulus.fake(real_like)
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


def _formula(input: Tensor, parameters: Tensor | None, name: str, constants: Sequence[float]) -> Tensor:
    arguments = () if parameters is None else precise(parameters).unbind()
    return FORMULAS[name].on_pairs(precise(input), *arguments, *constants).to(input.dtype)


def _modulus_formula(input: Tensor) -> Tensor:
    return _formula(input, None, "mod", ())


activation.formula(_formula)
modulus.formula(_modulus_formula)
_modulus_backward.formula(backward_of(_modulus_formula))


@_activation_backward.formula
def _(
    input: Tensor,
    grad: Tensor,
    parameters: Tensor | None,
    name: str,
    constants: Sequence[float],
    summed: bool,
) -> tuple[Tensor, ...]:
    if summed and parameters is not None:
        return tuple(
            pullback(lambda z, values: _formula(z, values, name, constants), grad, input, parameters)
        )
    return backward_of(_formula)(input, grad, parameters, name, constants), input.new_empty(0)
