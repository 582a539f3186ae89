"""How other libraries store what our layers store. Each function turns their tensors into ours."""

import torch
from torch import Tensor


def bias_of_two_layers(real: Tensor, imag: Tensor) -> Tensor:
    """The bias of ``A(x) - B(y) + j (A(y) + B(x))``, from those of the real layers A and B."""
    return torch.complex(real - imag, real + imag)


def pairs(values: Tensor) -> Tensor:
    """(2, C) from complex (C), or from real (C, 2)."""
    return (torch.view_as_real(values.resolve_conj()) if values.is_complex() else values).t()


def matrices(values: Tensor) -> Tensor:
    """(2, 2, C) from (C, 2, 2), or from (C, 3), which holds the rr, ii and ri of symmetric ones."""
    if values.dim() == 3:
        return values.permute(1, 2, 0)
    rr, ii, ri = values.unbind(1)
    return torch.stack([rr, ri, ri, ii]).unflatten(0, (2, 2))


def with_eps(covariances: Tensor, eps: float) -> Tensor:
    """``V + eps I`` of (2, 2, C) matrices."""
    identity = torch.eye(2, dtype=covariances.dtype, device=covariances.device)
    return covariances.add(identity.unsqueeze(-1), alpha=eps)
