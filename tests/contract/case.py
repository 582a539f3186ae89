from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from tests.rigs.routes import Route, routes


@dataclass(frozen=True)
class Real:
    """The shape of a real argument; a bare tuple is that of a complex one."""

    shape: tuple[int, ...]


@dataclass(frozen=True)
class Case:
    """One call of one op. ``function`` and ``oracle`` take the tensors that ``shapes`` describes."""

    name: str
    function: Callable
    oracle: Callable
    shapes: Sequence[tuple[int, ...] | Real]
    routes: Sequence[Route] = field(default_factory=routes)
    has_channels: bool = True
    """The first argument is (N, C, *spatial), and the output keeps its layout."""
    thorough: bool = False
    """Also run on awkward tensors and through opcheck. The first axis must then be a batch."""

    def inputs(self, device, precision=torch.float32):
        return [
            torch.randn(shape.shape, dtype=precision).to(device)
            if isinstance(shape, Real)
            else torch.randn(shape, dtype=precision.to_complex()).to(device)
            for shape in self.shapes
        ]
