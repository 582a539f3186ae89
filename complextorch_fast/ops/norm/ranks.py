"""Merging what the ranks of a process group have each measured on their shard of a batch."""

import torch
import torch.distributed as dist
from torch import Tensor


def merged_moments(moments: Tensor, count: int, group: "dist.ProcessGroup") -> tuple[Tensor, int]:
    """The moments and the size of the whole batch, from those of this rank's shard."""
    message = _with_count(moments, count)
    messages = [torch.empty_like(message) for _ in range(dist.get_world_size(group))]
    dist.all_gather(messages, message, group)
    gathered = torch.stack(messages, dim=-1)
    shards, counts = gathered[:-1].view(*moments.shape, -1), gathered[-1]
    total = int(counts.sum())
    shares = counts / max(total, 1)
    mean = (shards[2] * shares).sum(-1)
    # Deviations from the common mean, as raw second moments would cancel.
    apart = shards[2] - mean.unsqueeze(-1)
    covariance = (torch.addcmul(shards[:2], apart.unsqueeze(1), apart) * shares).sum(-1)
    return torch.cat([covariance, mean.unsqueeze(0)]), total


def averaged(values: Tensor, count: int, group_name: str) -> Tensor:
    """The average of ``values`` over the ranks, each weighted by its ``count``."""
    message = _with_count(values * count, count)
    dist.all_reduce(message, group=dist.distributed_c10d._resolve_process_group(group_name))  # type: ignore[arg-type]
    return (message[:-1] / message[-1]).view(values.shape)


def _with_count(values: Tensor, count: int) -> Tensor:
    return torch.cat([values.flatten(), values.new_full((1,), count)])
