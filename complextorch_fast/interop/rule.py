"""How one class of another library is computed by our ops, and when it may be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.interop.inspection import class_of, customisation, path_of
from complextorch_fast.runtime.checks import COMPLEX_DTYPES

Takes = Callable[..., bool]


def is_complex(layer: Any, *inputs: Tensor) -> bool:
    return inputs[0].dtype in COMPLEX_DTYPES


def is_single_precision(layer: Any, input: Tensor) -> bool:
    return input.dtype == torch.complex64


def has_rank(*ranks: int) -> Takes:
    return lambda layer, input: input.dtype in COMPLEX_DTYPES and input.dim() in ranks


def has_precision(input: Tensor, state: Tensor | None) -> bool:
    """Whether the input is complex, and as precise as the layer's state, if it has any."""
    if input.dtype == torch.complex64:
        return state is None or state.dtype in (torch.complex64, torch.float32)
    return input.dtype == torch.complex128 and (
        state is None or state.dtype in (torch.complex128, torch.float64)
    )


def matches_weight(layer: Any, input: Tensor) -> bool:
    return has_precision(input, layer.weight)


def are_complex(layer: Any, first: Tensor, second: Tensor) -> bool:
    """And alike but for the last axis."""
    return (
        first.dtype in COMPLEX_DTYPES
        and first.dtype == second.dtype
        and first.shape[:-1] == second.shape[:-1]
    )


def are_alike(layer: Any, input: Tensor, target: Tensor) -> bool:
    return are_complex(layer, input, target) and input.shape == target.shape


@dataclass(frozen=True)
class Rule:
    ours: type | None
    """Our layer for the same function. The swapped layer becomes an instance of it too."""
    compute: Callable[..., Any] | None = None
    """``compute(layer, *inputs)`` on the other library's attributes. By default, ``ours.forward``."""
    takes: Takes = is_complex
    """``takes(layer, *inputs)``. Any other call goes to the library's own code."""
    inputs: int = 1
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The children that ``compute`` reads and does not call, with the paths of the classes they may have."""
    settings: Callable[[Any], str | None] = lambda layer: None
    """Why the layer's settings make it another function, if they do. It is asked at each call."""
    state: Callable[[Any], str | None] = lambda layer: None
    """The same for its tensors. It is asked once."""
    contiguous: bool = False
    """The library's output is contiguous even if the input is not, so a ``.view()`` may rely on that."""
    fresh: bool = False
    """Ours returns its input or keeps its output, where the library's output may be overwritten."""
    inner: str | None = None
    """The layer only calls this child, which has a rule of its own."""

    def obstacle(self, layer: Any) -> str | None:
        for name, paths in self.parts.items():
            part = layer._modules.get(name)
            if part is None or path_of(class_of(part)) not in paths:
                return f"its {name} is of a kind that ours does not have"
            if (reason := customisation(part)) is not None:
                return f"its {name} {reason}"
        return self.settings(layer)

    def covers(self, layer: Any, arguments: tuple[Any, ...]) -> bool:
        """Whether ours computes this call exactly. A layer can change after it was swapped."""
        if torch.jit.is_tracing():  # It can record the library's code, and not our ops.
            return False
        inputs = arguments[: self.inputs]
        for each in inputs:  # Tiny layers feel the cost of a generator.
            if not isinstance(each, Tensor):
                return False
        return len(inputs) == self.inputs and self.obstacle(layer) is None and self.takes(layer, *inputs)

    def run(self, layer: Any, *arguments: Any, **options: Any) -> Any:
        compute = self.compute or self.ours.forward  # type: ignore[union-attr]
        output = compute(layer, *arguments, **options)
        if not isinstance(output, Tensor):
            return output
        if self.contiguous and not output.is_contiguous():
            return output.contiguous()
        return output.clone() if self.fresh and (output.requires_grad or output is arguments[0]) else output


def stock(module: str, *names: str) -> tuple[str, ...]:
    """The paths of some of ``torch.nn``'s classes."""
    return tuple(f"torch.nn.modules.{module}.{name}" for name in names)
