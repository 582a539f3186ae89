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
    return importlib.import_module("complextorch_fast._C")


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


def _extension_declines(device: torch.device) -> str | None:
    module = _load("complextorch_fast._C")
    if isinstance(module, ImportError):
        if device.type == "cuda":
            _warn_of_missing_extension()
        return f"the CUDA extension cannot be imported ({module})"
    if device.type != module.device_type:
        return f"the extension needs a {module.device_type} tensor, and this one is on {device.type}"
    return None


@functools.cache
def _warn_of_missing_extension() -> None:
    warnings.warn(
        "complextorch_fast was installed without its CUDA extension, so layers that need it take the slower "
        "PyTorch path. Reinstall with nvcc on PATH to build it.",
        stacklevel=2,
    )


@functools.cache
def capability(device: torch.device) -> tuple[int, int]:
    return torch.cuda.get_device_capability(device)


TRITON = Backend("Triton", _triton_declines)
CUDA = Backend("CUDA C++", _extension_declines)
