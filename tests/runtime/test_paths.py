import subprocess
import sys
import threading

import pytest
import torch

import complextorch_fast as ctf
from complextorch_fast import nn
from complextorch_fast.nn import functional as F


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def algorithms(function, *args):
    return [decision.algorithm for decision in ctf.explain(function, *args)]


def test_explain_lists_each_op_and_leaves_statistics_alone():
    model = torch.nn.Sequential(nn.Conv1d(16, 16, 63), nn.BatchNorm1d(16))
    explanation = ctf.explain(model, randn(2, 16, 2048))
    assert [(each.path, each.algorithm) for each in explanation] == [("torch", "fft"), ("torch", None)]
    assert str(explanation).startswith(
        "conv: torch, fft (by the fixed rules; no kernel: the input is on cpu)\n"
    )
    assert model[1].num_batches_tracked == 0
    assert not model[1].running_mean.any()


def test_force_nests_and_ends():
    layer, input = nn.Conv1d(2, 2, 3), randn(1, 2, 8)
    with ctf.force(algorithm="fft"):
        with ctf.force(algorithm="block"):
            assert algorithms(layer, input) == ["block"]
        assert algorithms(layer, input) == ["fft"]
    assert algorithms(layer, input) == ["unfold"]


def test_backward_is_forced_as_its_forward_was():
    with ctf.force(algorithm="fft"):
        loss = nn.Conv1d(2, 2, 3)(randn(1, 2, 8)).abs().sum()
    assert algorithms(loss.backward) == ["fft"]


def test_force_stays_in_its_thread():
    seen = []
    with ctf.force(algorithm="gauss"):
        thread = threading.Thread(target=lambda: seen.extend(algorithms(nn.Linear(2, 2), randn(2))))
        thread.start()
        thread.join()
    assert seen == ["native"]


def test_an_op_without_the_algorithm_chooses_as_usual():
    with ctf.force(algorithm="fft"):
        assert algorithms(nn.Linear(2, 2), randn(2)) == ["native"]


@pytest.mark.parametrize(
    ("forced", "dtype", "cause"),
    [
        ({"path": "kernel"}, torch.complex128, "kernels take complex64"),
        ({"algorithm": "depthwise"}, torch.complex64, "one input and one output channel"),
        ({"path": "kernel", "algorithm": "fft"}, torch.complex64, "cannot run as kernel fft"),
    ],
)
def test_a_forced_path_that_cannot_run_raises(forced, dtype, cause):
    with ctf.force(**forced), pytest.raises(ctf.PathError, match=cause):
        F.conv1d(randn(1, 2, 8, dtype=dtype), randn(2, 2, 3, dtype=dtype))


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="path must be one of"), ctf.force("triton"):
        pass


def test_the_cpu_needs_neither_triton_nor_the_extension():
    source = """if True:
        import sys, torch
        sys.modules["triton"] = sys.modules["complextorch_fast._C"] = None
        import complextorch_fast as ctf
        model = torch.nn.Sequential(ctf.nn.Conv1d(8, 8, 3), ctf.nn.BatchNorm1d(8))
        input = torch.randn(64, 8, 256, dtype=torch.cfloat)
        model(input).abs().sum().backward()
        with ctf.force("kernel"):
            model(input)
    """
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False)
    assert "PathError: conv cannot run as kernel: Triton cannot be imported" in result.stderr
