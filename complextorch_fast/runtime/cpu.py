"""Which of torch's CPU libraries to give real products to."""

import functools

import torch
from torch import Tensor


def has_onednn(input: Tensor) -> bool:
    return input.is_cpu and torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)


@functools.cache
def blas_is_narrow() -> bool:
    """Whether ``@`` runs at under half of oneDNN's speed, as MKL leaves AMD's AVX-512 unused.

    Everywhere else BLAS reaches the processor's peak, on complex matrices too, and rounds less than oneDNN.
    """
    features = torch.cpu.get_capabilities()
    is_amd = features.get("sse4a", False)
    return torch.backends.mkl.is_available() and is_amd and features.get("avx512_f", False)


def prefers_onednn(input: Tensor) -> bool:
    return has_onednn(input) and blas_is_narrow()


def onednn_product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """``a @ b + bias`` of real matrices."""
    return torch.ops.mkldnn._linear_pointwise(a, b.mT, bias, "none", [], "")


@functools.cache
def multiplies_in(half: torch.dtype) -> bool:
    """Whether oneDNN has kernels for this 16-bit type here. torch's others are up to 30 times slower."""
    if not torch.backends.mkldnn.is_available():
        return False
    onednn = torch.ops.mkldnn
    return (
        onednn._is_mkldnn_bf16_supported() if half == torch.bfloat16 else onednn._is_mkldnn_fp16_supported()
    )
