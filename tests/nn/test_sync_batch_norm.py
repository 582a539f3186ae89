"""Two gloo processes on loopback against one process on the whole batch."""

import copy
import datetime
import os
import sys

import pytest
import torch
import torch.distributed as dist

from complextorch_fast import nn
from tests.ops.norm.helpers import bpsk, placed, randn, randomised
from tests.rigs.routes import routes

# Each rank's samples, and the spatial shape.
BATCHES = [((4, 4), ()), ((7, 1), (300,)), ((0, 5), (6,)), ((3, 0), (5,)), ((0, 0), (6,))]


def step(layer, inputs, grad):
    leaves = [each.detach().requires_grad_() for each in inputs]
    output = layer(*leaves)
    grads = torch.autograd.grad(output, [*leaves, *layer.parameters()], grad)
    return [output.detach(), *grads[: len(leaves)]], grads[len(leaves) :]


def compare_with_one_process(rank, route, last, whole, shards, inputs, tolerance=1e-4):
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole.to(route.device)))
    inputs = [placed(each, route, last) for each in inputs]
    grad = placed(randn(*inputs[0].shape), route)
    with route.taken():
        values, totals = step(whole, inputs, grad)
        own, partial = step(synced, [each.split(shards)[rank] for each in inputs], grad.split(shards)[rank])
    for each in partial:
        dist.all_reduce(each)
    pairs = [
        *zip(own, (each.split(shards)[rank] for each in values), strict=True),
        *zip(partial, totals, strict=True),
    ]
    for actual, expected in pairs:
        scale = expected.abs().max().item() if expected.numel() else 0
        torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * scale)
    torch.testing.assert_close(synced.state_dict(), whole.state_dict())


def compare_distributed_data_parallel(rank):
    torch.manual_seed(1)
    whole = randomised(torch.nn.Sequential(nn.BatchNorm1d(3), nn.CReLU(), nn.BatchNorm1d(3)))
    parallel = torch.nn.parallel.DistributedDataParallel(
        nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole))
    )
    z = randn(8, 3, 5)
    whole(z).real.pow(3).mean().backward()
    parallel(z.chunk(2)[rank]).real.pow(3).mean().backward()
    torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in (parallel, whole)))


def run_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    timeout = datetime.timedelta(seconds=180)
    dist.init_process_group("gloo", store=dist.FileStore(store, 2), rank=rank, world_size=2, timeout=timeout)
    for route in routes("cuda"):
        for last in (False, True):
            for shards, positions in BATCHES:
                z, residual = randn(2, sum(shards), 4, *positions)
                z[: shards[0]] += 3 - 1j  # The shards' means differ.
                plain, fused = nn.BatchNorm1d(4, momentum=None), nn.BatchNormCReLU1d(4)
                compare_with_one_process(rank, route, last, randomised(plain), shards, [z])
                compare_with_one_process(rank, route, last, randomised(fused), shards, [z, residual])
            for hard in (
                randn(8, 4, 6) + 1e4,
                (1000 * bpsk(8, 4, 6) + 0.1 * randn(8, 4, 6)).to(torch.complex64),
            ):
                compare_with_one_process(rank, route, last, nn.BatchNorm1d(4), (5, 3), [hard])

    with pytest.raises(ValueError, match="more than 1 value"):
        nn.SyncBatchNorm(3)(randn(rank, 3))
    alone = [dist.new_group([each]) for each in range(2)][rank]
    z = randn(2, 6, 3)[rank]
    assert torch.equal(nn.SyncBatchNorm(3, process_group=alone)(z), nn.BatchNorm1d(3)(z))
    if rank == 0:  # Eval mode waits for no other rank.
        nn.SyncBatchNorm(3, track_running_stats=False).eval()(z)
    compare_distributed_data_parallel(rank)
    dist.destroy_process_group()


@pytest.mark.skipif(not dist.is_available(), reason="needs torch.distributed")
def test_two_processes_equal_one(tmp_path):
    for route in routes("cuda"):
        with route.taken():  # Builds the emulated kernels, so that no rank keeps the other waiting.
            pass
    torch.multiprocessing.spawn(run_rank, (str(tmp_path / "store"),), nprocs=2)


def test_converter_shares_state_and_keeps_mode_ties_and_other_layers():
    tied, real = nn.BatchNorm2d(3, eps=0.1, momentum=None).eval(), torch.nn.BatchNorm2d(3)
    tied.bias.requires_grad_(False)
    model = torch.nn.Sequential(tied, torch.nn.Sequential(nn.BatchNormCReLU2d(3, affine=False)), tied, real)
    state = dict(model.state_dict(keep_vars=True))
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert [type(each) for each in (converted[0], converted[1][0])] == [
        nn.SyncBatchNorm,
        nn.SyncBatchNormCReLU,
    ]
    assert converted[0] is converted[2]
    assert converted[3] is real
    assert (converted[0].training, converted[0].eps, converted[0].momentum) == (False, 0.1, None)
    assert converted.state_dict().keys() == state.keys()
    assert all(value is state[name] for name, value in converted.state_dict(keep_vars=True).items())


def test_converter_refuses_to_drop_a_subclass_forward():
    class Doubled(nn.BatchNorm1d):
        def forward(self, input):
            return 2 * super().forward(input)

    with pytest.raises(TypeError, match="Doubled"):
        nn.SyncBatchNorm.convert_sync_batchnorm(Doubled(3))
