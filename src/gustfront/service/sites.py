"""Site lists in TOML, CSV or GeoJSON: places, each with the rules that it is warned by."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyproj
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gustfront.core.errors import GustfrontError
from gustfront.core.quantities import DEPTHS, Quantity, normalise_unit, unit_factor
from gustfront.core.times import format_duration, parse_duration
from gustfront.io.settings import MAX_SETTINGS_BYTES, explain
from gustfront.io.tables import read_table

MAX_SITES = 10_000
_MAX_PERIOD = np.timedelta64(24, "h")
_ALIASES = {
    **dict.fromkeys(("site", "site_name", "station", "location", "title"), "name"),
    **dict.fromkeys(("longitude", "long", "lng"), "lon"),
    "latitude": "lat",
    "thresholds": "threshold",
    "prob": "probability",
}
_RULE_KEYS = {"threshold", "probability", "total", "period", "within"}

Geometry = dict[str, Any]
"""GeoJSON in lon/lat: a Point or a MultiPolygon."""


@dataclass(frozen=True)
class Rule:
    """The field reaches `level`; with `period`, a rain total over that time does."""

    level: float
    unit: str = ""
    """As the user wrote it. Empty is the quantity's own."""
    probability: float | None = None
    period: np.timedelta64 | None = None
    within: np.timedelta64 | None = None

    def level_of(self, quantity: Quantity) -> float:
        """In the quantity's unit, or for a total in mm."""
        if self.period is not None:
            if quantity.name != "rain_rate":
                raise GustfrontError(f"a total is of rain, and the forecast is of {quantity.name}")
            if normalise_unit(self.unit or "mm") not in DEPTHS:
                raise GustfrontError(f"a total is in mm, cm or in, not {self.unit!r}")
            return self.level * DEPTHS[normalise_unit(self.unit or "mm")]
        try:
            return round(self.level * unit_factor(quantity, self.unit or quantity.unit), 4)
        except GustfrontError:
            raise GustfrontError(f"{self.unit!r} is not a unit of {quantity.name}") from None

    def describe(self, quantity: Quantity) -> str:
        level = self.level_of(quantity)
        if self.period is not None:
            text = f"{level:g} mm in {format_duration(self.period)}"
        else:
            text = f"{quantity.name} >= {level:g} {quantity.unit_label}".strip()
        if self.probability is not None:
            text += f" with probability >= {self.probability:g}"
        return text if self.within is None else f"{text} within {format_duration(self.within)}"


@dataclass(frozen=True)
class Site:
    name: str
    geometry: Geometry
    rules: tuple[Rule, ...]
    in_degrees: bool = True
    """If not, it is a point in the grid's own x and y."""


