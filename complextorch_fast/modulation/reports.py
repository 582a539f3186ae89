"""Results as text, JSON and plots. Names come from users' files, so none may act as markup."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from complextorch_fast.modulation import plots
from complextorch_fast.modulation.checkpoint import atomically
from complextorch_fast.modulation.evaluation import Metrics
from complextorch_fast.modulation.text import printable

FILES = ("metrics.json", "accuracy_by_snr.png", "confusion_matrix.png")


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join(["", name.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for name, *rest in cells
    ]


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def summary(metrics: Metrics) -> list[str]:
    peak = max(metrics["accuracy_by_snr"].items(), key=lambda pair: pair[1])
    rows = [
        ["all SNRs", percent(metrics["accuracy"])],
        ["SNR >= 0 dB", percent(metrics["accuracy_from_0_db"])],
        [f"peak, at {peak[0]} dB", percent(peak[1])],
    ]
    return [f"Accuracy on {metrics['test_frames']:,} unseen frames of {metrics['data']}:", *table(rows)]


def write_json(content: dict[str, Any], path: Path) -> None:
    with atomically(path) as file:
        file.write(json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def write(metrics: Metrics, folder: Path) -> None:
    numbers, by_snr, confusion = (folder / name for name in FILES)
    write_json(metrics, numbers)
    title = f"{metrics['model']} on unseen frames of {metrics['data']}"
    if metrics["trained_on"] != metrics["data"]:
        title += f", trained on {metrics['trained_on']}"
    curve = {snr: {"mean": value, "deviation": None} for snr, value in metrics["accuracy_by_snr"].items()}
    plots.accuracy_by_snr({metrics["model"]: curve}, title, by_snr)
    plots.confusion_matrix(metrics["confusion"], metrics["classes"], title, confusion)
