"""What all losses share: the check of their arguments, and the reduction."""

from collections.abc import Callable

from torch import Tensor

from complextorch_fast.runtime.checks import require_complex, require_device, require_tensor
from complextorch_fast.runtime.layout import dense, is_channels_last
from complextorch_fast.runtime.precision import real_dtype

REDUCTIONS = ("mean", "sum", "none")
RealLoss = Callable[[Tensor, Tensor], Tensor]


def require_reduction(reduction: str) -> None:
    if reduction not in REDUCTIONS:
        raise ValueError(f"reduction must be one of {REDUCTIONS}, but got {reduction!r}")


def checked_target(input: Tensor, target: Tensor, reduction: str) -> Tensor:
    """The target of a complex loss, in the input's dtype and shape."""
    require_complex("input", input)
    require_reduction(reduction)
    return matched(input, target)


def matched(input: Tensor, target: Tensor) -> Tensor:
    """The target may be real, and may broadcast to the input, but never the input to it."""
    require_tensor("target", target)
    require_device("target", target, input.device)
    if target.dtype != input.dtype:
        if target.dtype != real_dtype(input):
            raise RuntimeError(f"target must be {input.dtype} to match the input, but got {target.dtype}")
        target = target.to(input.dtype)
    if target.shape == input.shape:
        return target
    sizes = zip(reversed(target.shape), reversed(input.shape), strict=False)
    if target.dim() > input.dim() or any(size != 1 and size != full for size, full in sizes):
        raise RuntimeError(
            f"target must broadcast to the input's {tuple(input.shape)}, but got {tuple(target.shape)}"
        )
    return target.expand(input.shape)


def reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "none" or losses.dim() == 0:
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def in_layout_of(input: Tensor, losses: Tensor) -> Tensor:
    return dense(losses, is_channels_last(input)) if losses.dim() else losses
