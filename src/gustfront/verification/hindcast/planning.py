"""Planning a hindcast's cases, and saying which were left out and why."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import xarray as xr

from gustfront.core.errors import GustfrontError
from gustfront.core.guidance import GuidanceRun
from gustfront.core.observations import times_of
from gustfront.core.provenance import EventRecord, Seen
from gustfront.core.times import format_duration
from gustfront.models.drift.model import fitted_on
from gustfront.models.gauges.correction import GAUGE_HISTORY
from gustfront.models.guided import note_unguided
from gustfront.models.preparation import adapt, companions_for
from gustfront.models.protocol import Model
from gustfront.verification.hindcast.models import Forecaster
from gustfront.verification.matching.selection import (
    missing_companions,
    possible_cases,
    spaced_cases,
    unseen_cases,
)
from gustfront.verification.plan import Case, LeadTimes, PlannedEvent
from gustfront.verification.wording import counted


@dataclass
class Planner:
    forecasters: Mapping[str, Forecaster]
    guidance: tuple[GuidanceRun, ...]
    lead_times: LeadTimes
    period: tuple[np.datetime64, np.datetime64]
    spacing: np.timedelta64 | None
    with_chances: bool
    """Whether the fitted chances of rain warnings are scored too."""
    planned: list[PlannedEvent] = field(default_factory=list, init=False)
    _seen: int = field(default=0, init=False)
    _unsupplied: int = field(default=0, init=False)
    _lacking: dict[str, None] = field(default_factory=dict, init=False)
    _adaptations: dict[str, None] = field(default_factory=dict, init=False)

    @cached_property
    def _models(self) -> dict[str, Model]:
        return {name: forecaster.model for name, forecaster in self.forecasters.items()}

    @cached_property
    def _fitted(self) -> dict[str, Sequence[EventRecord]]:
        """The weather that each part was trained or tuned on."""
        fitted = {name: own for name, m in self._models.items() if (own := m.needs.seen())}
        if self.with_chances and not any(set(fitted_on()) <= set(own) for own in fitted.values()):
            fitted["the chances of warnings"] = fitted_on()
        return fitted

    @cached_property
    def _records(self) -> Seen:
        return Seen(record for own in self._fitted.values() for record in own)

    @property
    def _trained(self) -> str:
        return " or ".join(self._fitted)

    def add(
        self,
        event: xr.Dataset,
        observations: xr.Dataset,
        step: np.timedelta64,
        stations: xr.Dataset | None,
    ) -> None:
        """`observations` are the `event` in the scored quantity. The models may read `stations`."""
        sources = [replace(each, stations=stations) for each in self.forecasters.values()]
        models = list(self._models.values())
        possible = possible_cases(observations, step, models, sources, self.lead_times, self.period)
        for name, model in self._models.items():
            self._adaptations |= dict.fromkeys(adapt(observations, step, model.needs, name)[1])
        unseen = unseen_cases(event, step, possible, self.lead_times[-1], self._records)
        spaced = spaced_cases(unseen, self.spacing, step)
        self._seen += len(spaced_cases(possible, self.spacing, step)) - len(spaced)
        cases = self._supplied(observations, spaced)
        if cases and any(source.gauges is not None for source in sources):
            cases = _with_gauge_history(observations, cases)
        if cases:
            self.planned.append(PlannedEvent(event.attrs["id"], observations, step, cases))

    def _supplied(self, observations: xr.Dataset, cases: Sequence[Case]) -> list[Case]:
        models = self._models.values()
        lacking = [missing_companions(observations, case, models, self.guidance) for case in cases]
        self._lacking |= dict.fromkeys(name for names in lacking for name in names)
        self._unsupplied += sum(map(bool, lacking))
        return [case for case, names in zip(cases, lacking, strict=True) if not names]

    def require_cases(self, first: xr.Dataset, bounded: bool) -> None:
        """`first` is the first event. `bounded` tells whether the user gave a period."""
        if self.planned:
            return
        if self._unsupplied:
            for name, model in self._models.items():
                companions_for(first, model.needs, name)
            needed = ", ".join(self._lacking)
            raise GustfrontError(f"no case to verify: none has all of {needed}", "add those files")
        if self._seen:
            cases = "the only case was" if self._seen == 1 else f"all {self._seen} cases were"
            raise GustfrontError(
                f"{cases} seen by {self._trained} in training or tuning", "verify on other data"
            )
        raise GustfrontError(
            f"no case to verify: no event{' in the period' * bounded} has enough frames to start "
            f"the models, followed by {format_duration(self.lead_times[-1])} of observations",
            "give more data or a shorter --lead",
        )

    def notes(self) -> Iterator[str]:
        yield from (f"{line}." for line in self._adaptations)
        if self._unsupplied:
            cases = f"{counted(self._unsupplied, 'case')} that lack{'s' * (self._unsupplied == 1)}"
            yield f"Left out {cases} some of {', '.join(self._lacking)}."
        if self._seen:
            cases = counted(self._seen, "case")
            yield f"Left out {cases} that {self._trained} saw in training or tuning."
        starts = [case.time for event in self.planned for case in event.cases]
        yield from note_unguided(self.guidance, self._models.values(), starts)


def _with_gauge_history(observations: xr.Dataset, cases: Sequence[Case]) -> list[Case]:
    since = np.searchsorted(times_of(observations), [case.time - GAUGE_HISTORY for case in cases])
    return [
        replace(case, first_frame=min(case.first_frame, int(first)))
        for case, first in zip(cases, since, strict=True)
    ]
