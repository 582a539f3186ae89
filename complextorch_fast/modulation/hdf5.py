"""RadioML 2018's HDF5 form: frames X (N, samples, 2), one-hot labels Y (N, classes) and SNRs Z (N, 1)."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from complextorch_fast.modulation.dataset import Dataset, from_pairs
from complextorch_fast.modulation.errors import DataError, needed, reading

MAGIC = b"\x89HDF"
LABELS_PER_READ = 2**21
DAMAGED = "it is a truncated or damaged HDF5 file ({error})"

# The order of Y's columns. The classes.txt that ships with the file is reported to list them in another.
CLASSES_2018 = (
    *("OOK", "4ASK", "8ASK", "BPSK", "QPSK", "8PSK", "16PSK", "32PSK", "16APSK", "32APSK", "64APSK"),
    *("128APSK", "16QAM", "32QAM", "64QAM", "128QAM", "256QAM", "AM-SSB-WC", "AM-SSB-SC", "AM-DSB-WC"),
    *("AM-DSB-SC", "FM", "GMSK", "OQPSK"),
)


class LazyFrames:
    """Reads the rows that it is indexed with, and checks them then."""

    def __init__(self, stored: Any, path: Path) -> None:
        self._stored, self._path = stored, path
        self.shape = torch.Size(stored.shape[:2])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Tensor | slice | int, /) -> Tensor:
        every = range(len(self))
        if isinstance(rows, slice):
            rows = torch.tensor(every[rows], dtype=torch.int64)
        elif (rows := torch.as_tensor(rows)).dtype == torch.bool:
            rows = rows.nonzero()[:, 0]
        wanted = [every[row] for row in rows.flatten().tolist()]
        pairs = np.empty((len(wanted), self.shape[1], 2))
        with reading(self._path, DAMAGED):
            # Row by row: HDF5 takes far longer over one selection of scattered rows.
            for place in np.argsort(wanted):
                pairs[place] = self._stored[wanted[place]]
            if not (finite := np.isfinite(pairs).all((1, 2))).all():
                raise DataError(f"frame {wanted[finite.argmin()]} holds values that are not finite")
        return from_pairs(pairs).view(*rows.shape, self.shape[1])


def load(path: Path) -> Dataset:
    h5py = needed("h5py", "reading an HDF5 file")
    with reading(path, DAMAGED):
        file = h5py.File(path, "r", locking=False)
        for name in "XYZ":
            if not isinstance(file.get(name), h5py.Dataset) or file[name].dtype.kind not in "fiub":
                raise DataError(f"it is an HDF5 file with no array {name} of real numbers")
        x, y, z = (file[name] for name in "XYZ")
        if x.ndim != 3 or x.shape[2] != 2 or x.size == 0:
            raise DataError(f"its X has shape {x.shape}, not (frames, samples, 2)")
        if y.ndim != 2 or len(y) != len(x) or y.size == 0 or z.shape not in ((len(x),), (len(x), 1)):
            raise DataError(f"its Y and Z have shapes {y.shape} and {z.shape}, but X has {len(x)} frames")
        snr = z[:].ravel().astype(np.float64)
        if not ((np.abs(snr) < 1000) & (snr == snr.round())).all():
            raise DataError("its Z holds values that are not SNRs in whole dB")
        count = y.shape[1]
        classes = CLASSES_2018 if count == len(CLASSES_2018) else tuple(f"class {n}" for n in range(count))
        return Dataset(LazyFrames(x, path), _labels(y), torch.from_numpy(snr).long(), classes, path.name)


def _labels(one_hot: Any) -> Tensor:
    labels = np.empty(len(one_hot), np.int64)
    step = max(1, LABELS_PER_READ // one_hot.shape[1])
    for start in range(0, len(labels), step):
        rows = one_hot[start : start + step]
        if not (valid := ((rows != 0).sum(1) == 1) & (rows.sum(1) == 1)).all():
            raise DataError(f"row {start + valid.argmin()} of its Y is not one-hot")
        labels[start : start + step] = rows.argmax(1)
    return torch.from_numpy(labels)
