"""The hardware that a run is on: its name, its software, and the two ceilings that give a floor."""

import functools
import re
from dataclasses import dataclass

import torch
from torch.nn import functional as F

from benchmarks.case import Work
from benchmarks.precision import Precision, switches
from benchmarks.timing import least_seconds
from complextorch_fast.runtime.info import device_name, installed_versions

PACKAGES = ("torch", "triton", "complextorch", "torchcvnn")


def describe(device: torch.device) -> str:
    name = device_name(device)
    return name if device.type == "cuda" else f"{name}, {torch.get_num_threads()} threads"


def file_stem(description: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", description.lower()))


def versions() -> dict[str, str]:
    return installed_versions(PACKAGES)


@dataclass(frozen=True)
class Ceilings:
    """Measured on first use. ``tiny`` measures in no time, and gives figures that mean nothing."""

    device: torch.device
    tiny: bool = False

    def seconds(self, work: Work, precision: Precision) -> float:
        arithmetic = work.operations / self.operations_per_second(precision) if work.operations else 0
        return max(work.bytes / self.bytes_per_second, arithmetic)

    @functools.cached_property
    def bytes_per_second(self) -> float:
        """Bytes read plus bytes written by a copy far larger than the caches."""
        size = 2**16 if self.tiny else 2**28 if self.device.type == "cuda" else 2**25
        source = torch.rand(size, device=self.device)
        target = source.clone()
        return (
            2
            * source.nbytes
            / least_seconds({"copy": lambda: target.copy_(source)}, self._budget, self.device)
        )

    @functools.cache  # noqa: B019
    def operations_per_second(self, precision: Precision) -> float:
        """The faster of a real matmul and a real 1x1 convolution, which go to different libraries."""
        size = 64 if self.tiny else 8192 if self.device.type == "cuda" else 1024
        dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        left, right = torch.randn(2, size, size, dtype=dtype, device=self.device)
        image = left.view(1, size // 32, 32, size).permute(0, 3, 1, 2)
        calls = {"matmul": lambda: left @ right, "conv": lambda: F.conv2d(image, right[..., None, None])}
        with switches(precision, self.device):
            for call in calls.values():
                call()
            return 2 * size**3 / least_seconds(calls, self._budget, self.device)

    @property
    def _budget(self) -> float:
        return 0 if self.tiny else 0.3
