"""Publishing a forecast's warnings to the log, the GeoJSON file and the webhook."""

import itertools
import json
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gustfront.alerts.assessment import unassessed
from gustfront.alerts.cap import CapFeed
from gustfront.alerts.evaluate import assess
from gustfront.alerts.geojson import Feature, area_features, site_features
from gustfront.alerts.lifecycle import WarningLog, WarningState
from gustfront.alerts.records import iso, save_text, to_datetime
from gustfront.alerts.sampling.sampler import SiteSampler
from gustfront.alerts.settings import WarningSettings
from gustfront.alerts.sites.pixels import SitePixels
from gustfront.alerts.sites.site import longest_total
from gustfront.alerts.webhook import Webhook
from gustfront.core.arrays import Field
from gustfront.core.errors import log
from gustfront.core.forecasts import ForecastStream
from gustfront.core.quantities import Quantity
from gustfront.core.times import Times
from gustfront.io.joining import where

ObservedFrame = Callable[[np.datetime64], Field]
"""The frame that was observed at a time, on the forecast's grid."""


class Publisher:
    def __init__(self, settings: WarningSettings, folder: Path, replay: bool = False) -> None:
        """`replay` marks every event and file as being about past weather."""
        self.sites, self.folder, self._replay = settings.sites, folder, replay
        self.warnings = WarningLog(folder, settings.clear_after, replay)
        self.warnings.flush()
        self.webhook = Webhook(settings.webhook, self.warnings.path) if settings.webhook else None
        self._cap = CapFeed(folder, self.sites, settings.cap_sender) if self.sites else None
        self._pixels: SitePixels | None = None
        self._rain: dict[np.datetime64, Field] = {}
        self._areas: list[Feature] = []
        self._time: np.datetime64 | None = None
        self.version = ""

    def sample(self, stream: ForecastStream) -> SiteSampler:
        if self._pixels is None or not self._pixels.grid.matches(stream.grid):
            self._pixels, self._rain = SitePixels(self.sites, stream.grid), {}
            if off := list(itertools.compress(self.sites, ~self._pixels.on_grid)):
                names = ", ".join(repr(site.name) for site in off[:3]) + ", ..." * (len(off) > 3)
                log.warning(
                    "these sites are outside the grid (%s), so they are always unknown: %s",
                    where(stream.grid),
                    names,
                )
        return SiteSampler(stream, self.sites, self._pixels)

    def publish(
        self,
        sampler: SiteSampler,
        times: Times,
        past: ObservedFrame,
        now: np.datetime64 | None = None,
    ) -> None:
        """Call it after the last lead. `times` are those that `past` has."""
        stream = sampler.stream
        self._rain = observed_rain(sampler, times, past, self._rain)
        model = str(stream.attributes.get("model", ""))
        self.warnings.advance(stream.reference_time, model, assess(sampler, self._rain, now))
        self._areas, self._time = area_features(sampler.reached, stream.grid), stream.reference_time
        self._write_geojson(stream.quantity, None)

    def mark_unknown(self, quantity: Quantity, why: str) -> None:
        self.warnings.mark_unknown(why)
        self._write_geojson(quantity, why)

    def _write_geojson(self, quantity: Quantity, why_not: str | None) -> None:
        self.version = uuid.uuid4().hex[:12]
        if self.webhook:
            self.webhook.wake.set()
        text = json.dumps(self.geojson(quantity, why_not), separators=(",", ":"))
        save_text(text, self.folder / "warnings.geojson")
        if self._cap and (state := self.warnings.state).time is not None:
            sent = state.time if self._replay else to_datetime(np.datetime64("now"))
            self._cap.update((each.last for each in state.in_force), state.newest, quantity, sent)

    def statuses(self, quantity: Quantity | None, why_not: str | None) -> list[WarningState]:
        if quantity is None:  # rules cannot be put in words before the first file has come
            return [
                WarningState(site=s.name, rule="", status="unknown", note=why_not)
                for s in self.sites
            ]
        listed = unassessed(self.sites, quantity, "there is no forecast yet")
        return self.warnings.statuses(listed, why_not)

    def geojson(self, quantity: Quantity | None, why_not: str | None) -> dict[str, Any]:
        sites = site_features(self.sites, self.statuses(quantity, why_not))
        return {
            "type": "FeatureCollection",
            "reference_time": None if self._time is None else iso(self._time),
            "stale": why_not is not None,
            "replay": self._replay,
            "features": [*(() if why_not else self._areas), *sites],
        }


def observed_rain(
    sampler: SiteSampler, times: Times, past: ObservedFrame, known: dict[np.datetime64, Field]
) -> dict[np.datetime64, Field]:
    """The sites' mean rates, as far back as any total reaches. `known` ones are not read again."""
    start = sampler.stream.reference_time
    reach = longest_total(each.rule for each in sampler.rules)
    wanted = times[(times >= start - reach) & (times <= start)] if reach else times[:0]
    rain = {time: rates for time, rates in known.items() if start - reach <= time < start}
    if reach and not np.isnan(present := sampler.series.field.mean[0]).all():
        rain[start] = present
    return rain | {time: sampler.pixels.mean(past(time)) for time in wanted if time not in rain}
