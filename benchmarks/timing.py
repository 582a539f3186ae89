"""Timing several calls against each other, interleaved so that a drift of the machine reaches them all."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch

Key = TypeVar("Key")

# Short calls are batched to this length, so that the clock and the synchronisation stay out of the result.
SAMPLE_SECONDS = 2e-3
FEWEST_SAMPLES = 3
MOST_SAMPLES = 40


def seconds_per_call(call: Callable[[], object], repeats: int, device: torch.device) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize(device)
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    synchronize(device)
    return (time.perf_counter() - start) / repeats


def median_seconds(
    calls: Mapping[Key, Callable[[], object]], budget: float, device: torch.device
) -> dict[Key, float]:
    """The median time of each warmed-up call, from rounds that take about ``budget`` seconds in all.

    A slow call sits out evenly spaced rounds, so that it neither uses up the budget nor bunches its samples.
    """
    gc.disable()
    try:
        first = {key: seconds_per_call(call, 1, device) for key, call in calls.items()}
        repeats = {key: math.ceil(SAMPLE_SECONDS / seconds) for key, seconds in first.items()}
        # A call too long to batch has just given its first sample.
        samples = {key: [first[key]] if repeats[key] == 1 else [] for key in calls}
        share = budget / len(calls)
        wanted = {
            key: min(max(share // (first[key] * repeats[key]), FEWEST_SAMPLES), MOST_SAMPLES) for key in calls
        }
        order = list(calls)
        for turn in range(1, MOST_SAMPLES + 1):
            for key in order:
                if len(samples[key]) < wanted[key] * turn // MOST_SAMPLES:
                    samples[key].append(seconds_per_call(calls[key], repeats[key], device))
            order.append(order.pop(0))
    finally:
        gc.enable()
    return {key: statistics.median(values) for key, values in samples.items()}
