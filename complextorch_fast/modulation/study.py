"""The paper's study: several models over several trials, with t-tests, timings and its figures 3 to 6."""

import dataclasses
import itertools
import math
import statistics
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from complextorch_fast.modulation import plots, reports, runs
from complextorch_fast.modulation.checkpoint import load_checkpoint
from complextorch_fast.modulation.dataset import Dataset
from complextorch_fast.modulation.errors import UserError, needed
from complextorch_fast.modulation.evaluation import Metrics, frames_per_batch, seconds_per_frame
from complextorch_fast.modulation.models import family_of
from complextorch_fast.modulation.ranks import ALONE, Ranks, default_device
from complextorch_fast.runtime.info import device_name

FILES = (
    "comparison.json",
    "figure3_accuracy_by_snr.png",
    "figure4_accuracy_by_model.png",
    "figure5_accuracy_by_size.png",
    "figure6_accuracy_by_time.png",
)
TIME_UNIT = "krzyston2020"
"""The paper gives times in units of this model's."""

Study = dict[str, Any]


def compare(
    data: Dataset,
    models: Sequence[str],
    trials: int,
    settings: runs.Settings,
    folder: Path,
    resume: bool = False,
    overwrite: bool = False,
    ranks: Ranks = ALONE,
) -> Study | None:
    """Each trial has its own seed and split, which all models share. Only the leader gets a result."""
    seeds = range(settings.seed, settings.seed + trials)
    folders = {(name, seed): folder / name / f"seed-{seed}" for seed in seeds for name in models}
    if ranks.leads and not (resume or overwrite):
        for path in (*(folder / name for name in FILES), *folders.values()):
            if path.exists():
                raise UserError(
                    f"{path} exists; give --resume to go on, --overwrite to replace it, or another --out"
                )
    results: dict[str, list[Metrics]] = {name: [] for name in models}
    for (name, seed), place in folders.items():
        with runs.claimed(place, ranks):
            earlier = runs.earlier_run(place, resume, overwrite, ranks)
            own = dataclasses.replace(settings, model=name, seed=seed)
            results[name].append(runs.train(data, own, place, earlier, ranks))
    if not ranks.leads:
        return None

    device = default_device()
    frames = data.frames[data.split(seeds[0]).test[: frames_per_batch(data.samples)]].to(device)
    trained = [load_checkpoint(folders[name, seeds[0]]).classifier().to(device) for name in models]
    study = {
        "data": data.source,
        "synthetic": data.synthetic,
        "seeds": list(seeds),
        "device": device_name(device) + (f", threads: {torch.get_num_threads()}" if frames.is_cpu else ""),
        "timed_batch": len(frames),
        **summarised(results, seconds_per_frame(trained, frames)),
    }
    _write(study, folder)
    return study


def summarised(results: Mapping[str, Sequence[Metrics]], seconds: Sequence[float]) -> Study:
    models: dict[str, Any] = {}
    for (name, trials), time in zip(results.items(), seconds, strict=True):
        by_snr = [trial["accuracy_by_snr"] for trial in trials]
        models[name] = {
            "parameters": trials[0]["parameters"],
            "seconds_per_frame": time,
            **{key: _spread([trial[key] for trial in trials]) for key in ("accuracy", "accuracy_from_0_db")},
            "accuracy_by_snr": {snr: _spread([each.get(snr) for each in by_snr]) for snr in by_snr[0]},
        }
    tests = [
        {"models": list(pair), **_t_test(*(models[name]["accuracy"]["trials"] for name in pair))}
        for pair in itertools.combinations(models, 2)
    ]
    return {"models": models, "t_tests": tests}


def summary(study: Study) -> list[str]:
    def cell(spread: plots.Spread) -> str:
        deviation = "" if spread["deviation"] is None else f" +- {100 * spread['deviation']:.1f}"
        return reports.percent(spread["mean"]) + deviation

    rows = [["Model", "Parameters", "All SNRs", "SNR >= 0 dB", "us/frame"]]
    for name, model in study["models"].items():
        accuracies = cell(model["accuracy"]), cell(model["accuracy_from_0_db"])
        rows.append(
            [name, f"{model['parameters']:,}", *accuracies, f"{1e6 * model['seconds_per_frame']:.1f}"]
        )
    lines = [f"{_title(study)}; timed on {study['device']}:", *reports.table(rows)]
    if tests := _main_tests(study):
        pairs = [
            [" against ".join(test["models"]), f"t = {test['t']:.2f}", f"p = {test['p']:.2g}"]
            for test in tests
        ]
        lines += ["Unpaired Student's t-tests of the accuracy over all SNRs:", *reports.table(pairs)]
    return lines


def _spread(values: Sequence[float | None]) -> dict[str, Any]:
    trials = [value for value in values if value is not None]
    return {
        "mean": statistics.mean(trials) if trials else None,
        "deviation": statistics.stdev(trials) if len(trials) > 1 else None,
        "trials": trials,
    }


def _t_test(first: Sequence[float], second: Sequence[float]) -> dict[str, float | None]:
    """None where it has no meaning: with one trial, or no spread at all."""
    needed("scipy", "the t-test")
    from scipy.stats import ttest_ind

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        t, p = map(float, ttest_ind(first, second))
    varies = len(set(first)) > 1 or len(set(second)) > 1
    return {"t": t, "p": p} if varies and math.isfinite(t) else {"t": None, "p": None}


def _main_tests(study: Study) -> list[dict[str, Any]]:
    """Those between variants of one network; all, if there are only a few."""
    tests = [test for test in study["t_tests"] if test["p"] is not None]
    return (
        tests
        if len(tests) <= 6
        else [test for test in tests if len(set(map(family_of, test["models"]))) == 1]
    )


def _title(study: Study) -> str:
    trials = len(study["seeds"])
    kind = f"mean and deviation of {trials} trials" if trials > 1 else "one trial"
    return f"Accuracy on unseen frames of {study['data']}, {kind}"


def _write(study: Study, folder: Path) -> None:
    numbers, by_snr, by_model, by_size, by_time = (folder / name for name in FILES)
    reports.write_json(study, numbers)
    title = _title(study)
    curves, accuracies, sizes, seconds = (
        {name: model[key] for name, model in study["models"].items()}
        for key in ("accuracy_by_snr", "accuracy", "parameters", "seconds_per_frame")
    )
    plots.accuracy_by_snr(curves, title, by_snr)
    plots.accuracy_by_model(accuracies, _main_tests(study), title, by_model)
    plots.accuracy_against(
        accuracies, [size / 1e6 for size in sizes.values()], "Parameters (millions)", title, by_size
    )
    unit = TIME_UNIT if TIME_UNIT in seconds else min(seconds, key=seconds.__getitem__)
    label = f"Inference time over that of {unit} ({1e6 * seconds[unit]:.3g} us a frame; {study['device']})"
    plots.accuracy_against(
        accuracies, [time / seconds[unit] for time in seconds.values()], label, title, by_time
    )
