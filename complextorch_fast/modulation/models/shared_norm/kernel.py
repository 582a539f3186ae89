"""The GPU path: the whitening batch norm's fused kernels, with the moments of both parts tied.

They are tied between measuring and applying them, and so are the sums of the backward pass.
"""

import functools

import torch
from torch import Tensor

from complextorch_fast.modulation.models.shared_norm.job import Job
from complextorch_fast.ops.norm import kernel
from complextorch_fast.ops.norm.buffers import Backward, Forward
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.runtime.layout import is_channels_last


def forward(job: Job, bias: Tensor, residual: Tensor | None) -> None:
    problem, places, statistics = _problem(job), _places(job.input.device), job.statistics
    if not job.frozen:
        moments = statistics.new_empty(3, 2, len(bias))
        kernel.measure(problem, job.input, moments)
        torch.mm(places.T, moments.flatten(0, 1), out=statistics).mul_(0.5)
        apart = moments[2, 0] - statistics[1]
        statistics[0].addcmul_(apart, apart)
    state = (_diagonal(job.weight), bias.expand(2, -1).contiguous(), (places @ statistics).view(3, 2, -1))
    gates = job.gates if job.relu else None
    kernel.forward(problem, Forward(job.input, *state, None, job.whitening, job.output, gates, residual))


def backward(
    job: Job, grad: Tensor, grad_input: Tensor, grad_residual: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Fills the given gradients, and returns those of the weight and the bias."""
    affine = job.weight.new_empty(3, 2, len(job.weight))
    buffers = Backward(
        grad=grad,
        input=job.input,
        weight=_diagonal(job.weight),
        whitening=job.whitening,
        gates=job.gates if job.relu else None,
        grad_total=None,
        grad_input=grad_input,
        grad_weight=affine[:2],
        grad_bias=affine[2],
        grad_residual=grad_residual,
        average=None if job.frozen else _tied,
    )
    kernel.backward(_problem(job), buffers)
    return affine[0, 0] + affine[1, 1], affine[2].sum(0)


@functools.cache
def _places(device: torch.device) -> Tensor:
    """Where one variance and one mean go among a 2x2 matrix and a pair."""
    with torch.inference_mode(False):
        return torch.tensor([[1, 0, 0, 1, 0, 0], [0, 0, 0, 0, 1, 1]], dtype=torch.float64, device=device).T


def _tied(means: Tensor) -> Tensor:
    places = _places(means.device)
    return (places @ (places.T @ means.flatten(0, 1))).mul_(0.5).view(means.shape)


def _diagonal(weight: Tensor) -> Tensor:
    return torch.diag_embed(weight[:, None].expand(-1, 2), dim1=0, dim2=1).contiguous()


def _problem(job: Job) -> Problem:
    return Problem.of(job.input, "frozen" if job.frozen else "batch", 0, job.eps, is_channels_last(job.input))
