"""Timing several calls against each other, interleaved so that a drift of the machine reaches them all."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch

Key = TypeVar("Key")
Calls = Mapping[Key, Callable[[], object]]

# Short calls are batched to this length, so that the clock and the synchronisation stay out of the result.
SAMPLE_SECONDS = 2e-3
# A shorter call is made once untimed before each sample, or it would pay for the heap that its rival left.
LEAD_IN_BELOW_SECONDS = 0.05
FEWEST_SAMPLES = 3
MOST_SAMPLES = 40


def median_seconds(calls: Calls[Key], budget: float, device: torch.device) -> dict[Key, float]:
    return {key: statistics.median(each) for key, each in sample_seconds(calls, budget, device).items()}


def least_seconds(calls: Calls[Key], budget: float, device: torch.device) -> float:
    """The best that any of the calls ever did, for a ceiling."""
    return min(map(min, sample_seconds(calls, budget, device).values()))


def sample_seconds(calls: Calls[Key], budget: float, device: torch.device) -> dict[Key, list[float]]:
    """Times of each warmed-up call, from rounds that take about ``budget`` seconds in all.

    A slow call sits out evenly spaced rounds, so that it neither uses up the budget nor bunches its samples.
    """
    gc.disable()
    try:
        timers = {key: _Timer(call, budget / len(calls), device) for key, call in calls.items()}
        order = list(timers.values())
        for turn in range(1, MOST_SAMPLES + 1):
            for timer in order:
                if len(timer.samples) < timer.wanted * turn // MOST_SAMPLES:
                    timer.sample()
            order.append(order.pop(0))
    finally:
        gc.enable()
    return {key: timer.samples for key, timer in timers.items()}


class _Timer:
    def __init__(self, call: Callable[[], object], budget: float, device: torch.device) -> None:
        self._call, self._device = call, device
        first = self._seconds_per_call(1)
        self._repeats = math.ceil(SAMPLE_SECONDS / first)
        self._leads_in = first < LEAD_IN_BELOW_SECONDS
        self.samples = [] if self._leads_in else [first]
        affordable = budget // (first * (self._repeats + self._leads_in))
        self.wanted = min(max(affordable, FEWEST_SAMPLES), MOST_SAMPLES)

    def sample(self) -> None:
        if self._leads_in:
            self._call()
        self.samples.append(self._seconds_per_call(self._repeats))

    def _seconds_per_call(self, repeats: int) -> float:
        synchronize = torch.get_device_module(self._device).synchronize
        synchronize(self._device)
        start = time.perf_counter()
        for _ in range(repeats):
            self._call()
        synchronize(self._device)
        return (time.perf_counter() - start) / repeats
