"""Moving between complex tensors and their real views, whose last axis holds (real, imaginary).

Inductor has no code for complex tensors: it makes each view of one a Python call, and copies any that is not
contiguous. So a traced view is taken in memory order, and one that is only turned back again is left out.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensor

from complextorch_fast.runtime.modes import is_onnx_export, is_traced, is_transformed, surely, takes_formulas

NAMESPACE = "complextorch_fast"
library = torch.library.Library(NAMESPACE, "FRAGMENT")


def resolved(tensor: Tensor) -> Tensor:
    """The same values with no lazy conjugate or negative flag, which ``contiguous()`` would keep."""
    return tensor.resolve_conj().resolve_neg()


def conjugated(tensor: Tensor) -> Tensor:
    """The conjugate of an argument. ``conj()`` would give it a lazy gradient, which optimizers refuse."""
    # Negating resolves the flag, in both directions. ``conj_physical`` has no rule for ``vmap``.
    return tensor.conj() if takes_formulas() else tensor.neg().conj().neg()


def as_real(tensor: Tensor) -> Tensor:
    """The real view of a complex tensor; a copy only if it carries a lazy flag."""
    if not is_traced():
        return real_view(tensor)
    return torch.ops.complextorch_fast.as_real(tensor) if _is_captured() else _traced_real(tensor)


def as_complex(pairs: Tensor) -> Tensor:
    """The complex view of (..., 2) pairs; a copy only if the pairs are not adjacent and aligned."""
    if not is_traced():
        return complex_view(pairs)
    return torch.ops.complextorch_fast.as_complex(pairs) if _is_captured() else _traced_complex(pairs)


def reshaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """``tensor.reshape(shape)`` of a complex tensor, which a compiler sees on its real view."""
    return as_complex(as_real(tensor).reshape(*shape, 2)) if is_traced() else tensor.reshape(shape)


def transposed(tensor: Tensor) -> Tensor:
    """``tensor.mT``, likewise."""
    return as_complex(as_real(tensor).transpose(-3, -2)) if is_traced() else tensor.mT


def swapped(tensor: Tensor, first: int, second: int) -> Tensor:
    """``tensor.transpose(first, second)``, likewise. The axes count from the front."""
    if is_traced():
        return as_complex(as_real(tensor).transpose(first, second))
    return tensor.transpose(first, second)


def real_view(tensor: Tensor) -> Tensor:
    """:func:`as_real`, where no graph is being recorded."""
    return torch.view_as_real(tensor.resolve_conj().resolve_neg())


def complex_view(pairs: Tensor) -> Tensor:
    """:func:`as_complex`, where no graph is being recorded."""
    return torch.view_as_complex(_aligned(pairs))


def by_parts(linear: Callable[..., Tensor], tensor: Tensor, *args: Any) -> Tensor:
    """``linear(tensor, *args)``, for a function that treats both parts alike.

    The ONNX exporter has no complex form of most such functions, so there it is called on each part.
    """
    if is_onnx_export() and tensor.is_complex():
        return torch.complex(*(linear(part, *args) for part in real_view(tensor).unbind(-1)))
    return linear(tensor, *args)


def _aligned(pairs: Tensor) -> Tensor:
    *outer, inner = pairs.stride()
    offset = 0 if torch.compiler.is_dynamo_compiling() else pairs.storage_offset()  # Dynamo cannot read it.
    if inner != 1 or offset % 2 or any(stride % 2 for stride in outer):
        return pairs.clone(memory_format=torch.contiguous_format)
    return pairs


def _is_captured() -> bool:
    """Whether dynamo is recording for a back end, which then runs the two functions below as it traces."""
    return torch.compiler.is_dynamo_compiling() and not (torch.compiler.is_exporting() or is_transformed())


def _traced_real(tensor: Tensor) -> Tensor:
    if not torch.compiler.is_dynamo_compiling() and (pairs := getattr(tensor, "_pairs", None)) is not None:
        # In-place changes to the values reach both, but those to the shape or the history do not.
        own = (*tensor.shape, *(2 * stride for stride in tensor.stride()))
        sizes = zip(own, (*pairs.shape[:-1], *pairs.stride()[:-1]), strict=False)
        alike = tensor.dim() + 1 == pairs.dim() and tensor.requires_grad == pairs.requires_grad
        if alike and all(surely(first == second) for first, second in sizes):
            return pairs
    return _in_memory_order(real_view, tensor, tensor.dim())


def _traced_complex(pairs: Tensor) -> Tensor:
    pairs = _aligned(pairs)
    tensor = _in_memory_order(torch.view_as_complex, pairs, pairs.dim() - 1)
    if isinstance(pairs, FunctionalTensor):  # No user's code sees these, to hook their gradients.
        tensor._pairs = pairs  # type: ignore[attr-defined]
    return tensor


for _name, _view in (("as_real", _traced_real), ("as_complex", _traced_complex)):
    library.define(f"{_name}(Tensor(a) input) -> Tensor(a)", tags=(torch.Tag.pt2_compliant_tag,))
    library.impl(_name, _view, "CompositeImplicitAutograd")


def _in_memory_order(view: Callable[[Tensor], Tensor], tensor: Tensor, rank: int) -> Tensor:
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
