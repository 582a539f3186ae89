"""The entry points. Norms that keep samples apart take them a slab at a time, which stays in cache."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.ops.norm.buffers import Backward, Forward
from complextorch_fast.ops.norm.portable import gates
from complextorch_fast.ops.norm.portable.gradient import Gradient
from complextorch_fast.ops.norm.portable.plan import (
    FEWEST_SAMPLES_PER_WEIGHT,
    GRAIN,
    Cache,
    even_step,
    plan_for,
)
from complextorch_fast.ops.norm.portable.whitener import Whitener
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.ops.norm.tape import Tape, play

# On fewer elements, double precision costs less than finding out whether it is needed.
FEWEST_IN_SINGLE_PRECISION = 1 << 13
# Among many smaller groups, there is nearly always one that needs double precision.
SMALLEST_GROUP_IN_SINGLE_PRECISION = 8
# Past these, a tape would be large and would save little.
MOST_RECORDED_TILES = 512
LARGEST_RECORDED_TABLE = 1 << 15
# The algebra works on up to six numbers a group. This keeps it in one thread, and in cache.
MOST_GROUPS_PER_SLAB = GRAIN // 6

BY_ELEMENT = ("input", "output", "grad", "grad_input")
BY_GROUP = ("moments", "whitening")
Arguments = dict[str, Any]
Program = Callable[[Tape, Problem, torch.dtype, bool], None]


def measure(problem: Problem, input: Tensor, moments: Tensor) -> None:
    _run(_forward, problem, [("input", input), ("moments", moments)])


def forward(problem: Problem, job: Forward) -> None:
    if job.addend is not None:
        job = job._replace(input=torch.add(job.input, job.addend, out=job.total))
    _run(_forward, problem, zip(job._fields, job, strict=True))
    if job.gates is not None and job.output is not None:
        gates.activate(job.output, job.residual, job.gates)


def backward(problem: Problem, job: Backward) -> None:
    if job.gates is not None:
        target = job.grad_input if job.grad_residual is None else job.grad_residual
        job = job._replace(grad=gates.gated(job.grad, job.gates, target))
    _run(_backward, problem, zip(job._fields, job, strict=True))
    if job.grad_total is not None:
        job.grad_input.add_(job.grad_total)


def _forward(tape: Tape, problem: Problem, dtype: torch.dtype, _: bool) -> None:
    whitener = Whitener(tape, problem, dtype, from_kept=False)
    whitener.write_statistics()
    if "output" in tape.arguments:
        whitener.write_output()


def _backward(tape: Tape, problem: Problem, dtype: torch.dtype, accumulates: bool) -> None:
    Gradient(Whitener(tape, problem, dtype, from_kept="whitening" in tape.arguments), accumulates).write()


def _run(program: Program, problem: Problem, fields: Iterable[tuple[str, Any]]) -> None:
    arguments = {name: value for name, value in fields if value is not None}
    input, weight = arguments["input"], arguments.get("weight")
    cache = Cache.of(device := input.device)
    form = (program, cache, device, input.dtype, None if weight is None else weight.shape, *arguments)
    dtypes = (torch.float32, torch.float64) if _tries_single_precision(problem, input) else (torch.float64,)
    with torch._C._InferenceMode(True):  # The public context manager costs as much as four steps of a tape.
        for index, (slab, part) in enumerate(_slabs(problem, arguments, cache)):
            for dtype in dtypes:
                settings = (slab, dtype, index > 0)
                if play((form, settings), part, device, _worth_recording, program, settings):
                    break


def _tries_single_precision(problem: Problem, input: Tensor) -> bool:
    return (
        input.numel() >= FEWEST_IN_SINGLE_PRECISION
        and input.dtype == torch.complex64
        and input.is_cpu  # Looking at the moments would stall any other device.
        and (problem.frozen or problem.isotropic or problem.group_size >= SMALLEST_GROUP_IN_SINGLE_PRECISION)
    )


def _worth_recording(device: torch.device, problem: Problem, *_: object) -> bool:
    tiles, tables = plan_for(problem, Cache.of(device)).tiles, max(problem.channels, problem.group_count)
    return device.type == "cpu" and len(tiles) <= MOST_RECORDED_TILES and tables <= LARGEST_RECORDED_TABLE


def _slabs(problem: Problem, arguments: Arguments, cache: Cache) -> Iterator[tuple[Problem, Arguments]]:
    size = problem.channels * problem.positions
    most = cache.tile // size
    if arguments["input"].is_cpu:
        most = min(most, max(1, MOST_GROUPS_PER_SLAB // problem.groups))
    # Each slab reads the weight and adds to its gradient, which is too much work for a few long rows.
    has_long_rows = problem.channels * FEWEST_SAMPLES_PER_WEIGHT > cache.tile
    if problem.across_samples or has_long_rows or not 0 < most < problem.samples:
        yield problem, arguments
        return
    step = even_step(problem.samples, most, cache.threads)
    for start in range(0, problem.samples, step):
        samples, part = min(step, problem.samples - start), dict(arguments)
        for name, tensor in arguments.items():
            if name in BY_ELEMENT:
                part[name] = tensor.as_strided(
                    (samples * size,), (1,), tensor.storage_offset() + start * size
                )
            elif name in BY_GROUP:
                part[name] = tensor.narrow(-1, start * problem.groups, samples * problem.groups)
        yield problem._replace(samples=samples), part
