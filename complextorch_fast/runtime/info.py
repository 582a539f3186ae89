"""What is installed, what it runs on, and which paths are live there."""

import contextlib
import platform
import re
import warnings
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import torch

import complextorch_fast
from complextorch_fast.runtime.backends import CUDA, TRITON, capability


def installed_versions(packages: Iterable[str]) -> dict[str, str]:
    """The versions of those of ``packages`` that are installed."""
    versions = {}
    for package in packages:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def device_name(device: torch.device) -> str:
    """The model of the card or the processor."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)$", cpuinfo.read_text() if cpuinfo.exists() else "", re.MULTILINE)
    return model[1] if model else platform.processor() or platform.machine()
