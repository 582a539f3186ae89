"""Training a classifier on labelled frames, and running it on others."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from complextorch_fast.modulation.dataset import Dataset

PREDICTION_BATCH = 512


@dataclass(frozen=True)
class Recipe:
    """AdamW under a one-cycle schedule, on a random stretch of each frame each time that it is seen."""

    epochs: int = 24
    batch_size: int = 64
    learning_rate: float = 1e-2
    weight_decay: float = 0.1
    crop: float = 0.5
    """The stretch's share of the frame."""
    seed: int = 0

    def batches(self, data: Dataset) -> int:
        return math.ceil(len(data) / self.batch_size)

    def steps(self, data: Dataset) -> int:
        return self.epochs * self.batches(data)


def train(model: nn.Module, data: Dataset, recipe: Recipe) -> Iterator[Tensor]:
    """Train ``model`` on its own device, one step for each loss that is taken from the iterator."""
    device = next(model.parameters()).device
    random = torch.Generator().manual_seed(recipe.seed)
    optimizer = torch.optim.AdamW(
        model.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, foreach=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, recipe.learning_rate, recipe.steps(data))
    stretches = data.frames.unfold(1, math.ceil(recipe.crop * data.frames.shape[1]), 1)
    for _ in range(recipe.epochs):
        # Batches of near-equal size, so that the last is never too small for its statistics.
        for batch in torch.randperm(len(data), generator=random).tensor_split(recipe.batches(data)):
            starts = torch.randint(stretches.shape[1], batch.shape, generator=random)
            logits = model.train()(stretches[batch, starts].to(device))
            loss = nn.functional.cross_entropy(logits, data.labels[batch].to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            yield loss.detach()


@torch.no_grad()
def predict(model: nn.Module, frames: Tensor) -> Tensor:
    """The likeliest class of each frame, on the CPU. Leaves ``model`` in eval mode."""
    device = next(model.parameters()).device
    model.eval()
    return torch.cat([model(batch.to(device)).argmax(1).cpu() for batch in frames.split(PREDICTION_BATCH)])
