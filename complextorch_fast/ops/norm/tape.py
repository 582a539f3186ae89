"""Recording a fixed sequence of torch calls once, to replay it on new values.

A small norm is some sixty arithmetic calls. Making their views and results, and the Python that decides them,
takes three times as long as the calls do. A replay runs only the calls, into the buffers of the recording.
"""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

# What each thread keeps.
MOST_TAPES = 512
MOST_BYTES = 1 << 26
BYTES_PER_STEP = 1024


class Tape:
    """Runs torch calls, and if ``records``, notes them. Only ``exchange`` may touch a run's arguments."""

    def __init__(self, device: torch.device, records: bool = False) -> None:
        self.device, self.records = device, records
        self.arguments: dict[str, Any] = {}
        self.steps: list[Callable[[], object]] = []
        self.bytes = 0
        self.is_complete = False

    def __call__(
        self, function: Callable[..., Tensor], *args: Any, out: Tensor | None = None, **kwargs: Any
    ) -> Tensor:
        result = function(*args, out=out, **kwargs)
        self._note(
            functools.partial(function, *args, out=result, **kwargs), result.nbytes if out is None else 0
        )
        return result

    def do(self, function: Callable[..., object], *args: Any) -> None:
        """A call that is made for its effect."""
        self._note(functools.partial(function, *args))
        function(*args)

    def exchange(self, name: str, function: Callable[[Any], object]) -> None:
        """Call ``function`` with the argument ``name`` of each run."""
        arguments = self.arguments
        self.do(lambda: function(arguments[name]))

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        buffer = torch.empty(shape, dtype=dtype, device=self.device)
        self.bytes += buffer.nbytes if self.records else 0
        return buffer

    def scalar(self, value: float) -> Tensor:
        """torch would wrap a number in a tensor on every call."""
        return torch.full((), value, dtype=torch.float64, device=self.device)

    def converted(self, values: Tensor, dtype: torch.dtype, shape: tuple[int, ...] | None = None) -> Tensor:
        """``values`` in ``dtype``, spread to ``shape``."""
        shape = values.shape if shape is None else shape
        if values.dtype == dtype and values.shape == shape:
            return values
        buffer = self.empty(shape, dtype)
        self.do(buffer.copy_, values)
        return buffer

    def read(self, name: str, dtype: torch.dtype) -> Tensor | None:
        """The values of a tensor argument, contiguous and in ``dtype``; None if it was not given."""
        if (tensor := self.arguments.get(name)) is None:
            return None
        if not self.records:
            return tensor.to(dtype).contiguous()
        buffer = self.empty(tensor.shape, dtype)
        self.exchange(name, buffer.copy_)
        return buffer

    def run(self, arguments: Mapping[str, Any], program: Callable[..., None], *settings: Any) -> bool:
        self.arguments.update(arguments)
        try:
            program(self, *settings)
        except Abandoned:
            return False
        finally:
            self.arguments.clear()
        return True

    def replay(self) -> None:
        for step in self.steps:
            step()

    def _note(self, step: Callable[[], object], size: int = 0) -> None:
        if self.records:
            self.steps.append(step)
            self.bytes += size + BYTES_PER_STEP


class Abandoned(Exception):
    """A step found that its program does not suit these values. No earlier step may write an argument."""


class _Shelf(threading.local):
    """The tapes used most recently. A key that has come only once has an empty one."""

    def __init__(self) -> None:
        self.tapes: OrderedDict[Hashable, Tape] = OrderedDict()
        self.bytes = 0

    def put(self, key: Hashable, tape: Tape) -> None:
        self.bytes += tape.bytes - (self.tapes[key].bytes if key in self.tapes else 0)
        self.tapes[key] = tape
        while len(self.tapes) > MOST_TAPES or self.bytes > MOST_BYTES:
            self.bytes -= self.tapes.popitem(last=False)[1].bytes


_shelf = _Shelf()


def play(
    key: Hashable,
    arguments: Mapping[str, Any],
    device: torch.device,
    worth_recording: Callable[..., bool],
    program: Callable[..., None],
    settings: tuple[Any, ...],
) -> bool:
    """Run ``program(tape, *settings)``, or replay it; False if it was abandoned.

    The calls that it makes must depend on nothing but the key.
    """
    if (earlier := _shelf.tapes.get(key)) is not None:
        _shelf.tapes.move_to_end(key)
        if not earlier.run(arguments, Tape.replay):
            return False
        if earlier.is_complete:
            return True
    tape = Tape(device, records=earlier is not None and worth_recording(device, *settings))
    finished = tape.run(arguments, program, *settings)
    tape.is_complete = finished and tape.records
    _shelf.put(key, tape)  # Even if abandoned: values like these will come again.
    return finished
