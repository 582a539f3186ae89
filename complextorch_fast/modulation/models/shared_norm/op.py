"""The registered op, ``relu(norm(input) + residual)``, with its gradient and its formula."""

from types import ModuleType

import torch
from torch import Tensor

from complextorch_fast.modulation.models.shared_norm import kernel, portable
from complextorch_fast.modulation.models.shared_norm.job import Job
from complextorch_fast.ops.formulas import pullback
from complextorch_fast.ops.norm.portable.gates import byte_count
from complextorch_fast.runtime import layout
from complextorch_fast.runtime.backends import CUDA
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import takes_kernel


@Operator
def shared_norm(
    input: Complex,
    weight: Tensor,
    bias: Tensor,
    frozen: Tensor | None,
    eps: float,
    relu: bool,
    residual: Complex | None,
) -> tuple[Complex, Tensor, Tensor, Tensor]:
    """The last four fields of a ``Job``. ``frozen`` holds statistics to use in place of the input's own."""
    outputs = _outputs(input, weight, bias, frozen, eps, relu)
    if input.numel():
        job = Job(layout.channels_last(input), weight, eps, relu, frozen is not None, *outputs)
        if frozen is not None:
            job.statistics.copy_(frozen)
        _path(input).forward(job, bias, None if residual is None else layout.channels_last(residual))
    return outputs


def _outputs(
    input: Tensor, weight: Tensor, bias: Tensor, frozen: Tensor | None, eps: float, relu: bool, *_: object
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return (
        layout.empty(input, input.shape, last=True),
        weight.new_empty((2, weight.shape[0]), dtype=torch.float64),
        weight.new_empty((6, weight.shape[0]), dtype=torch.float64),
        weight.new_empty(byte_count(input.numel()) if relu else 0, dtype=torch.uint8),
    )


@shared_norm.gradient(keep=("input", "weight", "frozen", 0, 1, 2, 3))
def _(call: Call, grad: Tensor) -> Gradients:
    settings = (call.eps, call.relu, call.frozen is not None)
    grads = _shared_norm_backward(
        call.input, call.weight, "residual" in call.needs, grad, *settings, *call.outputs.values()
    )
    return dict(zip(("input", "weight", "bias", "residual"), grads, strict=True))


@Operator
def _shared_norm_backward(
    input: Complex,
    weight: Tensor,
    for_residual: bool,
    grad: Complex,
    eps: float,
    relu: bool,
    frozen: bool,
    output: Complex,
    statistics: Tensor,
    whitening: Tensor,
    gates: Tensor,
) -> tuple[Complex, Tensor, Tensor, Complex]:
    grad_input, grad_weight, grad_bias, grad_residual = _gradients(input, weight, for_residual)
    if input.numel() == 0:
        return grad_input, grad_weight.zero_(), grad_bias.zero_(), grad_residual
    input, output, grad = map(layout.channels_last, (input, output, grad))
    job = Job(input, weight, eps, relu, frozen, output, statistics, whitening, gates)
    grad_weight, grad_bias = _path(input).backward(
        job, grad, grad_input, grad_residual if for_residual else None
    )
    return grad_input, grad_weight, grad_bias, grad_residual


def _gradients(
    input: Tensor, weight: Tensor, for_residual: bool, *_: object
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    grad_input = layout.empty(input, input.shape, last=True)
    grad_residual = torch.empty_like(grad_input) if for_residual else input.new_empty(0)
    return grad_input, torch.empty_like(weight), torch.empty_like(weight), grad_residual


def _formula(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    frozen: Tensor | None,
    eps: float,
    relu: bool = False,
    residual: Tensor | None = None,
) -> tuple[Tensor, ...]:
    statistics = frozen
    if statistics is None:
        variance, mean = torch.var_mean(input, [0, *range(2, input.dim())], correction=0)
        statistics = torch.stack([variance + eps, mean])
    by_channel = (-1, *[1] * (input.dim() - 2))
    variance, mean, weight, bias = (each.reshape(by_channel) for each in (*statistics, weight, bias))
    output = (input - mean) * (variance.rsqrt() * weight) + bias
    output = output if residual is None else output + residual
    return output.relu() if relu else output, statistics.detach().double(), *[input.new_empty(0)] * 2


def _backward_formula(
    input: Tensor,
    weight: Tensor,
    for_residual: bool,
    grad: Tensor,
    eps: float,
    relu: bool,
    frozen: bool,
    output: Tensor,
    statistics: Tensor,
    *_: Tensor,
) -> tuple[Tensor, ...]:
    grad, given = grad * (output > 0) if relu else grad, statistics.to(weight.dtype) if frozen else None
    leaves = (input, weight, torch.zeros_like(weight))
    return *pullback(lambda x, gain, shift: _formula(x, gain, shift, given, eps)[0], grad, *leaves), grad


shared_norm.fake(_outputs)
shared_norm.formula(_formula)
_shared_norm_backward.fake(_gradients)
_shared_norm_backward.formula(_backward_formula)


def _path(input: Tensor) -> ModuleType:
    return kernel if takes_kernel("shared_norm", CUDA, input) else portable
