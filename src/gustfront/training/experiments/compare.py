"""`compare`: train an experiment's recipes over its seeds, and verify them on one test split."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd
import torch
import xarray as xr

from gustfront.core.archive import ArchiveLike
from gustfront.core.errors import GustfrontError, log, notify
from gustfront.core.observations import default_target
from gustfront.core.times import DurationLike
from gustfront.display.report.page import report
from gustfront.io.atomic import PathLike, atomic_output
from gustfront.io.table_output import aligned_text, csv_text
from gustfront.models.learned.runs import load_run, read_manifest
from gustfront.models.learned.specs.custom import imported
from gustfront.models.protocol import Model
from gustfront.models.registry import ModelLike, load_model
from gustfront.training import distributed
from gustfront.training.data import events_of, prepare_sides, resolve_recipe
from gustfront.training.experiments.costs import costs_of, readable_costs, training_costs
from gustfront.training.experiments.experiment import Experiment, load_experiment
from gustfront.training.experiments.seeds import by_seed, over_seeds, spread
from gustfront.training.experiments.tables import write_tables
from gustfront.training.recipes import Overrides, Recipe
from gustfront.training.splits import Sides, SplitLike, covers, divide, usable
from gustfront.training.train import budget_seconds, check_trainable, fit, locked
from gustfront.verification.results import Scores
from gustfront.verification.verify import verify


@dataclass(frozen=True, repr=False)
class Comparison:
    """Printing it gives the verdict and the tables."""

    scores: Scores
    """Means over seeds, with intervals that allow for both events and seeds."""
    seeds: pd.DataFrame
    """model, seed, score, threshold, value: over all leads."""
    costs: pd.DataFrame
    """model, parameters, multiply_adds, latency_ms, peak_mb, device: of one forecast. Then
    training_steps and training_cpu_seconds: of one run."""
    runs: dict[str, list[Path]]
    """Each recipe's folders, in the order of the seeds."""

    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            "Mean ± standard deviation over seeds; event scores are means over thresholds": spread(
                self.seeds, self.scores.labels
            ),
            "Cost of one forecast, and of training": readable_costs(self.costs),
        }

    def __repr__(self) -> str:
        scores = self.scores
        tables = [f"\n{title}\n{aligned_text(t)}" for title, t in self.tables().items()]
        return "\n".join([*scores.verdict(), scores.scope(), *scores.notes, *tables])


def compare(
    experiment: PathLike,
    data: ArchiveLike,
    *,
    out: PathLike,
    test: ArchiveLike | None = None,
    split: SplitLike | None = None,
    models: Sequence[ModelLike] = (),
    only: Collection[str] = (),
    seeds: Iterable[int] | None = None,
    max_time: DurationLike | None = None,
    overrides: Overrides = (),
    device: str | None = None,
) -> Comparison:
    """Run an experiment in the folder `out`, and write its report there. The same call resumes.

    Under `torchrun`, the processes train each run together.

    Args:
        experiment: A shipped experiment's name, or a TOML file.
        data: Observations, a list of them, or an archive.
        test: Other data to test on. By default, a part of `data` that no run sees.
        split: As for `train`, in place of the experiment's own.
        models: Further models to score as they are, such as runs trained on other data.
        only: The names of the recipes to run. By default, all.
        seeds: In place of the experiment's.
        max_time: The budget of each run.
        overrides: Keys to change in every recipe.
    """
    plan = load_experiment(experiment, [only] if isinstance(only, str) else only, seeds)
    budget, folder = budget_seconds(max_time), Path(out).expanduser()
    if folder.is_file():
        raise GustfrontError(f"{out} is a file", "name a folder as the output")
    events, others = events_of(data), events_of(test)
    with distributed.joined(device) as target, locked(folder):
        recipes = _resolve_recipes(
            plan.recipes(overrides, default_target(events[0])), events, others, target
        )
        given = [models] if isinstance(models, str | Path | Model) else models
        ready = [load_model(model, device) for model in (*plan.models, *given)]
        widest = max(recipes.values(), key=lambda r: (r.history + r.leads) * r.interval)
        _check_models(ready, recipes)
        sides, notes = _sides(plan, widest, events, others, split)

        runs = {n: [folder / "runs" / f"{n}-seed{s}" for s in plan.seeds] for n in recipes}
        prepared = None
        for nth, seed in enumerate(plan.seeds):
            for number, (name, recipe) in enumerate(recipes.items(), nth * len(recipes) + 1):
                log.info(
                    "run %d of %d: %s", number, len(plan.seeds) * len(recipes), runs[name][nth]
                )
                started, seeded = time.monotonic(), recipe.model_copy(update={"seed": seed})
                prepared = prepare_sides(seeded, sides, prepared)
                fit(prepared, runs[name][nth], target, started, budget)
        score_runs = partial(
            _score_runs, plan, recipes, runs, ready, sides, notes, folder, str(target)
        )
        del prepared  # and its frames
        return distributed.on_main(score_runs)


