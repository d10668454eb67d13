"""What goes under and over the weather: land, lakes, coasts, borders and towns, as GeoJSON."""

from functools import lru_cache

from pydantic_core import to_json

from gustfront.alerts.geojson import feature
from gustfront.core.grid import Grid
from gustfront.display.coastlines import lines_in, shores_in, smallest_on
from gustfront.service.web.content import Content
from gustfront.service.web.map_images import MAX_LATITUDE, extent
from gustfront.service.web.towns import towns_around

_TOWNS = 2000


@lru_cache(maxsize=1)
def basemap(grid: Grid) -> Content:
    """It reaches well beyond the grid on each side."""
    features = []
    if grid.crs is not None:
        west, south, east, north = extent(grid)
        margin = min(max(east - west, north - south, 3.0), 25.0)
        low, high = max(south - margin, -MAX_LATITUDE), min(north + margin, MAX_LATITUDE)
        box, smallest = (west - 2 * margin, low, east + 2 * margin, high), smallest_on(grid) / 2
        land, lakes = shores_in(box, smallest)
        layers = {"land": land, "lakes": lakes}
        layers |= {kind: lines_in(kind, box, smallest) for kind in ("states", "countries", "coast")}
        for kind, lines in layers.items():
            points = [line.round(3).tolist() for line in lines]
            geometry = {"type": "MultiLineString", "coordinates": points}
            if kind in ("land", "lakes"):
                geometry = {"type": "MultiPolygon", "coordinates": [[ring] for ring in points]}
            features.append(feature(geometry, kind=kind))
        for _, name, _, lat, lon in towns_around(extent(grid)).rows[:_TOWNS]:
            point = {"type": "Point", "coordinates": [lon, lat]}
            features.append(feature(point, kind="town", name=name))
    return Content(
        to_json({"type": "FeatureCollection", "features": features}), "application/geo+json"
    )
