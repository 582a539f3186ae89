from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tests.rigs.routes import Route, routes


@dataclass(frozen=True)
class RuleCase:
    """One layer, and where the rules that all layers share make an exception for it."""

    name: str
    build: Callable
    """Makes the module. Each call of it is seeded alike, so a random layer repeats itself."""
    shapes: Sequence[tuple[int, ...]]
    """Its complex inputs, each with the batch first."""
    at_zero: Literal["smooth", "jump", "kink"] = "smooth"
    """At 0, a smooth layer has the limit of its gradient, one that jumps has 0, and a kink any finite one."""
    largest: float = 1e30
    """The largest modulus that it must take."""
    per_sample: bool = True
    """In eval mode, each sample's output depends on that sample alone. False for a reduction."""
    unbatched: bool = True
    """It takes one sample without the batch axis."""
    wrong_shapes: Sequence[tuple[int, ...]] | None = None
    """Inputs that it must refuse."""
    takes_real: bool = False
    """It promotes real input, where other layers refuse it."""
    routes: Sequence[Route] = field(default_factory=routes)
