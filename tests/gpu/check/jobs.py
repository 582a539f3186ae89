"""Running commands side by side under a time limit, each with its own log."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[3]
# After an interrupt, pytest still lists the failures that it has seen.
GRACE_SECONDS = 5
# Options meant for an outer pytest could select the check's own test, which would start the check again.
ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "PYTEST_ADDOPTS": ""}


@dataclass(frozen=True)
class Job:
    name: str
    commands: Sequence[Sequence[str]]
    """Run in turn, until one fails."""
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    name: str
    problem: str | None
    seconds: float
    log: Path


def run_together(jobs, limit, folder):
    deadline = time.monotonic() + limit
    cancelled = threading.Event()

    def is_over():
        return cancelled.is_set() or time.monotonic() > deadline

    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            return list(pool.map(lambda job: _run(job, is_over, folder / f"{job.name}.log"), jobs))
        finally:
            cancelled.set()  # Ctrl-C does not reach the jobs by itself.


def _run(job, is_over, log):
    started = time.monotonic()
    with open(log, "w") as output:
        problems = (_problem(command, job.environment, output, is_over) for command in job.commands)
        problem = next(filter(None, problems), None)
    return Outcome(job.name, problem, time.monotonic() - started, log)


def _problem(command, environment, output, is_over):
    try:
        process = subprocess.Popen(
            command,
            cwd=ROOT,
            env={**os.environ, **ENVIRONMENT, **environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # So that its children can be ended with it.
        )
    except OSError as error:
        return f"could not start {command[0]}: {error.strerror}"
    while (status := process.poll()) is None:
        if is_over():
            _stop(process)
            return "out of time"
        time.sleep(0.05)
    return f"exit status {status}" if status else None


def _stop(process):
    for each in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, each)
            process.wait(GRACE_SECONDS)
