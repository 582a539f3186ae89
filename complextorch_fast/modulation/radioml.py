"""Loading the RadioML pickles: dicts from (class, SNR) to arrays of shape (frames, 2, samples)."""

import os
from typing import Any

import numpy as np
import torch

from complextorch_fast.modulation import unpickle
from complextorch_fast.modulation.dataset import DataError, Dataset, at_unit_power

Cells = dict[tuple[str, int], np.ndarray]

_OTHER_FORMATS = {
    b"BZh": "a bzip2 archive; unpack it and give the pickle inside",
    b"\x1f\x8b": "a gzip archive; unpack it and give the pickle inside",
    b"PK\x03\x04": "a zip archive; unpack it and give the pickle inside",
    b"\x89HDF": "an HDF5 file, and only the pickled data sets can be read",
}


def load_radioml(path: str | os.PathLike[str]) -> Dataset:
    """Read a RadioML 2016 or RML22 pickle, saved by Python 2 or 3. The file cannot run code.

    Classes are sorted by name, and each frame is scaled to unit power, whatever its scale in the file.
    Raises :class:`DataError` if the file is unreadable, truncated, foreign or not finite.
    """
    try:
        return _dataset(_cells(_unpickled(path)))
    except DataError as error:
        raise DataError(f"cannot load {os.fspath(path)}: {error}") from error.__cause__


def _unpickled(path: str | os.PathLike[str]) -> Any:
    try:
        with open(path, "rb") as file:
            start = file.peek(4)
            if not start:
                raise DataError("it is empty")
            for magic, description in _OTHER_FORMATS.items():
                if start.startswith(magic):
                    raise DataError(f"it is {description}")
            return unpickle.load(file)
    except DataError:
        raise
    except Exception as error:  # Bytes that are no pickle can make the unpickler raise anything.
        raise DataError(_cause(error)) from error


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, unpickle.ForbiddenError):
        return f"it is not a RadioML pickle: {error}"
    if isinstance(error, EOFError):
        return "it is truncated"
    if isinstance(error, MemoryError):
        return "it needs more memory than there is"
    return "it is damaged, or not a pickle"


def _cells(content: Any) -> Cells:
    if not isinstance(content, dict):
        kind = "an array" if isinstance(content, unpickle.PickledArray) else f"a {type(content).__name__}"
        raise DataError(f"it holds {kind}, not a dict from (class, SNR) to frames")
    cells: Cells = {}
    for pickled_key, value in content.items():
        key = _key(pickled_key)
        if key in cells:
            raise DataError(f"it holds the key {key} twice")
        if not isinstance(value, unpickle.PickledArray) or value.values.dtype.kind not in "fiu":
            raise DataError(f"the value of {key} is not an array of real numbers")
        cell = cells[key] = value.values
        if cell.ndim != 3 or cell.shape[1] != 2 or cell.shape[2] == 0:
            raise DataError(f"the frames of {key} have shape {cell.shape}, not (frames, 2, samples)")
        if not np.isfinite(cell).all():
            raise DataError(f"the frames of {key} hold values that are not finite")
    return {key: cells[key] for key in sorted(cells) if len(cells[key])}


def _key(key: Any) -> tuple[str, int]:
    match key:
        case (str() | bytes() as name, int() | float() as snr) if abs(snr) < 1000 and snr == int(snr):
            return unpickle.text(name), int(snr)
    raise DataError(f"its key {key!r:.80} is not a (class, SNR) pair with the SNR in whole dB")


def _dataset(cells: Cells) -> Dataset:
    if not cells:
        raise DataError("it holds no frames")
    lengths = sorted({cell.shape[2] for cell in cells.values()})
    if len(lengths) > 1:
        raise DataError(f"its frames differ in length: {lengths}")
    classes = tuple(sorted({name for name, _ in cells}))
    counts = [len(cell) for cell in cells.values()]
    frames = torch.empty(sum(counts), lengths[0], dtype=torch.complex64)
    for rows, cell in zip(frames.split(counts), cells.values(), strict=True):
        pairs = np.ascontiguousarray(cell.transpose(0, 2, 1), np.float64)
        rows.copy_(torch.from_numpy(at_unit_power(pairs.view(np.complex128)[..., 0])))
    labels = torch.from_numpy(np.repeat([classes.index(name) for name, _ in cells], counts))
    return Dataset(frames, labels, torch.from_numpy(np.repeat([snr for _, snr in cells], counts)), classes)
