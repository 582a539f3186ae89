"""The emulator runs sound kernels as a card would, and rejects each planted fault."""

import sys
import types

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from complextorch_fast.runtime import backends
from tests.csrc.samples import launch
from tests.rigs import emulator


def test_install_replaces_an_extension_that_is_already_loaded(monkeypatch):
    monkeypatch.setitem(sys.modules, backends.EXTENSION, types.SimpleNamespace(device_type="cuda"))
    backends.forget()
    assert backends.CUDA.declines(torch.device("cpu"))
    emulator.install()
    assert backends.CUDA.declines(torch.device("cpu")) is None
    assert backends.extension().device_type == "cpu"
    monkeypatch.undo()
    backends.forget()


def test_every_thread_of_a_three_dimensional_launch_runs():
    data = launch("number_threads", torch.zeros(24 * 96), grid=(2, 3, 4), block=(16, 3, 2))
    assert torch.equal(data, torch.arange(24.0 * 96))


def test_an_empty_grid_launches_nothing():
    assert not launch("number_threads", torch.zeros(32), grid=(0,), block=(32,)).any()


@pytest.mark.parametrize("shared_bytes", [400, 99 * 1024])
def test_dynamic_shared_memory(shared_bytes):
    data = launch("reverse", torch.arange(100.0), 1, block=(100,), shared_bytes=shared_bytes)
    assert torch.equal(data, torch.arange(100.0).flip(0))


@given(width=st.sampled_from([1, 2, 4, 8, 16, *range(32, 1025, 32)]), groups=st.integers(1, 4))
def test_reductions_combine_in_thread_order_and_tell_every_thread(width, groups):
    threads = max(width, 32) * min(groups, 1024 // width)
    scales, shifts = torch.randint(2, (threads,)) * 2.0 - 1, torch.randint(-9, 9, (threads,)).float()
    scale, shift = torch.ones(threads // width), torch.zeros(threads // width)
    for rank in range(width):
        scale, shift = scale * scales[rank::width], shift * scales[rank::width] + shifts[rank::width]
    actual = launch("compose", torch.stack([scales, shifts], 1), width, block=(threads,))
    assert torch.equal(actual, torch.stack([scale, shift], 1).repeat_interleave(width, 0))


FAULTS = {
    "misaligned load": ("read_pack", {"argument": 2}, "misaligned address"),
    "index past a shared array": ("index_shared", {"argument": 8}, "out of bounds"),
    "skipped barrier": ("skip_barrier", {"argument": 40, "block": (64,)}, "not reached by all"),
    "different barriers": ("split_barrier", {"argument": 40, "block": (64,)}, "different barriers"),
    "skipped shuffle": ("skip_shuffle", {"argument": 5, "block": (32,)}, "not reached by all"),
    "shuffle in a partial warp": ("skip_shuffle", {"argument": -1, "block": (48,)}, "not reached by all"),
    "grid too wide": ("read_pack", {"grid": (2**32 + 1,)}, "invalid configuration"),
    "grid too tall": ("read_pack", {"grid": (1, 65536)}, "invalid configuration"),
    "block too large": ("read_pack", {"block": (64, 17)}, "invalid configuration"),
    "block too deep": ("read_pack", {"block": (1, 1, 65)}, "invalid configuration"),
    "too much shared memory": ("read_pack", {"shared_bytes": 100 * 1024}, "invalid argument"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_raises_and_the_next_launch_works(fault):
    kernel, options, message = FAULTS[fault]
    with pytest.raises(RuntimeError, match=message):
        launch(kernel, torch.zeros(64), **options)
    assert torch.equal(launch("number_threads", torch.zeros(64), block=(64,)), torch.arange(64.0))
