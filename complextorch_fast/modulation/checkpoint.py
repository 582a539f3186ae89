"""A run's one file: the best weights so far, what they were trained on, and the state to go on from."""

import contextlib
import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

from complextorch_fast.modulation.errors import DataError, reading
from complextorch_fast.modulation.models import Classifier, create_model

FORMAT, VERSION = "complextorch_fast.modulation", 1
FILE_NAME = "checkpoint.pt"


@dataclass(frozen=True)
class Checkpoint:
    model: str
    classes: list[str]
    samples: int
    """The length of the frames that it was trained on."""
    source: str
    synthetic: bool
    seen: Tensor
    """The fingerprints of the training and validation frames."""
    weights: dict[str, Tensor] | None
    """Those of the epoch with the least validation loss; None during the first."""
    settings: dict[str, Any]
    progress: dict[str, Any]

    def save(self, path: Path) -> None:
        with atomically(path) as file:
            torch.save({"format": FORMAT, "version": VERSION, **vars(self)}, file)

    def classifier(self) -> Classifier:
        """The trained model, on the CPU and in eval mode."""
        if self.weights is None:
            raise DataError("this run has not finished an epoch; go on with `train --resume`")
        with reading("the checkpoint's weights", "they do not fit its model"):
            model = create_model(self.model, len(self.classes), self.samples)
            model.load_state_dict(self.weights)
        return model.eval()


def load_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    """Read a checkpoint, or that of a run's folder. The file cannot run code."""
    path = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
    with reading(path, "it is truncated, damaged, or not a checkpoint of `train`"):
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load reads past a bad checksum.
                raise DataError("it is damaged")
        content = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
            raise DataError("it is not a checkpoint of `train`")
        if (version := content.pop("version")) != VERSION:
            raise DataError(f"its format is version {version}, and this release reads version {VERSION}")
        return Checkpoint(**content)


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
