import json
import math

import pytest
import torch

from complextorch_fast.modulation import Trainer, evaluation, study
from tests.modulation.helpers import run

pytest.importorskip("scipy")


def summarised(**accuracies):
    def trial(value):
        return {
            "parameters": 1,
            "accuracy": value,
            "accuracy_from_0_db": None,
            "accuracy_by_snr": {"-2": value},
        }

    return study.summarised(
        {name: list(map(trial, values)) for name, values in accuracies.items()}, [1] * len(accuracies)
    )


def test_means_deviations_and_students_t():
    found = summarised(a=[0.5, 0.7], b=[0.2, 0.4])
    assert found["models"]["a"]["accuracy"]["mean"] == pytest.approx(0.6)
    assert found["models"]["b"]["accuracy_by_snr"]["-2"]["deviation"] == pytest.approx(math.sqrt(0.02))
    t = 0.3 / math.sqrt(0.02)
    # With two degrees of freedom, Student's distribution has a closed form.
    assert found["t_tests"] == [
        {"models": ["a", "b"], "t": pytest.approx(t), "p": pytest.approx(1 - t / math.sqrt(2 + t * t))}
    ]


@pytest.mark.parametrize("trials", [1, 3])
def test_no_spread_gives_no_p_value(trials):
    assert summarised(a=[0.1] * trials, b=[0.2] * trials)["t_tests"][0]["p"] is None


def test_the_clock_is_read_only_when_the_device_is_idle(monkeypatch):
    events = []
    model = torch.nn.Identity()
    model.register_forward_hook(lambda *_: events.append("launch"))
    monkeypatch.setattr(torch.cpu, "synchronize", lambda _: events.append("wait"))
    monkeypatch.setattr(evaluation.time, "perf_counter", lambda: events.append("clock") or len(events))
    assert evaluation.seconds_per_frame([model], torch.zeros(6, 1)) == [3 / 6]
    assert events[:6] == ["launch", "wait", "clock", "launch", "wait", "clock"]


def test_compare_runs_each_trial_once_and_draws_four_figures(
    monkeypatch, figures, capsys, tmp_path, data_file
):
    command = (
        "compare",
        "--data",
        data_file,
        "--models",
        "compact",
        "compact_iq",
        "--trials",
        2,
        "--seed",
        4,
    )
    command += ("--epochs", 1, "--out", tmp_path)
    run(*command)
    result = json.loads((tmp_path / "comparison.json").read_text())
    for name, model in result["models"].items():
        trials = [
            json.loads((tmp_path / name / f"seed-{seed}" / "metrics.json").read_text()) for seed in (4, 5)
        ]
        assert model["accuracy"]["trials"] == [trial["accuracy"] for trial in trials]
        assert model["seconds_per_frame"] > 0
    assert "mean and deviation of 2 trials" in capsys.readouterr().out
    assert len(list(tmp_path.glob("figure[3-6]_*.png"))) == 4
    bars = [bar.get_height() for bar in figures[-3].axes[0].patches]
    assert bars == pytest.approx([100 * model["accuracy"]["mean"] for model in result["models"].values()])

    with pytest.raises(SystemExit, match="--resume"):
        run(*command)
    monkeypatch.delattr(Trainer, "_take_step")
    run(*command, "--resume")
    assert json.loads((tmp_path / "comparison.json").read_text())["t_tests"] == result["t_tests"]
