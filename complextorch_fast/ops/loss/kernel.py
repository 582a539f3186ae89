"""Launching the Triton kernel of the losses of the error. Its arguments are those of the PyTorch path."""

import torch
from torch import Tensor

from complextorch_fast.ops.loss.penalties import SEPARABLE_WEIGHTS, share
from complextorch_fast.runtime.launch import on_device_of

# Eight 8-byte loads in flight for each of 256 threads, and next to no shared memory, suit every card.
TILE, WARPS = 1024, 8


def forward(output: Tensor, input: Tensor, target: Tensor, kind: str, c: float, reduction: str) -> Tensor:
    if reduction == "none":
        return _launch(output, None, _arranged(input, output), target, kind, c, reduction)
    if not input.numel():
        return output.fill_(0 * share(0, reduction))
    sums = output.new_empty(-(-input.numel() // TILE), dtype=torch.float64)
    input = _arranged(input, torch.empty_like(input, device="meta"))
    return output.copy_(_launch(sums, None, input, target, kind, c, reduction).sum())


def backward(grad: Tensor, input: Tensor, target: Tensor, kind: str, c: float, reduction: str) -> Tensor:
    output = torch.empty_like(input)
    grad = _arranged(grad, output) if reduction == "none" else grad
    _launch(output.view(torch.int64), grad, _arranged(input, output), target, kind, c, reduction)
    return output


def _arranged(tensor: Tensor, like: Tensor) -> Tensor:
    """``tensor`` in the memory order of the dense ``like``."""
    if tensor.stride() == like.stride():
        return tensor
    return tensor.new_empty_strided(like.shape, like.stride()).copy_(tensor)


def _launch(
    output: Tensor, grad: Tensor | None, input: Tensor, target: Tensor, kind: str, c: float, reduction: str
) -> Tensor:
    from complextorch_fast.ops.loss import penalty_kernel

    if not (count := input.numel()):
        return output
    with on_device_of(input):
        penalty_kernel.penalise[(-(-count // TILE),)](
            input.view(torch.int64),
            _arranged(target, input).view(torch.int64),
            grad,
            output,
            count,
            int(reduction == "none"),
            c,
            share(count, reduction) * SEPARABLE_WEIGHTS.get(kind, 1.0),
            PENALTY=penalty_kernel.PENALTIES[kind],
            SUMMED=grad is None and reduction != "none",
            TILE=TILE,
            num_warps=WARPS,
            enable_fp_fusion=True,
        )
    return output
