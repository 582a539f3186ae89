"""DDP and FSDP2 in two gloo processes on loopback, against one process on the whole batch."""

import copy
import datetime
import os

import complextorch.nn as ct
import torch
import torch.distributed as dist
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import complextorch_fast as ctf
from complextorch_fast import nn
from tests.interop.helpers import LOOPBACK, NETWORKS, close, randn, sequential


def network(library=nn):
    model = sequential(
        library.Conv1d(2, 3, 3),
        library.BatchNorm1d(3),
        library.CReLU(False),
        library.Linear(6, 6),
        library.LayerNorm(6),
        library.CPReLU(),
        torch.nn.Linear(6, 6, dtype=torch.complex64),
    )
    model[6].weight = next(model[3].parameters())
    model[6].bias.requires_grad_(False)
    return model


def train(model, z, target):
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for _ in range(3):
        optimizer.zero_grad()
        (model(z) - target).abs().square().mean().backward()
        optimizer.step()


def with_ddp(model):
    return DistributedDataParallel(model)


def with_real_ddp(model):
    return DistributedDataParallel(ctf.real_parameters(model))


def with_fsdp(model):
    mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
    ctf.real_parameters(model)
    fully_shard(model[0], mesh=mesh)
    fully_shard(model[1], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def compare_with_one_process(rank, whole, prepare, distribute):
    z, target = randn(8, 2, 8), randn(8, 3, 6)
    model = distribute(nn.SyncBatchNorm.convert_sync_batchnorm(prepare(copy.deepcopy(whole))))
    train(whole, z, target)
    train(model, z.chunk(2)[rank], target.chunk(2)[rank])
    saved = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
    close(model.eval()(z), whole.eval()(z))

    restored = copy.deepcopy(whole) if distribute is with_ddp else ctf.real_parameters(copy.deepcopy(whole))
    restored.load_state_dict(saved)
    torch.testing.assert_close(ctf.complex_parameters(restored).state_dict(), whole.state_dict())


def compare_with_the_library(rank, theirs):
    """Their batch norms take each rank's own statistics, before and after."""
    z, target = randn(8, 2, 6, 6).chunk(2)[rank], randn(3)
    ours = ctf.accelerate(copy.deepcopy(theirs))
    for model in (theirs, ours):
        train(DistributedDataParallel(model), z, target)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def run_rank(rank, store):
    os.environ.update(LOOPBACK)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    timeout = datetime.timedelta(seconds=180)
    dist.init_process_group("gloo", store=dist.FileStore(store, 2), rank=rank, world_size=2, timeout=timeout)
    for distribute in (with_ddp, with_real_ddp, with_fsdp):
        compare_with_one_process(rank, network(), lambda model: model, distribute)
        compare_with_one_process(rank, network(ct), ctf.accelerate, distribute)
    for make in NETWORKS.values():
        compare_with_the_library(rank, make())
    dist.barrier()
    dist.destroy_process_group()


def test_two_processes_train_as_one_does(tmp_path):
    torch.multiprocessing.spawn(run_rank, (str(tmp_path / "store"),), nprocs=2)
