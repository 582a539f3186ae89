"""Recording a fixed sequence of torch calls once, to replay it on new values.

A small norm is some sixty arithmetic calls. Making their views and results, and the Python that decides them,
takes three times as long as the calls do. A replay runs only the calls, into the buffers of the first run.
"""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

# What each thread keeps.
MOST_TAPES = 256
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
        self.bytes += buffer.nbytes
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

    def replay(self, arguments: Mapping[str, Any]) -> None:
        self.arguments.update(arguments)
        try:
            for step in self.steps:
                step()
        finally:
            self.arguments.clear()

    def _note(self, step: Callable[[], object], size: int = 0) -> None:
        if self.records:
            self.steps.append(step)
            self.bytes += size + BYTES_PER_STEP


class _Kept(threading.local):
    def __init__(self) -> None:
        self.tapes: OrderedDict[Hashable, Tape] = OrderedDict()


_kept = _Kept()


class Abandoned(Exception):
    """A step found that this program does not suit the values. No earlier step may have written an argument."""


def play(key: Hashable, arguments: Mapping[str, Any], new_tape: Callable[[], Tape], program: Callable[[Tape], None]) -> None:
    """Run ``program``, or replay it. The calls that it makes must depend on nothing but the key."""
    tapes = _kept.tapes
    if (tape := tapes.get(key)) is not None:
        tapes.move_to_end(key)
        tape.replay(arguments)
        if tape.is_complete:
            return
    tape = new_tape()
    tape.arguments.update(arguments)
    try:
        program(tape)
        tape.is_complete = True
    except Abandoned:
        _keep(key, tape)  # As far as it went: values like these will come again.
        raise
    finally:
        tape.arguments.clear()
    _keep(key, tape)


def _keep(key: Hashable, tape: Tape) -> None:
    tapes = _kept.tapes
    if tape.records:
        tapes[key] = tape
        while len(tapes) > MOST_TAPES or sum(each.bytes for each in tapes.values()) > MOST_BYTES:
            tapes.popitem(last=False)
