"""`Scores`: what `verify` and `score` return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from gustfront.core.cf.variables import SIMULATED
from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.times import MINUTE
from gustfront.io.table_output import aligned_text
from gustfront.verification.examples import Example
from gustfront.verification.intervals import MIN_EVENTS
from gustfront.verification.metrics.dust import dust_tables
from gustfront.verification.metrics.fields import Sums
from gustfront.verification.metrics.meanings import is_count, meaning_of
from gustfront.verification.plan import Job
from gustfront.verification.ranking import Winner, winner
from gustfront.verification.warnings.scores import WarningScores
from gustfront.verification.wording import counted, digits_for, with_interval

_VALUES = ["value", "low", "high"]
NUMBERS = ["threshold", "lead_minutes", *_VALUES]
TOO_FEW = "too few events"


@dataclass(frozen=True, repr=False)
class Scores:
    """Printing it gives the verdict and a table. `gustfront.report` writes it out.

    In the tables, `threshold` is NaN for scores that have none, `lead_minutes` is NaN for all
    leads together, and `low` and `high` are NaN where there are too few events for an interval.
    """

    table: pd.DataFrame
    """model, score, threshold, lead_minutes, value, low, high."""
    differences: pd.DataFrame
    """The same for `model` minus `other`, each pair once, with paired intervals."""
    breakdowns: pd.DataFrame
    """by, group, cases, model, score, threshold, value, low, high: pooled over all leads."""
    models: list[str]
    labels: dict[str, str]
    cases: int
    resampled: str
    """The units behind the intervals, such as "12 events"."""
    notes: list[str]
    marks: set[str]
    job: Job
    diagnostics: Sums
    """`reliability`, `maps`, `spectra/LEAD`, `ranks/MODEL/MEMBERS`, `dust/...`, if computed."""
    examples: list[Example] = field(default_factory=list)
    warnings: WarningScores | None = None
    """With `sites`: how good their warnings were."""

    def get(
        self,
        model: str,
        score: str = "csi_mean",
        threshold: float | None = None,
        lead_minutes: float | None = None,
        *,
        minus: str | None = None,
    ) -> tuple[float, float, float]:
        """Value, low and high; with `minus`, of the difference from that model."""
        for name in {model, minus or model} - set(self.models):
            raise GustfrontError(f"no model {name!r} was scored", suggest(name, self.models))
        if minus is not None and self.models.index(model) < self.models.index(minus):
            value, low, high = self.get(minus, score, threshold, lead_minutes, minus=model)
            return -value, -high, -low
        rows = self._numbers.get((model, minus, score), np.empty((0, 5)))
        for column, wanted in enumerate((threshold, lead_minutes)):
            keys = rows[:, column]
            if wanted is None or math.isnan(wanted):
                rows = rows[np.isnan(keys)]
            else:
                rows = rows[abs(keys - wanted) <= 1e-8 + 1e-5 * abs(wanted)]
        if not len(rows):
            if score not in self.labels:
                raise GustfrontError(f"no score {score!r}", suggest(score, self.labels))
            raise GustfrontError(f"no {score} at threshold {threshold} and lead {lead_minutes}")
        value, low, high = rows[0, 2:].tolist()
        return value, low, high

    @cached_property
    def _numbers(self) -> dict[tuple[str, str | None, str], np.ndarray]:
        """Threshold, lead and values, by model, other and score. A report looks up thousands."""
        found = {}
        for table in (self.table.assign(other=""), self.differences):
            numbers = table[NUMBERS].to_numpy(float)
            for (model, other, score), rows in table.groupby(
                ["model", "other", "score"]
            ).indices.items():
                found[model, other or None, score] = numbers[rows]
        return found

    @property
    def headline(self) -> str:
        """The score that ranks the models: CSI-M, or MAE if no threshold was ever reached.

        At stations it is CRPS, if any model gives a distribution there.
        """
        if self.job.at_stations and "crps" in self.labels:
            return "crps"
        return "mae" if math.isnan(self.get(self.models[0])[0]) else "csi_mean"

    @cached_property
    def ranking(self) -> list[str]:
        headline = self.headline
        sign = -1 if headline == "csi_mean" else 1
        return sorted(self.models, key=lambda model: sign * self.get(model, headline)[0])

    def winner(
        self,
        score: str = "csi_mean",
        threshold: float | None = None,
        lead_minutes: float | None = None,
    ) -> Winner:
        """The best model, and whether its paired difference from each other one is real."""
        get = partial(self.get, score=score, threshold=threshold, lead_minutes=lead_minutes)
        get(self.models[0])  # names a score that does not exist
        return winner(get, self.models, meaning_of(score).ideal)

    @property
    def thresholds(self) -> list[float]:
        return list(self.job.settings.thresholds)

    @cached_property
    def observed_thresholds(self) -> list[float]:
        """Those that the observations reach."""
        return [at for at in self.thresholds if self.get(self.models[0], "events", at)[0] > 0]

    def threshold_notes(self) -> list[str]:
        never = [f"{at:.3g}" for at in self.thresholds if at not in self.observed_thresholds]
        if not never:
            return []
        listed = " or ".join(filter(None, (", ".join(never[:-1]), never[-1])))
        amounts = f"{listed} {self.job.settings.quantity.unit_label}".rstrip()
        them = "those thresholds" if len(never) > 1 else "that threshold"
        return [f"No observation reached {amounts}, so CSI-M leaves out {them}."]

    def levels_of(self, score: str, thresholds: Sequence[float]) -> Sequence[float | None]:
        """`thresholds`, or only None for a score that has none."""
        return [None] if np.isnan(self._numbers[self.models[0], None, score][0, 0]) else thresholds

    @property
    def points(self) -> str:
        """What was counted."""
        return "readings" if self.job.at_stations else "pixels"

    def amount(self, threshold: float) -> str:
        return f"{threshold:.3g} {self.job.settings.quantity.unit_label}".rstrip()

    def title(self, score: str, threshold: float | None) -> str:
        return self.labels[score] + ("" if threshold is None else f" at {self.amount(threshold)}")

    def explain(self, score: str) -> str:
        """A line on what the score says, its unit, and which way is better."""
        return meaning_of(score).line(self.job.settings.quantity.unit_label, self.points)

    def verdict(self) -> list[str]:
        """Which model is best, and for each other one whether the difference is real."""
        (best, *others), headline = self.ranking, self.headline
        label, value = self.labels[headline], self.get(best, headline)[0]
        unit = f" {self.job.settings.quantity.unit_label}".rstrip() * (headline != "csi_mean")
        if not others:
            return [f"The {label} of {best} is {with_interval(*self.get(best, headline))}{unit}."]
        tied = [
            other
            for other in others
            if math.isclose(self.get(other, headline)[0], value, rel_tol=1e-6)
        ]
        if tied == others or math.isnan(value):
            return [f"No model is ahead on {label} ({value:.3f}{unit})."]
        leaders = f"{' and '.join([best, *tied])} {'share' if tied else 'has'}"
        lines = [f"{leaders} the best {label}, {value:.3f}{unit}."]
        for other in (other for other in others if other not in tied):
            gap, low, high = self.get(best, headline, minus=other)
            form = f"+z.{digits_for(gap) if abs(gap) < 0.01 else 3}f"
            if math.isnan(low):
                needed = f"{MIN_EVENTS} independent ones are needed"
                judgement = f"{TOO_FEW} to tell whether that is real ({needed})"
            else:
                real = "a real difference" if low > 0 or high < 0 else "no clear difference"
                judgement = f"{real} (95% interval {low:{form}} to {high:{form}})"
            lines.append(f"Against {other} it is {gap:{form}}{unit}: {judgement}.")
        return lines

    def dust(self) -> dict[str, pd.DataFrame]:
        """For AOD, by name: intensity, quantiles, residuals, wind_directions and regimes."""
        return dust_tables(self.diagnostics, self.models)

    def scope(self) -> str:
        """One line on what was scored."""
        leads, settings = self.job.lead_times / MINUTE, self.job.settings
        average = "pooled" if settings.average == "pooled" else f"averaged by {settings.average}"
        weather = "Simulated weather: " if SIMULATED in self.marks else ""
        name = settings.quantity.name
        if self.job.of_totals:
            name = f"{settings.quantity.label.lower()} ({settings.quantity.unit_label})"
        span = f"leads {leads[0]:g} to {leads[-1]:g}" if len(leads) > 1 else f"lead {leads[0]:g}"
        cases = counted(self.cases, "case")
        return f"{weather}{cases} of {name} in {self.resampled}, {span} min, {average}."

    def summary(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Scores over all leads as text: a row for each score and threshold, a column per model."""
        overall = self.table[self.table["lead_minutes"].isna()]
        rows = []
        for name in self.labels if names is None else filter(self.labels.__contains__, names):
            if name in ("events", "base_rate"):
                continue
            for level, group in overall[overall["score"] == name].groupby(
                "threshold", dropna=False
            ):
                row = {"score": self.labels[name], "base rate": "", "events": ""}
                if not math.isnan(level):
                    row["score"] = self.title(name, level)
                    row["base rate"] = f"{self.get(self.models[0], 'base_rate', level)[0]:.2%}"
                    row["events"] = f"{self.get(self.models[0], 'events', level)[0]:.0f}"
                digits = 0 if is_count(meaning_of(name)) else None
                cells = [with_interval(*each, digits=digits) for each in group[_VALUES].to_numpy()]
                rows.append([*row.values(), *cells])
        return pd.DataFrame(rows, columns=["score", "base rate", "events", *self.models])

    def __repr__(self) -> str:
        events = "csi_mean", "csi", "frequency_bias", "brier"
        table = self.summary([*events, "crps", "mae", "rmse", "volume", "range_share", "coverage"])
        warned = [] if self.warnings is None else ["", aligned_text(self.warnings.summary())]
        key = f"Brackets hold 95% intervals. A score has none if there are {TOO_FEW}."
        about = [self.scope(), *self.notes, *self.threshold_notes()]
        return "\n".join([*self.verdict(), *about, "", aligned_text(table), *warned, key])
