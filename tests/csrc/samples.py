"""Launches the kernels of samples.cu in the emulator."""

import ctypes
import functools
from pathlib import Path

from tests.rigs import emulator


@functools.cache
def library():
    return ctypes.CDLL(str(emulator.build("samples", [Path(__file__).with_suffix(".cu")])))


def launch(kernel, data, argument=0, grid=(1,), block=(1,), shared_bytes=0):
    function = getattr(library(), f"run_{kernel}")
    function.restype = ctypes.c_char_p
    sides = (ctypes.c_int64 * 6)(*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3])
    if error := function(sides, shared_bytes, ctypes.c_void_p(data.data_ptr()), argument):
        raise RuntimeError(error.decode())
    return data
