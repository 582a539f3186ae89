"""Reading a pickle of numeric arrays without letting it run code.

The few numpy names that such a pickle calls map to stand-ins that only collect bytes. Numpy's own would
let a file build an object dtype, and with it arbitrary pointers.
"""

import pickle
import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from complextorch_fast.modulation.errors import DataError

LARGEST_READ = 2**26


class ForbiddenError(DataError):
    """The pickle asks for something other than numbers, text and containers."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"it is not a RadioML pickle: {cause}")


class PickledArray:
    """Holds an array once the pickle has filled it in."""

    values: np.ndarray = np.empty(0)

    def __init__(self, *_: Any) -> None:
        """Numpy's arguments here only describe a placeholder."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.values = _from_buffer(data, dtype, shape, "F" if is_fortran else "C").values


class _Dtype:
    def __init__(self, code: str | bytes, *_: Any) -> None:
        if not re.fullmatch(r"[iufcSU]\d+", text(code)):
            raise ForbiddenError(f"it holds values of type {text(code)!r}, which are not numbers or text")
        self.dtype = np.dtype(text(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if text(state[1]) == ">" else "<")


def _from_buffer(data: Any, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> PickledArray:
    array = PickledArray()
    values = np.frombuffer(data, dtype.dtype).reshape(shape, order="C" if axes else order)
    array.values = values.transpose(axes) if axes else values
    return array


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return np.frombuffer(data, dtype.dtype).item()


def _encode(characters: str, _: str) -> bytes:
    """Python 3 writes bytes as Latin-1 text under the old protocols."""
    return characters.encode("latin1")


_ALLOWED: dict[str, Callable[..., Any]] = {
    "numpy.ndarray": PickledArray,
    "numpy.dtype": _Dtype,
    "_codecs.encode": _encode,
    **{
        f"numpy.{core}.{name}": stand_in
        for core in ("core", "_core")
        for name, stand_in in (
            ("multiarray._reconstruct", PickledArray),
            ("multiarray.scalar", _scalar),
            ("numeric._frombuffer", _from_buffer),
        )
    },
}


class _Reader:
    """Reads that are whole or raise ``EOFError``, in pieces so that a damaged length costs little."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._is_windows_text: bool | None = None

    def read(self, size: int) -> bytes:
        pieces = []
        while size > 0:
            if not (piece := self._file.read(min(size, LARGEST_READ))):
                raise EOFError
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def readline(self) -> bytes:
        if not (line := self._file.readline()).endswith(b"\n"):
            raise EOFError
        if self._is_windows_text is None:  # Protocol 0 is text, and Python 2 on Windows wrote it as such.
            self._is_windows_text = line.endswith(b"\r\n")
        return line[:-2] + b"\n" if self._is_windows_text else line


class _Unpickler(pickle._Unpickler):
    """The unpickler written in Python. The one in C fills gigabytes on a damaged index or length."""

    def find_class(self, module: str, name: str) -> Any:
        if (path := f"{module}.{name}") not in _ALLOWED:
            raise ForbiddenError(f"it refers to {path!r}, which a file of arrays does not need")
        return _ALLOWED[path]

    dispatch = pickle._Unpickler.dispatch.copy()
    # A bytearray is allocated before it is read, and bytes serve as well.
    dispatch[pickle.BYTEARRAY8[0]] = dispatch[pickle.BINBYTES8[0]]


def load(file: IO[bytes]) -> Any:
    """The pickled value, with each array as a :class:`PickledArray` and Python 2's strings as bytes."""
    return _Unpickler(_Reader(file), encoding="bytes").load()


def text(value: str | bytes) -> str:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError as error:
        return error.object.decode("latin1")
