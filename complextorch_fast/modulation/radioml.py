"""Loading the RadioML sets. The pickled ones are dicts from (class, SNR) to arrays (frames, 2, samples)."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from complextorch_fast.modulation import archives, hdf5, unpickle
from complextorch_fast.modulation.dataset import SAMPLES_PER_READ, Dataset, from_pairs
from complextorch_fast.modulation.errors import DataError, reading

Cells = dict[tuple[str, int], np.ndarray]

_STARTS_OF_A_PICKLED_DICT = (b"(d", b"}", b"\x80")
_DAMAGED = "it is damaged, or not a pickle or an HDF5 file"


def load_radioml(path: str | os.PathLike[str]) -> Dataset:
    """Read a RadioML set: a pickle saved by Python 2 or 3, alone or in an archive, or the HDF5 form.

    The file cannot run code. Each frame is scaled to unit power, whatever its scale in the file. A pickle's
    classes are sorted by name. An HDF5 file's frames stay on disk, and are read when they are indexed.
    Raises :class:`DataError` if the file is unreadable, truncated, foreign or not finite.
    """
    path = Path(path)
    with reading(path, _DAMAGED):
        with path.open("rb") as file:
            start = file.read(len(hdf5.MAGIC))
        if not start:
            raise DataError("it is empty")
        if start != hdf5.MAGIC:
            return _dataset(_cells(_unpickled(path)), path.name)
    return hdf5.load(path)


def _unpickled(path: Path) -> Any:
    contents: list[Any] = []
    for name, stream in archives.members(path):
        start = stream.peek(len(hdf5.MAGIC))
        if start.startswith(hdf5.MAGIC):
            raise DataError("it is an archive of an HDF5 file, which must be unpacked to be read in parts")
        if name is None or start.startswith(_STARTS_OF_A_PICKLED_DICT):
            if contents:
                raise DataError("it holds several pickles; unpack it and give one of them")
            contents.append(unpickle.load(stream))
            stream.read(1)  # A decompressor tests its checksum at the end.
    if not contents:
        raise DataError("it is an archive with no pickle in it")
    return contents[0]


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


def _dataset(cells: Cells, source: str) -> Dataset:
    if not cells:
        raise DataError("it holds no frames")
    lengths = sorted({cell.shape[2] for cell in cells.values()})
    if len(lengths) > 1:
        raise DataError(f"its frames differ in length: {lengths}")
    numbers = {name: number for number, name in enumerate(sorted({name for name, _ in cells}))}
    keys, counts = list(cells), [len(cell) for cell in cells.values()]
    frames = torch.empty(sum(counts), lengths[0], dtype=torch.complex64)
    step = max(1, SAMPLES_PER_READ // lengths[0])
    for rows, key in zip(frames.split(counts), keys, strict=True):
        pairs = cells.pop(key).transpose(0, 2, 1)  # Each cell is freed in turn, so memory holds one copy.
        for start in range(0, len(pairs), step):
            rows[start : start + step] = from_pairs(pairs[start : start + step])
    labels = torch.from_numpy(np.repeat([numbers[name] for name, _ in keys], counts))
    snr = torch.from_numpy(np.repeat([snr for _, snr in keys], counts))
    return Dataset(frames, labels, snr, tuple(numbers), source)
