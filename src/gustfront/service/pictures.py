"""Map images in Web Mercator, and the coasts and borders that go under and over them."""

import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import matplotlib as mpl
import numpy as np
from PIL import Image

from gustfront.core.arrays import Field
from gustfront.core.grid import Box, Grid
from gustfront.core.quantities import QUANTITIES
from gustfront.display.canvas import classes_of, colours
from gustfront.display.coastlines import box_around, lines_in, shores_in, smallest_on
from gustfront.service.shelves import Stored

MAX_SIDE = 2048
MAX_LATITUDE = 85.05
_MESH = 8
"""Only every few pixels are projected. In between, the error is far under a pixel."""
_UNKNOWN = (110, 110, 110, 70)


@dataclass(frozen=True)
class Scale:
    """Values from each level up to the next take that level's colour."""

    levels: tuple[float, ...]
    colours: tuple[str, ...]


def _scale(levels: Sequence[float], shades: Any) -> Scale:
    return Scale(tuple(levels), tuple(mpl.colors.to_hex(shade) for shade in shades))


@lru_cache
def field_scale(name: str) -> Scale:
    quantity = QUANTITIES[name]
    return _scale(quantity.levels, colours(quantity)(np.arange(len(quantity.levels)) + 2))


CHANCE_SCALE = _scale((0.1, 0.3, 0.5, 0.7, 0.9), mpl.colormaps["Blues"](np.linspace(0.25, 1, 5)))


def extent(grid: Grid) -> Box:
    """In lon/lat as far as Mercator goes, or in x and y with no georeference."""
    if grid.crs is None:
        return grid.bounds
    west, south, east, north = box_around(grid)
    return west, max(south, -MAX_LATITUDE), east, min(north, MAX_LATITUDE)


def _stretched(latitude: Any) -> Any:
    return np.arcsinh(np.tan(np.radians(latitude)))


def height_for(grid: Grid, box: Box, width: int) -> int:
    """What makes the pixels square."""
    west, south, east, north = box
    tall = math.degrees(_stretched(north) - _stretched(south)) if grid.crs else north - south
    return max(round(min(width * tall / (east - west), 1e9)), 1)


@lru_cache(maxsize=4)
def _sampling(grid: Grid, box: Box, shape: tuple[int, int]) -> tuple[slice, slice, int, Field]:
    """The part of the grid in view, how much it shrinks, and where in that each pixel lies."""
    west, south, east, north = box
    # A mesh point beyond each edge, so that no pixel is extrapolated.
    down, along = ((np.arange(-1, -(-side // _MESH) + 1) + 0.5) * _MESH / side for side in shape)
    x = west + (east - west) * along
    if grid.crs is None:
        y = north + (south - north) * down
        columns, rows = np.meshgrid((x - grid.west) / grid.dx, (grid.north - y) / grid.dy)
    else:
        y = _stretched(north) + (_stretched(south) - _stretched(north)) * down
        rows, columns = grid.place(*np.meshgrid(x, np.degrees(np.arctan(np.sinh(y)))))
    mesh = np.dstack([columns, rows]).astype(np.float32) + np.float32(0.5)
    mesh[~(abs(mesh) < 1e8)] = np.nan
    if grid.unit == "degrees":  # on the far side of the globe, longitudes jump
        mesh[:, 1:][np.diff(mesh[..., 0]) < -180 / grid.dx] = np.nan
    fine = cv2.resize(mesh, None, fx=_MESH, fy=_MESH, interpolation=cv2.INTER_LINEAR)
    fine = fine[_MESH : _MESH + shape[0], _MESH : _MESH + shape[1]]
    inside = (mesh >= 0).all(axis=2) & (mesh < grid.shape[::-1]).all(axis=2)
    # Blocks as large as the picture's pixels, so that each is drawn somewhere.
    paces = np.nan_to_num(np.abs(np.gradient(mesh, axis=(0, 1))).sum(axis=0).max(axis=2))[inside]
    k = max(math.ceil(np.percentile(paces, 80) / _MESH - 0.1), 1) if len(paces) else 1
    flat = mesh.reshape(-1, 2)
    low, high = np.nan_to_num([np.fmin.reduce(flat), np.fmax.reduce(flat) + 1])
    left, top = low.clip(0, np.array(grid.shape[::-1]) - 1).astype(int) // k * k
    right, bottom = np.maximum(high.clip(0, grid.shape[::-1]).astype(int), (left + 1, top + 1))
    places = np.floor((fine - np.array([left, top], np.float32)) / np.float32(k))
    places = np.nan_to_num(places, nan=-1).clip(-1, 32_767).astype(np.int16)
    return slice(top, bottom), slice(left, right), k, places


def picture(stored: Stored, index: int, row: int | None, box: Box, shape: tuple[int, int]) -> bytes:
    """A PNG of the field, or of a `row` of the probabilities: clear where there is nothing."""
    rows, columns, k, places = _sampling(stored.grid, box, shape)
    if row is None:
        scale = field_scale(stored.quantity.name)
        values = stored.read(stored.quantity.name, index, rows, columns)
    else:
        scale, values = CHANCE_SCALE, stored.read("probability", row, index, rows, columns)
    classes = cv2.remap(classes_of(values, scale.levels, k), places, None, cv2.INTER_NEAREST)
    image = Image.fromarray(classes)
    shades = (bytes.fromhex(f"{colour[1:]}ff") for colour in scale.colours)
    image.putpalette(b"".join([bytes(_UNKNOWN), bytes(4), *shades]), "RGBA")
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=2)
    return file.getvalue()


@lru_cache(maxsize=1)
def basemap(grid: Grid) -> str:
    """GeoJSON of land, lakes, coasts and borders, well beyond the grid on each side."""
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
            features.append({"type": "Feature", "properties": {"kind": kind}, "geometry": geometry})
    return json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":"))
