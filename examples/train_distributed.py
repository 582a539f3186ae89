"""Train on several processes: ``torchrun --nproc-per-node 2 examples/train_distributed.py [--fsdp]``.

The task is to tell BPSK from QPSK, under noise and an unknown carrier phase.
"""

import argparse
import math
import os

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import complextorch_fast as ctf
from complextorch_fast import nn


def classifier(width: int) -> torch.nn.Module:
    return torch.nn.Sequential(
        nn.Conv1d(1, width, 1, bias=False),
        nn.BatchNormCReLU1d(width),
        nn.Conv1d(width, width, 3, bias=False),
        nn.BatchNormCReLU1d(width),
        nn.AdaptiveAvgPool1d(1),
        torch.nn.Flatten(),
        nn.Linear(width, 2),
        nn.Mod(),
    )


def frames_and_labels(count: int, length: int = 64) -> tuple[Tensor, Tensor]:
    labels = torch.randint(2, (count,))
    turns = torch.randint(4, (count, 1, length)) / (2 + 2 * labels.view(-1, 1, 1)) + torch.rand(count, 1, 1)
    symbols = torch.exp(2j * math.pi * turns)
    return symbols + 0.2 * torch.randn_like(symbols), labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fsdp", action="store_true", help="shard the parameters, where DDP copies them")
    for name, default in (("width", 16), ("batch", 32), ("steps", 100)):
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    options = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with torchrun")
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpus else torch.device("cpu")
    if on_gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpus else "gloo")

    torch.manual_seed(0)  # The same first weights on every rank.
    model = nn.SyncBatchNorm.convert_sync_batchnorm(classifier(options.width)).to(device)
    ctf.real_parameters(model)  # FSDP and fused AdamW take no complex parameters.
    if options.fsdp:
        fully_shard(model, mesh=dist.device_mesh.init_device_mesh(device.type, (dist.get_world_size(),)))
    else:
        model = DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), 0.02, fused=True)

    torch.manual_seed(1 + dist.get_rank())  # Other data on each.
    for step in range(options.steps):
        frames, labels = (each.to(device) for each in frames_and_labels(options.batch))
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(frames), labels)
        loss.backward()
        optimizer.step()
        if step % 20 == 0 or step == options.steps - 1:
            total = loss.detach().clone()
            dist.all_reduce(total)
            if dist.get_rank() == 0:
                print(f"step {step}: loss {total.item() / dist.get_world_size():.4f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
