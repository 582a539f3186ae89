"""The figures of a run and of a comparison."""

import contextlib
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from complextorch_fast.modulation.checkpoint import atomically
from complextorch_fast.modulation.errors import needed
from complextorch_fast.modulation.text import printable, shortened

Spread = Mapping[str, Any]
"""A ``mean`` and a ``deviation``, which is None for one trial."""

MOST_NAMED_CLASSES = 40
LONGEST_NAME = 24


@contextlib.contextmanager
def _axes(title: str, path: Path, size: tuple[float, float] = (8, 5)) -> Iterator[Any]:
    matplotlib = needed("matplotlib", "plotting")
    from matplotlib.figure import Figure  # Unlike pyplot, it needs no display.

    plain = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}
    with matplotlib.rc_context(plain):
        figure = Figure(figsize=size, layout="constrained")
        figure.suptitle(textwrap.fill(printable(title), int(10 * size[0])))
        yield figure.subplots()
        with atomically(path) as file:
            figure.savefig(file, format="png", dpi=120)


def _percents(spreads: Sequence[Spread]) -> tuple[np.ndarray, np.ndarray]:
    means, deviations = 100 * np.array([[each["mean"], each["deviation"] or 0] for each in spreads]).T
    return means, deviations


def _style(index: int) -> dict[str, str]:
    return {"color": f"C{index % 10}", "marker": "osD"[index // 10 % 3]}


def accuracy_by_snr(curves: Mapping[str, Mapping[str, Spread]], title: str, path: Path) -> None:
    with _axes(title, path) as axes:
        for index, (name, curve) in enumerate(curves.items()):
            means, deviations = _percents(list(curve.values()))
            axes.errorbar(list(map(int, curve)), means, deviations, label=name, markersize=4, **_style(index))
        axes.set(xlabel="SNR (dB)", ylabel="Accuracy (%)", ylim=(0, 102))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right", fontsize="small", ncols=1 + len(curves) // 10)


def confusion_matrix(counts: Sequence[Sequence[int]], classes: Sequence[str], title: str, path: Path) -> None:
    shares = 100 * np.array(counts) / np.sum(counts, 1, keepdims=True).clip(1)
    side = 5 + 0.2 * min(len(classes), MOST_NAMED_CLASSES)
    with _axes(title, path, (side + 1, side)) as axes:
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        axes.figure.colorbar(image, label="Share of the true class, over all SNRs (%)")
        axes.set(xlabel="Predicted class", ylabel="True class")
        if len(classes) <= MOST_NAMED_CLASSES:
            names = [shortened(name, LONGEST_NAME) for name in classes]
            axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
            axes.set_yticks(range(len(names)), names)
            for row, column in np.argwhere(shares >= 0.5):
                color = "white" if shares[row, column] > 50 else "black"
                axes.text(
                    column, row, f"{shares[row, column]:.0f}", ha="center", va="center", color=color, size=8
                )


def accuracy_by_model(
    accuracies: Mapping[str, Spread], tests: Sequence[Mapping[str, Any]], title: str, path: Path
) -> None:
    """Bars, with a bracket and its p-value over each pair of ``tests``."""
    names = list(accuracies)
    means, deviations = _percents(list(accuracies.values()))
    with _axes(title, path, (max(8, 0.6 * len(names)), 5)) as axes:
        axes.bar(
            names, means, yerr=deviations, capsize=3, color=[_style(n)["color"] for n in range(len(names))]
        )
        heights = means + deviations
        for test in tests:
            left, right = sorted(names.index(name) for name in test["models"])
            top = heights[left : right + 1].max() + 3
            axes.plot([left, left, right, right], [top - 1, top, top, top - 1], color="black", linewidth=0.8)
            axes.text((left + right) / 2, top + 0.5, f"p = {test['p']:.2g}", ha="center", size=8)
            heights[left : right + 1] = top + 3
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set(ylabel="Accuracy over all SNRs (%)", ylim=(0, heights.max() + 3))


def accuracy_against(
    accuracies: Mapping[str, Spread], costs: Sequence[float], cost_name: str, title: str, path: Path
) -> None:
    with _axes(title, path) as axes:
        points = zip(accuracies, costs, *_percents(list(accuracies.values())), strict=True)
        for index, (name, cost, mean, deviation) in enumerate(points):
            axes.errorbar(cost, mean, deviation, label=name, linestyle="", capsize=3, **_style(index))
        axes.set(xlabel=cost_name, ylabel="Accuracy over all SNRs (%)", xlim=(0, 1.1 * max(costs)))
        axes.grid(alpha=0.3)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
