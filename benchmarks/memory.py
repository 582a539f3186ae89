"""Peak tensor memory of a call, on a GPU or on the CPU."""

import itertools
from collections.abc import Callable

import torch
from torch.autograd import profiler


def peak_bytes(call: Callable[[], object], device: torch.device) -> int:
    """The most that ``call`` holds at once from torch's allocator, beyond what was held before it."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    # The CPU allocator keeps no statistics, but reports each allocation and release to the profiler.
    with profiler.profile(profile_memory=True) as profile:
        call()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate((event.nbytes() for event in events), initial=0))
