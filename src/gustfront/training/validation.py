"""Validation scores, from sums that add across windows and processes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.forecasts import Lead
from gustfront.verification.contingency import count_events, mean_csi

_MOMENTS = 4


def no_sums(thresholds: Sequence[float]) -> NDArray[np.float64]:
    return np.zeros(_MOMENTS + 3 * len(thresholds))


def sums_of(answer: Lead, observed: Field, thresholds: Sequence[float]) -> NDArray[np.float64]:
    error = (answer.field - observed).ravel()
    error = error[~np.isnan(error)].astype(np.float64)
    brier, pixels = 0.0, 0
    if answer.probability is not None:
        seen = ~np.isnan(observed)
        happened = observed[seen] >= np.array(thresholds, np.float32)[:, None]
        misses = np.nan_to_num(answer.probability[:, seen]) - happened
        brier, pixels = float(np.square(misses).sum(dtype=np.float64)), misses.size
    counts = count_events(answer.field, observed, thresholds)
    return np.array([error @ error, len(error), brier, pixels, *counts.ravel()])


def scores_of(sums: NDArray[np.float64]) -> dict[str, float]:
    """CSI and RMSE, and the Brier score of a model that gives probabilities."""
    squares, count, brier, pixels = sums[:_MOMENTS]
    scores = {
        "csi": float(mean_csi(sums[_MOMENTS:].reshape(-1, 3))),
        "rmse": float(np.sqrt(squares / count)) if count else np.nan,
    }
    return scores | ({"brier": float(brier / pixels)} if pixels else {})
