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


def report() -> str:
    """The text of ``python -m complextorch_fast info``."""
    versions = {
        "complextorch_fast": complextorch_fast.__version__,
        "python": platform.python_version(),
        **installed_versions(("torch", "triton", "numpy")),
    }
    sections = [_aligned(versions)]
    sections += [_card_section(torch.device("cuda", index)) for index in range(torch.cuda.device_count())]
    if not torch.cuda.is_available():
        cause = "finds no card" if torch.version.cuda else "was built without CUDA"
        sections.append(f"cuda: not available, because this torch {cause}")
    cpu = torch.device("cpu")
    sections.append(f"cpu: {device_name(cpu)}, {torch.get_num_threads()} threads\n{_paths(cpu)}")
    return "\n\n".join(sections)


def _card_section(device: torch.device) -> str:
    major, minor = capability(device)
    title = f"{device}: {device_name(device)}, compute capability {major}.{minor}, CUDA {torch.version.cuda}"
    return f"{title}\n{_paths(device)}"


def _paths(device: torch.device) -> str:
    states = {"  PyTorch": "live: every op, in complex64 and complex128"}
    for backend in (TRITON, CUDA):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The reason is printed below.
            reason = backend.declines(device)
        live = "live for complex64" if device.type == "cuda" else 'only under force(path="kernel")'
        states[f"  {backend.name}"] = f"off: {reason}" if reason else live
    return _aligned(states)


def _aligned(pairs: dict[str, str]) -> str:
    width = max(map(len, pairs))
    return "\n".join(f"{key:{width}}  {value}" for key, value in pairs.items())
