"""Taking what the warnings need from a forecast's leads as they stream past."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gustfront.alerts.sampling.levels import is_radar, plane_at_level, rain_rates
from gustfront.alerts.sampling.paths import Paths
from gustfront.alerts.sampling.series import AtSites, SiteSeries
from gustfront.alerts.sampling.stations import StationSeries, station_series
from gustfront.alerts.sampling.surroundings import LOG_RATES, SHARES, shares_at
from gustfront.alerts.sampling.texture import MEASURES, texture_at
from gustfront.alerts.sites.pixels import SitePixels
from gustfront.alerts.sites.site import Site, rules_of
from gustfront.core.arrays import Field
from gustfront.core.forecasts import Extra, ForecastStream, Lead
from gustfront.core.quantities import QUANTITIES
from gustfront.io.no_echo import lacks_dry_pixels
from gustfront.models.feed.screening import FAULT_STATE

MAX_MAPPED = 16
"""Areas are drawn for this many of the most used rules."""
_TRUSTED_SHARE = 0.9


class SiteSampler:
    """Consume `stream` first. `series` and `stations` are then complete."""

    def __init__(
        self,
        stream: ForecastStream,
        sites: Sequence[Site],
        pixels: SitePixels,
        *,
        follow_motion: bool = True,
        draw: bool = True,
    ) -> None:
        self.sites, self.pixels = sites, pixels
        self._moves = follow_motion and stream.quantity.hazard == "rain"
        self.times = stream.reference_time + np.insert(stream.lead_times, 0, 0)
        # A generator lets go of `self` when it ends, where `map` would leave a cycle of megabytes.
        self.stream = replace(stream, leads=(self._take(lead) for lead in stream.leads))
        self.rules = rules_of(sites, stream.quantity)
        drawn = [each for each in self.rules if draw and each.rule.is_plain]
        uses = Counter(each.text for each in drawn).most_common(MAX_MAPPED)
        by_text = {each.text: each for each in drawn}
        self._mapped = [by_text[text] for text, _ in uses]
        self.reached: dict[str, NDArray[np.bool_]] = {}
        """For each rule on the field, the pixels that meet it now or at any lead."""
        self._seen = np.zeros(len(sites), bool)
        self._hidden = np.zeros(len(sites), bool)
        self.lacks_dry_pixels = False
        """Whether the present frame looks as if no echo had been stored as missing."""
        self._values: dict[tuple[str, str], dict[int, Field]] = defaultdict(dict)
        self._at_stations: list[dict[str, Extra]] = []
        self._texture = np.full((MEASURES, len(sites)), np.nan, np.float32)
        self._shares = np.full((SHARES, len(LOG_RATES), len(sites)), np.nan, np.float32)
        self._paths: Paths | None = None
        self._previous: Field | None = None

    def _take(self, lead: Lead) -> Lead:
        if not self.sites:
            return lead
        self._at_stations.append({k: v for k, v in lead.extras.items() if not v.gridded})
        index = len(self._at_stations)
        if index == 1 and "present" in lead.extras:
            self._take_present(lead)
        elif index == 1 and (filled := lead.extras.get("low_confidence")) is not None:
            self._hidden = ~(self.pixels.mean(filled.values) <= 1 - _TRUSTED_SHARE)
        if self._paths is None and self._moves:
            self._follow_motion(index, lead.field)
        self._add(index, "field", lead.field)
        for name, values in (("probability", lead.probability), ("members", lead.members)):
            if values is not None:
                self._add(index, name, values)
        self._draw(index, lead.field, lead.probability)
        return lead

    def _take_present(self, first: Lead) -> None:
        quantity, present = self.stream.quantity, first.extras["present"].values
        self._add(0, "field", present)
        self._draw(0, present, None)
        self._previous = present
        self._seen = ~np.isnan(self._values["field", "mean"][0])
        if (trusted := first.extras.get("present_observed")) is not None:
            self._seen &= self.pixels.mean(trusted.values) >= _TRUSTED_SHARE
        self._hidden = ~self._seen & quantity.has_gaps
        if quantity.hazard == "rain" and not self._seen[self.pixels.on_grid].all():
            self.lacks_dry_pixels = lacks_dry_pixels(present, quantity.name)
        if first.probability is not None and is_radar(quantity):
            rain = rain_rates(present, quantity)
            self._texture = texture_at(self.pixels, rain, QUANTITIES["rain_rate"])
            self._shares = shares_at(self.pixels, rain)

    def _follow_motion(self, index: int, field: Field) -> None:
        earlier, self._previous = self._previous, field
        if earlier is not None and self.pixels.on_grid.any():
            self._paths = Paths(self.pixels, earlier, field, self.stream.quantity)
            self._values["field", "after"][index - 1] = self._paths.around(earlier)[1]
            self._previous = None

    def _add(self, index: int, name: str, values: Field) -> None:
        self._values[name, "highest"][index] = self.pixels.highest(values)
        self._values[name, "mean"][index] = self.pixels.mean(values)
        if self._paths is not None and name != "members":
            before, after = self._paths.around(values, smooth=name == "probability")
            self._values[name, "before"][index], self._values[name, "after"][index] = before, after

    def _draw(self, index: int, field: Field, probability: Field | None) -> None:
        for _, rule, text, level in self._mapped:
            if rule.within is None or self.times[index] - self.times[0] <= rule.within:
                if rule.probability is None or probability is None:
                    met = field >= np.float32(level)
                else:
                    chance = plane_at_level(probability, self.stream.thresholds, level)
                    met = chance >= np.float32(rule.probability)
                self.reached[text] = self.reached.get(text, False) | met

    def _stacked(self, name: str) -> AtSites | None:
        if not self._values[name, "mean"]:
            return None
        blank = np.full_like(self._values[name, "mean"][1], np.nan)

        def stack(part: str, shift: int = 0) -> Field:
            held = self._values[name, part]
            return np.stack([held.get(index - shift, blank) for index in range(len(self.times))])

        return AtSites(stack("highest"), stack("mean"), np.fmax(stack("before"), stack("after", 1)))

    @cached_property
    def stations(self) -> StationSeries | None:
        return station_series(self._at_stations, self.sites, self.stream.grid)

    @cached_property
    def doubtful(self) -> NDArray[np.bool_]:
        """The sites under a gap in the newest scan, or whose station's next report is due."""
        if self.stations is None:
            return self._hidden
        seconds = self.stream.attributes.get("input_step_seconds")
        step = seconds / 60 if seconds else self.series.minutes[1]
        return ~(self.stations.ages < np.fmax(self.stations.intervals, step))[self.stations.nearest]

    @cached_property
    def observed(self) -> NDArray[np.bool_]:
        """The sites whose present value is a good, new observation."""
        if self.stream.attributes.get(FAULT_STATE) in ("failed", "incomplete"):
            return np.zeros_like(self._seen)  # earlier frames may stand in for the newest
        return self._seen if self.stations is None else self.stations.at_station & ~self.doubtful

    def is_placed(self, site: int) -> bool:
        at_station = self.stations is not None and self.stations.at_station[site]
        return bool(self.pixels.on_grid[site] or at_station)

    def is_forecast(self, site: int) -> bool:
        """Whether every lead has a value or a probability for the site."""
        held = self.series.probability or self.series.field
        return not np.isnan(held.mean[1:, ..., site]).any()

    @cached_property
    def series(self) -> SiteSeries:
        field, stream = self._stacked("field"), self.stream
        assert field is not None
        return SiteSeries(
            stream.quantity,
            self.times,
            stream.thresholds,
            field if self.stations is None else self.stations.merged_into(field),
            self._stacked("probability"),
            self._stacked("members"),
            (stream.grid.resolution or 1000.0) / 1000,
            self.pixels.sizes,
            self._paths.travel if self._paths else np.zeros(len(self.sites), np.float32),
            self._texture,
            self._shares,
        )
