"""A run as Markdown tables, padded so that they read well in a terminal too."""

import re
import statistics
from collections.abc import Sequence

from benchmarks.results import Measurement, Row, Run


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[_as_text(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def heading(run: Run) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    return (
        f"{run.machine}; {versions}. Copy {run.copy_bytes_per_second / 1e9:.0f} GB/s, "
        f"float32 matmul {run.matmul_operations_per_second / 1e9:.0f} GFLOP/s."
        + (f" {len(run.not_run)} cases were not run, for lack of time." if run.not_run else "")
    )


def speedups(rows: Sequence[Row]) -> dict[str, float]:
    return {row.label: row.speedup for row in rows if row.speedup is not None}


def summary(run: Run) -> str:
    """Each group against the fastest baseline of each of its rows."""
    lines = []
    for group, rows in run.groups().items():
        if ratios := speedups(rows):
            worst = min(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            libraries = [row.speedup_over_libraries for row in rows if row.speedup_over_libraries]
            over_libraries = times(statistics.geometric_mean(libraries) if libraries else None)
            lines.append([group, str(len(ratios)), over_libraries, times(mean), times(ratios[worst]), worst])
    return table(["Group", "Cases", "Over libraries", "Speed-up", "Worst", "Worst case"], lines)


def comparison(rows: Sequence[Row]) -> str:
    """One line a case: ours against its fastest baseline, forward plus backward."""
    lines = []
    for row in rows:
        name = row.fastest_baseline
        rival = [name, ms(row.baselines[name].step_seconds)] if name else ["none", ""]
        lines.append([row.label, ms(row.ours.step_seconds), *rival, times(row.speedup)])
    return table(["Case", "Ours, ms", "Fastest baseline", "Its ms", "Speed-up"], lines)


def details(rows: Sequence[Row]) -> str:
    """One line for every side of every case."""
    lines = []
    for row in rows:
        variants = {f"ours, {name}": found for name, found in row.variants.items()}
        for index, (name, found) in enumerate({"ours": row.ours, **variants, **row.baselines}.items()):
            lines.append(["" if index else row.label, name, *_figures(found, row)])
    header = ["Case", "Side", "Forward, ms", "Step, ms", "Step / ours", "Peak, MiB", "Error", "Floor / step"]
    return table(header, lines)


def left_out(rows: Sequence[Row]) -> str:
    """The sides that could not run, each with its first reason; empty if all ran."""
    reasons: dict[str, list[str]] = {}
    for row in rows:
        for name, reason in row.left_out.items():
            reasons.setdefault(name, []).append(reason)
    lines = [[name, str(len(each)), each[0]] for name, each in reasons.items()]
    return table(["Left out", "Cases", "First reason"], lines) if lines else ""


def overhead(run: Run) -> str:
    modes = next(iter(run.overhead_seconds.values()))
    lines = [
        [route, *(f"{seconds * 1e6:.1f}" for seconds in by_mode.values())]
        for route, by_mode in run.overhead_seconds.items()
    ]
    return table(["Call overhead, microseconds", *modes], lines)


def _figures(found: Measurement, row: Row) -> list[str]:
    return [
        ms(found.forward_seconds),
        ms(found.step_seconds),
        times(found.step_seconds / row.ours.step_seconds),
        f"{found.peak_bytes / 2**20:.1f}",
        f"{found.error:.0e}" if found.error else "0",
        f"{row.floor_seconds / found.step_seconds:.0%}" if row.floor_seconds else "",
    ]


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def _as_text(cell: str) -> str:
    return re.sub(r"[\\|*`<\[]|(?<![a-zA-Z0-9])_", r"\\\g<0>", " ".join(cell.split()))
