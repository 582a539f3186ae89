"""Compiling Triton launches for a card that is not here, and reading the machine code.

This leans on Triton's private binder, so that the specialisation is the one that a real launch would get.
It needs a process without the interpreter.
"""

import re
import subprocess
import tempfile
from dataclasses import dataclass

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature


@dataclass
class Compiled:
    name: str
    options: dict
    shared_bytes: int
    registers: int
    spill_bytes: int
    serialised: bool
    instructions: dict


class Recorder:
    """Stands in for a kernel: ``recorder[grid](...)`` compiles each distinct launch instead of running it."""

    def __init__(self, kernel, architecture):
        self.kernel = kernel
        self.target = GPUTarget("cuda", architecture, 32)
        self.backend = make_backend(self.target)
        self.bind = create_function_from_signature(kernel.signature, kernel.params, self.backend)
        self.compiled = {}

    def __getitem__(self, grid):
        return self.launch

    def launch(self, *args, **kwargs):
        bound, specialisation, extra = self.bind(*args, **kwargs)
        key = repr((specialisation, extra))
        if key not in self.compiled:
            options, *source = self.kernel._pack_args(self.backend, kwargs, bound, specialisation, extra)
            binary = triton.compile(ASTSource(self.kernel, *source), self.target, options.__dict__)
            first = next(kind for kind, _ in specialisation)
            self.compiled[key] = inspect(binary, {**kwargs, "first": str(first)[:10]})


def inspect(binary, options):
    tools = triton.knobs.nvidia
    ptxas = get_ptxas(binary.metadata.target.arch)
    with tempfile.TemporaryDirectory() as folder:
        ptx, cubin = f"{folder}/kernel.ptx", f"{folder}/kernel.cubin"
        with open(ptx, "w") as file:
            file.write(binary.asm["ptx"])
        # Triton hides ptxas's report, so assemble once more to read it.
        target = re.search(r"\.target (\w+)", binary.asm["ptx"])[1]
        log = _run(ptxas.path, "-v", "--gpu-name", target, ptx, "-o", cubin)
        sass = _run(tools.nvdisasm.path, "--print-code", cubin)
    instructions = {}
    for name in re.findall(r"\*/\s+(?:@!?U?P\d+\s+)?([A-Z][\w.]+)", sass):
        instructions[name] = instructions.get(name, 0) + 1
    return Compiled(
        name=binary.name,
        options=options,
        shared_bytes=binary.metadata.shared,
        registers=int(re.search(r"Used (\d+) registers", log)[1]),
        spill_bytes=sum(map(int, re.findall(r"(\d+) bytes spill", log))),
        serialised="serialized" in log,
        instructions=instructions,
    )


def _run(*command):
    return subprocess.run(
        command, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ).stdout
