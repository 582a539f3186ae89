"""The real CUDA sources, launchers and bindings, built with g++ to run on CPU tensors.

``install()`` makes that build the extension. ``run_sanitized`` calls a function in a fresh process, where the
build is instrumented with ASan or TSan. Builds are cached under build/emulator, by content.
"""

import fcntl
import functools
import hashlib
import importlib.util
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pybind11

from complextorch_fast.runtime import backends

ROOT = Path(__file__).parents[2]
CSRC = ROOT / "csrc"
RUNTIME = Path(__file__).with_name("emulator_runtime")
CACHE = ROOT / "build" / "emulator"

SANITIZER_VARIABLE = "EMULATOR_SANITIZER"
SANITIZER_LIBRARIES = {"address": "libasan.so", "thread": "libtsan.so"}
SANITIZER_ENVIRONMENT = {
    "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    "TSAN_OPTIONS": "halt_on_error=1",
    "CUDA_VISIBLE_DEVICES": "",
    # TSan cannot see how torch's uninstrumented thread pool synchronises.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}

COMMON_FLAGS = ["-std=c++17", "-fPIC", "-fvisibility=hidden", f"-I{CSRC}", f"-I{RUNTIME}"]
KERNEL_FLAGS = [
    *("-x", "c++", "-O1", "-g1", "-fno-strict-aliasing", "-fsanitize=alignment,bounds"),
    # These fuse multiplies with adds, as nvcc does.
    *("-march=native", "-fexpensive-optimizations", "-ffp-contract=fast"),
]
BINDING_FLAGS = [
    f"-I{pybind11.get_include()}",
    f"-I{sysconfig.get_path('include')}",
    '-DCTF_DEVICE_TYPE="cpu"',
]


def install():
    """Make the emulated build ``complextorch_fast._C``, even if a real one has been imported."""
    module = extension()
    if sys.modules.get(backends.EXTENSION) is not module:
        sys.modules[backends.EXTENSION] = module
        backends.forget()


@functools.cache
def extension():
    library = build("extension", [*sorted(CSRC.rglob("*.cu")), CSRC / "bindings.cpp"])
    # pybind11 caches modules by name, so the real one's name would give back the real one.
    spec = importlib.util.spec_from_file_location("emulated._C", library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def build(name, sources):
    """A shared library of ``sources`` and the scheduler, instrumented if this process is sanitized."""
    sanitizer = os.environ.get(SANITIZER_VARIABLE)
    sources = [*sources, RUNTIME / "scheduler.cpp"]
    headers = sorted([*CSRC.rglob("*.h"), *CSRC.rglob("*.cuh"), *RUNTIME.glob("*.h")])
    contents = [path.read_text() for path in (*sources, *headers, Path(__file__))]
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _cached(
            f"{name}-{sanitizer or 'plain'}-{sys.implementation.cache_tag}.so",
            [*contents, pybind11.__version__],
            lambda: ["-shared", *(_object(source, sanitizer) for source in sources)],
        )


def run_sanitized(sanitizer, function):
    """Call a module-level ``function`` under "address" or "thread"; raises AssertionError with the report."""
    # libstdc++ must be there when the sanitizer starts, for it to intercept exceptions.
    libraries = (SANITIZER_LIBRARIES[sanitizer], "libstdc++.so")
    preload = ":".join(_gxx(f"-print-file-name={name}").strip() for name in libraries)
    environment = {**os.environ, **SANITIZER_ENVIRONMENT, SANITIZER_VARIABLE: sanitizer}
    name = function.__name__
    # Without the `del`, the compiler would run under the sanitizer too.
    script = f"import os; del os.environ['LD_PRELOAD']; from {function.__module__} import {name}; {name}()"
    command = [*_fixed_addresses(), "env", f"LD_PRELOAD={preload}", sys.executable, "-c", script]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[:8000]


def _fixed_addresses():
    """Some kernels randomise addresses too widely for the sanitizers; some containers forbid stopping it."""
    prefix = ["setarch", "--addr-no-randomize"]
    return (
        prefix if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode == 0 else []
    )


def _object(source, sanitizer):
    if source.suffix == ".cu":
        flags = [*KERNEL_FLAGS, f"-fsanitize={sanitizer}"] if sanitizer else KERNEL_FLAGS
        variant = sanitizer or "plain"
    elif source.name == "bindings.cpp":
        flags, variant = BINDING_FLAGS, sys.implementation.cache_tag
    else:
        flags, variant = ["-O2"], "plain"
    arguments = [*COMMON_FLAGS, *flags, str(source)]
    name = f"{source.parent.name}-{source.stem}-{variant}.o"
    return _cached(name, [*arguments, _gxx("-E", "-P", *arguments)], lambda: ["-c", *arguments])


def _cached(name, inputs, arguments):
    """The file that ``g++ *arguments()`` makes. Only the newest version of each name is kept."""
    digest = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:16]
    target = CACHE / f"{digest}.{name}"
    if not target.exists():
        partial = CACHE / f"partial.{name}"
        _gxx(*arguments(), "-o", partial)
        for stale in CACHE.glob(f"{'?' * len(digest)}.{name}"):
            stale.unlink()
        partial.rename(target)
    return target


def _gxx(*arguments):
    result = subprocess.run(["g++", *arguments], capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"g++ failed:\n{result.stderr}")
    return result.stdout
