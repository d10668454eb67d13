"""From a site's keys and values, as people type them, to its place and its rules."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gustfront.alerts.sites.shapes import area_of, circle, read_features
from gustfront.alerts.sites.site import Rule, Site
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import parse_length
from gustfront.core.times import parse_duration
from gustfront.io.degrees import COMPASS, NUMBER, parse_degrees
from gustfront.io.settings import beside, explain, plain_keys, refusing

MAX_SITES = 10_000
MAX_RULES = 100
"""At one site."""
_MAX_PERIOD = np.timedelta64(24, "h")
ALIASES = {
    **dict.fromkeys(("site", "site_name", "station", "station_name", "location", "title"), "name"),
    **dict.fromkeys(("longitude", "long", "lng"), "lon"),
    "latitude": "lat",
    "thresholds": "threshold",
    "prob": "probability",
    "probabilit": "probability",  # a shapefile cuts names to ten letters
    "runway_heading": "heading",
}


def _text(value: Any) -> str:
    """Spreadsheets mark text with an apostrophe."""
    text = " ".join(str(value).split()).removeprefix("'").replace("\N{MINUS SIGN}", "-")
    if len(text) > 100:
        raise ValueError("it is too long")
    return text


def _name(value: Any) -> str:
    """A warning's id comes from it, so it must not depend on how an editor stores accents."""
    name = unicodedata.normalize("NFC", str(value)).replace("\xa0", " ").strip().strip("\0")
    if not 1 <= len(name) <= 200:
        raise ValueError("a name has 1 to 200 characters")
    return name


def _amount(value: Any) -> tuple[float, str]:
    """A number and its unit, from 4, "4,5" or "60 km/h"."""
    found = re.fullmatch(rf"({NUMBER}(?:[eE][+-]?\d\d?)?) ?([^\d\s.,;/+-].*)?", _text(value))
    if found is None:
        raise ValueError("it is not one number")
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", found[1]):
        raise ValueError("its comma could mark decimals or thousands, so write a point or no comma")
    return float(found[1].replace(",", ".")), found[2] or ""


def _amounts(value: Any) -> list[tuple[float, str]]:
    """A rule warns at its level or above, so the sign for that may stand before the number."""
    texts = map(_text, value if isinstance(value, list) else [value])
    return [_amount(re.sub(r"^(>=?|≥) ?", "", text)) for text in texts]


def _coordinate(value: Any) -> float:
    amount, unit = _amount(value)
    if unit:
        raise ValueError("write it as a number with no unit")
    return amount


def _probability(value: Any) -> float:
    amount, unit = _amount(value)
    chance = amount * 0.01 if unit == "%" else amount
    if unit not in ("", "%") or not 0 < chance <= 1:
        raise ValueError("write it like 30% or 0.3, above 0 and up to 100%")
    return chance


def _length(value: Any) -> float:
    try:
        return parse_length(_text(value), "it")
    except GustfrontError:
        raise ValueError("it needs a unit, such as km, and one clear number above zero") from None


def _degrees(axis: str) -> BeforeValidator:
    return BeforeValidator(lambda value: parse_degrees(_text(value), axis))


def _direction(value: Any) -> float:
    amount, unit = _amount(COMPASS.get(_text(value).lower(), value))
    if not (0 <= amount <= 360 and re.fullmatch(r"(?i)(°|deg\w*)?", unit)):
        raise ValueError("it is not a direction of 0 to 360 degrees")
    return amount


def _sector(value: Any) -> tuple[float, float]:
    ends = value if isinstance(value, list) else re.split(r"(?i)-|\u2013|to", _text(value))
    if len(ends) != 2 or _direction(ends[0]) % 360 == _direction(ends[1]) % 360:
        raise ValueError("write two different directions in degrees, clockwise, like 200-290")
    return _direction(ends[0]), _direction(ends[1])


_Span = Annotated[np.timedelta64, BeforeValidator(refusing(lambda v: parse_duration(v, "it")))]
_Levels = Annotated[list[tuple[float, str]], BeforeValidator(_amounts)]


