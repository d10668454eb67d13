"""What a hindcast is scored against: frames or stations, as rates or as totals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import xarray as xr

from gustfront.core.errors import GustfrontError
from gustfront.core.grid import parse_length
from gustfront.core.quantities import Quantity
from gustfront.core.times import DurationLike, format_duration, parse_duration
from gustfront.core.totals import Periods
from gustfront.io.stations.gridding import with_readings
from gustfront.verification.matching.points import Withheld, at_stations, pick_withheld
from gustfront.verification.plan import PlannedEvent
from gustfront.verification.totals import as_totals


@dataclass(frozen=True)
class Truth:
    pointwise: bool
    """Whether it is the readings of stations, and not the frames."""
    readings: xr.Dataset | None
    """The readings to score against, if they are not those that the input was gridded from."""
    withheld: list[str]
    correcting: xr.Dataset | None
    """The gauges that are left to correct the radar."""
    periods: Periods | None = None
    side: float | None = None
    """Metres, of the squares that totals are averaged over."""

    @classmethod
    def choose(
        cls,
        first: xr.Dataset,
        target: Quantity,
        stations: bool | xr.Dataset,
        withhold: Withheld,
        gauges: xr.Dataset | None,
        seed: int,
    ) -> "Truth":
        """`first` is the archive's first event."""
        if isinstance(stations, xr.Dataset):
            if withhold or target.name not in stations:
                raise GustfrontError(
                    f"separate readings to score against must hold {target.name}, "
                    "and none of their stations can be withheld"
                )
            return cls(True, stations, [], gauges)
        if not (stations or withhold):
            return cls(False, None, [], gauges)
        withheld = pick_withheld(first if gauges is None else gauges, withhold, seed)
        if gauges is None:
            return cls(True, None, withheld, None)
        scored = gauges.sel(station=withheld or slice(None))
        return cls(True, scored, withheld, gauges.drop_sel(station=withheld))

    def with_totals(
        self,
        totals: DurationLike | None,
        area: str | float | None,
        target: Quantity,
        step: DurationLike | None,
    ) -> "Truth":
        if totals is None:
            if area is not None:
                raise GustfrontError("area means are scored for totals", "give --totals too")
            return self
        if not target.accumulates:
            raise GustfrontError(f"{target.name} has no totals", "leave out --totals")
        if step is not None:
            raise GustfrontError("totals are scored at the end of each period", "leave out --step")
        if self.pointwise and area is not None:
            raise GustfrontError("a gauge gives no mean over an area", "leave out --area")
        periods = Periods.of(parse_duration(totals, "totals"), None)
        side = None if area is None else parse_length(area, "area")
        return replace(self, periods=periods, side=side)

    @property
    def is_the_input(self) -> bool:
        return not (self.withheld or self.periods or self.readings is not None)

    def applied_to(self, event: PlannedEvent) -> PlannedEvent:
        """The event, with the observations that its forecasts are compared with."""
        if self.periods:
            event = as_totals(event, self.periods.length, self.side)
            if self.readings is None:
                return event
            observations = with_readings(event.observations, self.readings, self.periods.length)
        elif self.pointwise:
            observations = at_stations(event.observations, self.readings, self.withheld)
        else:
            return event
        return replace(event, observations=observations)

    def notes(self) -> Iterator[str]:
        if self.correcting is not None:
            yield "Gauges corrected the radar before every forecast, persistence included."
        if self.pointwise:
            which = f", withheld from the forecasts: {', '.join(self.withheld)}"
            yield f"Scored against the readings of stations{which * bool(self.withheld)}."
        if self.periods:
            over = f", averaged over squares of about {self.side / 1000:g} km" if self.side else ""
            yield f"Scored the rain in each period of {format_duration(self.periods.length)}{over}."
