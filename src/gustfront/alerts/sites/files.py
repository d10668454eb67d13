"""Site lists from spreadsheets, GIS programs and station tables."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gustfront.alerts.sites.columns import known_cells, meaning, skipped_numbers
from gustfront.alerts.sites.entries import sites_from
from gustfront.alerts.sites.layers import is_layer
from gustfront.alerts.sites.shapes import read_features
from gustfront.alerts.sites.site import Site
from gustfront.alerts.sites.tables import read_site_table
from gustfront.core.errors import GustfrontError, NotObservations, log
from gustfront.io.stations.opening import station_positions

Entries = list[dict[str, Any]]


def read_sites(path: Path, rule: Mapping[str, Any]) -> list[Site]:
    """From any file but TOML. `rule` is for the sites that give none."""
    unused: dict[str, list[str]] = {}
    has_shapes = is_layer(path) or path.suffix.lower() in (".json", ".geojson")
    table = None if has_shapes else read_site_table(path)
    listed = (read_features if has_shapes else _stations)(path) if table is None else []
    try:
        if table is None:
            entries = [_of_feature(each, unused) for each in listed] if has_shapes else listed
        else:
            rows = (zip(table, row, strict=True) for row in table.to_numpy(object))
            entries = [known_cells(row, unused) for row in rows]
        has_rules = any(entry.keys() & {"threshold", "total"} for entry in entries)
        skipped = skipped_numbers(unused, strict=has_rules and not has_shapes)
    except GustfrontError as error:
        raise error.within(path) from None
    if not entries:
        raise GustfrontError(f"{path} lists no sites")
    if is_layer(path):
        _name_uniquely(entries, listed, path.stem)
    sites = sites_from(entries, rule, path, [] if table is None else list(table.index))
    if skipped:
        log.warning("%s: these columns are not used: %s", path.name, ", ".join(skipped))
    return sites


def _stations(path: Path) -> Entries:
    try:
        return station_positions(path).dropna().reset_index(names="name").to_dict("records")
    except NotObservations:
        raise GustfrontError(
            f"{path} has no header with name, lat and lon", "give each site these three columns"
        ) from None


def _of_feature(feature: Mapping[str, Any], unused: dict[str, list[str]]) -> dict[str, Any]:
    properties, geometry = feature.get("properties"), feature.get("geometry")
    cells = properties.items() if isinstance(properties, dict) else ()
    # Exports often have a property for the area's size, or its centre.
    own = (cell for cell in cells if meaning(cell[0])[0] not in ("area", "lat", "lon", "x", "y"))
    entry = known_cells(own, unused)
    if "id" in feature:
        entry.setdefault("name", feature["id"])
    match geometry:
        case {"type": "Point", "coordinates": [lon, lat, *_]} | {
            "type": "MultiPoint",
            "coordinates": [[lon, lat, *_]],
        }:
            return entry | {"lon": lon, "lat": lat}
    return entry | {"area": geometry if isinstance(geometry, dict) else {}}


def _name_uniquely(entries: Entries, features: Entries, stem: str) -> None:
    """A layer is seldom the user's own to edit, so a missing or repeated name is no mistake."""
    columns = {
        name: [f["properties"][name] for f in features] for name in features[0]["properties"]
    }
    keys = (
        values
        for values in columns.values()
        if all(isinstance(v, str | int) and v != "" for v in values)
        and len({*values}) == len(values)
    )
    fallback = next(keys, [f"{stem} {row + 1}" for row in range(len(entries))])
    first: dict[str, Any] = {}
    uses: Counter[str] = Counter()
    for entry, feature, other in zip(entries, features, fallback, strict=True):
        name = str(entry.get("name", other))
        if first.setdefault(name, feature["geometry"]) != feature["geometry"]:
            uses[name] += 1
            name = f"{name} ({uses[name] + 1})"
        entry["name"] = name
