"""torch's own layers, where their weights are complex."""

from typing import Any

from torch import Tensor

from complextorch_fast import nn
from complextorch_fast.interop.parameters import FromParts
from complextorch_fast.interop.rule import Rule, are_complex
from complextorch_fast.nn import functional as F
from complextorch_fast.runtime.checks import COMPLEX_DTYPES


def _weight_is_not_complex(layer: Any) -> str | None:
    # Not ``layer.weight``: computing a parametrized one can change the layer, as spectral norm does.
    parametrized = layer._modules.get("parametrizations") or {}
    tensors = [*layer.parameters(), *layer.buffers()]
    in_parts = "weight" in parametrized and isinstance(parametrized["weight"][0], FromParts)
    if in_parts or any(each.dtype in COMPLEX_DTYPES for each in tensors):
        return None
    return "its weights are not complex64 or complex128"


def _bilinear(layer: Any, first: Tensor, second: Tensor) -> Tensor:
    return F.bilinear(first, second, layer.weight, layer.bias, conjugate=False)


def _conv(ours: Any, rank: int) -> Rule:
    def compute(layer: Any, *arguments: Any, **options: Any) -> Tensor:
        output = ours.forward(layer, *arguments, **options)
        return output if layer.padding_mode == "zeros" else output.contiguous()  # As torch's padding is.

    return Rule(ours, compute, state=_weight_is_not_complex, contiguous=rank == 1)


RULES = {
    "torch.nn.modules.linear.Linear": Rule(nn.Linear, state=_weight_is_not_complex),
    "torch.nn.modules.linear.Bilinear": Rule(
        nn.Bilinear, _bilinear, are_complex, inputs=2, state=_weight_is_not_complex
    ),
    **{
        f"torch.nn.modules.conv.{kind}{rank}d": _conv(getattr(nn, f"{kind}{rank}d"), rank)
        for kind in ("Conv", "ConvTranspose")
        for rank in (1, 2, 3)
    },
}
