"""A classifier's verdict on each frame of a recording, and their tally."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import torch
from torch import Tensor, nn

from complextorch_fast.modulation import reports
from complextorch_fast.modulation.checkpoint import Checkpoint
from complextorch_fast.modulation.errors import DataError, reading
from complextorch_fast.modulation.evaluation import frames_per_batch, predict
from complextorch_fast.modulation.recordings import Recording

SILENT = -1


class Verdicts(NamedTuple):
    """For each of some consecutive frames."""

    starts: Tensor
    labels: Tensor
    """The likeliest class, or ``SILENT``."""
    probabilities: Tensor
    decibels: Tensor
    """The mean power, relative to full scale."""


def classify(
    model: nn.Module, recording: Recording, samples: int, squelch: float = -math.inf
) -> Iterator[Verdicts]:
    """Consecutive frames of ``samples``, a batch at a time. What is left at the end is not classified.

    A frame is silent if its samples are all the same, or its power is under ``squelch`` dB.
    """
    total, step = recording.length // samples, frames_per_batch(samples)
    if total == 0:
        raise DataError(f"{recording.path} has {recording.length} samples, and one frame takes {samples}")
    for first in range(0, total, step):
        with reading(recording.path, "it is truncated or damaged ({error})"):
            count = min(step, total - first)
            frames = torch.tensor(recording.read(first * samples, count * samples)).view(count, samples)
            if len(bad := (~frames.isfinite()).flatten().nonzero()):
                place = first * samples + int(bad[0])
                raise DataError(f"sample {place} is not finite; is the data in another format?")
        decibels = 10 * (2 * torch.view_as_real(frames).double().square().mean((1, 2))).log10()
        heard = ((frames != frames[:, :1]).any(1) & (decibels >= squelch)).nonzero()[:, 0]
        labels, probabilities = torch.full((count,), SILENT), torch.ones(count)
        probabilities[heard], labels[heard] = predict(model, frames, heard).exp().max(1)
        yield Verdicts(samples * torch.arange(first, first + count), labels, probabilities, decibels)


def logged(
    batches: Iterable[Verdicts], checkpoint: Checkpoint, sample_rate: float | None, file: IO[bytes]
) -> Iterator[Verdicts]:
    """Pass the batches on, and write each frame as a line of JSON."""
    for batch in batches:
        for start, label, probability, decibels in zip(*(each.tolist() for each in batch), strict=True):
            line = {
                "sample": start,
                "seconds": start / sample_rate if sample_rate else None,
                "class": None if label == SILENT else checkpoint.classes[label],
                "probability": None if label == SILENT else round(probability, 4),
                "power_db": round(decibels, 1) if math.isfinite(decibels) else None,
                "trained_on": checkpoint.source,
            }
            file.write(json.dumps(line).encode() + b"\n")
        yield batch


def tally(batches: Iterable[Verdicts], classes: list[str]) -> list[str]:
    """A table of the classes that were found, the commonest first."""
    totals = torch.zeros(len(classes) + 1, 3, dtype=torch.float64)  # SILENT indexes the last row.
    for _, labels, probabilities, decibels in batches:
        terms = torch.stack([torch.ones_like(decibels), probabilities.double(), 10 ** (decibels / 10)], 1)
        totals.index_put_((labels,), terms, accumulate=True)
    rows, frames = [["Class", "Frames", "Share", "Mean probability", "Power (dB)"]], totals[:, 0].sum().item()
    for label in totals[:, 0].argsort(descending=True, stable=True).tolist():
        count, probability, energy = totals[label].tolist()
        if count:
            name, mean = (
                (classes[label], f"{probability / count:.2f}") if label < len(classes) else ("(silent)", "-")
            )
            power = f"{10 * math.log10(energy / count):.1f}" if energy else "-"
            rows.append([name, f"{count:,.0f}", reports.percent(count / frames), mean, power])
    return reports.table(rows)
