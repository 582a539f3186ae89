"""How each kind of model is trained: its optimiser, its schedule, and what is done to its frames."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

WARM_UP = 0.3
FINISH_FROM, FINISHING_CROP = 0.875, 0.75
SHORTEST_CROP = 32
FAINT_BELOW_DB = -6


@dataclass(frozen=True)
class Recipe:
    optimizer: Literal["sgd", "adamw"]
    learning_rate: float
    weight_decay: float = 0
    batch_size: int = 256
    epochs: int = 100
    budget: float = math.inf
    """The default has fewer epochs where they would add up to more samples than this."""
    patience: int = 5
    """It stops after this many epochs with no better validation loss."""
    anneals: bool = False
    """The rate rises from 0 and falls back. Most is gained late, so patience counts only in the finish."""
    crop: float = 1
    """Each step takes a random stretch of each frame, with this share of its length."""
    rotates: bool = False
    faint_weight: float = 1
    """How often a frame that is mostly noise is drawn, relative to the others."""

    def adapted(
        self, samples: int, epochs: int | None = None, batch_size: int | None = None, rotate: bool = False
    ) -> "Recipe":
        """For a training set of ``samples`` in all, and with a user's choices."""
        return replace(
            self,
            epochs=epochs or max(1, round(min(self.epochs, self.budget / samples))),
            batch_size=batch_size or self.batch_size,
            rotates=rotate or self.rotates,
        )

    def optimizer_for(self, model: nn.Module) -> torch.optim.Optimizer:
        if self.optimizer == "sgd":
            return torch.optim.SGD(
                model.parameters(), self.learning_rate, 0.9, weight_decay=self.weight_decay
            )
        return torch.optim.AdamW(
            model.parameters(), self.learning_rate, weight_decay=self.weight_decay, foreach=True
        )

    def at(self, done: float) -> "Recipe":
        """Short crops of clear frames teach the most for their cost; the finish is on frames as they come."""
        if done < FINISH_FROM:
            return self
        return replace(self, crop=max(self.crop, FINISHING_CROP), faint_weight=1)

    def rate_at(self, done: float) -> float:
        """The learning rate when this share of the steps is done."""
        if not self.anneals:
            return self.learning_rate
        height = min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        return self.learning_rate * math.sin(math.pi / 2 * height) ** 2

    def gives_up(self, epoch: int, best_epoch: int) -> bool:
        start = FINISH_FROM * self.epochs if self.anneals else 0
        return epoch - max(best_epoch, start) >= self.patience

    def order(self, snr: Tensor, random: torch.Generator) -> Tensor:
        """An epoch: as many draws as there are frames, each frame within one draw of its due."""
        shuffled = torch.randperm(len(snr), generator=random)
        if self.faint_weight == 1:
            return shuffled
        ends = torch.where(snr[shuffled] < FAINT_BELOW_DB, self.faint_weight, 1.0).double().cumsum(0)
        points = (torch.randperm(len(snr), generator=random).double() + 0.5) * (ends[-1] / len(snr))
        return shuffled[torch.searchsorted(ends, points)]

    def augmented(self, frames: Tensor) -> Tensor:
        count, samples = frames.shape
        if (length := max(math.ceil(self.crop * samples), SHORTEST_CROP)) < samples:
            starts = torch.randint(samples - length + 1, (count,))
            frames = frames.unfold(1, length, 1)[torch.arange(count), starts]
        if self.rotates:
            frames = frames * torch.exp(2j * math.pi * torch.rand(count, 1))
        return frames


SHALLOW = Recipe("adamw", 1e-3)
DEEP = Recipe("sgd", 0.1)
COMPACT = Recipe(
    "adamw",
    1e-2,
    weight_decay=0.1,
    batch_size=128,
    epochs=160,
    budget=1.1e8,
    patience=10,
    anneals=True,
    crop=0.25,
    faint_weight=0.3,
)
