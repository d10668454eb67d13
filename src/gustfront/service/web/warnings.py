"""The answers about warnings. Each is made once, and again only when the warnings change."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property, lru_cache

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from gustfront.alerts.geojson import site_features
from gustfront.alerts.lifecycle import WarningState
from gustfront.service.state import PublishedWarnings, ServiceState
from gustfront.service.web.content import Content


class Warnings(BaseModel):
    reference_time: datetime | None
    stale: bool
    sites: Sequence[WarningState]


class WarningAnswers:
    def __init__(
        self, service: ServiceState, published: PublishedWarnings, why_not: str | None
    ) -> None:
        """With `why_not`, every site is unknown. A warning in force then keeps its id."""
        self._sites, self._published, self._stale = service.config.sites, published, bool(why_not)
        self.statuses = [
            WarningState(**dict(each.unknown(why_not)), id=each.id, issued=each.issued)
            if why_not
            else each
            for each in published.statuses
        ]

    @cached_property
    def listed(self) -> Content:
        time = self._published.time
        answer = Warnings(reference_time=time, stale=self._stale, sites=self.statuses)
        return Content(to_json(answer), "application/json")

    @cached_property
    def geojson(self) -> Content:
        text = self._published.geojson
        if self._stale:
            features = site_features(self._sites, self.statuses)
            text = to_json(from_json(text) | {"stale": True, "features": features})
        return Content(text, "application/geo+json")


_answers = lru_cache(maxsize=1)(WarningAnswers)


def warning_answers(service: ServiceState) -> WarningAnswers:
    return _answers(service, service.report.warnings, service.no_warnings())
