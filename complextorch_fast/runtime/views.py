"""Moving between complex tensors and their real views, whose last axis holds (real, imaginary)."""

import torch
from torch import Tensor


def resolved(tensor: Tensor) -> Tensor:
    """The same values with no lazy conjugate or negative flag, which ``contiguous()`` would keep."""
    return tensor.resolve_conj().resolve_neg()


def as_real(tensor: Tensor) -> Tensor:
    """The real view of a complex tensor; a copy only if it carries a lazy flag."""
    return torch.view_as_real(resolved(tensor))


def as_complex(pairs: Tensor) -> Tensor:
    """The complex view of (..., 2) pairs; a copy only if the pairs are not adjacent and aligned."""
    *outer, inner = pairs.stride()
    if inner != 1 or pairs.storage_offset() % 2 or any(stride % 2 for stride in outer):
        pairs = pairs.clone(memory_format=torch.contiguous_format)
    return torch.view_as_complex(pairs)