class Entry(BaseModel):
    model_config = ConfigDict(
        extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False, str_strip_whitespace=True
    )

    name: Annotated[str, BeforeValidator(_name)]
    lat: Annotated[float, Field(ge=-90, le=90), _degrees("lat")] | None = None
    lon: Annotated[float, Field(ge=-180, le=360), _degrees("lon")] | None = None
    x: Annotated[float, BeforeValidator(_coordinate)] | None = None
    y: Annotated[float, BeforeValidator(_coordinate)] | None = None
    radius: Annotated[float, Field(gt=0, le=1e6), BeforeValidator(_length)] | None = None
    area: str | dict[str, Any] | None = None
    threshold: _Levels = []
    probability: Annotated[float, BeforeValidator(_probability)] | None = None
    total: _Levels = []
    period: _Span = np.timedelta64(3600, "s")
    within: _Span | None = None
    sector: Annotated[tuple[float, float], BeforeValidator(_sector)] | None = None
    heading: Annotated[float, BeforeValidator(_direction)] | None = None

    def rules(self) -> list[Rule]:
        if not self.threshold and not self.total:
            raise GustfrontError(
                "it has no threshold or total",
                "give it one, or give --threshold for all such sites",
            )
        if "period" in self.model_fields_set and not self.total:
            raise GustfrontError(
                "a period goes with a total, and not with a threshold",
                "write the amount under `total`, or the time under `within`",
            )
        if (self.sector or self.heading is not None) and not self.threshold:
            raise GustfrontError("a sector or a heading goes with a threshold")
        if any(level <= 0 for level, _ in (*self.threshold, *self.total)):
            raise GustfrontError(
                "a threshold or total of 0 or less is always met", "give a higher one"
            )
        if self.period > _MAX_PERIOD:
            raise GustfrontError("its period is past the limit of 24h")
        # Beside a threshold, the probability is the threshold's alone.
        of_total = None if self.threshold else self.probability
        wind = self.sector, self.heading
        return [
            *(Rule(*level, self.probability, None, self.within, *wind) for level in self.threshold),
            *(Rule(*level, of_total, self.period, self.within) for level in self.total),
        ]

    def place(self, folder: Path) -> tuple[shapely.Point | shapely.MultiPolygon, bool]:
        if self.area is not None and self.radius is not None:
            raise GustfrontError("a radius goes with a point, and not with an area")
        if isinstance(self.area, str):
            features = read_features(beside(folder, self.area))
            return area_of([feature.get("geometry") for feature in features]), True
        if self.area is not None:
            return area_of([self.area]), True
        if self.lon is not None and self.lat is not None:
            lon = self.lon - 360 * (self.lon > 180)
            if self.radius is None:
                return shapely.Point(lon, self.lat), True
            return circle(lon, self.lat, self.radius), True
        if self.x is None or self.y is None:
            raise GustfrontError("it needs lat and lon, or an area")
        centre = shapely.Point(self.x, self.y)
        if self.radius is None:
            return centre, False
        return shapely.MultiPolygon([centre.buffer(self.radius, 9)]), False


def _checked(keys: Mapping[str, Any]) -> Entry:
    if "name" not in keys:
        raise GustfrontError("it has no name", "give it one under the key or column `name`")
    try:
        return Entry.model_validate(keys)
    except ValidationError as error:
        problem = explain(error.errors()[0], "site", Entry.model_fields)
        raise problem.with_cause(problem.cause.removeprefix("site ")) from None


def sites_from(
    entries: Any, rule: Mapping[str, Any], path: Path, lines: Sequence[int] = ()
) -> list[Site]:
    """`rule` is for the sites that give none. Entries of one name add up their rules.

    `lines` are the entries' lines in a table.
    """
    if not (isinstance(entries, list) and all(isinstance(e, Mapping) for e in (rule, *entries))):
        raise GustfrontError(f"{path}: write each site under its own [[sites]]")
    if len(entries) > MAX_SITES:
        raise GustfrontError(f"{path}: {len(entries)} sites are past the limit of {MAX_SITES:,}")
    sites: dict[str, Site] = {}
    for count, given in enumerate(entries, start=1):
        keys = {ALIASES.get(key, key): value for key, value in plain_keys(given).items()}
        if common := not keys.keys() & {"threshold", "total"}:
            keys = {ALIASES.get(key, key): value for key, value in plain_keys(rule).items()} | keys
        try:
            entry = _checked(keys)
            geometry, in_degrees = entry.place(path.parent)
            twin = sites.get(entry.name, Site(entry.name, geometry, ()))
            if twin.geometry != geometry:
                raise GustfrontError("another place has that name", "give each place its own name")
            rules = tuple(dict.fromkeys((*twin.rules, *entry.rules())))
            if len(rules) > MAX_RULES:
                raise GustfrontError(f"its rules are past the limit of {MAX_RULES}")
        except GustfrontError as error:
            named = f" ({keys['name']!r:.60})" if "name" in keys else ""
            place = f"line {lines[count - 1]}" if lines else f"site {count}"
            raise error.within(f"{path}: {place}{named}") from None
        sites[entry.name] = Site(
            entry.name, geometry, rules, in_degrees, common or twin.has_common_rule
        )
    return list(sites.values())
