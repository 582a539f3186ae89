import dataclasses
import itertools

import pytest
import torch
from torch import nn

from benchmarks import tables, timing
from benchmarks.__main__ import MAIN_GROUPS, main
from benchmarks.case import Case, Floor, Work
from benchmarks.cases import CASES, steps
from benchmarks.machine import Ceilings
from benchmarks.measure import WrongResultError, measure
from benchmarks.memory import peak_bytes
from benchmarks.publish import END, START, publish
from benchmarks.results import Measurement, Row, Run
from benchmarks.sides import forced, peer, plain

CPU = torch.device("cpu")
TINY = Ceilings(CPU, tiny=True)


def formula(layer, z):
    return z @ layer.weight.T.to(z.dtype) + layer.bias


CASE = Case(
    name="Affine",
    group="affine",
    shape=(5, 4),
    ours=lambda: nn.Linear(4, 3, dtype=torch.complex64),
    reference=formula,
    baselines={"plain": plain(formula), "peer": peer("torch.nn.Linear", 4, 3, dtype=torch.complex64)},
    floor=Floor(Work(100, 1000), Work(200, 2000)),
)


def changed(**fields):
    return dataclasses.replace(CASE, **fields)


def row(label, ours, *baselines, variant=1e-9):
    def took(seconds):
        return Measurement(seconds / 3, seconds, 2**20, 1e-7)

    rivals = {f"rival {index}": took(seconds) for index, seconds in enumerate(baselines)}
    return Row(label, "group", took(ours), rivals, {"variant": took(variant)}, 0.5, {})


def test_every_case_has_a_label_of_its_own():
    assert len({(case.group, case.label) for case in CASES}) == len(CASES)


def test_the_short_tables_groups_exist():
    assert set(MAIN_GROUPS) <= {case.group for case in CASES}


@pytest.mark.parametrize(
    ("name", "shape"), [("Radio", (2, 1, 16)), ("U-Net", (2, 1, 8, 8)), ("Transformer", (1, 4, 128))]
)
def test_whole_steps_run_and_agree_with_complextorch(name, shape):
    case = next(each for each in steps.CASES if each.name.startswith(name))
    found = measure(dataclasses.replace(case, shape=shape), TINY, 0)
    assert found.baselines["complextorch"].error < 1e-2


def test_sides_share_parameters_and_gradient():
    found = measure(changed(variants={"forced": forced("torch")}), TINY, 0)
    sides = [found.ours, *found.baselines.values(), *found.variants.values()]
    assert len(sides) == 4
    assert all(0 < side.error < 1e-6 and side.peak_bytes > 0 for side in sides)


def test_a_side_that_cannot_run_is_left_out_with_its_reason():
    baselines = {"absent": peer("absent_library.Linear"), "unset": peer("torch.nn.PReLU", state=lambda _: {})}
    found = measure(changed(baselines=baselines), TINY, 0)
    assert "absent_library" in found.left_out["absent"]
    assert "no value for ['weight']" in found.left_out["unset"]
    assert found.speedup is None


@pytest.mark.parametrize(
    "wrong",
    [
        lambda layer, z: formula(layer, z) * 1.001,
        lambda layer, z: formula(layer, z) * torch.nan,
        lambda layer, z: formula(layer, 2 * z - z.detach()),
    ],
    ids=["value", "nan", "gradient"],
)
def test_a_wrong_result_of_ours_is_not_timed(wrong):
    with pytest.raises(WrongResultError):
        measure(changed(variants={"wrong": plain(wrong)}), TINY, 0)


def test_a_failing_case_fails_the_run_but_not_the_other_cases(tmp_path):
    broken = changed(name="Broken", group="broken", shape=(5, 9))
    assert main(["--quick", "--device=cpu", f"--output={tmp_path}"], [broken, CASE]) == 1
    run = Run.load(*tmp_path.glob("*.json"))
    assert (list(run.failures), [each.label for each in run.rows]) == (["Broken 5x9"], ["Affine 5x4"])
    assert len(run.overhead_seconds) == 4


def test_a_run_that_is_cut_short_says_so(tmp_path, capsys):
    assert main(["affine", "--quick", "--device=cpu", "--limit=0", f"--output={tmp_path}"], [CASE]) == 0
    assert "1 cases were not run" in capsys.readouterr().out


def test_filters(capsys):
    cases = [
        CASE,
        changed(name="Other", group="second"),
        changed(name="Card", group="second", only_on="cuda"),
    ]
    main(["SECOND", "--list", "--device=cpu"], cases)
    listed = capsys.readouterr().out
    assert [name in listed for name in ("Affine", "Other", "Card")] == [False, True, False]
    with pytest.raises(SystemExit):
        main(["nothing"], cases)


def test_peak_memory_counts_what_is_held_at_once():
    def call():
        torch.empty(3000, dtype=torch.uint8)
        return torch.empty(2000, dtype=torch.uint8), torch.empty(2000, dtype=torch.uint8)

    assert peak_bytes(call, CPU) == 4000


def test_sides_are_interleaved_within_the_budget(monkeypatch):
    clock, order = [0.0], []

    def lasting(seconds):
        def call():
            clock[0] += seconds
            order.append(seconds)

        return call

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    medians = timing.median_seconds({"fast": lasting(1e-4), "slow": lasting(0.1)}, 1, CPU)
    assert medians == pytest.approx({"fast": 1e-4, "slow": 0.1})
    assert clock[0] <= 1
    assert (0.1, 0.1) not in itertools.pairwise(order)


def test_the_summary_is_against_each_rows_fastest_baseline():
    run = Run("machine", {}, 1, 1, [row("first", 1, 9, 8), row("second", 2, 4, 50), row("alone", 1)])
    cells = [cell.strip() for cell in tables.summary(run).splitlines()[-1].split("|")[1:-1]]
    assert cells == ["group", "2", "", "4.00x", "2.00x", "second"]


def test_publishing_replaces_only_the_results(tmp_path):
    Run("Some Card", {"torch": "2"}, 1e9, 1e9, [row("|z| <b>", 1, 3)]).save(tmp_path / "runs" / "card.json")
    page = tmp_path / "performance.md"
    page.write_text(f"before\n{START}\nstale\n{END}\nafter\n")
    publish(tmp_path / "runs", tmp_path)
    text = page.read_text()
    assert text.startswith("before")
    assert text.endswith("after\n")
    assert "stale" not in text
    assert r"\|z\| \<b>" in text
    assert "rival 0" in (tmp_path / "results" / "card.md").read_text()
    assert (tmp_path / "results" / "card.png").read_bytes().startswith(b"\x89PNG")
