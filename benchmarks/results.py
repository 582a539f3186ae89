"""What a run found, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

LIBRARIES = ("torch", "complextorch", "torchcvnn", "complexPyTorch")


@dataclass
class Measurement:
    """One side of one case. A step is a forward and a backward pass."""

    forward_seconds: float
    step_seconds: float
    peak_bytes: int
    error: float
    """The worst relative 2-norm error against complex128, over the output and the inputs' gradients."""


@dataclass
class Row:
    label: str
    group: str
    ours: Measurement
    baselines: dict[str, Measurement]
    variants: dict[str, Measurement]
    floor_seconds: float
    left_out: dict[str, str]
    """The sides that could not run, with the reason."""

    @property
    def fastest_baseline(self) -> str | None:
        return min(self.baselines, key=lambda name: self.baselines[name].step_seconds, default=None)

    @property
    def speedup(self) -> float | None:
        if self.fastest_baseline is None:
            return None
        return self.baselines[self.fastest_baseline].step_seconds / self.ours.step_seconds

    @property
    def speedup_over_libraries(self) -> float | None:
        """Against what users can install, which leaves out the formulas written for the benchmark."""
        times = [found.step_seconds for name, found in self.baselines.items() if name in LIBRARIES]
        return min(times) / self.ours.step_seconds if times else None


@dataclass
class Run:
    machine: str
    versions: dict[str, str]
    copy_bytes_per_second: float
    matmul_operations_per_second: float
    rows: list[Row] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    not_run: list[str] = field(default_factory=list)
    overhead_seconds: dict[str, dict[str, float]] = field(default_factory=dict)

    def groups(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row.group, []).append(row)
        return groups

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Run":
        fields = json.loads(path.read_text())
        for row in fields["rows"]:
            row["ours"] = Measurement(**row["ours"])
            for kind in ("baselines", "variants"):
                row[kind] = {name: Measurement(**values) for name, values in row[kind].items()}
        return cls(**{**fields, "rows": [Row(**row) for row in fields["rows"]]})
