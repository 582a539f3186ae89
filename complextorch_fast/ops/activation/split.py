"""Split activations: torch's real function on the real view, which is one pass on every device.

Each has a gradient of its own because that of ``view_as_real`` copies a channels-last gradient to contiguous.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import precise
from complextorch_fast.runtime.modes import is_traced
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator, may_be_skipped
from complextorch_fast.runtime.paths import record
from complextorch_fast.runtime.views import complex_view, real_view

aten = torch.ops.aten
# Past this the tanh form of GELU has slope 0 or 1, and torch's formula for the slope can overflow.
GELU_SATURATES = 30.0
LARGEST_NATIVE_GELU = 2**12


def _split(
    name: str,
    function: Callable[..., Tensor],
    gradient: Callable[..., Tensor],
    formula: Callable[..., Tensor],
    from_output: bool = False,
) -> Operator:
    """``function(x, a, b, out)`` fills ``out``. ``gradient(grad, x, a, b)`` may get that in place of x."""

    def body(input: Complex, a: float, b: float) -> Complex:
        record(name, "torch", None, "torch's real function is already one pass")
        output = torch.empty_like(input)
        function(torch.view_as_real(input), a, b, torch.view_as_real(output))
        return output

    body.__name__ = name
    op = Operator(body)
    op.fake(lambda input, *_: torch.empty_like(input))
    op.formula(formula)

    def backward(grad: Complex, kept: Complex, a: float, b: float) -> Complex:
        return complex_view(gradient(real_view(grad), real_view(kept), a, b))

    def in_layout_of_kept(grad: Complex, kept: Complex, a: float, b: float) -> Complex:
        result, wanted = backward(grad, kept, a, b), torch.empty_like(kept, device="meta")
        return result if result.stride() == wanted.stride() else torch.empty_like(kept).copy_(result)

    in_layout_of_kept.__name__ = f"{name}_backward"
    # Inductor's own code for this is slower, and would save a mask as well.
    traced_backward = Operator(in_layout_of_kept)
    traced_backward.fake(lambda grad, kept, *_: torch.empty_like(kept))
    traced_backward.formula(gradient)

    @op.gradient(keep=(0 if from_output else "input",))
    def _(call: Call, grad: Tensor) -> Gradients:
        kept = call.outputs[0] if from_output else call.input
        run: Callable[..., Tensor] = traced_backward if is_traced() else backward
        return {"input": run(grad, kept, call.a, call.b)}

    return op


def _turned(parts: Tensor) -> Tensor:
    """torch hands a contiguous GELU to oneDNN, whose set-up takes longer than a small input does."""
    return parts.transpose(0, -1) if may_be_skipped() and parts.numel() <= LARGEST_NATIVE_GELU else parts


RELU = _split(
    "crelu",
    lambda x, a, b, out: torch.clamp_min(x, 0, out=out),
    lambda grad, y, a, b: aten.threshold_backward.default(grad, y, 0),
    lambda x, a, b: x.relu(),
    from_output=True,
)
TANH = _split(
    "split_tanh",
    lambda x, a, b, out: torch.tanh(x, out=out),
    lambda grad, y, a, b: aten.tanh_backward.default(grad, y),
    lambda x, a, b: x.tanh(),
    from_output=True,
)
SIGMOID = _split(
    "split_sigmoid",
    lambda x, a, b, out: torch.sigmoid(x, out=out),
    lambda grad, y, a, b: aten.sigmoid_backward.default(grad, y),
    lambda x, a, b: x.sigmoid(),
    from_output=True,
)
ABS = _split(
    "split_abs",
    lambda x, a, b, out: torch.abs(x, out=out),
    lambda grad, x, a, b: grad * x.sign(),
    lambda x, a, b: x.abs(),
)
ELU = _split(
    "split_elu",
    lambda x, alpha, rate, out: aten.elu.out(x, alpha, 1, rate, out=out),
    lambda grad, x, alpha, rate: aten.elu_backward.default(grad, alpha, 1, rate, False, x),
    lambda x, alpha, rate: torch.where(x > 0, x, alpha * torch.expm1(rate * x.masked_fill(x > 0, 0))),
)
GELU = _split(
    "split_gelu",
    lambda x, a, b, out: aten.gelu.out(_turned(x), out=_turned(out)),
    lambda grad, x, a, b: _turned(aten.gelu_backward.default(_turned(grad), _turned(x))),
    lambda x, a, b: aten.gelu.default(x),
)
TANH_GELU = _split(
    "split_tanh_gelu",
    lambda x, a, b, out: aten.gelu.out(x, approximate="tanh", out=out),
    lambda grad, x, a, b: aten.gelu_backward.default(
        grad, x.clamp(-GELU_SATURATES, GELU_SATURATES), approximate="tanh"
    ),
    lambda x, a, b: aten.gelu.default(precise(x), approximate="tanh").to(x.dtype),
)
