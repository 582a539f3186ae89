"""``python -m benchmarks.growth``: start-up, growth with the input, and memory over a long run."""

import resource
import statistics
import subprocess
import sys
from collections.abc import Callable

import torch

from benchmarks import networks, tables
from benchmarks.case import Shape
from benchmarks.memory import peak_bytes
from benchmarks.timing import median_seconds
from complextorch_fast import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
START_UP = """
import time, torch
marks = [time.perf_counter()]
from complextorch_fast import nn
marks.append(time.perf_counter())
from benchmarks.growth import DEVICE, networks, stepper
step = stepper(networks.RadioNetwork(nn), (16, 1, 128))
marks.append(time.perf_counter())
for _ in range(5):
    step()
    torch.get_device_module(DEVICE).synchronize()
    marks.append(time.perf_counter())
print(marks[1] - marks[0], marks[3] - marks[2], marks[-1] - marks[-2])
"""
Variant = tuple[Callable[[], torch.nn.Module], Shape]


def radio(batch: int = 16, length: int = 128, width: int = 16) -> Variant:
    return lambda: networks.RadioNetwork(nn, (width,) * 4), (batch, 1, length)


def unet(batch: int = 1, length: int = 64, width: int = 8) -> Variant:
    return lambda: networks.UNet(nn, 1, (width, 2 * width)), (batch, 1, length, 64)


def transformer(batch: int = 2, length: int = 128, width: int = 32) -> Variant:
    return lambda: networks.transformer(nn, width), (batch, length, width)


TENFOLD: dict[Callable[..., Variant], dict[str, int]] = {
    radio: {"batch": 160, "length": 1280, "width": 160},
    unet: {"batch": 10, "length": 640, "width": 80},
    transformer: {"batch": 20, "length": 1280, "width": 320},
}


def stepper(network: torch.nn.Module, shape: Shape) -> Callable[[], object]:
    network, z = network.to(DEVICE), torch.randn(shape, dtype=torch.complex64, device=DEVICE)
    return lambda: torch.autograd.grad(network(z).real.sum(), list(network.parameters()))


def start_up() -> str:
    runs = [subprocess.check_output([sys.executable, "-c", START_UP]).split() for _ in range(5)]
    medians = [tables.ms(statistics.median(map(float, each))) for each in zip(*runs, strict=True)]
    return tables.table(["Import after torch, ms", "First step, ms", "Fifth step, ms"], [medians])


def growth() -> str:
    lines = []
    for family, sizes in TENFOLD.items():
        variants = {"": family(), **{axis: family(**{axis: size}) for axis, size in sizes.items()}}
        steps = {axis: stepper(build(), shape) for axis, (build, shape) in variants.items()}
        peaks = {axis: peak_bytes(step, DEVICE) for axis, step in steps.items() if step() and step()}
        seconds = median_seconds(steps, 2, DEVICE)
        ratios = [[f"{each[axis] / each['']:.1f}x" for each in (seconds, peaks)] for axis in sizes]
        lines.append([family.__name__, *map(", ".join, ratios)])
    return tables.table(["Time, memory at ten times the", *TENFOLD[radio]], lines)


def long_run() -> str:
    network, lengths, peaks = networks.RadioNetwork(nn, (16,) * 4), range(64, 264, 8), []
    steps = [stepper(network, (16, 1, length)) for length in lengths]
    for index in range(1, 1001):
        steps[index % len(steps)]()
        if index in (100, 500, 1000):
            peaks.append(f"{_peak_mebibytes():.0f}")
    return tables.table(["Peak MiB after step 100", "500", "1000"], [peaks])


def _peak_mebibytes() -> float:
    if DEVICE.type == "cuda":
        return torch.cuda.max_memory_reserved() / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


if __name__ == "__main__":
    # The long run goes before the large inputs, which would raise the process's peak.
    print(start_up(), long_run(), growth(), sep="\n\n")
