"""What a benchmark case says: our layer, its rivals, its input, and the least work it takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

from benchmarks.precision import Precision

Shape = tuple[int, ...]
Formula = Callable[..., Tensor]
"""``formula(layer, *inputs)``: plain torch on our layer's parameters. It never calls the layer."""
Side = Callable[[Any], nn.Module]
"""Builds a rival from a copy of our layer, so that both have the same parameters. See ``sides``."""


class Work(NamedTuple):
    """The least that one pass must do. A complex multiply-add is 8 operations, whatever the algorithm."""

    bytes: float
    operations: float = 0


class Floor(NamedTuple):
    forward: Work
    backward: Work


def streaming(shape: Shape, forward: float, backward: float) -> Floor:
    """The floor of an op that is bound by memory, from the bytes that it moves per input element."""
    return Floor(Work(forward * math.prod(shape)), Work(backward * math.prod(shape)))


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    """The layer and its arguments. The shape, layout and precision are added to it in reports."""
    group: str
    """Cases that share a target. Each group gets a geometric mean."""
    shape: Shape
    ours: Callable[[], Callable[..., Tensor]]
    """Builds our module, or returns our functional."""
    reference: Formula
    """Judges every side in complex128. On a GPU, ``torch.compile`` of it is a baseline too."""
    baselines: Mapping[str, Side]
    floor: Floor
    variants: Mapping[str, Side] = field(default_factory=dict)
    """Other ways to run ours, timed but no baseline."""
    more_inputs: Sequence[Shape] = ()
    channels_last: bool = False
    precision: Precision = "full"
    training: bool = True
    optimizes: bool = False
    """Whether a step ends with Adam's update."""
    heavy: bool = False
    """It runs last, never under ``--short`` or ``--quick``, and has no compiled baseline."""
    deep: bool = False
    """Only its output must be right: on every side, rounding crosses too many kinks to judge the gradient."""
    only_on: Literal["cpu", "cuda"] | None = None

    @property
    def label(self) -> str:
        shapes = " ".join("x".join(map(str, shape)) for shape in (self.shape, *self.more_inputs))
        notes = (
            "channels-last" if self.channels_last else "",
            "" if self.precision == "full" else self.precision,
            "" if self.training else "eval",
        )
        return " ".join(filter(None, (self.name, shapes, *notes)))

    def runs_on(self, device_type: str) -> bool:
        return self.only_on in (None, device_type) and (self.precision != "tf32" or device_type == "cuda")
