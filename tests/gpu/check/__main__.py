"""Build the extension, test it on the card, run compute-sanitizer, benchmark, and write a report."""

import argparse
import os
import sys
import time
from pathlib import Path

import torch

from tests.gpu.check.jobs import run_together
from tests.gpu.check.parts import Parts
from tests.gpu.check.report import report

# Each stage's parts run side by side, for at most its share of the time. Benchmarks have the card alone.
STAGES = ((("build",), 0.25), (("info", "tests", "huge", "sanitizer"), 0.5), (("benchmarks",), 1))
PARTS = [name for names, _ in STAGES for name in names]


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.gpu.check", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="a new or empty folder for report.md, the logs and the benchmarks' JSON")
    add("--small", action="store_true", help="check the check itself, on the CPU")
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    add("--seconds", type=float, default=515, help="the time for all of it (default: %(default)s)")
    arguments = parser.parse_args(argv)
    folder = arguments.folder.resolve()
    if not (arguments.small or torch.cuda.is_available()):
        parser.error("torch finds no CUDA device; --small runs on the CPU")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        parser.error(f"{folder} is not an empty folder")
    folder.mkdir(parents=True, exist_ok=True)

    if arguments.small:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    deadline = time.monotonic() + arguments.seconds
    parts = Parts(folder, arguments.small)
    outcomes = []
    for names, share in STAGES:
        if chosen := [name for name in names if name in arguments.only]:
            limit = min(share * arguments.seconds, deadline - time.monotonic())
            print(f"Running {', '.join(chosen)}, for at most {limit:.0f} s", flush=True)
            outcomes += run_together(
                [job for name in chosen for job in getattr(parts, name)(limit)], limit, folder
            )
            text = report(outcomes, folder, arguments.small)
            (folder / "report.md").write_text(text)
    print(f"\n{text}")
    return 1 if any(outcome.problem for outcome in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main())
