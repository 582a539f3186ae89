"""The algorithms of a product as interchangeable strategies, and the choice among them."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from complextorch_fast.runtime import paths, tuner
from complextorch_fast.runtime.backends import TRITON
from complextorch_fast.runtime.launch import on_device_of
from complextorch_fast.runtime.precision import Precision

Results = Sequence[Tensor | None]


class Problem(Protocol):
    @property
    def input(self) -> Tensor:
        """Any operand: it gives the device and the dtype."""

    @property
    def precision(self) -> Precision: ...

    def shape_class(self) -> Hashable: ...


class Strategy(NamedTuple):
    algorithm: paths.Algorithm
    path: paths.Path
    run: Callable[[Any], Results]
    declines: Callable[[Any], str | None] = lambda problem: None


P = TypeVar("P", bound=Problem)


class Chooser(Generic[P]):
    """Runs a problem by the best of ``strategies``.

    ``rule`` lists the strategies worth using, likeliest first. Where it lists several, the tuner times them
    and checks them against ``reference``, which must be among them.
    """

    def __init__(
        self,
        op: str,
        strategies: Sequence[Strategy],
        rule: Callable[[P], Sequence[Strategy]],
        reference: Strategy,
    ) -> None:
        self._op, self._strategies, self._rule, self._reference = op, strategies, rule, reference
        self._algorithms = {strategy.algorithm for strategy in strategies}

    def run(self, problem: P) -> Results:
        strategy, reason = self._choose(problem)
        paths.record(self._op, strategy.path, strategy.algorithm, reason)
        return strategy.run(problem)

    def _choose(self, problem: P) -> tuple[Strategy, str]:
        path, algorithm = paths.forced.get()
        if algorithm not in self._algorithms:
            algorithm = None
        if algorithm or path == "kernel":
            return self._forced(problem, path, algorithm), "forced"
        candidates = [each for each in self._rule(problem) if _declines(each, problem) is None]
        if len(candidates) > 1 and (fastest := self._fastest(problem, candidates)):
            return fastest, "the fastest when timed on this class of shapes"
        no_kernel = paths.kernel_declines(TRITON, problem.input)
        return candidates[0], "by the fixed rules" + (f"; no kernel: {no_kernel}" if no_kernel else "")

    def _forced(self, problem: P, path: str | None, algorithm: str | None) -> Strategy:
        reasons = []
        for strategy in self._strategies:
            if path in (None, strategy.path) and algorithm in (None, strategy.algorithm):
                if (reason := _declines(strategy, problem)) is None:
                    return strategy
                reasons.append(reason)
        wanted = " ".join(filter(None, (path, algorithm)))
        raise paths.PathError(f"{self._op} cannot run as {wanted}: {'; '.join(reasons) or 'it has none'}")

    def _fastest(self, problem: P, candidates: Sequence[Strategy]) -> Strategy | None:
        input, precision = problem.input, problem.precision
        if not tuner.tuner.serves(input):
            return None
        key = (input.device, input.dtype, precision, problem.shape_class(), frozenset(candidates))
        # Timing needs a sync, which graph capture forbids. What the warm-up calls chose still holds there.
        if key not in tuner.tuner.winners and not (
            input.is_cuda and torch.cuda.is_current_stream_capturing()
        ):
            named = {
                f"{self._op}'s {each.algorithm} ({each.path})": each
                for each in (self._reference, *candidates)
            }
            runs = {name: functools.partial(each.run, problem) for name, each in named.items()}
            with on_device_of(input):
                winner = tuner.tuner.fastest(runs, precision)
            if winner is None:
                return self._reference
            tuner.tuner.winners[key] = named[winner]
        return tuner.tuner.winners.get(key)


def _declines(strategy: Strategy, problem: Problem) -> str | None:
    if strategy.path == "kernel" and (reason := paths.kernel_declines(TRITON, problem.input)):
        return reason
    return strategy.declines(problem)
