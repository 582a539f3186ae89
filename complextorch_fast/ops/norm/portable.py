"""The PyTorch path. Norms that keep samples apart take them a slab at a time, so each is read from memory once."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.ops.norm import gates
from complextorch_fast.ops.norm.buffers import Backward, Forward
from complextorch_fast.ops.norm.plan import FEWEST_SAMPLES_PER_WEIGHT, Cache, even_step, plan_for
from complextorch_fast.ops.norm.problem import Problem
from complextorch_fast.ops.norm.tape import Tape, play
from complextorch_fast.ops.norm.whitener import NeedsDoublePrecision, Whitener

# On fewer elements, double precision costs less than finding out whether it is needed.
FEWEST_IN_SINGLE_PRECISION = 1 << 13
# Among many smaller groups, there is nearly always one that needs double precision.
SMALLEST_GROUP_IN_SINGLE_PRECISION = 8
# Past these, a tape would be large and would save little.
MOST_RECORDED_TILES = 512
MOST_RECORDED_CHANNELS = 1 << 15

BY_ELEMENT = ("input", "output", "grad", "grad_input")
BY_GROUP = ("moments", "whitening")
Arguments = dict[str, Any]


def measure(problem: Problem, input: Tensor, moments: Tensor) -> None:
    _run(_forward, problem, {"input": input, "moments": moments})


def forward(problem: Problem, job: Forward) -> None:
    if job.addend is not None:
        job = job._replace(input=torch.add(job.input, job.addend, out=job.total))
    _run(_forward, problem, job._asdict())
    if job.gates is not None:
        gates.activate(job.output, job.residual, job.gates)


def backward(problem: Problem, job: Backward) -> None:
    if job.gates is not None:
        target = job.grad_input if job.grad_residual is None else job.grad_residual
        job = job._replace(grad=gates.gated(job.grad, job.gates, target))
    _run(_backward, problem, job._asdict())
    if job.grad_total is not None:
        job.grad_input.add_(job.grad_total)


def _forward(tape: Tape, problem: Problem, dtype: torch.dtype, *_: object) -> None:
    whitener = Whitener(tape, problem, dtype, from_kept=False)
    for name, values in (("moments", whitener.moments), ("whitening", whitener.whitening)):
        if whitener.has(name):
            tape.exchange(name, functools.partial(Tensor.copy_, other=values))
    if whitener.has("output"):
        whitener.forward()


def _backward(tape: Tape, problem: Problem, dtype: torch.dtype, accumulates: bool, *_: object) -> None:
    Whitener(tape, problem, dtype, from_kept="whitening" in tape.arguments).backward(accumulates)


def _run(program: Callable[..., None], problem: Problem, arguments: Arguments) -> None:
    arguments = {name: value for name, value in arguments.items() if value is not None}
    input, weight = arguments["input"], arguments.get("weight")
    device = input.device
    cache = Cache.of(device)
    form = (cache, input.dtype, None if weight is None else weight.shape, *arguments)
    single = (
        input.dtype == torch.complex64
        and input.is_cpu  # Looking at the moments would stall any other device.
        and input.numel() >= FEWEST_IN_SINGLE_PRECISION
        and (problem.frozen or problem.isotropic or problem.group_size >= SMALLEST_GROUP_IN_SINGLE_PRECISION)
    )

    def worth_keeping() -> bool:
        tiles = len(plan_for(slab, cache).tiles)
        return (
            input.is_cpu
            and tiles <= MOST_RECORDED_TILES
            and max(slab.channels, slab.group_count) <= MOST_RECORDED_CHANNELS
        )

    with torch.inference_mode():
        for index, (slab, part) in enumerate(_slabs(problem, arguments, cache)):
            if single:
                try:
                    play(program, (slab, torch.float32, index > 0, form), part, device, worth_keeping)
                    continue
                except NeedsDoublePrecision:
                    pass
            play(program, (slab, torch.float64, index > 0, form), part, device, worth_keeping)


def _slabs(problem: Problem, arguments: Arguments, cache: Cache) -> Iterator[tuple[Problem, Arguments]]:
    size = problem.channels * problem.positions
    most = cache.tile // size
    if (
        problem.across_samples
        or problem.samples <= most
        or most < (1 if problem.positions > 1 else FEWEST_SAMPLES_PER_WEIGHT)
    ):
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
