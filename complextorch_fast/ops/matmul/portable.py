"""Matrix products in PyTorch: torch's own complex one, the real block form, and Gauss on planes."""

import torch
from torch import Tensor

from complextorch_fast.ops import forms
from complextorch_fast.ops.matmul.problem import Matmul, is_row_major
from complextorch_fast.runtime.cpu import onednn_product, prefers_onednn
from complextorch_fast.runtime.views import as_real

# Below this many multiplications, a oneDNN call costs more than it saves.
ONEDNN_WORK = 2**22


def native(problem: Matmul) -> Tensor:
    input, other, bias, _ = problem
    rows, inner, columns = problem.sizes
    # BLAS conjugates only what it also transposes, so torch would copy a large row-major ``other``.
    if other.is_conj() and is_row_major(other) and rows * (inner + columns) < inner * columns:
        return _with_bias((input.conj() @ other.conj()).conj_physical_(), bias)
    return input @ other if bias is None else torch.addmm(bias, input, other)


def gauss(problem: Matmul) -> Tensor:
    a, b = ((each.real.clone(), each.imag.clone()) for each in (problem.input, problem.other))
    output = forms.gauss(lambda left, right: _real_product(left, right, None, problem.half), a, b)
    return _with_bias(output, problem.bias)


def block(problem: Matmul) -> Tensor:
    """One real product of twice the size. One operand is used in place; this picks the least copying."""
    input, other, bias, half = problem
    rows, inner, columns = problem.sizes
    left, right, out = rows * inner, inner * columns, rows * columns
    expanding_right = 2 * right + (0 if is_row_major(input) else 2 * left)
    if is_row_major(other):
        if 2 * out + (2 * left if is_row_major(input) else 0) < expanding_right:
            return _with_bias(_by_parts_of_input(input, other, half), bias)
    elif 2 * left + 2 * out < expanding_right:
        return _with_bias(_by_blocks_of_other(other.mT, input.mT, None, half).mT.contiguous(), bias)
    return _by_blocks_of_other(input, other, bias, half)


def _by_blocks_of_other(
    input: Tensor, other: Tensor, bias: Tensor | None, half: torch.dtype | None
) -> Tensor:
    """(rows, 2 inner) @ (2 inner, 2 columns), with ``other`` expanded in the order it is stored."""
    *batch, inner, columns = other.shape
    if is_row_major(other):
        blocks = other.new_empty(*batch, inner, 2, columns)
        first, second = blocks.unbind(-2)
        torch.mul(first.copy_(other), -1j if input.is_conj() else 1j, out=second)
        expanded = _real_matrix(blocks.flatten(-3, -2))
    else:
        blocks = other.new_empty(*batch, columns, 2, inner)
        forms.write_block_rows(other.mT, *blocks.unbind(-2))
        if input.is_conj():
            blocks.conj_physical_()
        expanded = _real_matrix(blocks.flatten(-3, -2)).mT
    real_bias = None if bias is None else as_real(bias).flatten()
    return _complex_matrix(_real_product(_real_matrix(input), expanded, real_bias, half))


def _by_parts_of_input(input: Tensor, other: Tensor, half: torch.dtype | None) -> Tensor:
    """(2 rows, inner) @ (inner, 2 columns): the real and the imaginary part of each row, then their sum."""
    parts = _complex_matrix(_real_product(_real_matrix(input.mT).mT, _real_matrix(other), None, half))
    real, imag = parts.unflatten(-2, (-1, 2)).unbind(-2)
    output = torch.add(real, imag, alpha=1j if input.is_conj() == other.is_conj() else -1j)
    return output.conj_physical_() if other.is_conj() else output


def _real_matrix(matrix: Tensor) -> Tensor:
    """The stored numbers, whatever the conjugate flag, as (..., rows, 2 columns)."""
    stored = matrix.conj() if matrix.is_conj() else matrix
    return torch.view_as_real(stored.contiguous()).flatten(-2)


def _complex_matrix(matrix: Tensor) -> Tensor:
    return torch.view_as_complex(matrix.unflatten(-1, (-1, 2)))


def _with_bias(output: Tensor, bias: Tensor | None) -> Tensor:
    return output if bias is None else output.add_(bias)


def _real_product(
    a: Tensor, b: Tensor, bias: Tensor | None = None, half: torch.dtype | None = None
) -> Tensor:
    if half is not None:
        a, b = a.to(half), b.to(half)
        product = torch.mm if a.dim() == 2 else torch.bmm
        return _with_bias(product(a, b, torch.float32) if a.is_cuda else product(a, b).float(), bias)
    if (
        a.dtype == torch.float32
        and a.shape[-2] * b.shape[-2] * b.shape[-1] >= ONEDNN_WORK
        and prefers_onednn(a)
    ):
        if a.dim() == 2:
            return onednn_product(a, b, bias)
        output = a.new_empty(*a.shape[:-1], b.shape[-1])
        for entry, left, right in zip(output, a, b, strict=True):
            entry.copy_(onednn_product(left, right, bias))
        return output
    return native(Matmul(a, b, bias))
