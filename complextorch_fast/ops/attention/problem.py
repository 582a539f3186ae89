"""One checked call of attention, as every path takes it."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

Softmax = Literal["split", "phase", "magnitude", "real"]


class Attention(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    """Each is (batch, heads, length, width)."""
    mask: Tensor | None
    """Four axes that broadcast to (batch, heads, queries, keys)."""
    codes: Tensor | None
    """What decides the dropped weights, if any are: see ``dropout``."""
    dropout_p: float
    causal: bool
    scale: float
    """Positive."""
    softmax: str

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """(batch, heads, queries, keys)."""
        batch, heads, queries, _ = self.query.shape
        return batch, heads, queries, self.key.shape[2]

    @property
    def is_polar(self) -> bool:
        return self.softmax in ("phase", "magnitude")

    @property
    def score_parts(self) -> int:
        """2 if the softmax reads the scores' imaginary parts too, else 1."""
        return 1 if self.softmax == "real" else 2

    @property
    def weight_parts(self) -> int:
        return 2 if self.softmax in ("split", "phase") else 1

    def in_double(self) -> "Attention":
        query, key, value = (each.to(torch.complex128) for each in self[:3])
        return self._replace(query=query, key=key, value=value)

    def new_output(self) -> Tensor:
        return empty_as(self.query, self.value.shape[3])


class InputGradients(NamedTuple):
    query: Tensor | None
    key: Tensor | None
    value: Tensor | None
    mask: Tensor | None

    @classmethod
    def empty(cls, problem: Attention, needs: list[bool]) -> "InputGradients":
        """The wanted ones, uninitialised but for the mask's, which is a sum and starts at 0."""
        query, key, value = (
            empty_as(each, each.shape[3]) if needed else None
            for each, needed in zip(problem[:3], needs, strict=False)
        )
        mask = problem.mask
        return cls(query, key, value, mask.new_zeros(mask.shape) if mask is not None and needs[3] else None)


def empty_as(tensor: Tensor, width: int) -> Tensor:
    """Heads that were cut from one projection stay side by side, so that joining them copies nothing."""
    order = (0, 2, 1, 3) if 0 < tensor.stride(1) < tensor.stride(2) else (0, 1, 2, 3)
    return torch.empty_permuted((*tensor.shape[:3], width), order, dtype=tensor.dtype, device=tensor.device)
