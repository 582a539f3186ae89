import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.gpu.check import __main__ as check
from tests.gpu.check import shard
from tests.gpu.check.jobs import ROOT, Job, run_together
from tests.gpu.check.parts import Parts


def python(source):
    return [sys.executable, "-c", source]


def test_small_mode_passes_and_reports(tmp_path):
    can_build = all(map(shutil.which, ("nvcc", "cmake", "ninja")))
    parts = [part for part in check.PARTS if can_build or part != "build"]
    # The limits are loose because another test may hold the emulator's build lock.
    options = ["--small", "--seconds=1500", "--only", *parts]
    command = [sys.executable, "-m", "tests.gpu.check", tmp_path, *options]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    report = (tmp_path / "report.md").read_text()
    assert "small mode" in report
    assert f"All {len(parts)} jobs passed." in report
    (results,) = tmp_path.glob("*.json")
    assert json.loads(results.read_text())["rows"]


def test_a_failing_part_does_not_stop_the_rest(tmp_path, monkeypatch):
    failing = Job("build", [python("print('FAILED a | b'); exit(3)"), python("print('went on')")])
    monkeypatch.setattr(Parts, "build", lambda *_: [failing])
    monkeypatch.setattr(Parts, "sanitizer", lambda *_: [Job("sanitizer", [[str(tmp_path / "absent")]])])
    monkeypatch.setattr(Parts, "benchmarks", lambda *_: [Job("benchmarks", [python("print('timed')")])])
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert check.main([str(tmp_path), "--only", "build", "sanitizer", "benchmarks"]) == 1
    report = (tmp_path / "report.md").read_text()
    for expected in (
        "exit status 3",
        r"FAILED a \| b",
        "could not start",
        "timed",
        "Failed: build, sanitizer.",
    ):
        assert expected in report
    assert "went on" not in (tmp_path / "build.log").read_text()


def test_a_job_that_hangs_is_ended(tmp_path):
    (outcome,) = run_together([Job("hangs", [python("import time; time.sleep(600)")])], 0.2, tmp_path)
    assert outcome.problem == "out of time"


def test_an_outer_pytests_options_do_not_reach_a_job(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "tests/gpu")
    job = Job("options", [python("import os; print(repr(os.environ['PYTEST_ADDOPTS']))")])
    (outcome,) = run_together([job], 600, tmp_path)
    assert outcome.log.read_text() == "''\n"


def test_an_earlier_report_is_kept(tmp_path, capsys):
    (tmp_path / "report.md").write_text("earlier")
    with pytest.raises(SystemExit):
        check.main([str(tmp_path), "--small"])
    assert "not an empty folder" in capsys.readouterr().err
    assert (tmp_path / "report.md").read_text() == "earlier"


def test_the_full_check_gives_each_shard_its_own_tests(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    parts = Parts(tmp_path, small=False)
    jobs = [job for part in check.PARTS for job in getattr(parts, part)(100)]
    assert len({job.name for job in jobs}) == len(jobs)
    shards = [job.commands[0][-1] for job in jobs if job.name.startswith("tests")]
    assert shards == [f"--shard={index}/12" for index in range(12)]


def test_shards_split_the_tests_without_loss():
    cases = [SimpleNamespace(params={"case": SimpleNamespace(name=name)}) for name in "aabbbcd"]
    items = [SimpleNamespace(nodeid=index, callspec=case) for index, case in enumerate(cases)]
    items += [SimpleNamespace(nodeid=index) for index in (7, 8)]

    def share(option):
        session = SimpleNamespace(items=list(items), config=SimpleNamespace(getoption=lambda _: option))
        shard.pytest_collection_finish(session)
        return [item.nodeid for item in session.items]

    assert [share("0/2"), share("1/2")] == [[0, 1, 5, 7], [2, 3, 4, 6, 8]]
