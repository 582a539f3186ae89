"""Folding an eval-mode batch norm into the weight and bias of the convolution before it."""

import torch
from torch import Tensor

from complextorch_fast.ops.norm.algebra import inverse_root, product
from complextorch_fast.ops.norm.tape import Tape


@torch.no_grad()
def folded(
    conv_weight: Tensor,
    conv_bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """The weight and the bias for ``widely_linear_conv``: whitening is linear over the reals only."""
    tape, shape = Tape(conv_weight.device), (2, 2, len(conv_weight), 1, 1, 1)
    matrix = inverse_root(tape, running_var.double().reshape(shape), running_var.dtype)
    if weight is not None:
        matrix = product(tape, weight.double().reshape(shape), matrix)
    matrix = matrix.flatten(2).permute(2, 0, 1)

    taps = conv_weight.to(torch.complex128)
    blocks = torch.stack([torch.view_as_real(taps.resolve_conj()), torch.view_as_real(taps * 1j)], dim=-1)
    blocks = torch.einsum("oij,o...jk->o...ik", matrix, blocks).to(running_var.dtype)
    # Stored in the order of the real convolution's channels-last weight, so that no call has to copy it.
    order = (0, -2, *range(2, taps.dim()), 1, -1)
    blocks = blocks.permute(order).contiguous().movedim(tuple(range(blocks.dim())), order)

    centre = -running_mean.T.double()
    if conv_bias is not None:
        centre = centre + torch.view_as_real(conv_bias.resolve_conj())
    offset = torch.einsum("oij,oj->io", matrix, centre)
    return blocks, torch.complex(*(offset if bias is None else offset + bias)).to(conv_weight.dtype)
