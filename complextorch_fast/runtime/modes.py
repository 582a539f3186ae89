"""What is watching the calls: a tracer, a ``torch.func`` transform, or the ONNX exporter."""

import torch
from torch.autograd import forward_ad


def is_traced() -> bool:
    """Whether a compiler, tracer or dispatch mode is watching the calls."""
    return torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() > 0 or torch._C._is_tracing()


def is_transformed() -> bool:
    """Whether a ``torch.func`` transform or forward-mode differentiation is active."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_onnx_export() -> bool:
    return is_traced() and torch.onnx.is_in_onnx_export()


def takes_formulas() -> bool:
    """Whether ops give way to their formulas, because what is watching cannot see into them."""
    return is_transformed() or is_onnx_export()


def surely(condition: bool) -> bool:
    """A condition on sizes, for a choice of speed only: False where it would tie a graph to their values."""
    if not is_traced():
        return condition
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(condition)
