"""The jobs of each part of the check. In small mode they run on the CPU, on a sample of the work."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.gpu.check.jobs import ROOT, Job

ONE_THREAD = {"OMP_NUM_THREADS": "1"}
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")
CARD_TESTS = (
    *("tests/contract", "tests/gpu/test_streams.py", "tests/ops", "tests/nn", "tests/runtime"),
    "tests/modulation/test_kernels.py",
)
MOST_SHARDS = 12
SMALL_SAMPLE = 400
# What the runner needs after its last case has started.
LAST_CASE_SECONDS = 30


@dataclass(frozen=True)
class Parts:
    folder: Path
    small: bool

    def build(self, _):
        tree = str(ROOT / "build" / "gpu-check")
        configure = ["cmake", "--fresh", "-S", ".", "-B", tree, "-G", "Ninja"]
        configure.append(f"-DPython_EXECUTABLE={sys.executable}")
        make, install = ["cmake", "--build", tree], ["cmake", "--install", tree, "--prefix", "."]
        # The packaging tests compile the extension, so small mode stops short of that.
        commands = [configure] if self.small else [configure, make, install]
        return [
            Job("build", commands, {"CUDAARCHS": "90" if self.small else "native", "CUDAFLAGS": "-lineinfo"})
        ]

    def info(self, _):
        return [Job("info", [_python("complextorch_fast", "info")])]

    def tests(self, _):
        if self.small:
            return [Job("tests-0", [_pytest(*CARD_TESTS, f"--shard=0/{SMALL_SAMPLE}")], ONE_THREAD)]
        shards = min(max(len(os.sched_getaffinity(0)) - len(SANITIZER_TOOLS) - 1, 1), MOST_SHARDS)
        return [
            Job(
                f"tests-{index}",
                [_pytest(*CARD_TESTS, "-k", "not -cpu", f"--shard={index}/{shards}")],
                ONE_THREAD,
            )
            for index in range(shards)
        ]

    def huge(self, _):
        return [Job("huge", [_pytest("tests/gpu/test_huge.py", *self._sample())], ONE_THREAD)]

    def sanitizer(self, _):
        route = "cpu-cuda" if self.small else "gpu-cuda"
        tests = _pytest("tests/contract", "-k", f"{route} and (values or awkward)", *self._sample())
        if self.small:
            return [Job("sanitizer-emulated", [tests], ONE_THREAD)]
        # Only kernels in namespace ctf are checked. Torch's allocator would hide overruns in its blocks.
        sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--kernel-name", "kns=3ctf"]
        environment = {**ONE_THREAD, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        return [
            Job(f"sanitizer-{tool}", [[*sanitizer, "--tool", tool, *tests]], environment)
            for tool in SANITIZER_TOOLS
        ]

    def benchmarks(self, limit):
        size = ["--quick", "--device=cpu"] if self.small else ["--budget=0.4", "--device=cuda"]
        options = [f"--limit={limit - LAST_CASE_SECONDS:.0f}", f"--output={self.folder}"]
        return [Job("benchmarks", [_python("benchmarks", *size, *options)])]

    def _sample(self):
        return [f"--shard=0/{SMALL_SAMPLE}"] if self.small else []


def _python(module, *arguments):
    return [sys.executable, "-m", module, *arguments]


def _pytest(*arguments):
    options = ("-q", "-rfEs", "--tb=short", "--durations=5", "-p", "no:cacheprovider")
    return _python("pytest", *options, "-p", "tests.gpu.check.shard", *arguments)
