"""`train`: run a recipe on Lightning, resume it after a kill, and save the run."""

import json
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy

from gustfront.core.archive import ArchiveLike, as_archive
from gustfront.core.errors import GustfrontError, log, notify
from gustfront.core.intensity import count_intensities
from gustfront.core.observations import default_target
from gustfront.core.provenance import EventRecord
from gustfront.core.times import DurationLike, parse_duration
from gustfront.io.atomic import PathLike, atomic_output, exclusive
from gustfront.models.learned.runs import MANIFEST, Manifest, Run, load_run, read_manifest, save_run
from gustfront.training import distributed
from gustfront.training.data import TrainingData, events_of, prepare
from gustfront.training.fingerprints import exclude_copies, fingerprint_seconds, with_fingerprints
from gustfront.training.logs import epoch_logger, write_history
from gustfront.training.module import Training
from gustfront.training.quiet import quietly
from gustfront.training.recipes import Overrides, Recipe, load_recipe
from gustfront.training.splits import SplitLike

CHECKPOINT = "resume.ckpt"
PLAN = "resume.json"
_PRECISIONS = {"float32": "32-true", "bfloat16": "bf16-mixed", "float16": "16-mixed"}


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

    Under `torchrun`, the processes train one run together.

    Args:
        recipe: A shipped recipe's name, a TOML file, or a run to fine-tune.
        data: Observations, a list of them, or an archive.
        validate: Data to validate on. With neither this nor `split`, the latest part is held out.
        split: A TOML file or a mapping that lists events or periods under train, validate, test.
        max_time: The budget for the whole call, and for those that resume it, together.
        overrides: Recipe keys to change, as a mapping or as "key=value" strings.
        seed: Short for the recipe key of that name.
        device: By default CUDA or MPS if present.
    """
    started, budget, folder = time.monotonic(), budget_seconds(max_time), Path(out).expanduser()
    archive = as_archive(data)
    quantity = default_target(events_of(archive[:1])[0])
    recipe = load_recipe(
        recipe, overrides, {} if seed is None else {"seed": seed}, quantity=quantity
    )
    with distributed.joined(device) as target, locked(folder):
        check_trainable(recipe, target)
        distributed.on_main(partial(_check_folder, folder))
        return fit(prepare(recipe, archive, validate, split), folder, target, started, budget)


def budget_seconds(max_time: DurationLike | None) -> float | None:
    if max_time is None:
        return None
    return float(parse_duration(max_time, "max time") / np.timedelta64(1, "s"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other commands from writing in the folder. The main process holds the lock."""
    with ExitStack() as stack:
        distributed.on_main(lambda: stack.enter_context(exclusive(folder)))
        yield


def check_trainable(recipe: Recipe, device: torch.device) -> None:
    parts = distributed.size() * recipe.accumulate
    if recipe.batch_size % parts:
        raise GustfrontError(
            f"a batch of {recipe.batch_size} does not divide into {distributed.size()} processes x "
            f"{recipe.accumulate} parts",
            f"set the recipe key batch_size to {-(-recipe.batch_size // parts) * parts}",
        )
    if recipe.precision == "float16" and device.type == "cpu":
        raise GustfrontError(
            "float16 needs a GPU", "set the recipe key precision to bfloat16 or float32"
        )


def fit(
    data: TrainingData, folder: Path, device: torch.device, started: float, budget: float | None
) -> Run:
    """Train in a folder that is `locked`. If it has this very run already, that is the result."""
    recipe = data.recipe
    parent = None if recipe.start_from is None else load_run(Path(recipe.start_from), "cpu")
    manifest = manifest_of(data, parent.seen if parent else recipe.pretrained_on())
    finished, resuming = distributed.on_main(partial(_state, folder, manifest, data.unread))
    if not finished:
        exclude_copies(data)
        gpus = [device.index or 0] if device.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus), quietly("lightning.pytorch", "lightning.fabric"):
            # DDP says this of 1 x 1 kernels, whose strides mean nothing.
            warnings.filterwarnings("ignore", "Grad strides do not match")
            torch.manual_seed(recipe.seed)
            module = Training(data, started, budget, parent.module.state_dict() if parent else None)
            module.reserved = 0.0 if budget is None else fingerprint_seconds(data)
            _run_lightning(module, device, folder, manifest, resuming)
        if module.history[-1]["step"] <= 1 and budget is not None:
            notify("the time ran out before training began", "give a longer --max-time")
        if module.best_epoch == 0:
            log.warning("no epoch beat the starting weights on validation, so the run keeps them")
        distributed.on_main(partial(_save, module, folder, with_fingerprints(manifest, data)))
    return load_run(folder, str(device), recipe.network.imports)


