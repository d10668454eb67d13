"""From the sums of all cases to the tables of `Scores`."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from gustfront.core.times import MINUTE
from gustfront.verification.intervals import Estimate, GroupedSums
from gustfront.verification.metrics.fields import Sums
from gustfront.verification.metrics.formulas import reliability_bins
from gustfront.verification.plan import Job
from gustfront.verification.results import NUMBERS, Scores

_BROKEN_DOWN = ("csi_mean", "csi", "bias", "mae", "rmse", "crps")
_Block = tuple[tuple[object, ...], Sequence[np.ndarray]]
"""The labels of some rows, and their value, low and high, each `(lead,)` or `(lead, threshold)`."""


def build_scores(
    models: Sequence[str],
    job: Job,
    grouped: GroupedSums,
    breakdowns: Mapping[tuple[str, int, str], GroupedSums],
    diagnostics: Sums,
    resampled: str,
    notes: list[str],
    marks: set[str],
) -> Scores:
    leads, levels = [*(job.lead_times / MINUTE), math.nan], job.settings.thresholds
    estimates, total = grouped.estimates(), grouped.total()
    blank = np.full_like(total["events"], np.nan)
    rows = list(_by_model(estimates, models))
    rows += [((model, "events"), (total["events"], blank, blank)) for model in models]
    differences: list[_Block] = [
        ((models[a], models[b], name), estimate.difference(a, b))
        for name, estimate in estimates.items()
        if estimate.score.bounds
        for b, a in itertools.combinations(range(len(models)), 2)
    ]
    # A breakdown has one lead, which stands for all of them together.
    parts: list[_Block] = [
        ((by, group, part.cases, *labels), [array[:1] for array in arrays])
        for (by, _, group), part in sorted(breakdowns.items(), key=lambda item: item[0])
        for labels, arrays in _by_model(part.estimates(_BROKEN_DOWN), models)
    ]
    if "probabilities" in total:
        diagnostics["reliability"] = reliability_bins(total["probabilities"][:, -1])
    by_group = _table(parts, ["by", "group", "cases", "model", "score"], [math.nan], levels)
    return Scores(
        _table(rows, ["model", "score"], leads, levels),
        _table(differences, ["model", "other", "score"], leads, levels),
        by_group.drop(columns="lead_minutes"),
        list(models),
        {name: estimate.score.label for name, estimate in estimates.items()} | {"events": "Events"},
        grouped.cases,
        resampled,
        notes,
        marks,
        job,
        diagnostics,
    )


def _by_model(estimates: Mapping[str, Estimate], models: Sequence[str]) -> Iterator[_Block]:
    for name, estimate in estimates.items():
        arrays = estimate.value, *estimate.interval()
        for index, model in enumerate(models):
            yield (model, name), [array[index] for array in arrays]


def _table(
    blocks: Sequence[_Block], headers: list[str], leads: Sequence[float], levels: Sequence[float]
) -> pd.DataFrame:
    """A row for each block, threshold and lead, in that order."""
    keys = {
        1: [np.full(len(leads), np.nan), np.array(leads)],
        2: [np.repeat(levels, len(leads)), np.tile(leads, len(levels))],
    }
    numbers = [np.array([*keys[own[0].ndim], *(a.T.ravel() for a in own)]) for _, own in blocks]
    sizes = np.array([each.shape[1] for each in numbers], int)
    labels = pd.DataFrame([labels for labels, _ in blocks], columns=headers)
    values = pd.DataFrame(np.hstack([np.empty((len(NUMBERS), 0)), *numbers]).T, columns=NUMBERS)
    return pd.concat(
        [labels.take(labels.index.repeat(sizes)).set_axis(values.index), values], axis=1
    )
