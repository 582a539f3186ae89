"""Training a classifier with early stopping, in stretches that a later process can go on from."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from complextorch_fast.modulation.dataset import Dataset, Split
from complextorch_fast.modulation.errors import DataError, UserError
from complextorch_fast.modulation.evaluation import device_of, judge
from complextorch_fast.modulation.ranks import ALONE, Ranks
from complextorch_fast.modulation.recipes import Recipe

LONGEST_STRETCH = 500
"""In steps. A stretch also ends with its epoch."""


class Trainer:
    """Trains ``model`` on its own device, and never reads the test rows.

    Each stretch draws its random numbers from the seed and its first step, so there is no generator's state
    to save, and a run that is resumed equals one that was not.
    """

    def __init__(
        self,
        model: nn.Module,
        data: Dataset,
        split: Split,
        recipe: Recipe,
        seed: int = 0,
        amp: bool = False,
        ranks: Ranks = ALONE,
    ) -> None:
        self.model, self._data, self._split, self._recipe = model, data, split, recipe
        self._seed, self._amp, self._ranks = seed, amp, ranks
        # Batches are of near-equal size, so that the last is never too small for its statistics.
        self.steps_per_epoch = min(
            math.ceil(len(split.training) / recipe.batch_size), len(split.training) // 2
        )
        if (smallest := len(split.training) // self.steps_per_epoch) < 2 * ranks.size:
            raise DataError(
                f"a batch of {smallest} frames is too small for {ranks.size} processes, at 2 each"
            )
        self._device, self._parallel = device_of(model), ranks.parallel(model)
        self._optimizer = recipe.optimizer_for(model)
        self.steps = recipe.epochs * self.steps_per_epoch
        self.step = 0
        self.history: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] | None = None
        self._loss_in_epoch = 0.0

    @property
    def best_epoch(self) -> int:
        """Counted from 1."""
        return 1 + int(np.argmin([epoch["validation_loss"] for epoch in self.history]))

    @property
    def is_finished(self) -> bool:
        if self.step >= self.steps:
            return True
        return bool(self.history) and self._recipe.gives_up(len(self.history), self.best_epoch)

    def progress(self) -> dict[str, Any]:
        """With ``best_weights``, all that ``resume`` needs."""
        return {
            "step": self.step,
            "history": self.history,
            "loss_in_epoch": self._loss_in_epoch,
            "weights": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
        }

    def resume(self, progress: dict[str, Any], best_weights: dict[str, Tensor] | None) -> None:
        self.step, self.history = progress["step"], progress["history"]
        self._loss_in_epoch, self.best_weights = progress["loss_in_epoch"], best_weights
        self.model.load_state_dict(progress["weights"])
        self._optimizer.load_state_dict(progress["optimizer"])

    def stretches(self, after_step: Callable[[Tensor], object] = lambda loss: None) -> Iterator[None]:
        """Train to the end, and yield wherever ``progress`` can be saved."""
        while not self.is_finished:
            epoch, first = divmod(self.step, self.steps_per_epoch)
            batches = self._batches(epoch)[first : first + LONGEST_STRETCH]
            total = torch.zeros((), device=self._device)
            with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
                torch.manual_seed(self._seed_for(epoch, first, self._ranks.rank + 1))
                self._parallel.train()
                for batch in batches:
                    total += (loss := self._take_step(batch))
                    after_step(loss)
            # Reading a loss waits for the GPU, so it is read once a stretch.
            self._loss_in_epoch += self._finite(self._ranks.total(total).item() / self._ranks.size)
            if self.step % self.steps_per_epoch == 0:
                self._validate()
            yield

    def _batches(self, epoch: int) -> tuple[Tensor, ...]:
        random = torch.Generator().manual_seed(self._seed_for(epoch, 0, 0))
        rows, recipe = self._split.training, self._recipe.at(epoch / self._recipe.epochs)
        return rows[recipe.order(self._data.snr[rows], random)].tensor_split(self.steps_per_epoch)

    def _take_step(self, batch: Tensor) -> Tensor:
        rows, done = self._ranks.share(batch), (self.step + 0.5) / self.steps
        frames = self._recipe.at(done).augmented(self._data.frames[rows]).to(self._device, non_blocking=True)
        labels = self._data.labels[rows].to(self._device, non_blocking=True)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._amp):
            logits = self._parallel(frames)
        # The ranks' gradients are averaged, and their shares can differ by a frame.
        loss = nn.functional.cross_entropy(logits.float(), labels) * (
            len(rows) * self._ranks.size / len(batch)
        )
        self._optimizer.zero_grad()
        loss.backward()
        for group in self._optimizer.param_groups:
            group["lr"] = self._recipe.rate_at(done)
        self._optimizer.step()
        self.step += 1
        return loss.detach()

    def _validate(self) -> None:
        rows = self._split.validation
        labels = self._data.labels[rows]
        self._ranks.copy_statistics(self.model)
        predicted, loss = judge(self.model, self._data.frames, rows, labels, self._ranks)
        self.history.append(
            {
                "training_loss": self._loss_in_epoch / self.steps_per_epoch,
                "validation_loss": self._finite(loss),
                "validation_accuracy": (predicted == labels).double().mean().item(),
            }
        )
        self._loss_in_epoch = 0.0
        if self.best_epoch == len(self.history):
            self.best_weights = copy.deepcopy(self.model.state_dict())

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise UserError(f"training diverged: the loss is {loss} by step {self.step}; try another seed")
        return loss

    def _seed_for(self, *place: int) -> int:
        return int(np.random.SeedSequence(self._seed, spawn_key=place).generate_state(1)[0])
