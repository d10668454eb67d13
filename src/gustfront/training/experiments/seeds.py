"""From each seed's scores to each recipe's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gustfront.verification.metrics.formulas import bounds_of
from gustfront.verification.results import Scores

_SHOWN = ("csi_mean", "pod", "far", "hss", "frequency_bias", "brier", "mae", "rmse", "ssim")


def over_seeds(results: Sequence[Scores], seeds: Sequence[int]) -> Scores:
    """Of the same models and cases, one for each seed."""
    first = results[0]
    note = (
        f"Scores are means over {len(seeds)} seeds, and their intervals allow for both events and "
        f"seeds. Breakdowns, maps and diagnostics are of seed {seeds[0]}."
        if len(seeds) > 1
        else "With one seed, the intervals say nothing of how much training varies."
    )
    table = mean_with_interval([scores.table for scores in results])
    low, high = np.transpose([bounds_of(name) for name in table["score"]])
    return replace(
        first,
        table=table.assign(low=table["low"].clip(low, high), high=table["high"].clip(low, high)),
        differences=mean_with_interval([scores.differences for scores in results]),
        notes=[*first.notes, note],
    )


def mean_with_interval(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The half-widths from events and from seeds add in squares.

    Each has its own Student's t, which errs on the wide side (Banerjee 1961).
    """
    value, low, high = np.transpose([t[["value", "low", "high"]].to_numpy(float) for t in tables])
    count, mean = len(tables), value.mean(axis=1)
    of_seeds = (
        stdtrit(count - 1, 0.975) * value.std(axis=1, ddof=1) / count**0.5 if count > 1 else 0
    )
    return tables[0].assign(
        value=mean,
        low=mean - np.hypot(mean - low.mean(axis=1), of_seeds),
        high=mean + np.hypot(high.mean(axis=1) - mean, of_seeds),
    )


def by_seed(results: Sequence[Scores], seeds: Sequence[int]) -> pd.DataFrame:
    rows = pd.concat(s.table.assign(seed=n) for s, n in zip(results, seeds, strict=True))
    overall = rows[rows["lead_minutes"].isna()].reset_index()
    return overall[["model", "seed", "score", "threshold", "value"]]


def spread(rows: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """A row of text for each model, like the papers' tables. `rows` are from `by_seed`."""
    each = rows.groupby(["score", "model", "seed"], sort=False)["value"].mean()
    table = pd.DataFrame({"model": rows["model"].unique()})
    for name in filter(labels.__contains__, _SHOWN):
        seeds = each.xs(name).groupby("model", sort=False)
        table[labels[name]] = [
            "undefined" if np.isnan(mean) else f"{mean:.4f}" + f" ± {sd:.4f}" * bool(sd > 1e-12)
            for mean, sd in zip(seeds.mean(), seeds.std(), strict=True)
        ]
    return table
