"""Running a classifier on frames, and scoring it."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from complextorch_fast.modulation.dataset import Dataset, Frames
from complextorch_fast.modulation.ranks import ALONE, Ranks

SAMPLES_PER_BATCH = 2**15
TIMED_ROUNDS = 5

Metrics = dict[str, Any]


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


def frames_per_batch(samples: int) -> int:
    return max(1, SAMPLES_PER_BATCH // samples)


@torch.no_grad()
def predict(model: nn.Module, frames: Frames, rows: Tensor | None = None) -> Tensor:
    """Log-probabilities (frames, classes) of all ``frames`` or of some ``rows``, on the CPU, in eval mode."""
    rows = torch.arange(frames.shape[0]) if rows is None else rows
    model.eval()
    device, step, output = device_of(model), frames_per_batch(frames.shape[1]), None
    for start in range(0, max(len(rows), 1), step):
        logits = model(frames[rows[start : start + step]].to(device))
        if output is None:
            output = torch.empty(len(rows), logits.shape[1])
        output[start : start + step] = logits.log_softmax(1)
    assert output is not None
    return output


def judge(
    model: nn.Module, frames: Frames, rows: Tensor, labels: Tensor, ranks: Ranks = ALONE
) -> tuple[Tensor, float]:
    """Each row's likeliest class, and the mean cross-entropy. ``labels`` holds one for each row."""
    own = ranks.share(torch.arange(len(rows)))
    scores = predict(model, frames, rows[own])
    found = torch.zeros(2, len(rows))
    found[0, own], found[1, own] = scores.argmax(1).float(), -scores[torch.arange(len(own)), labels[own]]
    found = ranks.total(found.to(device_of(model))).cpu()
    return found[0].long(), found[1].mean().item()


def score(
    model: nn.Module, classes: Sequence[str], data: Dataset, rows: Tensor, ranks: Ranks = ALONE
) -> Metrics:
    """Accuracies on ``rows``, as fractions. Their classes are found by name among the model's ``classes``."""
    numbers = {name: number for number, name in enumerate(classes)}
    labels = torch.tensor([numbers.get(name, len(classes)) for name in data.classes])[data.labels[rows]]
    predicted, _ = judge(model, data.frames, rows, labels, ranks)
    correct, snr = (predicted == labels).double(), data.snr[rows]
    confusion = torch.bincount(labels * len(classes) + predicted, minlength=len(classes) ** 2)
    return {
        "data": data.source,
        "synthetic": data.synthetic,
        "test_frames": len(rows),
        "accuracy": correct.mean().item(),
        "accuracy_from_0_db": correct[snr >= 0].mean().item() if (snr >= 0).any() else None,
        "accuracy_by_snr": {str(each): correct[snr == each].mean().item() for each in snr.unique().tolist()},
        "classes": list(classes),
        "confusion": confusion.view(len(classes), -1).tolist(),
    }


@torch.no_grad()
def seconds_per_frame(models: Sequence[nn.Module], frames: Tensor) -> list[float]:
    """Each model's median time in eval mode, on frames already on its device. The models take turns."""
    synchronize = torch.get_device_module(frames.device).synchronize

    def timed(model: nn.Module) -> float:
        model.eval()(frames)  # So that none pays for tuning, or for the heap that its rival left.
        synchronize(frames.device)
        start = time.perf_counter()
        model(frames)
        synchronize(frames.device)
        return (time.perf_counter() - start) / len(frames)

    rounds = [[timed(model) for model in models] for _ in range(TIMED_ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
