"""The one Lightning module: loss, schedule, validation, early stopping and the best weights."""

import copy
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.utils.data import DataLoader

from gustfront.core.errors import GustfrontError, log
from gustfront.models.protocol import Request
from gustfront.training.data import TrainingData
from gustfront.training.sampling import Samples, steps_per_epoch
from gustfront.training.validation import no_sums, scores_of, sums_of

_WARMUP_STEPS = 30
_CALIBRATION_WINDOWS = 64


class Training(LightningModule):
    """`history` has a row for each epoch. Row 0 is the untrained model, which can stay the best."""

    def __init__(self, data: TrainingData, started: float, budget: float | None) -> None:
        """`budget` is the seconds allowed since `started`, on the monotonic clock."""
        super().__init__()
        self.data, self.recipe = data, data.recipe
        self.started, self.budget = started, budget
        self.on_progress: Callable[[float], None] = lambda share: None
        self.thresholds = self.recipe.thresholds or ()
        self.wrapped = self.recipe.network.forecaster(self.recipe, data.scaling)
        windows = data.training
        self.wrapped.calibrate(map(windows.history, windows.spread(_CALIBRATION_WINDOWS)))
        # A running mean of the weights is what gets validated and saved. The weights themselves
        # swing from step to step, and early stopping would pick a lucky swing.
        self.averaged = copy.deepcopy(self.wrapped).requires_grad_(False)
        self.history: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] = {}
        self._losses: list[dict[str, float]] = []
        self._sums = no_sums(self.thresholds)
        self._validation_started = self._validation_seconds = 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def best_epoch(self) -> int:
        monitor = self.recipe.monitor
        scores = [row[f"validation_{monitor}"] for row in self.history]
        return int(np.nanargmax(scores) if monitor == "csi" else np.nanargmin(scores))

    @property
    def finished(self) -> bool:
        stale = len(self.history) - 1 - self.best_epoch
        return self.progress >= 1 or stale >= self.recipe.patience

    @property
    def progress(self) -> float:
        """By steps or by time, whichever is further on, so the schedule ends with the budget."""
        planned = self.recipe.epochs * steps_per_epoch(self.recipe, self.data.training)
        by_steps = self.global_step / planned
        if self.budget is None:
            return by_steps
        # Leave time for the last validation, for saving, and for what importing torch took.
        usable = self.budget - 1.5 * self._validation_seconds - min(0.12 * self.budget, 15)
        before = self.history[0]["seconds"]
        return max(by_steps, (self.elapsed - before) / max(usable - before, 1e-9))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        recipe = self.recipe
        return torch.optim.AdamW(
            self.wrapped.parameters(),
            recipe.learning_rate,
            weight_decay=recipe.weight_decay,
            fused=True,
        )

    def train_dataloader(self) -> DataLoader[Any]:
        samples = Samples(self.data.training, self.recipe, self.wrapped, len(self.history))
        return DataLoader(samples, self.recipe.batch_size)

    def val_dataloader(self) -> DataLoader[Any]:
        indices: Any = self.data.validation.spread(self.recipe.validation_windows)
        return DataLoader(indices, batch_size=None)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        steps = self.recipe.warmup_epochs * steps_per_epoch(self.recipe, self.data.training)
        warmup = min((self.global_step + 1) / max(steps, _WARMUP_STEPS), 1)
        cosine = (1 + math.cos(math.pi * min(self.progress, 1))) / 2
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.recipe.learning_rate * warmup * cosine

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor | None:
        terms = self.wrapped.losses(batch, self.recipe.loss.keys(), self.thresholds)
        loss = torch.stack([self.recipe.loss[name] * term for name, term in terms.items()]).sum()
        if not loss.isfinite():
            log.warning("the loss is not finite: stopping with the best weights so far")
            self.trainer.should_stop = True
            return None
        self._losses.append({"loss": loss.item(), **{n: t.item() for n, t in terms.items()}})
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        memory = min(self.recipe.weight_averaging, self.global_step / (self.global_step + 9))
        for mean, weight in zip(
            self.averaged.state_dict().values(), self.wrapped.state_dict().values(), strict=True
        ):
            mean.copy_(mean.lerp(weight, 1 - memory) if mean.is_floating_point() else weight)
        self.on_progress(self.progress)
        if self.progress >= 1:
            self.trainer.should_stop = True

    def on_validation_epoch_start(self) -> None:
        self._sums[:] = 0
        self._validation_started = time.monotonic()

    def validation_step(self, index: int, batch_idx: int) -> None:
        # Through the model, on whole grids: what is validated is what will be served.
        windows = self.data.validation
        request = Request(np.arange(1.0, self.recipe.leads + 1), self.thresholds)
        answers = self.averaged.predict(windows.history(index), request)
        for answer, observed in zip(answers, windows.future(index), strict=True):
            self._sums += sums_of(answer, observed, self.thresholds)

    def on_validation_epoch_end(self) -> None:
        self._validation_seconds = time.monotonic() - self._validation_started
        scores, monitor = scores_of(self._sums), self.recipe.monitor
        if monitor not in scores:
            raise GustfrontError(f"{self.recipe.network.name} gives no probabilities to monitor")
        if math.isnan(scores[monitor]) and not self.history:
            raise GustfrontError(
                f"the validation frames reach none of the thresholds {self.recipe.thresholds}; "
                "validate on other events, or --set thresholds= lower"
            )
        losses = {
            name: float(np.mean([row[name] for row in self._losses])) if self._losses else math.nan
            for name in ("loss", *self.recipe.loss)
        }
        epoch, self._losses = len(self.history), []
        self.history.append(
            {
                "epoch": epoch,
                "step": self.global_step,
                "seconds": round(self.elapsed, 1),
                **losses,
                **{f"validation_{name}": score for name, score in scores.items()},
            }
        )
        if self.best_epoch == epoch:
            self.best_weights = {k: v.cpu().clone() for k, v in self.averaged.state_dict().items()}
        state = f"loss {losses['loss']:.4f}" if epoch else "untrained"
        log.info("epoch %d: %s, validation %s %.4f", epoch, state, monitor.upper(), scores[monitor])
        if epoch and self.finished:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["gustfront"] = {
            "history": self.history,
            "best_weights": self.best_weights,
            "elapsed": self.elapsed,
            "validation_seconds": self._validation_seconds,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["gustfront"]
        self.history, self.best_weights = state["history"], state["best_weights"]
        self._validation_seconds = state["validation_seconds"]
        self.started -= state["elapsed"]
