"""`train`: run a recipe on Lightning, resume it after a kill, and save the run."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch import Callback, LightningModule, Trainer

from gustfront.core.archive import ArchiveLike
from gustfront.core.errors import GustfrontError, log
from gustfront.core.intensity import count_intensities
from gustfront.core.progress import progress_bar
from gustfront.core.times import DurationLike, parse_duration
from gustfront.display.curves import plot_loss_curve
from gustfront.io.atomic import PathLike, atomic_output, exclusive
from gustfront.models.learned import pick_device
from gustfront.models.runs import MANIFEST, Manifest, Run, load_run, save_run
from gustfront.training.data import TrainingData, prepare
from gustfront.training.module import Training
from gustfront.training.recipes import Overrides, Recipe, load_recipe
from gustfront.training.splits import SplitLike

CHECKPOINT = "resume.ckpt"
PLAN = "resume.json"


def train(
    recipe: PathLike | Recipe,
    data: ArchiveLike,
    *,
    out: PathLike,
    validate: ArchiveLike | None = None,
    split: SplitLike | None = None,
    max_time: DurationLike | None = None,
    overrides: Overrides = (),
    seed: int | None = None,
    device: str | None = None,
) -> Run:
    """Train a network and save it in the folder `out`. The same call resumes an interrupted run.

    Args:
        recipe: A shipped recipe's name, or a TOML file.
        data: Observations, a list of them, or an archive.
        validate: Data to validate on. With neither this nor `split`, the latest part is held out.
        split: A TOML file or a mapping that lists events or periods under train, validate, test.
        max_time: The budget for the whole call, and for those that resume it, together.
        overrides: Recipe keys to change, as a mapping or as "key=value" strings.
        seed: Short for the recipe key of that name.
        device: By default CUDA or MPS if present.
    """
    started = time.monotonic()
    recipe = load_recipe(load_recipe(recipe, overrides), {} if seed is None else {"seed": seed})
    budget = None
    if max_time is not None:
        budget = float(parse_duration(max_time, "max time") / np.timedelta64(1, "s"))
    target, folder = pick_device(device), Path(out).expanduser()
    with exclusive(folder):
        _check_folder(folder)
        prepared = prepare(recipe, data, validate, split)
        manifest = _manifest(prepared)
        resuming = _can_resume(folder, manifest)
        with torch.random.fork_rng(devices=[]), _quiet_lightning():
            torch.manual_seed(recipe.seed)
            module = Training(prepared, started, budget)
            _fit(module, target, folder, manifest, resuming)
        best = module.best_epoch
        if best == 0:
            log.warning("no epoch beat the untrained model on validation, so the run keeps that")
        manifest.best_epoch = best
        manifest.validation_csi = module.history[best]["validation_csi"]
        manifest.validation_rmse = module.history[best]["validation_rmse"]
        _write_history(module, folder)
        save_run(folder, manifest, module.best_weights)
        for name in (CHECKPOINT, PLAN):
            (folder / name).unlink(missing_ok=True)
    return load_run(folder, device)


def _check_folder(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        raise GustfrontError(f"{folder} already holds a finished run; name another output")
    taken = folder.is_file() or any(folder.glob("[!.]*"))
    if taken and not (folder / PLAN).exists():
        raise GustfrontError(f"{folder} exists and is not a run; name a new or empty folder")


def _manifest(data: TrainingData) -> Manifest:
    return Manifest(
        recipe=data.recipe.model_dump(mode="json"),
        variables=[data.scaling.quantity, *(data.recipe.network.inputs or ())],
        step_seconds=int(data.step / np.timedelta64(1, "s")),
        resolution_metres=data.resolution,
        scaling=data.scaling,
        training_events=data.training_events,
        validation_events=data.validation_events,
        intensities={
            side: count_intensities(map(each.last_frame, each.spread(1000))).astype(int).tolist()
            for side, each in (("training", data.training), ("validation", data.validation))
            if data.scaling.quantity == "aod"
        },
    )


def _plan(manifest: Manifest) -> str:
    """What must be the same to resume. Scaling follows from it, up to rounding."""
    return manifest.model_dump_json(include={"recipe", "training_events", "validation_events"})


def _can_resume(folder: Path, manifest: Manifest) -> bool:
    if not (folder / CHECKPOINT).exists():
        return False
    if (folder / PLAN).read_text(encoding="utf-8") != _plan(manifest):
        raise GustfrontError(
            f"{folder} holds an unfinished run with another recipe or other data; "
            "repeat its command to resume it, or name another output"
        )
    return True


def _fit(
    module: Training, device: torch.device, folder: Path, manifest: Manifest, resuming: bool
) -> None:
    trainer = Trainer(
        accelerator=device.type,
        devices=[device.index or 0] if device.type == "cuda" else 1,
        max_epochs=module.recipe.epochs,
        gradient_clip_val=1.0,
        reload_dataloaders_every_n_epochs=1,
        num_sanity_val_steps=0,
        callbacks=[_Checkpoint(folder)],
        # One process, whatever cluster variables the shell happens to have.
        plugins=[LightningEnvironment()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    data = module.data
    log.info(
        "%s on %s: %d windows of %d events, validating on %s",
        "resuming" if resuming else "training",
        device,
        len(data.training),
        len(data.training_events),
        ", ".join(event.id for event in data.validation_events[:3])
        + (" and more" if len(data.validation_events) > 3 else ""),
    )
    if not resuming:
        trainer.validate(module, verbose=False)
        with atomic_output(folder / PLAN) as scratch:
            scratch.write_text(_plan(manifest), encoding="utf-8")
    with progress_bar("Training", 1.0) as module.on_progress:
        checkpoint = folder / CHECKPOINT if resuming else None
        trainer.fit(module, ckpt_path=checkpoint, weights_only=True)


class _Checkpoint(Callback):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Training)
        if not trainer.should_stop:
            with atomic_output(self.folder / CHECKPOINT) as scratch:
                trainer.save_checkpoint(scratch)
            _write_history(pl_module, self.folder)


def _write_history(module: Training, folder: Path) -> None:
    history = pd.DataFrame(module.history)
    with atomic_output(folder / "history.csv") as scratch:
        history.to_csv(scratch, index=False)
    with atomic_output(folder / "loss.png") as scratch:
        plot_loss_curve(history, module.best_epoch, module.recipe.monitor).savefig(scratch)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Lightning's tips and banners are about settings that gustfront's users do not have."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
