"""How ``auto`` chooses on a GPU, shown on the CPU with an injected timer."""

import warnings
from typing import NamedTuple

import pytest
import torch

import complextorch_fast as ctf
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.conv import choice
from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.conv.problem import Conv, Wanted
from complextorch_fast.runtime import tuner
from complextorch_fast.runtime.strategies import Chooser, Strategy


class Doubling(NamedTuple):
    input: torch.Tensor
    precision: str = "full"

    def shape_class(self):
        return tuner.size_class(len(self.input))


class Clock:
    """A timer that reads the cost which the timed strategy has just noted."""

    def __init__(self):
        self.cost, self.timings = None, 0

    def __call__(self, run):
        run()
        self.timings += 1
        return self.cost

    def strategy(self, algorithm, cost, function=lambda z: 2 * z):
        def run(problem):
            self.cost = cost
            return (function(problem.input),)

        return Strategy(algorithm, "torch", run)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(tuner, "tuner", tuner.Tuner(clock, device_type="cpu"))
    return clock


def chooser_of(*strategies):
    return Chooser("double", strategies, lambda _: strategies, reference=strategies[-1])


def chosen(chooser, input):
    (decision,) = ctf.explain(chooser.run, Doubling(input))
    return decision.algorithm


def test_the_fastest_wins_and_a_class_is_timed_once(clock):
    chooser = chooser_of(clock.strategy("gauss", 2), clock.strategy("fft", 1), clock.strategy("block", 3))
    assert [chosen(chooser, torch.randn(size)) for size in (8, 9, 300)] == ["fft"] * 3
    assert clock.timings == 3
    chosen(chooser, torch.randn(10**5))
    assert clock.timings == 6


def fails(_):
    raise RuntimeError("out of shared memory")


@pytest.mark.parametrize(
    ("function", "cause"),
    [(fails, "out of shared memory"), (lambda z: 2.01 * z, "differs"), (lambda z: z * torch.nan, "differs")],
)
def test_a_bad_candidate_is_dropped_with_one_warning(clock, function, cause):
    chooser = chooser_of(clock.strategy("gauss", 1, function), clock.strategy("block", 2))
    with pytest.warns(UserWarning, match=f"dropped double's gauss.*{cause}") as caught:
        results = [chooser.run(Doubling(torch.ones(size)))[0] for size in (8, 8, 10**5)]
    assert all((result == 2).all() for result in results)
    assert len(caught) == 1


@pytest.mark.parametrize("value", [0.0, torch.nan, torch.inf])
def test_input_that_proves_nothing_decides_nothing(clock, value):
    chooser = chooser_of(clock.strategy("gauss", 1), clock.strategy("block", 2))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert chosen(chooser, torch.full((8,), value)) == "block"
    assert chosen(chooser, torch.randn(8)) == "gauss"


def test_deterministic_mode_uses_the_fixed_rule(clock):
    chooser = chooser_of(clock.strategy("gauss", 2), clock.strategy("block", 1))
    assert chosen(chooser, torch.randn(8)) == "block"
    torch.use_deterministic_algorithms(True)
    try:
        assert chosen(chooser, torch.randn(8)) == "gauss"
    finally:
        torch.use_deterministic_algorithms(False)


def test_convolutions_are_tuned_once_for_each_pass(monkeypatch):
    times = iter(range(100, 0, -1))
    monkeypatch.setattr(tuner, "tuner", tuner.Tuner(lambda run: next(times), device_type="cpu"))
    monkeypatch.setattr(choice.chooser, "_rule", choice._contenders_on_gpu)
    weight = torch.randn(32, 32, 9, dtype=torch.cfloat, requires_grad=True)
    with warnings.catch_warnings(), ctf.force(path="torch"):
        warnings.simplefilter("error")
        for batch, length in ((2, 40), (3, 57)):
            input = torch.randn(batch, 32, length, dtype=torch.cfloat, requires_grad=True)
            decisions = ctf.explain(lambda z: F.conv1d(z, weight).abs().sum().backward(), input)
            assert [each.algorithm for each in decisions] == ["gauss", "gauss"]
    assert len(tuner.tuner.winners) == 2


def contenders(channels, kernel, groups=1, half=None):
    geometry = Geometry(8, groups, *channels, (999,), (999,), (kernel,), (1,), (0,), (1,))
    problem = Conv(geometry, None, None, torch.empty(0), None, Wanted(y=True), True, half)
    return choice._contenders_on_gpu(problem)


def test_fixed_rules_on_a_gpu():
    assert contenders((64, 64), 3)[0] == choice.KERNEL
    assert contenders((64, 64), 63)[0] == choice.FFT
    assert contenders((64, 64), 3, groups=64)[0] == choice.DEPTHWISE
    assert contenders((1, 64), 3) == (choice.BLOCK, choice.UNFOLD)
    assert contenders((512, 512), 3, half=torch.bfloat16) == (choice.BLOCK,)
