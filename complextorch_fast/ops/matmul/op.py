"""The registered matrix product. Both of its gradients are the same op, transposed and conjugated."""

import torch
from torch import Tensor

from complextorch_fast.ops.forms import emulated
from complextorch_fast.ops.formulas import conjugate, times_j
from complextorch_fast.ops.matmul.choice import chooser
from complextorch_fast.ops.matmul.problem import Matmul, is_row_major
from complextorch_fast.runtime.cpu import prefers_onednn
from complextorch_fast.runtime.modes import surely
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.paths import AUTO, forced
from complextorch_fast.runtime.views import transposed

# Outside these, writing the blocks of ``other`` costs more than the call of an op.
MOST_EXPANDED, FEWEST_ROWS = 2**18, 128


def multiply(input: Tensor, other: Tensor, bias: Tensor | None, half: torch.dtype | None) -> Tensor:
    """Lazy conjugates become flags, which cost nothing, where the op's boundary would copy."""
    if torch.compiler.is_compiling():  # It cannot read a tensor's conjugate bit.
        return _matmul(input, other, bias, False, False, half)
    conj_input, conj_other = input.is_conj(), other.is_conj()
    return _matmul(
        _conj_if(conj_input, input), _conj_if(conj_other, other), bias, conj_input, conj_other, half
    )


def _conj_if(conjugate: bool, tensor: Tensor) -> Tensor:
    return tensor.conj() if conjugate else tensor


@Operator
def _matmul(
    input: Complex,
    other: Complex,
    bias: Complex | None,
    conj_input: bool,
    conj_other: bool,
    half: torch.dtype | None,
) -> Complex:
    if input.numel() == 0 or other.numel() == 0:
        output = input.new_zeros(*input.shape[:-1], other.shape[-1])
        return output if bias is None else output.add_(bias)
    half, (input, other) = emulated(half, input, other)
    (product,) = chooser.run(Matmul(_conj_if(conj_input, input), _conj_if(conj_other, other), bias, half))
    assert product is not None
    return product


@_matmul.fake
def _(input: Complex, other: Complex, *_: object) -> Complex:
    return input.new_empty(*input.shape[:-1], other.shape[-1])


@_matmul.formula
def _(
    input: Tensor, other: Tensor, bias: Tensor | None, conj_input: bool, conj_other: bool, *_: object
) -> Tensor:
    input, other = conjugate(input) if conj_input else input, conjugate(other) if conj_other else other
    if surely(other.stride(-3) < other.stride(-2)):  # A weight: expand it in the order it is stored.
        rows = conjugate(other.transpose(-3, -2))
        blocks = torch.stack([rows, times_j(rows)], -3).flatten(-2).flatten(-3, -2).mT
    else:
        blocks = torch.stack([other, times_j(other)], -3).flatten(-2).flatten(-3, -2)
    output = (input.flatten(-2) @ blocks).unflatten(-1, other.shape[-2:])
    return output if bias is None else output + bias


@_matmul.compiles_formula
def _(input: Tensor, other: Tensor, *rest: object) -> bool:
    """BLAS multiplies real blocks as fast as complex numbers, and a compiler calls it with no Python."""
    if not input.is_cpu or rest[-1] is not None or prefers_onednn(input) or forced.get() != AUTO:
        return False
    rows, entries = input.shape[-3], other.shape[-3] * other.shape[-2]
    return surely(entries <= MOST_EXPANDED) and not (
        surely(rows < FEWEST_ROWS) and surely(entries > FEWEST_ROWS**2)
    )


@_matmul.gradient(keep=("input", "other"))
def _(call: Call, grad: Tensor) -> Gradients:
    gradients: Gradients = {}
    # A conjugated operand's gradient is conjugated too, which flips both flags of the product that gives it.
    conj_partner = call.conj_input == call.conj_other
    if "other" in call.needs:
        gradients["other"] = _like(
            call.other, transposed(call.input), grad, conj_partner, call.conj_other, call.half
        )
    if "input" in call.needs:
        gradients["input"] = _like(
            call.input, grad, transposed(call.other), call.conj_input, conj_partner, call.half
        )
    if "bias" in call.needs:
        gradients["bias"] = grad.sum(0)
    return gradients


def _like(
    operand: Tensor, a: Tensor, b: Tensor, conj_a: bool, conj_b: bool, half: torch.dtype | None
) -> Tensor:
    """``a @ b`` stored as ``operand`` is, so that autograd need not transpose a weight's gradient."""
    if is_row_major(operand):
        return _matmul(a, b, None, conj_a, conj_b, half)
    return transposed(_matmul(transposed(b), transposed(a), None, conj_b, conj_a, half))
