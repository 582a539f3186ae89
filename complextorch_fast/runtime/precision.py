"""The precision of a product, read from torch's own switches."""

import contextlib
from typing import Any, Literal

import torch
from torch import Tensor

from complextorch_fast.runtime.checks import require_device, require_tensor

Precision = Literal["full", "tf32", "bf16", "fp16"]
Product = Literal["matmul", "conv"]
_REAL = {torch.complex64: torch.float32, torch.complex128: torch.float64}

_DOUBLE = (torch.complex128, torch.float64)


def real_dtype(tensor: Tensor) -> torch.dtype:
    """``dtype.to_real()``, which the compiler cannot trace."""
    return _REAL.get(tensor.dtype, tensor.dtype)


def autocast_dtype(input: Tensor) -> torch.dtype | None:
    """The 16-bit type that ``torch.autocast`` asks a product of ``input`` to run in, if any."""
    if not torch._C._is_any_autocast_enabled() or input.dtype != torch.complex64:
        return None
    device = input.device.type
    if not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
        return None
    dtype = torch.get_autocast_dtype(device)
    if dtype == torch.bfloat16 and input.is_cuda and torch.cuda.get_device_capability(input.device) < (8, 0):
        return None  # cuBLAS has no such product with float32 sums there.
    return dtype if dtype in (torch.bfloat16, torch.float16) else None


def without_autocast(input: Tensor) -> contextlib.AbstractContextManager[Any]:
    if torch._C._is_any_autocast_enabled() and torch.amp.is_autocast_available(input.device.type):
        return torch.autocast(input.device.type, enabled=False)
    return contextlib.nullcontext()


def gpu_precision(product: Product, half: torch.dtype | None) -> Precision:
    if half is not None:
        return "bf16" if half == torch.bfloat16 else "fp16"
    switch = torch.backends.cuda.matmul if product == "matmul" else torch.backends.cudnn.conv  # type: ignore[attr-defined]
    return "tf32" if switch.fp32_precision == "tf32" else "full"


def cpu_matmul_is_reduced() -> bool:
    """Whether torch may run a float32 matmul on the CPU in fewer bits."""
    return torch.backends.mkldnn.matmul.fp32_precision not in ("none", "ieee")  # type: ignore[attr-defined]


def promote(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, names: tuple[str, str] = ("input", "weight")
) -> tuple[Tensor, Tensor, Tensor | None]:
    """A product's operands in the weight's complex dtype.

    Real and complex32 operands are promoted. Mixing single and double precision raises, as in torch.
    """
    require_tensor(names[0], input)
    require_tensor(names[1], weight)
    require_device(names[1], weight, input.device)
    dtype = torch.complex128 if weight.dtype in _DOUBLE else torch.complex64
    if input.dtype != dtype:
        if input.dtype == torch.complex64 or (input.dtype in _DOUBLE and dtype == torch.complex64):
            raise RuntimeError(
                f"{names[0]} is {input.dtype}, but {names[1]} is {weight.dtype}: cast one of them"
            )
        input = input.to(dtype)
    if weight.dtype != dtype:
        weight = weight.to(dtype)
    if bias is not None and bias.is_floating_point() and (bias.dtype in _DOUBLE) == (dtype in _DOUBLE):
        bias = bias.to(dtype)
    return input, weight, bias