def _check_folder(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        raise GustfrontError(f"{folder} already holds a finished run", "name another output")
    taken = folder.is_file() or any(folder.glob("[!.]*"))
    if taken and not (folder / PLAN).exists():
        raise GustfrontError(f"{folder} exists and is not a run", "name a new or empty folder")


def manifest_of(data: TrainingData, inherited: list[EventRecord]) -> Manifest:
    return Manifest(
        recipe=data.recipe.model_dump(mode="json"),
        variables=[data.scaling.quantity, *(data.recipe.network.inputs or ())],
        step_seconds=int(data.step / np.timedelta64(1, "s")),
        resolution_metres=data.resolution,
        scaling=data.scaling,
        training_events=data.training_events,
        validation_events=data.validation_events,
        inherited_events=inherited,
        grid_shape=data.training.grids[0].shape,
        intensities={
            side: count_intensities(map(each.last_frame, each.spread(1000))).astype(int).tolist()
            for side, each in (("training", data.training), ("validation", data.validation))
            if data.training.quantity.hazard == "dust"
        },
    )


def _plan(manifest: Manifest) -> str:
    """What must be the same to resume. Scaling follows from it, up to rounding."""
    return manifest.model_dump_json(
        include={"recipe", "training_events", "validation_events"}, exclude={"recipe": {"workers"}}
    )


def _same_plan(stored: str, manifest: Manifest, unread: bool) -> bool:
    """Where the frames are still `unread`, only the few fingerprints at hand are compared."""
    plans = json.loads(stored), json.loads(_plan(manifest))
    for side in ("training_events", "validation_events") if unread else ():
        for theirs, own in zip(*(plan[side] for plan in plans), strict=False):
            pairs = zip(theirs["frame_hashes"], own["frame_hashes"], strict=False)
            theirs["frame_hashes"] = [known and stored_hash for stored_hash, known in pairs]
    return bool(plans[0] == plans[1])


def _state(folder: Path, manifest: Manifest, unread: bool) -> tuple[bool, bool]:
    """Whether the folder holds this run finished, and whether it holds a part of it."""
    finished, begun = (folder / MANIFEST).exists(), (folder / CHECKPOINT).exists()
    if finished or begun:
        stored = _plan(read_manifest(folder)) if finished else (folder / PLAN).read_text("utf-8")
        if not _same_plan(stored, manifest, unread):
            raise GustfrontError(
                f"{folder} holds a run with another recipe or other data",
                "repeat its command to go on with it, or name another output",
            )
    return finished, begun


def _run_lightning(
    module: Training, device: torch.device, folder: Path, manifest: Manifest, resuming: bool
) -> None:
    data, together = module.data, distributed.size() > 1
    trainer = Trainer(
        accelerator=device.type,
        devices=[device.index] if device.index and not together else distributed.size_here(),
        num_nodes=distributed.size() // distributed.size_here(),
        # Ablations and absent inputs leave some weights out of a step.
        strategy=DDPStrategy(find_unused_parameters=True) if together else "auto",
        plugins=[TorchElasticEnvironment() if together else LightningEnvironment()],
        use_distributed_sampler=False,
        precision=_PRECISIONS[data.recipe.precision],  # type: ignore[arg-type]
        accumulate_grad_batches=data.recipe.accumulate,
        max_epochs=data.recipe.epochs,
        gradient_clip_val=1.0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    log.info(
        "%s on %s: %d windows of %d events, validating on %s",
        "resuming" if resuming else "training",
        f"{distributed.size()} x {device.type}" if together else device,
        len(data.training),
        len(data.training_events),
        ", ".join(event.id for event in data.validation_events[:3])
        + (" and more" if len(data.validation_events) > 3 else ""),
    )
    if not resuming:
        module.to(device).add_epoch()
        distributed.on_main(partial(_write_plan, folder, manifest))
    with epoch_logger(module, folder) as note_epoch:

        def end_epoch() -> None:
            note_epoch()
            if not trainer.should_stop and module.progress < 1:
                _checkpoint(trainer, module, folder)

        module.on_epoch = end_epoch
        trainer.fit(module, ckpt_path=folder / CHECKPOINT if resuming else None, weights_only=True)


def _write_plan(folder: Path, manifest: Manifest) -> None:
    with atomic_output(folder / PLAN) as scratch:
        scratch.write_text(_plan(manifest), encoding="utf-8")


def _checkpoint(trainer: Trainer, module: Training, folder: Path) -> None:
    """Every process must ask for it, and the main process writes it."""
    if not distributed.is_main():
        return trainer.save_checkpoint(folder / CHECKPOINT)
    with atomic_output(folder / CHECKPOINT) as scratch:
        trainer.save_checkpoint(scratch)
    write_history(module, folder)


def _save(module: Training, folder: Path, manifest: Manifest) -> None:
    manifest.best_epoch = best = module.best_epoch
    manifest.validation_csi = module.history[best]["validation_csi"]
    manifest.validation_rmse = module.history[best]["validation_rmse"]
    write_history(module, folder)
    save_run(folder, manifest, module.best_weights)
    for name in (CHECKPOINT, PLAN):
        (folder / name).unlink(missing_ok=True)
