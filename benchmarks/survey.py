"""``python -m benchmarks.survey``: every layer against complextorch's, on odd shapes, worst ratio first.

The main runner checks results, and has several baselines, for chosen cases. This covers everything, quickly.
"""

import argparse
import contextlib
import functools
import importlib
import inspect
import itertools
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

import complextorch_fast as ctf
from benchmarks import machine, tables
from benchmarks.catalogue import LAYERS, SIZES, Entry
from benchmarks.precision import switches
from benchmarks.timing import median_seconds

FUNCTIONALS = list(filter(inspect.isfunction, vars(ctf.nn.functional).values()))


class Timing(NamedTuple):
    layer: str
    size: str
    layout: str
    mode: str
    seconds: dict[str, float]
    """Of "module", and where there is one, of "functional" and "complextorch"."""

    @property
    def ratio(self) -> float | None:
        theirs = self.seconds.get("complextorch")
        return theirs and theirs / self.seconds["module"]


def functional_behind(layer: torch.nn.Module, inputs: Sequence[Tensor]) -> Callable[[], Tensor] | None:
    """The call of a functional that gives the layer's output from its input, if one does."""
    calls, results = [], []

    def watch(frame: FrameType, event: str, result: Any) -> None:
        for function in FUNCTIONALS:
            if event == "call" and _is_running(function, frame):
                arguments = {name: frame.f_locals[name] for name in inspect.signature(function).parameters}
                calls.append(functools.partial(function, **arguments))
            elif event == "return" and _is_running(function, frame):
                results.append(result)

    sys.setprofile(watch)
    try:
        output = layer(*inputs)
    finally:
        sys.setprofile(None)
    if calls and results[-1] is output and any(each is inputs[0] for each in calls[0].keywords.values()):
        return calls[0]
    return None


def _is_running(function: Callable[..., Any], frame: FrameType) -> bool:
    """Functionals for different ranks may be closures of one code."""
    return function.__code__ is frame.f_code and all(
        frame.f_locals[name] is value for name, value in inspect.getclosurevars(function).nonlocals.items()
    )


def stepper(call: Callable[[], Tensor], leaves: Sequence[Tensor], training: bool) -> Callable[[], object]:
    if not training:
        return torch.no_grad()(call)
    grad = torch.randn_like(call())
    return lambda: torch.autograd.grad(call(), leaves, grad, allow_unused=True)


def sides(
    name: str, entry: Entry, size: str, last: bool, training: bool, device: torch.device
) -> dict[str, Any]:
    shape = entry.shapes[SIZES.index(size)]
    inputs = [torch.randn(shape, dtype=entry.dtype, device=device) for _ in range(entry.inputs)]
    inputs = [(ctf.channels_last(each) if last else each).requires_grad_() for each in inputs]

    def timed(layer: torch.nn.Module, call: Callable[[], Tensor]) -> Callable[[], object]:
        step = stepper(call, [*inputs, *layer.parameters()], training)
        step()
        step()
        return step

    ours = getattr(ctf.nn, name)(*entry.arguments(shape)).to(device).train(training)
    found = {"module": timed(ours, lambda: ours(*inputs))}
    if functional := functional_behind(ours, inputs):
        found["functional"] = timed(ours, functional)
    for library in map(importlib.import_module, ("complextorch.nn", "complextorch.nn.modules.loss")):
        if entry.compared and hasattr(library, name) and "complextorch" not in found:
            theirs = getattr(library, name)(*entry.arguments(shape)).to(device).train(training)
            with contextlib.suppress(RuntimeError):  # Some of its layers cannot backpropagate.
                found["complextorch"] = timed(theirs, functools.partial(theirs, *inputs))
    return found


def survey(
    names: Sequence[str], sizes: Sequence[str], budget: float, device: torch.device
) -> Iterator[Timing]:
    for name, size, last, training in itertools.product(names, sizes, (False, True), (True, False)):
        if LAYERS[name].has_channels or not last:
            print(name, size, file=sys.stderr, flush=True)
            with switches("full", device):
                seconds = median_seconds(
                    sides(name, LAYERS[name], size, last, training, device), budget, device
                )
            yield Timing(name, size, "channels-last" if last else "contiguous", MODES[training], seconds)


MODES = {True: "training", False: "inference"}


def report(timings: Sequence[Timing], device: torch.device) -> str:
    summary = []
    for size, mode in itertools.product(SIZES, MODES.values()):
        if ratios := [t.ratio for t in timings if (t.size, t.mode) == (size, mode) and t.ratio]:
            spread = (statistics.geometric_mean(ratios), min(ratios))
            slower = sum(ratio < 1 for ratio in ratios)
            summary.append([size, mode, str(len(ratios)), *map(tables.times, spread), str(slower)])
    sides = ("module", "functional", "complextorch")
    lines = [
        [
            *t[:4],
            *(tables.ms(t.seconds[each]) if each in t.seconds else "" for each in sides),
            tables.times(t.ratio),
        ]
        for t in sorted(timings, key=lambda t: t.ratio or float("inf"))
    ]
    header = ["Layer", "Input", "Layout", "Mode", *(f"{side}, ms" for side in sides), "Speed-up"]
    parts = [
        f"# Every layer against complextorch: {machine.describe(device)}",
        "From `python -m benchmarks.survey`. The shapes are in `benchmarks/catalogue.py`.",
        tables.table(["Input", "Mode", "Cases", "Geometric mean", "Worst", "Cases under 1x"], summary),
        tables.table(header, lines),
    ]
    return "\n\n".join(parts)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.survey", description=__doc__.partition(": ")[2]
    )
    parser.add_argument("filters", nargs="*", help="time the layers whose name holds any of these")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--budget", type=float, default=0.1, metavar="SECONDS", help="timing for each line")
    arguments = parser.parse_args(argv)
    names = [name for name in LAYERS if any(word in name for word in arguments.filters or [""])]
    device = torch.device(arguments.device)
    print(report(list(survey(names, arguments.sizes, arguments.budget, device)), device))


if __name__ == "__main__":
    main()