def _sides(
    plan: Experiment,
    recipe: Recipe,
    events: Sequence[xr.Dataset],
    others: Sequence[xr.Dataset],
    split: SplitLike | None,
) -> tuple[Sides, list[str]]:
    """With a note for the report, if a paper's split did not fit the data."""
    notes = []
    if split is None and plan.split and plan.paper_split and not covers(plan.split, events):
        cause = "The input does not span the dates of the paper's split, so its latest weather"
        notes = [f"{cause} is held out instead."]
        notify(notes[0].rstrip("."), "give --split to choose the test set yourself")
    elif split is None:
        split = plan.split
    sides = divide(recipe, events, [], split, others)
    return replace(sides, test=usable(sides.test, recipe, "the test set")), notes


def _resolve_recipes(
    recipes: Mapping[str, Recipe],
    events: Sequence[xr.Dataset],
    others: Sequence[xr.Dataset],
    device: torch.device,
) -> dict[str, Recipe]:
    """All are checked first, so that a mistake in the last does not wait for days."""
    checked = {}
    for name, recipe in recipes.items():
        try:
            check_trainable(recipe, device)
            checked[name] = resolve_recipe(recipe, events, others)
            for path in recipe.network.imports:
                imported(path)
        except GustfrontError as error:
            raise error.within(name) from None
    return checked


def _check_models(ready: Sequence[Model], recipes: Mapping[str, Recipe]) -> None:
    quantities = {r.quantity for r in recipes.values()} | {m.needs.quantity for m in ready}
    if len(named := sorted(filter(None, quantities))) > 1:
        raise GustfrontError(
            f"the models forecast different quantities: {' and '.join(named)}",
            "compare them separately",
        )
    versions = dict.fromkeys(recipes, "")
    for model in ready:
        if versions.setdefault(model.name, model.version) != model.version:
            raise GustfrontError(f"two of the models are named {model.name!r}", "rename one")


def _score_runs(
    plan: Experiment,
    recipes: Mapping[str, Recipe],
    runs: dict[str, list[Path]],
    ready: Sequence[Model],
    sides: Sides,
    notes: Sequence[str],
    folder: Path,
    device: str,
) -> Comparison:
    def models_of(nth: int) -> list[Model]:
        trusted = [path for recipe in recipes.values() for path in recipe.network.imports]
        own = [replace(load_run(runs[n][nth], device, trusted), name=n) for n in recipes]
        return [*ready, *own]

    first, events = next(iter(recipes.values())), [part.observations for part in sides.test]
    horizons = [model.needs.horizon for model in models_of(0)]
    results = []
    for nth, seed in enumerate(plan.seeds):
        log.info("verifying seed %d on %d test events", seed, len(events))
        scores = verify(
            events,
            models_of(nth),
            lead=min(horizons),
            every=plan.every or first.interval * first.stride,
            quantity=first.quantity,
            thresholds=first.thresholds,
            average=plan.average,
            skip=(*plan.skip, *(("spectra", "maps") if nth else ())),
        )
        results.append(scores)
    results[0].notes.extend(notes)
    if unmoved := [p.name for own in runs.values() for p in own if not read_manifest(p).best_epoch]:
        results[0].notes.append(
            f"No epoch beat the starting weights of {', '.join(unmoved)}, so they are scored."
        )
    costs = costs_of(
        [m for m in models_of(0) if m.name in results[0].models], events, results[0].job
    )
    comparison = Comparison(
        over_seeds(results, plan.seeds),
        by_seed(results, plan.seeds),
        costs.merge(training_costs(runs), how="left", on="model"),
        runs,
    )
    for name, table in (("seeds.csv", comparison.seeds), ("costs.csv", comparison.costs)):
        with atomic_output(folder / name) as scratch:
            scratch.write_text(csv_text(table), encoding="utf-8", newline="")
    write_tables(comparison.scores, readable_costs(comparison.costs), folder)
    report(comparison.scores, folder, comparison.tables())
    return comparison
