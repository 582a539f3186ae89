"""The paper's batch norm of complex features: a real one, with I and Q in the same statistics.

It is the whitening batch norm with both parts' moments tied, so it runs on that op's fused kernels: the
moments are tied between measuring and applying them, and so are the sums of the backward pass.
"""

import functools
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.nn.module import Module
from complextorch_fast.nn.normalization.batch import FORMS
from complextorch_fast.nn.normalization.state import check_input, next_momentum
from complextorch_fast.ops.formulas import pullback
from complextorch_fast.ops.norm import kernel, portable
from complextorch_fast.ops.norm.buffers import Backward, Forward
from complextorch_fast.ops.norm.portable.gates import byte_count, gated
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.runtime import layout
from complextorch_fast.runtime.backends import CUDA
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import takes_kernel


class SharedBatchNorm(Module, torch.nn.BatchNorm1d):
    """``relu(norm(z) + residual)`` on each part of (N, C, L), with torch's state. Gives channels-last."""

    def __init__(self, channels: int, relu: bool = True) -> None:
        super().__init__(channels)
        self.relu = relu

    def forward(self: Any, input: Tensor, residual: Tensor | None = None) -> Tensor:
        check_input(input, *FORMS[1], self.num_features)
        if residual is not None and not self.relu:  # The fused op adds it only on its way to a ReLU.
            return self.forward(input) + residual
        frozen = None if self.training else torch.stack([self.running_var + self.eps, self.running_mean])
        output, statistics, _, _ = _shared_norm(
            layout.channels_last(input), self.weight, self.bias, frozen, self.eps, self.relu, residual
        )
        if self.training and input.numel():
            count = 2 * input.numel() // self.num_features
            variance, mean = statistics.to(self.running_mean.dtype)
            momentum = next_momentum(self)
            self.running_mean.lerp_(mean, momentum)
            self.running_var.lerp_((variance - self.eps) * (count / (count - 1)), momentum)
            self.num_batches_tracked += 1
        return output


@Operator
def _shared_norm(
    input: Complex,
    weight: Tensor,
    bias: Tensor,
    frozen: Tensor | None,
    eps: float,
    relu: bool,
    residual: Complex | None,
) -> tuple[Complex, Tensor, Tensor, Tensor]:
    """The output, each channel's variance plus eps and its mean, its whitening, and the ReLU's gates."""
    output, statistics, whitening, gates = outputs = _outputs(input, weight, bias, frozen, eps, relu)
    if input.numel() == 0:
        return outputs
    problem, path, places = _problem(input, eps, frozen), _path(input), _places(input.device)
    if frozen is None:
        moments = whitening.new_empty(3, 2, len(weight))
        path.measure(problem, input, moments)
        torch.mm(places.T, moments.flatten(0, 1), out=statistics).mul_(0.5)
        apart = moments[2, 0] - statistics[1]
        statistics[0].addcmul_(apart, apart)
    else:
        statistics.copy_(frozen)
    given = (places @ statistics).view(3, 2, -1)
    residual = None if residual is None else layout.channels_last(residual)
    affine = _diagonal(weight), torch.stack([bias, bias])
    path.forward(
        problem, Forward(input, *affine, given, None, whitening, output, gates if relu else None, residual)
    )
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


_shared_norm.fake(_outputs)


@_shared_norm.gradient(keep=("input", "weight", "frozen", 2, 3))
def _(call: Call, grad: Tensor) -> Gradients:
    whitening, gates = call.outputs[2], call.outputs[3] if call.relu else None
    grads = _shared_norm_backward(
        call.input, call.weight, "residual" in call.needs, grad, call.frozen, call.eps, whitening, gates
    )
    return dict(zip(("input", "weight", "bias", "residual"), grads, strict=True))


@Operator
def _shared_norm_backward(
    input: Complex,
    weight: Tensor,
    for_residual: bool,
    grad: Complex,
    frozen: Tensor | None,
    eps: float,
    whitening: Tensor,
    gates: Tensor | None,
) -> tuple[Complex, Tensor, Tensor, Complex]:
    grad_input, grad_weight, grad_bias, grad_residual = gradients = _gradients(input, weight, for_residual)
    if input.numel() == 0:
        return grad_input, grad_weight.zero_(), grad_bias.zero_(), grad_residual
    affine = weight.new_empty(3, 2, len(weight))
    job = Backward(
        grad=layout.channels_last(grad),
        input=layout.channels_last(input),
        weight=_diagonal(weight),
        whitening=whitening,
        gates=gates,
        grad_total=None,
        grad_input=grad_input,
        grad_weight=affine[:2],
        grad_bias=affine[2],
        grad_residual=grad_residual if for_residual else None,
        average=_tied if frozen is None else None,
    )
    _path(input).backward(_problem(input, eps, frozen), job)
    torch.add(affine[0, 0], affine[1, 1], out=grad_weight)
    torch.sum(affine[2], 0, out=grad_bias)
    return gradients


def _gradients(
    input: Tensor, weight: Tensor, for_residual: bool, *_: object
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    grad_input = layout.empty(input, input.shape, last=True)
    grad_residual = torch.empty_like(grad_input) if for_residual else input.new_empty(0)
    return grad_input, torch.empty_like(weight), torch.empty_like(weight), grad_residual


_shared_norm_backward.fake(_gradients)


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
    variance, mean, weight, bias = (
        each.reshape(-1, *[1] * (input.dim() - 2)) for each in (*statistics, weight, bias)
    )
    output = (input - mean) * (variance.rsqrt() * weight) + bias
    output = output if residual is None else output + residual
    return output.relu() if relu else output, statistics.detach().double(), *[input.new_empty(0)] * 2


_shared_norm.formula(_formula)


@_shared_norm_backward.formula
def _(
    input: Tensor,
    weight: Tensor,
    _: bool,
    grad: Tensor,
    frozen: Tensor | None,
    eps: float,
    __: Tensor,
    gates: Tensor | None,
) -> tuple[Tensor, ...]:
    if gates is not None:
        ones = layout.empty(torch.view_as_complex(input), input.shape[:-1], last=True).fill_(1 + 1j)
        grad = grad * torch.view_as_real(gated(ones, gates, torch.empty_like(ones)))
    leaves = (input, weight, torch.zeros_like(weight))
    return *pullback(lambda x, scale, shift: _formula(x, scale, shift, frozen, eps)[0], grad, *leaves), grad


@functools.cache
def _places(device: torch.device) -> Tensor:
    """Where one variance and one mean go among a 2x2 matrix and a pair."""
    with torch.inference_mode(False):
        return torch.tensor([[1, 0, 0, 1, 0, 0], [0, 0, 0, 0, 1, 1]], dtype=torch.float64, device=device).T


def _tied(means: Tensor) -> Tensor:
    places = _places(means.device)
    return (places @ (places.T @ means.reshape(6, -1))).mul_(0.5).view(means.shape)


def _diagonal(weight: Tensor) -> Tensor:
    return torch.diag_embed(weight[:, None].expand(-1, 2), dim1=0, dim2=1).contiguous()


def _problem(input: Tensor, eps: float, frozen: Tensor | None) -> Problem:
    return Problem.of(input, "batch" if frozen is None else "frozen", 0, eps, layout.is_channels_last(input))


def _path(input: Tensor) -> ModuleType:
    return kernel if takes_kernel("batch_norm", CUDA, input) else portable
