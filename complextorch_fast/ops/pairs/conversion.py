"""Between a pair of real tensors and a complex one."""

import torch
from torch import Tensor

from complextorch_fast.ops.forms import widened
from complextorch_fast.ops.formulas import paired
from complextorch_fast.ops.planes import copied_parts
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator

Pair = tuple[Tensor, Tensor]


def require_pair(name: str, pair: Pair) -> None:
    if not (
        isinstance(pair, tuple | list)
        and len(pair) == 2
        and isinstance(pair[0], Tensor)
        and isinstance(pair[1], Tensor)
    ):
        raise TypeError(f"{name} must be a pair of tensors, (real, imag), but got {type(pair).__name__}")
    real, imag = pair
    if (
        real.shape != imag.shape
        or real.dtype != imag.dtype
        or real.device != imag.device
        or not real.is_floating_point()
    ):
        found = " and ".join(f"{each.dtype} {tuple(each.shape)} on {each.device}" for each in pair)
        raise RuntimeError(f"the parts of {name} must be real floating point and alike, but got {found}")


def joined(pair: Pair) -> Tensor:
    """In the layout of the real part. Parts of 16 bits, as from a layer under autocast, become single."""
    return _from_parts(widened(pair[0]), widened(pair[1]))


def separated(tensor: Tensor) -> Pair:
    """Dense, in the tensor's layout."""
    return copied_parts(tensor)


def _empty(real: Tensor, imag: Tensor) -> Tensor:
    return torch.empty_like(real, dtype=real.dtype.to_complex())


@Operator
def _from_parts(real: Tensor, imag: Tensor) -> Complex:
    """``torch.complex`` would keep both parts for its backward pass."""
    return torch.complex(real, imag, out=_empty(real, imag))


_from_parts.fake(_empty)
_from_parts.formula(paired)


@_from_parts.gradient()
def _(call: Call, grad: Tensor) -> Gradients:
    return dict(zip(("real", "imag"), separated(grad), strict=True))
