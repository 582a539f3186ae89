"""``python -m complextorch_fast train``."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from complextorch_fast.modulation.dataset import DataError, Dataset
from complextorch_fast.modulation.generator import generate
from complextorch_fast.modulation.model import Classifier
from complextorch_fast.modulation.radioml import load_radioml
from complextorch_fast.modulation.training import Recipe, predict, train
from complextorch_fast.runtime.info import device_name

FEWEST_FRAMES = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, metavar="FILE", help="a RadioML pickle (default: synthetic frames)"
    )
    parser.add_argument("--epochs", type=_at_least(1), default=Recipe.epochs, help="default: %(default)s")
    parser.add_argument("--seed", type=_at_least(0), default=Recipe.seed, help="default: %(default)s")


def run(arguments: argparse.Namespace) -> None:
    try:
        from tqdm import tqdm
    except ModuleNotFoundError:
        raise SystemExit("error: train needs tqdm for its progress bar: pip install tqdm") from None

    recipe = Recipe(epochs=arguments.epochs, seed=arguments.seed)
    seen, unseen = _data(arguments.data, recipe.seed).halves(recipe.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    source = "synthetic frames" if seen.synthetic else f"frames of {arguments.data.name}"
    print(
        f"Training on {len(seen):,} {source}, {len(seen.classes)} classes, on {device_name(device)}",
        flush=True,
    )

    torch.manual_seed(recipe.seed)
    model = Classifier(len(seen.classes)).to(device)
    started = time.monotonic()
    batches = recipe.batches(seen)
    losses = []
    with tqdm(train(model, seen, recipe), total=recipe.steps(seen), unit="step", mininterval=0.5) as bar:
        for step, loss in enumerate(bar, 1):
            losses.append(loss)
            if step % batches == 0:  # Reading a loss waits for the GPU, so read them once an epoch.
                bar.set_postfix(
                    epoch=step // batches, loss=f"{torch.stack(losses).mean():.3f}", refresh=False
                )
                losses.clear()
    print(f"Trained in {time.monotonic() - started:.0f} s. Accuracy on {len(unseen):,} unseen {source}:")
    print(_accuracies(predict(model, unseen.frames) == unseen.labels, unseen.snr))


def _data(path: Path | None, seed: int) -> Dataset:
    try:
        data = generate(seed=seed) if path is None else load_radioml(path)
    except DataError as error:
        raise SystemExit(f"error: {error}") from None
    if len(data) < FEWEST_FRAMES:
        raise SystemExit(
            f"error: training and testing need {FEWEST_FRAMES} frames, but {path} has {len(data)}"
        )
    return data


def _accuracies(correct: Tensor, snr: Tensor) -> str:
    bands = {"all SNRs": correct, "SNR >= 0 dB": correct[snr >= 0], "SNR >= 10 dB": correct[snr >= 10]}
    return "\n".join(f"  {name:13} {hits.float().mean():.1%}" for name, hits in bands.items() if len(hits))


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) < 2**63:
            raise argparse.ArgumentTypeError(f"must be at least {least} and below 2^63, but got {text}")
        return int(text)

    return integer
