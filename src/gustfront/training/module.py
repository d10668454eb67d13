"""The one Lightning module: loss, schedule, validation, early stopping and the best weights."""

import copy
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from gustfront.core.errors import GustfrontError, log
from gustfront.training import distributed
from gustfront.training.cuda_graph import RecordedStep, record_step
from gustfront.training.data import TrainingData
from gustfront.training.loading import batch_loader
from gustfront.training.sampling import Batches, Samples, steps_per_epoch
from gustfront.training.validation import validate

_WARMUP_STEPS = 30


class Training(LightningModule):
    """`history` has a row for each epoch. Row 0 is the model before training, which can stay best.

    Every process takes each decision from the same sums and the same clock.
    """

    def __init__(
        self,
        data: TrainingData,
        started: float,
        budget: float | None,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        """`budget` is the seconds allowed since `started`, on the monotonic clock."""
        super().__init__()
        self.data, self.recipe = data, data.recipe
        self.started, self.budget = started, budget
        self.reserved = 0.0
        """Seconds of the budget that are needed after training."""
        self.on_step: Callable[[dict[str, float]], None] = lambda figures: None
        self.on_epoch: Callable[[], None] = lambda: None
        self.wrapped = data.untrained_model()
        if weights is not None:
            self._start_from(weights)
        # A running mean of the weights is what gets validated and saved. The weights themselves
        # swing from step to step, and early stopping would pick a lucky swing.
        self.averaged = copy.deepcopy(self.wrapped).requires_grad_(False).eval()
        self.history: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] = {}
        self._averaged_pairs: list[list[Tensor]] = []
        self._may_record = False
        self._recorded: RecordedStep | None = None
        self._parts: list[Tensor] = []
        self._losses: list[list[float]] = []
        self._clock = self._validation_seconds = 0.0
        self._idle_since = self._waited = self._cpu_seconds = 0.0

    def _start_from(self, weights: Mapping[str, Tensor]) -> None:
        try:
            self.wrapped.load_state_dict(weights)
        except RuntimeError:
            raise GustfrontError(
                f"the weights of {self.recipe.start_from} do not fit this recipe",
                "do not change its network, history, leads or wrapper",
            ) from None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def best_epoch(self) -> int:
        monitor = self.recipe.monitor
        scores = [row[f"validation_{monitor}"] for row in self.history]
        return int(np.nanargmax(scores) if monitor == "csi" else np.nanargmin(scores))

    @property
    def progress(self) -> float:
        """By steps or by time, whichever is further on, so the schedule ends with the budget."""
        planned = self.recipe.epochs * steps_per_epoch(self.recipe, self.data.training)
        by_steps = self.global_step / planned
        if self.budget is None:
            return by_steps
        # Leave time for the last validation, for saving, and for what importing torch took.
        usable = self.budget - 1.5 * self._validation_seconds - min(0.12 * self.budget, 15)
        usable -= min(self.reserved, self.budget / 4)
        before = self.history[0]["seconds"]
        return max(by_steps, (self._clock - before) / (usable - before)) if usable > before else 1

    def configure_optimizers(self) -> torch.optim.Optimizer:
        recipe = self.recipe
        return torch.optim.AdamW(
            self.wrapped.parameters(),
            recipe.learning_rate,
            weight_decay=recipe.weight_decay,
            fused=recipe.precision == "float32",  # Lightning will not clip it under autocast
        )

    def train_dataloader(self) -> DataLoader[Any]:
        windows = self.data.training
        batches = Batches(windows, self.recipe, lambda: len(self.history), self.wrapped.draws)
        return batch_loader(Samples(windows, self.recipe, self.wrapped), batches, self.device)

    def on_train_start(self) -> None:
        # The weights are on their device by now. Counters of batches are not averaged.
        self._averaged_pairs = [
            [each for each in model.state_dict().values() if each.is_floating_point()]
            for model in (self.averaged, self.wrapped)
        ]
        recipe = self.recipe
        plain = recipe.precision == "float32" and recipe.accumulate == distributed.size() == 1
        # A graph would freeze any choice that a user's own network makes in Python.
        self._may_record = self.device.type == "cuda" and plain and not recipe.network.imports

    def on_train_end(self) -> None:
        self._recorded = None  # which frees its memory

    def on_train_epoch_start(self) -> None:
        # Dropout then differs between processes, and not between a resumed run and a whole one.
        key = [self.recipe.seed, len(self.history), distributed.rank()]
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        self._idle_since = time.monotonic()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if isinstance(batch, GustfrontError):
            raise batch
        self._waited += time.monotonic() - self._idle_since
        self._cpu_seconds -= time.process_time()
        steps = self.recipe.warmup_epochs * steps_per_epoch(self.recipe, self.data.training)
        warmup = min((self.global_step + 1) / max(steps, _WARMUP_STEPS), 1)
        cosine = (1 + math.cos(math.pi * min(self.progress, 1))) / 2
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.recipe.learning_rate * warmup * cosine

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        if self._may_record:
            self._may_record = False
            self._recorded = record_step(self.wrapped, self._loss_and_terms, batch)
        values = (self._recorded or self._loss_and_terms)(batch)
        self._parts.append(values.detach())
        return values[0]

    def _loss_and_terms(self, batch: Sequence[Tensor]) -> Tensor:
        weights = self.recipe.loss
        terms = self.wrapped.losses(batch, weights.keys(), self.recipe.thresholds or ())
        loss = torch.stack([weights[name] * terms[name].float() for name in weights]).sum()
        return torch.stack([loss, *(terms[name].float().detach() for name in weights)])

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self._recorded is None:
            return super().backward(loss, *args, **kwargs)
        self._recorded.set_gradients()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if len(self._parts) == self.recipe.accumulate:
            self._end_step()
        self._cpu_seconds += time.process_time()
        self._idle_since = time.monotonic()

    @torch.no_grad()
    def _end_step(self) -> None:
        norm = torch.nn.utils.get_total_norm(self.wrapped.parameters())
        own = torch.cat([torch.stack(self._parts).mean(0), norm[None]]).tolist()
        self._parts.clear()
        *totals, self._clock = distributed.sum_across(
            [*own, self.elapsed * distributed.is_main()]
        ).tolist()
        if not math.isfinite(sum(totals)):
            log.warning(
                "the loss is not finite, so training stops and keeps the best weights so far"
            )
            self.trainer.should_stop = True
            return
        self._losses.append([total / distributed.size() for total in totals[:-1]])
        memory = min(self.recipe.weight_averaging, self.global_step / (self.global_step + 9))
        get_ema_multi_avg_fn(memory)(*self._averaged_pairs, None)
        names = ("total", *self.recipe.loss)
        figures = {f"loss/{n}": value for n, value in zip(names, self._losses[-1], strict=True)}
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        self.on_step(figures | {"learning_rate": rate, "seconds_waiting_for_data": self._waited})
        self._waited = 0.0
        if self.progress >= 1:
            self.trainer.should_stop = True

    def on_train_epoch_end(self) -> None:
        self.add_epoch()
        if len(self.history) - 1 - self.best_epoch >= self.recipe.patience:
            self.trainer.should_stop = True
        self.on_epoch()

    def add_epoch(self) -> None:
        """Validate the weights as they are."""
        started, monitor = self.elapsed, self.recipe.monitor
        scores = validate(self.averaged, self.data.validation, self.recipe)
        clocks = np.multiply([self.elapsed, self.elapsed - started], distributed.is_main())
        self._clock, self._validation_seconds = distributed.sum_across(clocks).tolist()
        if monitor not in scores:
            raise GustfrontError(f"{self.recipe.network.name} gives no probabilities to monitor")
        if math.isnan(scores[monitor]) and not self.history:
            if monitor == "csi":
                raise GustfrontError(
                    f"the validation frames reach none of the thresholds {self.recipe.thresholds}",
                    "use other events, or set the recipe's thresholds lower",
                )
            raise GustfrontError(
                "no validation pixel is both observed and forecast", "validate on other events"
            )
        names = ("loss", *self.recipe.loss)
        means = np.mean(self._losses or [[math.nan] * len(names)], axis=0).tolist()
        epoch, self._losses = len(self.history), []
        self.history.append(
            {
                "epoch": epoch,
                "step": self.global_step,
                "seconds": round(self._clock, 1),
                "cpu_seconds": round(self._cpu_seconds, 2),
                **dict(zip(names, means, strict=True)),
                **{f"validation_{name}": score for name, score in scores.items()},
            }
        )
        if self.best_epoch == epoch:
            self.best_weights = {k: v.cpu().clone() for k, v in self.averaged.state_dict().items()}
        state = f"loss {means[0]:.4f}" if epoch else "before training"
        log.info("epoch %d: %s, validation %s %.4f", epoch, state, monitor.upper(), scores[monitor])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["gustfront"] = {
            "history": self.history,
            "best_weights": self.best_weights,
            "elapsed": self._clock,
            "validation_seconds": self._validation_seconds,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["gustfront"]
        self.history, self.best_weights = state["history"], state["best_weights"]
        self._clock, self._validation_seconds = state["elapsed"], state["validation_seconds"]
        self.started -= state["elapsed"]
        self._cpu_seconds = self.history[-1].get("cpu_seconds", math.nan)
