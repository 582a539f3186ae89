"""Timing a product's candidates on a GPU, once per class of shape, and keeping the fastest that is right."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.runtime.precision import Precision

Run = Callable[[], Sequence[Tensor | None]]
Timer = Callable[[Run], float]

# Far above rounding at each precision, and far below what a wrong index gives.
DISAGREEMENT: dict[Precision, float] = {"full": 1e-3, "tf32": 2e-2, "fp16": 2e-2, "bf16": 1e-1}
_TIMED_RUNS = 3


def size_class(size: int) -> int:
    """Small, middling or large: all that a class of shapes knows of a batch size or a length."""
    return (size >= 2**9) + (size >= 2**15)


def time_on_gpu(run: Run) -> float:
    """Milliseconds for a few runs, launch overhead included, since that decides among small shapes."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.current_stream().synchronize()
    start.record()
    for _ in range(_TIMED_RUNS):
        run()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


class Tuner:
    def __init__(self, timer: Timer = time_on_gpu, device_type: str = "cuda") -> None:
        self._timer = timer
        self._device_type = device_type
        self.winners: dict[Hashable, Any] = {}
        self._warned: set[str] = set()

    def serves(self, input: Tensor) -> bool:
        """Not in deterministic mode, because the outcome of a timing can differ between runs."""
        return input.device.type == self._device_type and not torch.are_deterministic_algorithms_enabled()

    def fastest(self, candidates: Mapping[str, Run], precision: Precision) -> str | None:
        """The fastest candidate that agrees with the first one, or None if this input cannot tell."""
        (trusted, reference), *others = candidates.items()
        expected = [each for each in reference() if each is not None]
        scales = [each.abs().max().item() for each in expected]
        if not all(0 < scale < torch.inf for scale in scales):
            return None  # Zeros and NaNs prove nothing, so a later call decides.
        times = {trusted: self._timer(reference)}
        for name, run in others:
            try:
                if _largest_error(run, expected, scales) <= DISAGREEMENT[precision]:
                    times[name] = self._timer(run)
                else:
                    self._warn(name, f"its result differs from that of {trusted}")
            except Exception as error:  # Triton's and cuDNN's errors share no narrower base.
                self._warn(name, f"it failed with {type(error).__name__}: {error}")
        return min(times, key=times.__getitem__)

    def _warn(self, name: str, reason: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            warnings.warn(f"complextorch_fast dropped {name} for this shape: {reason}", stacklevel=2)


def _largest_error(run: Run, expected: Sequence[Tensor], scales: Sequence[float]) -> float:
    results = [each for each in run() if each is not None]
    errors = [(a - b).abs().max() / scale for a, b, scale in zip(results, expected, scales, strict=True)]
    return torch.stack(errors).max().item()


tuner = Tuner()
