"""The two kinds of kernel, and whether each can run on a device. Neither is loaded until it is asked for."""

import functools
import importlib
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import torch

# Ampere brought the TF32 and bfloat16 tensor cores that the Triton kernels are built on.
OLDEST_TRITON_CAPABILITY = (8, 0)
EXTENSION = "complextorch_fast._C"


class Backend(NamedTuple):
    name: str
    declines: Callable[[torch.device], str | None]
    """Why this back end cannot run on a device, or None if it can."""


@functools.cache
def _load(name: str) -> ModuleType | ImportError:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        return error


def extension() -> ModuleType:
    """The compiled CUDA C++ module."""
    module = _load(EXTENSION)
    if isinstance(module, ImportError):
        raise module
    return module


def forget() -> None:
    """Drop what is known of the extension, so that the next call looks for it again."""
    for cached in (_load, _extension_declines, _warn_once):
        cached.cache_clear()


def _triton_declines(device: torch.device) -> str | None:
    triton = _load("triton")
    if isinstance(triton, ImportError):
        return f"Triton cannot be imported ({triton})"
    if triton.knobs.runtime.interpret:
        return None
    if device.type != "cuda":
        return f"Triton kernels need a CUDA tensor, and this one is on {device.type}"
    if torch.version.hip:
        return "the Triton kernels are built for NVIDIA cards"
    if capability(device) < OLDEST_TRITON_CAPABILITY:
        return "Triton kernels need compute capability 8.0 or higher"
    return None


@functools.cache
def _extension_declines(device: torch.device) -> str | None:
    if device.type == "cuda" and torch.version.hip:
        return "the CUDA C++ kernels are built for NVIDIA cards"
    module = _load(EXTENSION)
    if isinstance(module, ImportError):
        reason = f"the CUDA extension cannot be imported ({module})"
        remedy = "Reinstall with nvcc on PATH to build it."
    elif device.type != module.device_type:
        return f"the extension needs a {module.device_type} tensor, and this one is on {device.type}"
    else:
        with torch.cuda.device(device if device.type == "cuda" else -1):  # -1 changes nothing.
            problem = module.device_problem()
        if not problem:
            return None
        built_for = ", ".join(module.architectures)
        reason = f"the CUDA extension, built for {built_for}, cannot run on {device} ({problem})"
        remedy = "Reinstall with CUDAARCHS=native and an nvcc no newer than the driver."
    if device.type == "cuda":
        _warn_once(f"complextorch_fast takes the slower PyTorch path, because {reason}. {remedy}")
    return reason


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=2)


@functools.cache
def capability(device: torch.device) -> tuple[int, int]:
    return torch.cuda.get_device_capability(device)


TRITON = Backend("Triton", _triton_declines)
CUDA = Backend("CUDA C++", _extension_declines)
