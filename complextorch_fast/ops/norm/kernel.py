"""The CUDA C++ path: pointers and a workspace for the launchers in csrc/norm/api.h."""

import enum

import torch
from torch import Tensor

from complextorch_fast.ops.norm.buffers import Backward, Forward
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.runtime.backends import extension
from complextorch_fast.runtime.launch import on_device_of, pointer, stream_of


class Stage(enum.IntEnum):
    """As ``NormStage``: ranks average their means between the two halves of a backward pass."""

    WHOLE = 0
    MEANS = 1
    INPUT_GRADIENT = 2


def measure(problem: Problem, input: Tensor, moments: Tensor) -> None:
    forward(problem, Forward(input, None, None, None, moments, None, None))


def forward(problem: Problem, job: Forward) -> None:
    kernels, shape = extension(), _shape(problem)
    tensors = (
        *(
            job.input,
            job.addend,
            job.residual,
            _contiguous(job.weight),
            _contiguous(job.bias),
            _contiguous(job.given),
        ),
        *(job.output, job.total, job.moments, job.whitening, job.gates),
    )
    with on_device_of(job.input):
        workspace = job.input.new_empty(kernels.norm_workspace_bytes(shape), dtype=torch.uint8)
        kernels.norm_forward(shape, problem.eps, *map(pointer, (*tensors, workspace)), stream_of(job.input))


def backward(problem: Problem, job: Backward) -> None:
    kernels, shape = extension(), _shape(problem)
    tensors = (
        *(
            job.grad,
            job.grad_total,
            job.input,
            _contiguous(job.weight),
            _contiguous(job.whitening),
            job.gates,
        ),
        *(job.grad_input, job.grad_residual, job.grad_weight, job.grad_bias),
    )

    def run(stage: Stage, means: Tensor | None) -> None:
        pointers = map(pointer, (*tensors, means, workspace))
        kernels.norm_backward(shape, problem.eps, stage, *pointers, stream_of(job.input))

    with on_device_of(job.input):
        workspace = job.input.new_empty(kernels.norm_workspace_bytes(shape), dtype=torch.uint8)
        if job.average is None:
            run(Stage.WHOLE, None)
        else:
            means = workspace.new_empty((3, 2, problem.group_count), dtype=torch.float64)
            run(Stage.MEANS, means)
            run(Stage.INPUT_GRADIENT, job.average(means))


def _shape(problem: Problem) -> tuple[int, ...]:
    return (*problem[:4], problem.last, problem.across_samples, problem.frozen, problem.isotropic)


def _contiguous(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()
