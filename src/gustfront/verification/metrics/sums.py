"""The one way from forecasts and an observed field to sums, and from sums to a score.

Verification, the validation of training and the service's live scores all count here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.forecasts import Lead
from gustfront.core.quantities import Quantity
from gustfront.verification.metrics.fields import (
    CommonPixels,
    ObservedField,
    ScoredField,
    Settings,
    Sums,
    event_sums,
)
from gustfront.verification.metrics.formulas import scores_from
from gustfront.verification.metrics.masks import Mask
from gustfront.verification.metrics.probabilities import probability_sums


@dataclass(frozen=True)
class Comparison:
    """One lead of several models against one observed field. Each list has an entry per model."""

    sums: list[Sums]
    errors: list[Field]
    """Forecast minus observation, and 0 outside the common pixels."""
    common: CommonPixels


def compare_fields(
    answers: Sequence[Lead],
    fields: Sequence[ScoredField],
    observed: ObservedField,
    probabilistic: bool,
) -> Comparison:
    """`answers` are cut to the observed region, and `fields` are their prepared fields."""
    known = [_known(field, a.members) for field, a in zip(fields, answers, strict=True)]
    common = CommonPixels(observed, known)
    continuous, errors = common.sums(fields)
    by_model = []
    for answer, field, mask, more in zip(answers, fields, known, continuous, strict=True):
        sums = event_sums(field, observed)
        sums["pixels"] = np.array([observed.count, np.count_nonzero(mask)], np.float64)
        if probabilistic:
            sums |= probability_sums(answer, sums["counts"], observed)
        by_model.append(sums | more)
    return Comparison(by_model, errors, common)


def score_sums(
    answers: Sequence[Lead], observed: Field, quantity: Quantity, thresholds: Sequence[float]
) -> Sums:
    """The sums of one lead, each `(model, ...)`. They add across leads, cases and processes.

    "counts" holds hits, misses and false alarms by threshold. "pixels" holds those observed and
    those also forecast. "moments" is over the pixels that every model forecasts: their number,
    the sum and sum of squares of the observations and of the forecast, and the summed absolute
    and squared error. "brier" and "probabilities" are there if any model has probabilities.
    """
    truth = ObservedField(observed, Settings(quantity, tuple(thresholds), (1,), frozenset()))
    answers = [cut_to(truth, answer) for answer in answers]
    fields = [truth.prepare_forecast(answer.field) for answer in answers]
    probabilistic = any(a.probability is not None or a.members is not None for a in answers)
    by_model = compare_fields(answers, fields, truth, probabilistic).sums
    return {key: np.stack([sums[key] for sums in by_model]) for key in by_model[0]}


def score_from(name: str, sums: Sums) -> np.ndarray:
    """Such as "csi_mean", "mae" or "rmse", `(model,)`, or "brier", `(model, threshold)`."""
    return scores_from(sums)[name](sums)


def add_into(total: Sums, more: Sums) -> None:
    for key, value in more.items():
        total[key] = total[key] + value if key in total else value


def cut_to(observed: ObservedField, answer: Lead) -> Lead:
    return answer.map(lambda array: np.asarray(array, np.float32)[..., *observed.region])


def _known(field: ScoredField, members: Field | None) -> Mask:
    return field.known if members is None else field.known & ~np.isnan(members).any(axis=0)
