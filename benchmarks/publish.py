"""Turning stored runs into pages: ``python -m benchmarks.publish [RUN.json ...]``."""

import argparse
from pathlib import Path

from benchmarks import tables
from benchmarks.plot import plot
from benchmarks.results import Run

ROOT = Path(__file__).parent.parent
START, END = "<!-- results -->", "<!-- end of results -->"


def write_page(run: Run, page: Path) -> None:
    """Write all of a run's figures to ``page``, and its plot beside it."""
    page.parent.mkdir(parents=True, exist_ok=True)
    picture = page.with_suffix(".png")
    plot(run, picture)
    parts = [f"# {run.machine}", tables.heading(run), f"![Speed-ups]({picture.name})", tables.summary(run)]
    for group, rows in run.groups().items():
        parts += [f"## {group}", tables.details(rows), tables.left_out(rows)]
    if run.failures:
        parts += ["## Failures", tables.table(["Case", "Cause"], list(run.failures.items()))]
    if run.overhead_seconds:
        parts += ["## Call overhead", tables.overhead(run)]
    page.write_text("\n\n".join(filter(None, parts)) + "\n")


def publish(results: Path, docs: Path) -> None:
    """Give each stored run a page, and put its summary between the markers in performance.md."""
    parts = []
    for path in sorted(results.glob("*.json")):
        run = Run.load(path)
        write_page(run, docs / "results" / f"{path.stem}.md")
        parts += [
            f"### {run.machine}",
            f"{tables.heading(run)} [Every case and baseline](results/{path.stem}.md).",
            f"![Speed-ups](results/{path.stem}.png)",
            tables.summary(run),
            tables.overhead(run) if run.overhead_seconds else "",
        ]
    page = docs / "performance.md"
    before, rest = page.read_text().split(START)
    _, after = rest.split(END)
    page.write_text("\n\n".join(filter(None, [before + START, *parts, END + after])))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.publish",
        description="Rebuild the docs' tables and plots from stored runs.",
    )
    parser.add_argument("runs", nargs="*", type=Path, help="JSON files to store in benchmarks/results first")
    results = ROOT / "benchmarks" / "results"
    for path in parser.parse_args().runs:
        Run.load(path).save(results / path.name)
    publish(results, ROOT / "docs")


if __name__ == "__main__":
    main()
