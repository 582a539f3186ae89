"""Streams of I/Q samples, in SigMF or as raw complex64."""

import contextlib
import json
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from complextorch_fast.modulation import archives
from complextorch_fast.modulation.errors import DataError, needed, reading

META, DATA = ".sigmf-meta", ".sigmf-data"
_COMPRESSED = (".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
_OTHER_SUFFIXES = (
    ".cu8",
    ".cs8",
    ".cs16",
    ".ci16",
    ".cf64",
    ".wav",
    ".npy",
    ".csv",
    ".txt",
    ".sigmf-collection",
)
_OTHER_STARTS = (b"RIFF", b"\x93NUMPY", b"\x89HDF", b"PK\x03\x04", b"MATLAB", b"BZh9", b"(dp0", b"(dp1")
_BAD_SIGMF = "it is damaged, or not SigMF ({error})"


@dataclass(frozen=True)
class Recording:
    path: Path
    length: int
    sample_rate: float | None
    read: Callable[[int, int], np.ndarray]
    """``read(start, count)`` gives complex64 samples, with an integer type's full scale at 1."""


@contextlib.contextmanager
def open_recording(path: Path, channel: int = 0) -> Iterator[Recording]:
    """Either file of a SigMF pair or their common stem, a SigMF archive, or else raw complex64."""
    with contextlib.ExitStack() as stack:
        with reading(path, _BAD_SIGMF):
            if path.name.endswith(_COMPRESSED):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                recording = _sigmf(path, _unpacked(path, folder), channel)
            elif path.suffix in (META, DATA):
                recording = _sigmf(path, path.with_suffix(META), channel)
            elif path.suffix == ".sigmf":
                recording = _sigmf(path, path, channel)
            elif not path.exists() and (meta := Path(f"{path}{META}")).exists():
                recording = _sigmf(path, meta, channel)
            else:
                recording = _raw(path, channel)
        yield recording


def _raw(path: Path, channel: int) -> Recording:
    if path.exists() and not path.is_file():
        raise DataError("it is not a regular file")
    with path.open("rb") as file:
        is_foreign = file.read(8).startswith(_OTHER_STARTS) or path.suffix.lower() in _OTHER_SUFFIXES
    if is_foreign:
        raise DataError("it is not raw complex64 or one SigMF recording; describe other types in SigMF")
    length, spare = divmod(path.stat().st_size, 8)
    if spare:
        raise DataError("it is truncated or not complex64: its size is no multiple of 8 bytes")
    _check_channel(channel, 1)
    return Recording(
        path, length, None, lambda start, count: np.fromfile(path, "<c8", count, offset=8 * start)
    )


def _sigmf(path: Path, description: Path, channel: int) -> Recording:
    sigmf = needed("sigmf", "reading a SigMF recording")
    if description.suffix == META:
        if not description.exists() and description != path:
            raise DataError(f"its description, {description.name}, is missing")
        metadata = json.loads(description.read_bytes())
        data = sigmf.sigmffile.get_dataset_filename_from_metadata(description, metadata)
        if data is None:
            raise DataError(f"its samples, {description.with_suffix(DATA).name}, are missing")
        if data.stat().st_size == 0:
            raise DataError("it holds no samples")
        file = sigmf.SigMFFile(metadata, data, skip_checksum="core:sha512" not in metadata["global"])
    else:
        with tarfile.open(description) as archive:
            _check_single([name for name in archive.getnames() if name.endswith(META)])
        file = sigmf.fromarchive(description)
    if not file.is_complex_data:
        raise DataError(f"its datatype, {file.get_global_field('core:datatype')}, is real and not I/Q")
    if sum(capture.get("core:header_bytes", 0) for capture in file.get_captures()) > file.data_offset:
        raise DataError("it has headers among its samples, which the sigmf package cannot skip")
    channels, rate = file.get_global_field("core:num_channels", 1), file.get_global_field("core:sample_rate")
    _check_channel(channel, channels)

    def read(start: int, count: int) -> np.ndarray:
        return file.read_samples(start, count).reshape(count, channels)[:, channel]

    return Recording(path, file.sample_count, float(rate) if rate else None, read)


def _unpacked(path: Path, folder: Path) -> Path:
    """The description of a compressed archive, unpacked to disk: sigmf would hold it all in memory."""
    for name, stream in archives.members(path):
        if name is not None and name.endswith((META, DATA)):
            target = folder / Path(name).name
            _check_single([target, *folder.glob(f"*{target.suffix}")])
            with target.open("wb") as file:
                shutil.copyfileobj(stream, file)
    _check_single(descriptions := list(folder.glob(f"*{META}")))
    return descriptions[0]


def _check_single(recordings: list[str] | list[Path]) -> None:
    if not recordings:
        raise DataError("it is an archive with no SigMF recording in it")
    if len(recordings) > 1:
        raise DataError("it holds several recordings; unpack it and give one of them")


def _check_channel(channel: int, channels: int) -> None:
    if channel >= channels:
        raise DataError(f"it has no channel {channel}: it has {channels}, counted from 0")
