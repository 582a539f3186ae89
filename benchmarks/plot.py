"""A run as one picture: each group's geometric mean as a bar, and each of its cases as a dot."""

import statistics
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.results import Run
from benchmarks.tables import speedups


def plot(run: Run, path: Path) -> None:
    groups = {name: list(found.values()) for name, rows in run.groups().items() if (found := speedups(rows))}
    figure = Figure(figsize=(8, 1.3 + 0.36 * len(groups)), layout="constrained")
    axes = figure.subplots()
    for position, ratios in enumerate(groups.values()):
        mean = statistics.geometric_mean(ratios)
        axes.barh(position, mean - 1, left=1, height=0.6, color="#9cc3e6")
        axes.plot(ratios, [position] * len(ratios), "o", markersize=3.5, color="#1f4e79")
        axes.text(1.01, position, f"{mean:.1f}x", va="center", transform=axes.get_yaxis_transform())
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(groups)), list(groups), parse_math=False)
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(
        "Speed-up over the fastest baseline, forward + backward\n(dots: cases; bars: geometric means)"
    )
    axes.set_title(run.machine, loc="left", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
