"""Compiling Triton launches for a card that is not here, and reading the machine code.

This leans on Triton's private binder, so that the specialisation is the one that a real launch would get.
It needs a process without the interpreter.
"""

import collections
import contextlib
import io
import re
import subprocess
import tempfile

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature


class Recorder:
    """Stands in for a kernel: ``recorder[grid](...)`` compiles each distinct launch instead of running it."""

    def __init__(self, kernel, architecture):
        self.kernel = kernel
        self.target = GPUTarget("cuda", architecture, 32)
        self.backend = make_backend(self.target)
        self.bind = create_function_from_signature(kernel.signature, kernel.params, self.backend)
        self.reports = {}

    def __getitem__(self, grid):
        return self.launch

    def launch(self, *args, **kwargs):
        bound, specialisation, extra = self.bind(*args, **kwargs)
        key = repr((specialisation, extra))
        if key in self.reports:
            return
        options, *source = self.kernel._pack_args(self.backend, kwargs, bound, specialisation, extra)
        # Triton shows ptxas's report only when asked, and only when it really compiles.
        triton.knobs.nvidia.dump_ptxas_log = triton.knobs.compilation.always_compile = True
        with contextlib.redirect_stdout(io.StringIO()) as log:
            binary = triton.compile(ASTSource(self.kernel, *source), self.target, options.__dict__)
        pointers = re.findall(r"\*\w+", repr(specialisation))
        self.reports[key] = {
            "name": f"{binary.name} {pointers} { {name: str(value) for name, value in kwargs.items()} }",
            "kernel": binary.name,
            "shared_bytes": binary.metadata.shared,
            "registers": int(re.search(r"Used (\d+) registers", log.getvalue())[1]),
            "spill_bytes": sum(map(int, re.findall(r"(\d+) bytes spill", log.getvalue()))),
            "serialised": "serialized" in log.getvalue(),
            "instructions": _instructions(binary.asm["cubin"]),
        }


def _instructions(cubin):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.nvdisasm.path, "--print-code", "--no-dataflow", file.name]
        sass = subprocess.run(command, check=True, text=True, capture_output=True).stdout
    sass = sass.replace(".LTC128B", "")  # A prefetch hint, which some releases add to a load's name.
    return collections.Counter(re.findall(r"\*/\s+(?:@!?U?P\d+\s+)?([A-Z][\w.]+)", sass))
