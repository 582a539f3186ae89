"""``python -m benchmarks``: time our layers against their baselines, and write the results as JSON."""

import argparse
import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch

from benchmarks import machine, tables
from benchmarks.case import Case
from benchmarks.cases import CASES
from benchmarks.measure import measure, one_line
from benchmarks.overhead import measure_overhead
from benchmarks.results import Run

OVERHEAD = "overhead"
MAIN_GROUPS = (
    "Convolution, kernels to 7, channels-last",
    "Convolution, 1-D kernels from 31",
    "Linear and matmul",
    "Batch norm",
    "Layer norm",
    "Softmax",
    "Attention",
    "Activations and masks",
    "Losses",
)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.partition(": ")[2])
    add = parser.add_argument
    add("filters", nargs="*", help=f"run the cases whose group or name holds any of these, or '{OVERHEAD}'")
    add("--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu")
    add("--budget", type=float, default=1.2, metavar="SECONDS", help="timing for each case (default: 1.2)")
    add("--limit", type=float, default=float("inf"), metavar="SECONDS", help="start no case after this long")
    add("--output", type=Path, default=Path("build/benchmarks"), metavar="DIR", help="default: %(default)s")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--short", action="store_true", help="one case of each main group, as one small table")
    mode(
        "--quick", action="store_true", help="check the runner on each group's smallest case; no real timing"
    )
    mode("--list", action="store_true", help="print the cases and run none")
    return parser


def select(cases: Sequence[Case], arguments: argparse.Namespace) -> list[Case]:
    """The chosen cases, with the groups taking turns so that a run that is cut short has some of each."""
    words = [word.lower() for word in arguments.filters] or [""]
    chosen = [
        case
        for case in cases
        if case.runs_on(arguments.device)
        and any(word in f"{case.group} {case.label}".lower() for word in words)
    ]
    if arguments.short and not arguments.filters:
        chosen = [case for case in chosen if case.group in MAIN_GROUPS]
    if arguments.quick:
        chosen.sort(key=lambda case: sum(case.floor.forward))
    seen: Counter[str] = Counter()
    turns = []
    for case in chosen:
        turns.append((seen[case.group] + len(chosen) * case.heavy, case))
        seen[case.group] += 1
    turns.sort(key=lambda pair: pair[0])
    return [case for turn, case in turns if turn == 0 or not (arguments.quick or arguments.short)]


def main(argv: Sequence[str] | None = None, cases: Sequence[Case] = CASES) -> int:
    started = time.monotonic()
    arguments = parser().parse_args(argv)
    chosen = select(cases, arguments)
    with_overhead = OVERHEAD in arguments.filters or not (arguments.filters or arguments.short)
    if not (chosen or with_overhead):
        parser().error(f"no case matches {arguments.filters}; --list shows them all")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser().error("torch finds no CUDA device")
    if arguments.list:
        print(tables.table(["Group", "Case"], sorted([case.group, case.label] for case in chosen)))
        return 0

    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The profiler logs each start and stop.
    device = torch.device(arguments.device)
    budget = 0 if arguments.quick else arguments.budget
    ceilings = machine.Ceilings(device, tiny=arguments.quick)
    run = Run(
        machine.describe(device),
        machine.versions(),
        ceilings.bytes_per_second,
        ceilings.operations_per_second("full"),
    )
    # A part of the suite never takes the place of a whole run.
    part = "-quick" if arguments.quick else "-part" if arguments.filters or arguments.short else ""
    path = arguments.output / f"{machine.file_stem(run.machine)}{part}.json"
    if with_overhead:
        run.overhead_seconds = measure_overhead(device, budget)
    run.not_run = [case.label for case in chosen]
    run.save(path)
    for done, case in enumerate(chosen):
        if time.monotonic() - started > arguments.limit:
            break
        print(f"[{done + 1}/{len(chosen)}] {case.label}", file=sys.stderr, flush=True)
        try:
            run.rows.append(measure(case, ceilings, budget))
        except Exception as error:
            run.failures[case.label] = one_line(error)
        del run.not_run[0]
        run.save(path)

    print(report(run, arguments.short), f"Written to {path}", sep="\n\n")
    return 1 if run.failures else 0


def report(run: Run, short: bool) -> str:
    rows = [row for group in run.groups().values() for row in group]
    parts = [tables.heading(run)]
    if short:
        parts += ["Forward plus backward:", tables.comparison(rows)]
    elif rows:
        parts += [tables.details(rows), tables.left_out(rows), tables.summary(run)]
    if run.overhead_seconds:
        parts.append(tables.overhead(run))
    parts += [f"FAILED {label}: {cause}" for label, cause in run.failures.items()]
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    sys.exit(main())
