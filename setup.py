"""Builds the CUDA extension through CMakeLists.txt, if there is an nvcc. The rest is in pyproject.toml."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


def find_nvcc() -> str | None:
    if "CUDACXX" in os.environ:
        return os.environ["CUDACXX"] or None
    home = os.environ.get("CUDA_HOME")
    return (home and shutil.which("nvcc", path=Path(home, "bin"))) or shutil.which("nvcc")


NVCC = find_nvcc()


class BuildWithCMake(build_ext):
    def build_extension(self, extension: Extension) -> None:
        site = Path(self.get_ext_fullpath(extension.name)).resolve().parents[1]
        # A new folder each time: CMake's cache would name the tools of an isolated build that is gone.
        with tempfile.TemporaryDirectory() as build:
            tools = (f"-DCMAKE_CUDA_COMPILER={NVCC}", f"-DPython_EXECUTABLE={sys.executable}")
            subprocess.run(["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *tools], check=True)
            subprocess.run(["cmake", "--build", build], check=True)
            subprocess.run(["cmake", "--install", build, "--prefix", site], check=True)


setup(
    ext_modules=[Extension("complextorch_fast._C", sources=[])] if NVCC else [],
    cmdclass={"build_ext": BuildWithCMake},
)
