"""The check's report.md: how each job ended, the tests that failed, and the benchmarks' summary."""

from benchmarks import tables
from benchmarks.results import Run

MOST_FAILURES_LISTED = 30


def report(outcomes, folder, small):
    failed = [outcome.name for outcome in outcomes if outcome.problem]
    logs = {
        outcome.name: outcome.log.read_text(errors="replace").strip().splitlines() for outcome in outcomes
    }
    parts = [
        "# GPU check, small mode: run on the CPU, and no figure means anything" if small else "# GPU check"
    ]
    if logs.get("info"):
        parts.append("\n".join(f"    {line}".rstrip() for line in logs["info"]))
    parts += [_benchmarks(Run.load(path)) for path in folder.glob("*.json")]
    failures = [line for log in logs.values() for line in log if line.startswith(("FAILED ", "ERROR "))]
    if failures:
        shown = [[line[:200]] for line in failures[:MOST_FAILURES_LISTED]]
        parts.append(tables.table([f"Failures ({len(shown)} of {len(failures)})"], shown))
    rows = [
        [each.name, each.problem or "passed", f"{each.seconds:.0f}", "".join(logs[each.name][-1:])[:100]]
        for each in outcomes
    ]
    parts.append(tables.table(["Job", "Result", "Seconds", "Last line of its log"], rows))
    parts.append(f"Failed: {', '.join(failed)}." if failed else f"All {len(outcomes)} jobs passed.")
    return "\n\n".join(parts) + "\n"


def _benchmarks(run):
    return f"{tables.heading(run)} {len(run.rows)} cases were timed.\n\n{tables.summary(run)}"
