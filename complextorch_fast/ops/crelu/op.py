"""CReLU is torch's real ReLU on the real view, on every device.

It has a gradient of its own because that of ``view_as_real`` copies a channels-last gradient to contiguous.
"""

import torch
from torch import Tensor

from complextorch_fast.runtime.checks import require_complex
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import record


def crelu(input: Tensor, inplace: bool = False) -> Tensor:
    """``relu(x) + j relu(y)``."""
    require_complex("input", input)
    if not inplace:
        return _crelu(input)
    if input.is_conj() or input.is_neg():
        return input.copy_(_crelu(input))
    torch.view_as_real(input).relu_()
    return input


@Operator
def _crelu(input: Complex) -> Complex:
    record("crelu", "torch", None, "torch's real ReLU is already one pass")
    output = torch.empty_like(input)
    torch.clamp_min(torch.view_as_real(input), 0, out=torch.view_as_real(output))
    return output


@_crelu.fake
def _(input: Complex) -> Complex:
    return torch.empty_like(input)


@_crelu.gradient(keep=(0,))
def _(call: Call, grad: Tensor) -> Gradients:
    return {"input": _crelu_backward(grad, call.outputs[0])}


@Operator
def _crelu_backward(grad: Complex, output: Complex) -> Complex:
    grad_input = torch.empty_like(output)
    torch.ops.aten.threshold_backward.grad_input(
        torch.view_as_real(grad), torch.view_as_real(output), 0, grad_input=torch.view_as_real(grad_input)
    )
    return grad_input


@_crelu_backward.fake
def _(grad: Complex, output: Complex) -> Complex:
    return torch.empty_like(output)


@_crelu_backward.gradient(keep=("output",))
def _(call: Call, grad: Tensor) -> Gradients:
    return {"grad": _crelu_backward(grad, call.output)}
