"""The commands ``train``, ``evaluate``, ``classify`` and ``compare``: their options, and what they print."""

import contextlib
import dataclasses
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from complextorch_fast.modulation import classification, reports, runs, study
from complextorch_fast.modulation.checkpoint import atomically, load_checkpoint
from complextorch_fast.modulation.dataset import Dataset
from complextorch_fast.modulation.errors import UserError, needed
from complextorch_fast.modulation.generator import generate
from complextorch_fast.modulation.models import MODELS, PAPER_MODELS
from complextorch_fast.modulation.radioml import load_radioml
from complextorch_fast.modulation.ranks import default_device, joined
from complextorch_fast.modulation.recordings import open_recording

DATA_HELP = "a RadioML pickle, an archive of one, or an HDF5 file"
CHECKPOINT_HELP = "a run's folder, or its checkpoint.pt"


def train_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", choices=MODELS, metavar="NAME", help=f"one of {', '.join(MODELS)} (default: compact)"
    )
    _training_options(parser)


def train(arguments: Namespace) -> None:
    """Train a modulation classifier on half of the frames, and test it on the rest."""
    _need("train", "tqdm", "matplotlib")
    with joined() as ranks, runs.claimed(arguments.out, ranks):
        earlier = runs.earlier_run(arguments.out, arguments.resume, arguments.overwrite, ranks)
        settings = _settings(arguments, earlier.settings if earlier else {})
        metrics = runs.train(_data(settings.data), settings, arguments.out, earlier, ranks)
        if ranks.leads:
            reports.say(
                f"Kept epoch {metrics['best_epoch']} of {len(metrics['history'])}, by validation loss.",
                *reports.summary(metrics),
                f"Written to {arguments.out}",
            )


def compare_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        choices=MODELS,
        default=PAPER_MODELS,
        metavar="NAME",
        help="default: the paper's 14",
    )
    add(
        "--trials",
        type=_integer(1, 1000),
        default=5,
        metavar="N",
        help="each takes the next seed (default: 5)",
    )
    _training_options(parser)


def compare(arguments: Namespace) -> None:
    """Train several models over several trials, and report means, t-tests, timings and figures."""
    _need("compare", "tqdm", "matplotlib", "scipy")
    settings, models = _settings(arguments, {}), list(dict.fromkeys(arguments.models))
    with joined() as ranks, runs.claimed(arguments.out, ranks):
        data, reuse = _data(settings.data), (arguments.resume, arguments.overwrite)
        if result := study.compare(data, models, arguments.trials, settings, arguments.out, *reuse, ranks):
            reports.say(*study.summary(result), f"Written to {arguments.out}")


def evaluate_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=Path, help=CHECKPOINT_HELP)
    add("--data", metavar="FILE", help=f"{DATA_HELP} (default: synthetic frames)")
    add("--out", type=Path, metavar="DIR", help="write metrics.json and the plots here")
    add("--overwrite", action="store_true", help="replace an earlier evaluation in --out")


def evaluate(arguments: Namespace) -> None:
    """Score a checkpoint on the frames of a file that it was not trained on."""
    checkpoint, folder = load_checkpoint(arguments.checkpoint), arguments.out
    if folder:
        _need("--out", "matplotlib")
        if (folder / runs.FILE_NAME).exists():
            raise UserError(f"{folder} holds a training run; give another --out")
        runs.earlier_run(folder, False, arguments.overwrite)
    data = _data(arguments.data)
    metrics = runs.evaluate(checkpoint, data)
    reports.say(f"{checkpoint.model}, trained on {checkpoint.source}")
    left_out = metrics["left_out"]
    if count := left_out["seen_in_training"]:
        reports.say(f"Left out {count:,} frames that it was trained or validated on.")
    if count := left_out["of_unknown_classes"]:
        names = ", ".join(left_out["unknown_classes"])
        reports.say(f"Left out {count:,} frames of classes that it does not know: {names}.")
    reports.say(*reports.summary(metrics))
    if folder:
        with runs.claimed(folder):
            reports.write(metrics, folder)
        reports.say(f"Written to {folder}")


def classify_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=Path, help=CHECKPOINT_HELP)
    add("recording", type=Path, help="a SigMF recording or archive, or a file of raw complex64 samples")
    add("--channel", type=_integer(0), default=0, metavar="N", help="of a SigMF recording (default: 0)")
    add("--squelch", type=decibels, default=-math.inf, metavar="DB", help="weaker frames count as silent")
    add("--out", type=Path, metavar="FILE", help="write each frame's class here, as a line of JSON")
    add("--overwrite", action="store_true", help="replace --out")


def classify(arguments: Namespace) -> None:
    """Name the modulation of each frame of a recording."""
    checkpoint, out = load_checkpoint(arguments.checkpoint), arguments.out
    model, samples = checkpoint.classifier().to(default_device()), checkpoint.samples
    if out and out.exists() and not (arguments.overwrite and out.is_file()):
        raise UserError(f"{out} exists; give --overwrite to replace a file, or another --out")
    with (
        open_recording(arguments.recording, arguments.channel) as recording,
        atomically(out) if out else contextlib.nullcontext() as file,
    ):
        verdicts = classification.classify(model, recording, samples, arguments.squelch)
        if file:
            verdicts = classification.logged(verdicts, checkpoint, recording.sample_rate, file)
        table = classification.tally(verdicts, checkpoint.classes)
    frames, spare = divmod(recording.length, samples)
    rest = f", and {spare} samples left over" if spare else ""
    reports.say(
        f"{arguments.recording.name}: {frames:,} frames of {samples} samples{rest}",
        f"{checkpoint.model}, trained on {checkpoint.source}, knows only {len(checkpoint.classes)} classes:",
        *table,
    )
    if out:
        reports.say(f"Written to {out}")


COMMANDS = (
    (train, train_options),
    (evaluate, evaluate_options),
    (classify, classify_options),
    (compare, compare_options),
)


def _training_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", metavar="FILE", help=f"{DATA_HELP} (default: synthetic frames)")
    add(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for checkpoints, metrics and plots"
    )
    add("--epochs", type=_integer(1), metavar="N", help="the most to train for (default: the model's)")
    add("--seed", type=_integer(0), metavar="S", help="for the split and the training (default: 0)")
    add("--batch-size", type=_integer(2), metavar="N", help="over all processes (default: the model's)")
    add("--rotate", action="store_true", default=None, help="turn every training frame by a random phase")
    add("--amp", action="store_true", default=None, help="train under bfloat16 autocast")
    reuse = parser.add_mutually_exclusive_group().add_argument
    reuse("--resume", action="store_true", help="go on from what --out holds, if anything")
    reuse("--overwrite", action="store_true", help="replace what --out holds")


def _settings(arguments: Namespace, earlier: dict[str, Any]) -> runs.Settings:
    given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(runs.Settings)}
    return runs.Settings(**earlier | {name: value for name, value in given.items() if value is not None})


def _data(path: str | None) -> Dataset:
    return generate() if path is None else load_radioml(path)


def _need(purpose: str, *packages: str) -> None:
    """Before any work is done."""
    for package in packages:
        needed(package, purpose)


def _integer(least: int, most: int = 2**62) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise ArgumentTypeError(f"must be from {least} to {most}, but got {text}")
        return int(text)

    return integer


def decibels(text: str) -> float:
    if math.isnan(float(text)):
        raise ValueError(text)
    return float(text)
