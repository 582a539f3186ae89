"""The account of what was swapped in a model."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Entry(NamedTuple):
    name: str
    """As in ``named_modules()``."""
    layer: str
    """The library and the class."""
    outcome: Literal["swapped", "left"]
    note: str
    """Why it was left, or what it is fused with."""


@dataclass(frozen=True)
class Report:
    """An entry for each layer that was not ours from the start. Print it for a table."""

    entries: tuple[Entry, ...]

    @property
    def swapped(self) -> list[str]:
        return [entry.name for entry in self.entries if entry.outcome == "swapped"]

    @property
    def left(self) -> dict[str, str]:
        """The reason for each layer's name."""
        return {entry.name: entry.note for entry in self.entries if entry.outcome == "left"}

    def __str__(self) -> str:
        rows = [(entry.name or "(model)", *entry[1:]) for entry in self.entries]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        counts = Counter(entry.outcome for entry in self.entries)
        return "\n".join([*lines, f"{counts['swapped']} swapped, {counts['left']} left"])

    __repr__ = __str__
