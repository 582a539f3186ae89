"""The files inside a tar, zip, bzip2, gzip or xz archive, as streams. Nothing is written to disk."""

import bz2
import contextlib
import gzip
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"BZh": bz2.open,
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
}


def members(path: Path) -> Iterator[tuple[str | None, Any]]:
    """Each file's name and a stream with ``peek``. A lone file, compressed or not, has the name None."""
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(path.open("rb"))
        start = file.peek()
        if start.startswith(b"PK\x03\x04"):
            inside = _zip_members(file)
        else:
            for magic, decompressed in _DECOMPRESSORS.items():
                if start.startswith(magic):
                    file = stack.enter_context(decompressed(file))
            if file.peek(262)[257:262] != b"ustar":
                yield None, file
                return
            inside = _tar_members(file)
        # macOS stores each file's attributes as a second file, named with "._" in front.
        yield from (
            (name, stream) for name, stream in inside if not PurePosixPath(name).name.startswith("._")
        )


def _zip_members(file: Any) -> Iterator[tuple[str, Any]]:
    if not zipfile.is_zipfile(file):  # A zip's index is at its end.
        raise EOFError
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                yield member.filename, stream


def _tar_members(file: Any) -> Iterator[tuple[str, Any]]:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            if member.isfile():
                yield member.name, archive.extractfile(member)
    file.read(2**20)  # Past the tar's padding, to the compressed stream's checksum.