def refusing(parse: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`parse` as a pydantic validator."""

    def validate(value: Any) -> Any:
        try:
            return parse(value)
        except GustfrontError as error:
            raise ValueError(re.sub(r"^it ('.*' |\S+ (?=is ))?", "it ", str(error))) from None

    return validate


def plain_keys(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub(r"[\s-]+", "_", key.strip().lower()): value for key, value in entry.items()}


def _amount(value: Any) -> tuple[float, str]:
    """A number and its unit, from 4, "4,5" or "60 km/h"."""
    text = str(value).strip().replace("\N{MINUS SIGN}", "-")
    found = re.fullmatch(r"([+-]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d\d?)?)\s*([^\d\s.,].*)?", text)
    if found is None:
        raise ValueError("it is not a number")
    return float(found[1].replace(",", ".")), found[2] or ""


def _amounts(value: Any) -> list[tuple[float, str]]:
    return [_amount(each) for each in (value if isinstance(value, list) else [value])]


def _in_units(**factors: float) -> BeforeValidator:
    def convert(value: Any) -> float:
        amount, unit = _amount(value)
        if (unit := unit.lower().replace("°", "").strip() or "bare") not in factors:
            raise ValueError("it needs a unit, such as km" if unit == "bare" else "unknown unit")
        return amount * factors[unit]

    return BeforeValidator(convert)


_Span = Annotated[np.timedelta64, BeforeValidator(refusing(lambda v: parse_duration(v, "it")))]
_Levels = Annotated[list[tuple[float, str]], BeforeValidator(_amounts)]


class _Entry(BaseModel):
    model_config = ConfigDict(
        extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False, str_strip_whitespace=True
    )

    name: Annotated[str, BeforeValidator(str), Field(min_length=1, max_length=200)]
    lat: Annotated[float, Field(ge=-90, le=90), _in_units(bare=1, n=1, s=-1)] | None = None
    lon: Annotated[float, Field(ge=-180, le=360), _in_units(bare=1, e=1, w=-1)] | None = None
    x: Annotated[float, _in_units(bare=1)] | None = None
    y: Annotated[float, _in_units(bare=1)] | None = None
    radius: Annotated[float, Field(gt=0, le=1e6), _in_units(m=1, km=1000)] | None = None
    area: str | dict[str, Any] | None = None
    threshold: _Levels = []
    probability: Annotated[float, Field(gt=0, le=1), _in_units(**{"bare": 1, "%": 0.01})] | None = (
        None
    )
    total: _Levels = []
    period: _Span = np.timedelta64(3600, "s")
    within: _Span | None = None

    def rules(self) -> list[Rule]:
        if not self.threshold and not self.total:
            raise GustfrontError("it has no threshold or total; give one, or --threshold for all")
        if self.probability is not None and not self.threshold:
            raise GustfrontError("a probability goes with a threshold, and not with a total")
        if self.period > _MAX_PERIOD:
            raise GustfrontError("its period is past the limit of 24h")
        return [
            *(Rule(*level, self.probability, None, self.within) for level in self.threshold),
            *(Rule(*level, None, self.period, self.within) for level in self.total),
        ]

    def place(self, folder: Path) -> tuple[Geometry, bool]:
        if isinstance(self.area, str):
            features = _features(folder / Path(self.area).expanduser())
            return _area([feature.get("geometry") for feature in features]), True
        if self.area is not None:
            return _area([self.area]), True
        if self.lon is not None and self.lat is not None:
            lon = self.lon - 360 * (self.lon > 180)
            if self.radius is None:
                return {"type": "Point", "coordinates": [lon, self.lat]}, True
            return _circle(lon, self.lat, self.radius), True
        if self.x is None or self.y is None or self.radius is not None:
            raise GustfrontError("it needs lat and lon, or an area")
        return {"type": "Point", "coordinates": [self.x, self.y]}, False


def read_sites(path: Path, rule: Mapping[str, Any]) -> list[Site]:
    """From GeoJSON or a table. Properties and columns of other meanings are passed over."""
    if path.suffix.lower() in (".json", ".geojson"):
        entries = [_of_feature(feature) for feature in _features(path)]
    else:
        entries = _rows(path)
    if not entries:
        raise GustfrontError(f"{path} lists no sites")
    return sites_from([_known(entry) for entry in entries], rule, path)


def sites_from(entries: Any, rule: Mapping[str, Any], path: Path) -> list[Site]:
    """`rule` is for the sites that give none. Entries of one name add up their rules."""
    if not (isinstance(entries, list) and all(isinstance(e, Mapping) for e in (rule, *entries))):
        raise GustfrontError(f"{path}: write each site under its own [[sites]]")
    if len(entries) > MAX_SITES:
        raise GustfrontError(f"{path}: {len(entries)} sites are past the limit of {MAX_SITES:,}")
    sites: dict[str, Site] = {}
    for count, given in enumerate(entries, start=1):
        keys = {_ALIASES.get(key, key): value for key, value in plain_keys(given).items()}
        if not keys.keys() & {"threshold", "total"}:
            keys = plain_keys(rule) | keys
        try:
            try:
                entry = _Entry.model_validate(keys)
            except ValidationError as error:
                cause = explain(error.errors()[0], "site", _Entry.model_fields)
                raise GustfrontError(cause) from None
            geometry, in_degrees = entry.place(path.parent)
            twin = sites.get(entry.name, Site(entry.name, geometry, ()))
            if twin.geometry != geometry:
                raise GustfrontError("another place has that name")
            rules = tuple(dict.fromkeys((*twin.rules, *entry.rules())))
        except GustfrontError as error:
            named = f" ({keys['name']!r:.60})" if "name" in keys else ""
            raise GustfrontError(f"{path}: site {count}{named}: {error}") from None
        sites[entry.name] = Site(entry.name, geometry, rules, in_degrees)
    return list(sites.values())


def _rows(path: Path) -> list[dict[str, Any]]:
    def is_header(names: list[str]) -> bool:
        keys = _known(dict.fromkeys(names, 1)).keys()
        return keys >= {"lat", "lon"} or keys >= {"x", "y"} or keys >= {"name", "area"}

    table = read_table(path, is_header, growing=False)
    if table is None:
        raise GustfrontError(f"{path} has no header with name, lat and lon; is it a CSV file?")
    return [dict(zip(table.columns, row, strict=True)) for row in table.itertuples(index=False)]


def _known(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The cells that mean something here. A unit in a heading goes with its values."""
    known = {}
    for heading, value in entry.items():
        found = re.fullmatch(r"(.*?)\s*(?:[(\[](.*)[)\]])?", heading.strip(), re.DOTALL)
        assert found is not None
        (key,) = plain_keys({found[1]: None})
        key = _ALIASES.get(key, key)
        if key in _Entry.model_fields and value is not None and str(value).strip():
            has_unit = found[2] and key in (*_RULE_KEYS, "radius")
            known[key] = f"{value} {found[2]}" if has_unit else value
    return known


def _features(path: Path) -> list[dict[str, Any]]:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise GustfrontError(f"{path} is past the limit of 16 MB; simplify its shapes")
        whole = json.loads(path.read_bytes())
        features = whole["features"] if whole["type"] == "FeatureCollection" else [whole]
        return [each if each["type"] == "Feature" else {"geometry": each} for each in features]
    except OSError as error:
        raise GustfrontError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise GustfrontError(f"{path} is not JSON: {error}") from None
    except (KeyError, TypeError):
        raise GustfrontError(f"{path} is not GeoJSON: it has no type and features") from None


def _of_feature(feature: Mapping[str, Any]) -> dict[str, Any]:
    properties, geometry = feature.get("properties"), feature.get("geometry")
    entry = _known(properties) if isinstance(properties, dict) else {}
    # Exports often have a property for the area's size, or its centre.
    entry = {k: v for k, v in entry.items() if k in ("name", "radius", *_RULE_KEYS)}
    if "id" in feature:
        entry.setdefault("name", feature["id"])
    match geometry:
        case {"type": "Point", "coordinates": [lon, lat, *_]}:
            return entry | {"lon": lon, "lat": lat}
    return entry | {"area": geometry if isinstance(geometry, dict) else {}}


def _area(geometries: list[Any]) -> Geometry:
    try:
        polygons = [
            [np.array(ring, np.float64)[:, :2] for ring in rings]
            for geometry in geometries
            for rings in _polygons(geometry)
        ]
    except (ValueError, TypeError, IndexError):
        polygons = []
    rings = [ring for polygon in polygons for ring in polygon]
    if (
        not rings
        or not all(polygons)
        or any(ring.shape < (3, 2) or ring.shape[1] < 2 for ring in rings)
    ):
        raise GustfrontError("its area is not a GeoJSON Polygon or MultiPolygon")
    if not all((abs(ring) <= (360, 90)).all() for ring in rings):
        raise GustfrontError("its area is not in longitude and latitude; export it as EPSG:4326")
    closed = [
        [(r if (r[0] == r[-1]).all() else np.vstack([r, r[:1]])).tolist() for r in polygon]
        for polygon in polygons
    ]
    return {"type": "MultiPolygon", "coordinates": closed}


def _polygons(geometry: Any) -> Iterator[Any]:
    match geometry:
        case {"type": "Polygon", "coordinates": rings}:
            yield rings
        case {"type": "MultiPolygon", "coordinates": polygons}:
            yield from polygons
        case _:
            raise ValueError


def _circle(lon: float, lat: float, metres: float) -> Geometry:
    bearings = np.linspace(360, 0, 37) % 360
    each = np.ones_like(bearings)
    lons, lats, _ = pyproj.Geod(ellps="WGS84").fwd(lon * each, lat * each, bearings, metres * each)
    lons = (lons - lon + 180) % 360 - 180 + lon  # no jump at the date line
    return {
        "type": "MultiPolygon",
        "coordinates": [[np.column_stack([lons, lats]).round(5).tolist()]],
    }
