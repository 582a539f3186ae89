import pickle
from unittest import mock

import numpy as np
import pytest
import torch

from complextorch_fast.__main__ import main
from complextorch_fast.modulation import generate


def small(frames_per_cell=6, seed=0, samples=32):
    return generate(frames_per_cell, snrs=[-10, 10], seed=seed, samples=samples)


def cells_of(data):
    pairs = torch.view_as_real(data.frames).mT
    return {
        (name, snr): pairs[(data.labels == label) & (data.snr == snr)].numpy()
        for label, name in enumerate(data.classes)
        for snr in data.snr.unique().tolist()
    }


def write_pickle(path, cells):
    path.write_bytes(pickle.dumps(cells))
    return path


def write_hdf5(path, data, **changes):
    arrays = {
        "X": torch.view_as_real(data.frames).numpy(),
        "Y": np.eye(len(data.classes), dtype=np.int64)[data.labels],
        "Z": data.snr[:, None].numpy(),
    }
    with pytest.importorskip("h5py").File(path, "w") as file:
        for name, values in (arrays | changes).items():
            if values is not None:
                file[name] = values
    return path


def run(*arguments):
    for package in ("tqdm", "matplotlib"):
        pytest.importorskip(package)
    # The tests compare runs bit for bit, which a GPU does not promise.
    with mock.patch.object(torch.cuda, "is_available", return_value=False):
        main(list(map(str, arguments)))
