"""Choosing between an op's kernel and its PyTorch path; forcing that choice, and explaining it."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor

from complextorch_fast.runtime.backends import Backend

Path = Literal["kernel", "torch"]
Algorithm = Literal["gauss", "block", "fft", "winograd", "unfold", "depthwise", "native"]


class PathError(RuntimeError):
    """A forced path or algorithm cannot run the call it was given."""


class Forced(NamedTuple):
    path: Path | None = None
    algorithm: Algorithm | None = None


class Decision(NamedTuple):
    """The path, and for a product the algorithm, that one op took."""

    op: str
    path: Path
    algorithm: Algorithm | None
    reason: str

    def __str__(self) -> str:
        algorithm = f", {self.algorithm}" if self.algorithm else ""
        return f"{self.op}: {self.path}{algorithm} ({self.reason})"


class Explanation(list[Decision]):
    def __str__(self) -> str:
        return "\n".join(map(str, self))


AUTO = Forced()
forced: ContextVar[Forced] = ContextVar("forced", default=AUTO)
_explanation: ContextVar[Explanation | None] = ContextVar("explanation", default=None)


@contextlib.contextmanager
def force(path: Path | None = None, algorithm: Algorithm | None = None) -> Iterator[None]:
    """Run the calls inside, and their backward passes, on one path or with one product algorithm.

    ``path`` is "kernel" (Triton or CUDA C++, whichever the op has) or "torch". What is left as None is chosen
    as usual. A call that cannot run as forced raises :class:`PathError`.
    """
    for name, value, choices in (("path", path, Path), ("algorithm", algorithm, Algorithm)):
        if value is not None and value not in get_args(choices):
            raise ValueError(f"{name} must be one of {get_args(choices)}, but got {value!r}")
    token = forced.set(Forced(path, algorithm))
    try:
        yield
    finally:
        forced.reset(token)


def explain(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Explanation:
    """Call a layer, a model or a functional, and list the path that each op took, with the reason.

    A module runs on copies of its buffers, so its running statistics stay as they are.
    """
    explanation = Explanation()
    token = _explanation.set(explanation)
    try:
        if isinstance(function, torch.nn.Module):
            buffers = {name: buffer.clone() for name, buffer in function.named_buffers()}
            torch.func.functional_call(function, buffers, args, kwargs)
        else:
            function(*args, **kwargs)
    finally:
        _explanation.reset(token)
    return explanation


def record(op: str, path: Path, algorithm: Algorithm | None, reason: str) -> None:
    if (explanation := _explanation.get()) is not None:
        explanation.append(Decision(op, path, algorithm, reason))


def kernel_declines(backend: Backend, input: Tensor) -> str | None:
    """Why ``input`` does not go to a kernel of ``backend``, or None if it may."""
    path = forced.get().path
    if path == "torch":
        return "forced"
    if path is None and not input.is_cuda:
        return f"the input is on {input.device.type}"
    if input.dtype != torch.complex64:
        return f"kernels take complex64, and the input is {input.dtype}"
    return backend.declines(input.device)


def takes_kernel(op: str, backend: Backend, input: Tensor) -> bool:
    """The choice of path for an op that has one kernel and one PyTorch implementation."""
    reason = kernel_declines(backend, input)
    if reason is None:
        record(op, "kernel", None, f"{backend.name} can run this input")
        return True
    if forced.get().path == "kernel":
        raise PathError(f"{op} cannot take the kernel path: {reason}")
    record(op, "torch", None, reason)
    return False
