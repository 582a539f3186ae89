"""A training run in a folder: its checkpoint, its progress bar, and its reports on the test half."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from complextorch_fast.modulation import reports
from complextorch_fast.modulation.checkpoint import FILE_NAME, Checkpoint, load_checkpoint
from complextorch_fast.modulation.dataset import Dataset
from complextorch_fast.modulation.errors import DataError, UserError, needed
from complextorch_fast.modulation.evaluation import Metrics, score
from complextorch_fast.modulation.models import count_parameters, create_model, recipe_for
from complextorch_fast.modulation.ranks import ALONE, Ranks, default_device
from complextorch_fast.modulation.training import Trainer
from complextorch_fast.runtime.info import device_name

RUN_FILES = (FILE_NAME, *reports.FILES)
MOST_CLASSES = 1000


@dataclasses.dataclass(frozen=True)
class Settings:
    """What a user chooses. None is the model's own default."""

    model: str = "compact"
    seed: int = 0
    epochs: int | None = None
    batch_size: int | None = None
    rotate: bool = False
    amp: bool = False
    data: str | None = None
    """The file as the user named it, so that ``--resume`` can find it."""


@contextlib.contextmanager
def claimed(folder: Path, ranks: Ranks = ALONE) -> Iterator[None]:
    """Make the folder, and keep other runs out of it. A kill frees it too."""
    with contextlib.ExitStack() as stack:
        if ranks.leads:
            filelock = needed("filelock", "guarding a run's folder")
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
            except filelock.Timeout:
                raise UserError(f"another process is writing to {folder}") from None
        yield


def train(
    data: Dataset, settings: Settings, folder: Path, earlier: Checkpoint | None = None, ranks: Ranks = ALONE
) -> Metrics:
    """Train and test. It goes on from ``earlier``, or else takes the place of any run in ``folder``."""
    tqdm = needed("tqdm", "the progress bar").tqdm
    if not 2 <= len(data.classes) <= MOST_CLASSES:
        raise DataError(
            f"training takes 2 to {MOST_CLASSES} classes, but {data.source} has {len(data.classes)}"
        )
    split, device = data.split(settings.seed), default_device()
    recipe = recipe_for(settings.model).adapted(
        len(split.training) * data.samples, settings.epochs, settings.batch_size, settings.rotate
    )
    settings = dataclasses.replace(settings, epochs=recipe.epochs, batch_size=recipe.batch_size)
    if earlier is not None:
        _check_settings(earlier, settings, folder)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(settings.seed)
        model = create_model(settings.model, len(data.classes), data.samples).to(device)
    seen = data.fingerprints(torch.cat([split.training, split.validation]))
    trainer = Trainer(model, data, split, recipe, settings.seed, settings.amp, ranks)
    if earlier is not None:
        if earlier.classes != list(data.classes) or not torch.equal(earlier.seen, seen):
            raise UserError(f"the run in {folder} was trained on other frames, those of {earlier.source}")
        trainer.resume(earlier.progress, earlier.weights)

    about = (settings.model, list(data.classes), data.samples, data.source, data.synthetic, seen)
    if ranks.leads:
        reports.say(
            f"Training {settings.model} ({count_parameters(model):,} parameters, seed {settings.seed})"
            f" on {data.source}: {len(data.classes)} classes, {len(split.training):,} frames to train,"
            f" {len(split.validation):,} to validate, {len(split.test):,} to test; on {device_name(device)}"
        )
    with tqdm(
        total=trainer.steps, initial=trainer.step, unit="step", mininterval=1, disable=not ranks.leads
    ) as bar:
        for _ in trainer.stretches(lambda loss: bar.update()):
            if trainer.history:
                losses = {
                    name.split("_")[0]: f"{value:.3f}"
                    for name, value in trainer.history[-1].items()
                    if "loss" in name
                }
                bar.set_postfix({"epoch": len(trainer.history), **losses}, refresh=False)
            if ranks.leads:
                state = (trainer.best_weights, dataclasses.asdict(settings), trainer.progress())
                Checkpoint(*about, *state).save(folder / FILE_NAME)
                for name in reports.FILES:  # They describe weights that are now gone.
                    (folder / name).unlink(missing_ok=True)

    assert trainer.best_weights is not None
    model.load_state_dict(trainer.best_weights)
    metrics = {
        "model": settings.model,
        "parameters": count_parameters(model),
        "seed": settings.seed,
        "trained_on": data.source,
        **score(model, data.classes, data, split.test, ranks),
        "training_frames": len(split.training),
        "validation_frames": len(split.validation),
        "best_epoch": trainer.best_epoch,
        "history": trainer.history,
    }
    if ranks.leads:
        reports.write(metrics, folder)
    return metrics


def evaluate(checkpoint: Checkpoint, data: Dataset) -> Metrics:
    """Score the frames that the model never saw, of the classes whose names it knows."""
    model = checkpoint.classifier().to(default_device())
    is_known = torch.tensor([name in checkpoint.classes for name in data.classes])
    known = is_known[data.labels].nonzero()[:, 0]
    if len(known) == 0:
        raise DataError(
            f"{data.source} has none of the model's classes: it has {list(data.classes)},"
            f" and the model knows {checkpoint.classes}"
        )
    unseen = known[~torch.isin(data.fingerprints(known), checkpoint.seen)]
    if len(unseen) == 0:
        raise DataError(f"the model was trained or validated on every frame of {data.source}")
    return {
        "model": checkpoint.model,
        "trained_on": checkpoint.source,
        **score(model, checkpoint.classes, data, unseen),
        "left_out": {
            "seen_in_training": len(known) - len(unseen),
            "of_unknown_classes": len(data) - len(known),
            "unknown_classes": [name for name in data.classes if name not in checkpoint.classes],
        },
    }


def earlier_run(folder: Path, resume: bool, overwrite: bool, ranks: Ranks = ALONE) -> Checkpoint | None:
    """The checkpoint to go on from, if any. Raises if starting afresh would overwrite a run unasked."""
    earlier = None
    if ranks.leads and resume and (folder / FILE_NAME).exists():
        earlier = load_checkpoint(folder)
    elif (
        ranks.leads and not overwrite and (found := [name for name in RUN_FILES if (folder / name).exists()])
    ):
        choices = "--resume to go on, " if FILE_NAME in found else ""
        raise UserError(
            f"{folder / found[0]} exists; give {choices}--overwrite to replace it, or another --out"
        )
    return ranks.from_leader(earlier)


def _check_settings(earlier: Checkpoint, settings: Settings, folder: Path) -> None:
    for name, value in dataclasses.asdict(settings).items():
        before: Any = earlier.settings[name]
        # The file may have moved, and its frames are compared instead.
        if name != "data" and (value < before if name == "epochs" else value != before):
            option = f"--{name.replace('_', '-')}"
            raise UserError(f"the run in {folder} has {option} {before}, and cannot go on with {value}")
