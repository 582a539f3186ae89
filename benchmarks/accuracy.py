"""``python -m benchmarks.accuracy``: the error of each precision mode and algorithm against complex128.

With ``TRITON_INTERPRET=1`` and no card, the kernel's rows come from the tests' model of the tensor cores.
"""

import contextlib
import importlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor

import complextorch_fast as ctf
from benchmarks import tables

PRODUCTS = {"linear": ((64, 192), (32, 192)), "conv1d": ((1, 64, 36), (32, 64, 5))}
SMALL_PRODUCTS = {"linear": ((9, 8), (5, 8)), "conv1d": ((2, 8, 9), (5, 8, 2))}
MODES = {"full": None, "TF32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


class Errors(NamedTuple):
    """Relative 2-norm errors."""

    whole: float
    small_imaginary: float
    """Of the imaginary part alone, when both operands' parts are in the ratio 100 to 1."""


TILED = ("fft", "winograd")


def operands(product: str, small: bool = False) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    shapes = (SMALL_PRODUCTS if small else PRODUCTS)[product]
    return [torch.randn(shape, dtype=torch.complex64, generator=generator) for shape in shapes]


def errors(product: str, library: ModuleType = ctf.nn.functional, device: str = "cpu") -> Errors:
    def actual_and_exact(inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        actual = getattr(library, product)(*(each.to(device) for each in inputs)).cpu()
        return actual, getattr(torch.nn.functional, product)(*(each.to(torch.complex128) for each in inputs))

    def relative(actual: Tensor, exact: Tensor) -> float:
        return float((actual - exact).norm() / exact.norm())

    nearly_real = [torch.complex(each.real, each.imag / 100) for each in operands(product)]
    actual, exact = actual_and_exact(nearly_real)
    return Errors(relative(*actual_and_exact(operands(product))), relative(actual.imag, exact.imag))


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if os.environ.get("TRITON_INTERPRET"):
        importlib.import_module("tests.rigs.interpreter").install()
    ways: dict[str, Callable[[], contextlib.AbstractContextManager[None]]] = {
        "torch's complex op": contextlib.nullcontext,
        "block": lambda: ctf.force("torch", "block"),
        "gauss, PyTorch": lambda: ctf.force("torch", "gauss"),
        "fft": lambda: ctf.force("torch", "fft"),
        "winograd": lambda: ctf.force("torch", "winograd"),
        "gauss, Triton": lambda: ctf.force("kernel"),
    }
    rows = []
    for mode, dtype in MODES.items():
        torch.set_float32_matmul_precision("high" if mode == "TF32" else "highest")
        torch.backends.cudnn.allow_tf32 = mode == "TF32"
        for way, context in ways.items():
            is_torch = way == "torch's complex op"
            if (dtype and (is_torch or way in TILED)) or (
                mode == "TF32" and device == "cpu" and "Triton" not in way
            ):
                continue  # These ignore the mode.
            with (
                contextlib.suppress(ctf.PathError),
                context(),
                torch.autocast(device, dtype, enabled=bool(dtype)),
            ):
                library = torch.nn.functional if is_torch else ctf.nn.functional
                cells = [f"{value:.1e}" for each in PRODUCTS for value in errors(each, library, device)]
                rows.append([mode, way, *(["", "", *cells[2:]] if way in TILED else cells)])
    headings = [f"{product}, {part}" for product in PRODUCTS for part in ("whole", "small imaginary")]
    print(tables.table(["Mode", "Algorithm", *headings], rows))


if __name__ == "__main__":
    main()
