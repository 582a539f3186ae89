"""The ways an op can be run on this machine. Kernels run on the card if there is one, else on the CPU."""

import contextlib
import importlib
from dataclasses import dataclass

import torch

import complextorch_fast as ctf

HAS_GPU = torch.cuda.is_available()
KERNEL_DEVICE = "cuda" if HAS_GPU else "cpu"
STAND_INS = {"triton": "tests.rigs.interpreter", "cuda": "tests.rigs.emulator"}


@dataclass(frozen=True)
class Route:
    device: str = "cpu"
    path: str | None = None
    algorithm: str | None = None
    backend: str | None = None

    def __str__(self):
        parts = ("gpu" if self.device == "cuda" else "cpu", self.backend or self.path, self.algorithm)
        return "-".join(filter(None, parts))

    @contextlib.contextmanager
    def taken(self):
        if self.backend and self.device == "cpu":
            importlib.import_module(STAND_INS[self.backend]).install()
        with ctf.force(self.path, self.algorithm):
            yield


def routes(backend=None, algorithms=()):
    """Every route of an op: the default, each PyTorch algorithm, and its "triton" or "cuda" kernel."""
    found = []
    for device in ("cpu", "cuda") if HAS_GPU else ("cpu",):
        found.append(Route(device))
        found += [Route(device, "torch", algorithm) for algorithm in algorithms]
    if HAS_GPU and backend and not algorithms:
        found.append(Route("cuda", "torch"))
    if backend:
        found.append(Route(KERNEL_DEVICE, "kernel", backend=backend))
    return found
