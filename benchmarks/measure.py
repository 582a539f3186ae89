"""Measuring every side of one case."""

import copy
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

import complextorch_fast as ctf
from benchmarks import sides
from benchmarks.case import Case, Side
from benchmarks.machine import Ceilings
from benchmarks.memory import peak_bytes
from benchmarks.precision import WRONG_ABOVE, Precision, autocast, switches
from benchmarks.results import Measurement, Row
from benchmarks.timing import median_seconds
from complextorch_fast.runtime.views import as_real

OURS = "ours"
MOST_INPUT_SETS = 16


class WrongResultError(Exception):
    pass


class Contestant:
    """One side of a case, ready to be called again and again."""

    def __init__(
        self,
        module: nn.Module,
        input_sets: Sequence[Sequence[Tensor]],
        precision: Precision,
        optimizes: bool = False,
    ) -> None:
        self._module = module
        self._parameters = [each for each in module.parameters() if each.requires_grad]
        self._optimizer = torch.optim.Adam(self._parameters, lr=1e-6) if optimizes else None
        self._input_sets = input_sets
        self._rotation = itertools.cycle(input_sets)
        self._autocast = autocast(precision, input_sets[0][0].device)

    def warm_up(self) -> list[Tensor]:
        """Take the first step, and return its output and its inputs' gradients."""
        inputs = self._input_sets[0]
        output = self._output(inputs)
        # The same values for each side, laid out as its own output is, like a gradient from a next layer.
        # With the input's seed they would be the input.
        generator = torch.Generator(output.device).manual_seed(1)
        dtype = torch.complex64 if output.is_complex() else torch.float32
        values = torch.randn(output.shape, dtype=dtype, device=output.device, generator=generator)
        self._grad = torch.empty_like(output).copy_(values)
        return [output.detach(), *self._gradients(output, inputs)[: len(inputs)]]

    def forward(self) -> None:
        with torch.set_grad_enabled(self._module.training):
            self._output(next(self._rotation))

    def step(self) -> None:
        inputs = next(self._rotation)
        gradients = self._gradients(self._output(inputs), inputs)
        if self._optimizer:
            for parameter, gradient in zip(self._parameters, gradients[len(inputs) :], strict=True):
                parameter.grad = gradient
            self._optimizer.step()
            self._optimizer.zero_grad()

    def _output(self, inputs: Sequence[Tensor]) -> Tensor:
        with self._autocast:
            return self._module(*inputs)

    def _gradients(self, output: Tensor, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return torch.autograd.grad(output, [*inputs, *self._parameters], self._grad)


def measure(case: Case, ceilings: Ceilings, budget: float) -> Row:
    """Raises if our layer fails or is wrong. Any other side that cannot run is left out, with the reason."""
    device = ceilings.device
    torch.manual_seed(0)
    layer = case.ours()
    input_sets = _input_sets(case, device)

    def build(side: Side) -> nn.Module:
        return side(copy.deepcopy(layer)).to(device).train(case.training)

    baselines = dict(case.baselines)
    if device.type == "cuda" and not case.heavy:
        baselines["torch.compile"] = sides.compiled(case.reference)
    wide_inputs = [each.detach().to(torch.complex128).requires_grad_() for each in input_sets[0]]
    exact = Contestant(build(sides.plain(case.reference)).double(), [wide_inputs], "full").warm_up()

    contestants, errors, left_out = {}, {}, {}
    with switches(case.precision, device):
        for name, side in {OURS: sides.itself, **baselines, **case.variants}.items():
            try:
                contestant = Contestant(build(side), input_sets, case.precision, case.optimizes)
                errors[name] = _errors(contestant.warm_up(), exact)
                contestant.forward()  # In eval mode a compiled side has yet to compile this.
                if case.optimizes:
                    contestant.step()  # Adam allocates its state.
                contestants[name] = contestant
            except Exception as error:
                if name == OURS:
                    raise
                left_out[name] = one_line(error)
        for name in contestants.keys() - baselines.keys():
            _require_right(name, errors[name][:1] if case.deep else errors[name], case.precision)
        peaks = {name: peak_bytes(each.step, device) for name, each in contestants.items()}
        steps = median_seconds({name: each.step for name, each in contestants.items()}, 0.75 * budget, device)
        forwards = median_seconds(
            {name: each.forward for name, each in contestants.items()}, 0.25 * budget, device
        )

    found = {
        name: Measurement(forwards[name], steps[name], peaks[name], errors[name].max().item())
        for name in contestants
    }
    return Row(
        label=case.label,
        group=case.group,
        ours=found[OURS],
        baselines={name: found[name] for name in baselines if name in found},
        variants={name: found[name] for name in case.variants if name in found},
        floor_seconds=sum(ceilings.seconds(work, case.precision) for work in case.floor),
        left_out=left_out,
    )


def one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _input_sets(case: Case, device: torch.device) -> list[list[Tensor]]:
    """On a GPU, enough sets that taking them in turn outruns its cache."""

    def draw() -> list[Tensor]:
        shapes = (case.shape, *case.more_inputs)
        first, *rest = (torch.randn(shape, dtype=torch.complex64, device=device) for shape in shapes)
        return [
            each.requires_grad_()
            for each in (ctf.channels_last(first) if case.channels_last else first, *rest)
        ]

    inputs = draw()
    cache_bytes = torch.cuda.get_device_properties(device).L2_cache_size if device.type == "cuda" else 0
    more = min(2 * cache_bytes // sum(each.nbytes for each in inputs), MOST_INPUT_SETS - 1)
    return [inputs, *(draw() for _ in range(more))]


def _require_right(name: str, errors: Tensor, precision: Precision) -> None:
    limit = WRONG_ABOVE[precision]
    # Rounding can put a value on the other side of a ReLU's kink, which changes that one gradient entirely.
    if not (errors[0] <= limit and errors.max() <= limit**0.5):
        raise WrongResultError(f"{name} errs by {errors.max():.1e} against complex128")


def _errors(actual: Sequence[Tensor], exact: Sequence[Tensor]) -> Tensor:
    errors = []
    for value, truth in zip(actual, exact, strict=True):
        if value.shape != truth.shape:
            raise WrongResultError(f"shape {tuple(value.shape)} should be {tuple(truth.shape)}")
        errors.append(_norm(value - truth) / _norm(truth).clamp_min(1e-300))
    return torch.stack(errors)


def _norm(tensor: Tensor) -> Tensor:
    # The norm of a complex tensor takes each modulus, which is slow.
    return torch.linalg.vector_norm(as_real(tensor) if tensor.is_complex() else tensor)
