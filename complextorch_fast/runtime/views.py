"""Moving between complex tensors and their real views, whose last axis holds (real, imaginary)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.runtime.modes import is_onnx_export, is_traced, surely


def resolved(tensor: Tensor) -> Tensor:
    """The same values with no lazy conjugate or negative flag, which ``contiguous()`` would keep."""
    return tensor.resolve_conj().resolve_neg()


def as_real(tensor: Tensor) -> Tensor:
    """The real view of a complex tensor; a copy only if it carries a lazy flag."""
    return _in_memory_order(real_view, tensor, tensor.dim()) if is_traced() else real_view(tensor)


def as_complex(pairs: Tensor) -> Tensor:
    """The complex view of (..., 2) pairs; a copy only if the pairs are not adjacent and aligned."""
    return _in_memory_order(complex_view, pairs, pairs.dim() - 1) if is_traced() else complex_view(pairs)


def real_view(tensor: Tensor) -> Tensor:
    """:func:`as_real`, where no graph is being recorded."""
    return torch.view_as_real(tensor.resolve_conj().resolve_neg())


def complex_view(pairs: Tensor) -> Tensor:
    """:func:`as_complex`, where no graph is being recorded."""
    *outer, inner = pairs.stride()
    # The compiler cannot read an offset.
    offset = 0 if torch.compiler.is_dynamo_compiling() else pairs.storage_offset()
    if inner != 1 or offset % 2 or any(stride % 2 for stride in outer):
        pairs = pairs.clone(memory_format=torch.contiguous_format)
    return torch.view_as_complex(pairs)


def by_parts(linear: Callable[..., Tensor], tensor: Tensor, *args: Any) -> Tensor:
    """``linear(tensor, *args)``, for a function that treats both parts alike.

    The ONNX exporter has no complex form of most such functions, so there it is called on each part.
    """
    if is_onnx_export() and tensor.is_complex():
        return torch.complex(*(linear(part, *args) for part in real_view(tensor).unbind(-1)))
    return linear(tensor, *args)


def _in_memory_order(view: Callable[[Tensor], Tensor], tensor: Tensor, rank: int) -> Tensor:
    """Inductor's ``view_as_complex``, and the gradient of ``view_as_real``, copy what is not contiguous."""
    strides, order = tensor.stride(), list(range(rank))
    for end in range(1, rank):  # An insertion sort, since symbolic strides have no total order.
        for at in range(end, 0, -1):
            outer, inner = strides[order[at - 1]], strides[order[at]]
            if not surely(outer <= inner) or surely(outer == inner):
                break
            order[at - 1], order[at] = order[at], order[at - 1]
    if order == list(range(rank)):
        return view(tensor)
    result = view(tensor.permute(*order, *range(rank, tensor.dim())))
    return result.permute(*[order.index(axis) for axis in range(rank)], *range(rank, result.dim()))
