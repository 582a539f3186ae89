"""Any shape, cut up in any way, against the oracle."""

import concurrent.futures
import contextlib
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from complextorch_fast.ops.norm import tape
from complextorch_fast.ops.norm.buffers import Backward, Forward
from complextorch_fast.ops.norm.portable import plan, run
from complextorch_fast.ops.norm.problem import Problem
from tests.contract.cases import norm as cases
from tests.ops.norm.helpers import on_every_route, placed, randn, randomised
from tests.rigs.compare import by_oracle, differentiate, poisoned_memory, relative_error
from tests.rigs.routes import Route

sizes = st.sampled_from([1, 2, 3, 4, 7, 8, 16, 33, 50, 64, 130])


@st.composite
def norms(draw):
    samples, groups, width = (
        draw(st.sampled_from([1, 2, 3, 5, 8, 19, 36])),
        draw(st.integers(1, 5)),
        draw(st.sampled_from([1, 2, 3, 8, 9])),
    )
    shape = (samples, groups * width, draw(sizes))
    parameters = draw(st.integers(0, 2))
    length = shape[1] * shape[2]
    options = [cases.frozen(shape, parameters=parameters)]
    if samples * shape[2] >= 8:
        options += [cases.batch(shape, parameters=parameters), cases.batch_add_crelu(shape)]
    if width * shape[2] >= 8:
        options.append(cases.group(groups, shape, parameters=parameters))
    if length >= 8:
        options += [cases.layer(shape, rank=2, parameters=parameters), cases.add_layer((samples, length))]
        options.append(cases.rms(shape, rank=2))
    return draw(st.sampled_from(options[::-1]))


def check(case, route, last, tolerance=3e-5):
    first, *rest = case.inputs(route.device)
    inputs, grad = [placed(first, route, last), *rest], torch.randn_like(first)
    with route.taken(), poisoned_memory():
        actual = differentiate(case.function, inputs, grad)
    for name, exact in by_oracle(case.oracle, inputs, grad).items():
        assert relative_error(actual[name], exact) < tolerance, (case.name, name)


@contextlib.contextmanager
def tiny_tiles(tile, threads):
    """Small inputs then take the tiles, lanes, slabs and precision of large ones."""
    with (
        mock.patch.object(plan.Cache, "of", return_value=plan.Cache(tile, tile // 8, threads)),
        mock.patch.object(plan, "GRAIN", 0),
        mock.patch.object(plan, "LONG_RUN", 4),
        mock.patch.object(run, "FEWEST_IN_SINGLE_PRECISION", 0),
    ):
        yield


@on_every_route
@settings(max_examples=60)
@given(norms(), st.booleans())
def test_any_shape(route, case, last):
    check(case, route, last)


@settings(max_examples=150)
@given(norms(), st.booleans(), st.sampled_from([200, 1024, 5000]), st.integers(1, 5))
def test_any_tiling_and_its_replay(case, last, tile, threads):
    with tiny_tiles(tile, threads):
        for _ in ("run", "record", "replay"):
            check(case, Route(), last)


@on_every_route
def test_row_of_over_a_million(route):
    check(cases.layer((1, 2**20 + 2), parameters=0), route, False)


def test_replays_alternate_between_precisions():
    benign, hard = randn(8, 2, 600), randn(8, 2, 600) + 1e5
    for z in (hard, hard, hard, benign, hard, benign):
        assert relative_error(F.batch_norm(z), cases.batch_norm(z.to(torch.complex128))) < 1e-6


def test_results_outlive_later_calls():
    layer, z = randomised(nn.BatchNorm1d(3)), randn(4, 3, 5)
    expected = differentiate(layer, [z], z)
    differentiate(layer, [z], z)
    leaf = z.clone().requires_grad_()
    output = layer(leaf)
    differentiate(layer, [randn(4, 3, 5)], z)
    output.backward(z)
    assert torch.equal(output, expected["output"])
    assert torch.equal(leaf.grad, expected["grad 0"])


def test_threads_do_not_share_scratch_memory():
    inputs = [randn(8, 4, 400) for _ in range(24)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(F.batch_norm, inputs))
    torch.testing.assert_close(outputs, list(map(cases.batch_norm, inputs)))


def test_ever_new_shapes_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(tape, "MOST_TAPES", 4)
    for length in range(201, 210):
        F.layer_norm(randn(2, length), length)
    assert len(tape._shelf.tapes) == 4
    monkeypatch.setattr(tape, "MOST_BYTES", 10**6)
    for rows in [*range(400, 403)] * 2:
        F.layer_norm(randn(rows, 3), 3)
    assert 0 < sum(each.bytes for each in tape._shelf.tapes.values()) <= 10**6


def test_inference_mode_and_training_alternate():
    layer, z = nn.LayerNorm(77), randn(3, 77)
    with torch.inference_mode():
        expected = [layer(z) for _ in ("run", "record")][-1]
    results = differentiate(layer, [z], z)
    assert torch.equal(results["output"], expected)
    assert not any(value.is_inference() for value in results.values())


@pytest.mark.parametrize(("kind", "size"), [("batch", 0), ("group", 2), ("layer", 1), ("rms", 1)])
def test_pytorch_path_reads_no_value_back_from_another_device(kind, size):
    """Meta tensors hold no values, so a read that would stall a card raises."""
    z = torch.empty(300, 8, 1000, dtype=torch.complex64, device="meta")
    problem = Problem.of(z, kind, size, 1e-5, False)
    weight = torch.empty(2, 2, problem.channels, device="meta")
    kept = torch.empty(6, problem.group_count, dtype=torch.float64, device="meta")
    before = tape._shelf.bytes
    for _ in range(2):
        run.forward(problem, Forward(z, weight, None, None, None, kept, z))
        run.backward(problem, Backward(z, z, weight, kept, None, None, z, weight, weight[0], None, None))
    assert tape._shelf.bytes <= before, "a tape is holding on to the device's memory"
