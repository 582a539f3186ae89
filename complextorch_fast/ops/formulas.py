"""What the ops' formulas share. A formula is real torch arithmetic on (..., 2) pairs.

It never looks at a value or changes an argument, and uses no in-place op that ``vmap`` could refuse.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.runtime.modes import is_onnx_export


def widened(tensor: Tensor) -> Tensor:
    """``tensor`` in double precision, which Apple's GPUs lack."""
    return tensor if tensor.is_mps else tensor.to(torch.promote_types(tensor.dtype, torch.float64))


def precise(pairs: Tensor) -> Tensor:
    """Double precision has the range for any derivative. ONNX takes none, and has few ops for doubles."""
    return pairs if is_onnx_export() else widened(pairs)


def paired(real: Tensor, imag: Tensor) -> Tensor:
    return torch.stack([real, imag], -1)


def conjugate(pairs: Tensor) -> Tensor:
    real, imag = pairs.unbind(-1)
    return paired(real, -imag)


def times_j(pairs: Tensor) -> Tensor:
    real, imag = pairs.unbind(-1)
    return paired(-imag, real)


def times(pairs: Tensor, real: Tensor, imag: Tensor) -> Tensor:
    x, y = pairs.unbind(-1)
    return paired(x * real - y * imag, x * imag + y * real)


def polar_form(pairs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The modulus, and the cosine and sine of the phase. At zero all three are 0, and so are their slopes."""
    x, y = pairs.unbind(-1)
    size = torch.maximum(x.detach().abs(), y.detach().abs())
    zero = size == 0
    x, y = ((part / size.masked_fill(zero, 1)).masked_fill(zero, 0) for part in (x, y))
    length = (x * x + y * y).masked_fill(zero, 1).sqrt()
    return length * size, x / length, y / length


def pullback(formula: Callable[..., Tensor], grad: Tensor, *primals: Tensor) -> Sequence[Tensor]:
    """The gradients of ``formula(*primals)``, which can be differentiated or batched in their turn."""
    if torch._C._are_functorch_transforms_active():
        transformed: Any = torch.func.vjp(formula, *primals)
        return transformed[1](grad)
    # Unlike torch.func, this works under saved-tensor hooks, and so inside a checkpoint.
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Aliases, because one argument may be another, or have been computed from it.
        leaves = [torch.ops.aten.alias(each).requires_grad_() for each in primals]
        output = formula(*leaves)
    return torch.autograd.grad(output, leaves, grad, create_graph=create_graph, materialize_grads=True)


def backward_of(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The formula of a backward op ``(input, grad, *rest)``, from that of its op ``(input, *rest)``."""
    return lambda input, grad, *rest: pullback(lambda pairs: formula(pairs, *rest), grad, input)[0]
