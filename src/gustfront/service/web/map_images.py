"""Map images in Web Mercator."""

import io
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
from gustfront.display.canvas import classes_of
from gustfront.display.coastlines import box_around
from gustfront.service.outputs.store import StoredFile

MAX_SIDE = 2048
MAX_LATITUDE = 85.05
_MESH = 16
"""Only every few pixels are projected. In between, the error is far under a pixel."""
_HATCH, _BETWEEN = (190, 197, 207, 100), (150, 156, 165, 14)
"""What is unknown is hatched, since on a dark map any dark grey would pass for land."""
_GAP = (130, 139, 152, 255)
"""A satellite's gaps are too small for hatching, so they are a plain, light grey."""
_FAR = 1e5


@dataclass(frozen=True)
class Scale:
    """Values from each level up to the next take that level's colour."""

    levels: tuple[float, ...]
    colours: tuple[str, ...]
    gap: str | None = None
    """The colour of gaps inside the grid. With none, they are hatched like all that is unknown."""


def _scale(levels: Sequence[float], colormap: str, has_gaps: bool = False) -> Scale:
    """The map is dark, so more is brighter, and the land shows through the faintest."""
    ramp = mpl.colormaps[colormap].reversed()
    shades = ramp(np.linspace(0.25, 1, len(levels)))
    shades[:, 3] = np.interp(np.arange(len(levels)), (0, 1, 3), (0.6, 0.85, 0.95))
    colours = tuple(mpl.colors.to_hex(shade, True) for shade in shades)
    return Scale(tuple(levels), colours, f"#{bytes(_GAP).hex()}" if has_gaps else None)


@lru_cache
def field_scale(name: str) -> Scale:
    quantity = QUANTITIES[name]
    return _scale(quantity.levels, quantity.colormap, quantity.has_gaps)


CHANCE_SCALE = _scale((0.1, 0.3, 0.5, 0.7, 0.9), "PuBu")
TOTAL_SCALE = _scale((0.1, 0.5, 1, 2, 5, 10, 20, 50, 100), "YlGnBu")


@lru_cache(maxsize=4)
def extent(grid: Grid) -> Box:
    """In degrees, cut to Mercator's range. A grid with no georeference gives x and y."""
    if grid.crs is None:
        return grid.bounds
    west, south, east, north = box_around(grid)
    return west, max(south, -MAX_LATITUDE), east, min(north, MAX_LATITUDE)


def _stretched(latitude: Any) -> Any:
    return np.arcsinh(np.tan(np.radians(latitude)))


def height_for(grid: Grid, box: Box, width: int) -> int:
    """The height that makes the pixels square."""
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
    inside = (mesh >= 0).all(axis=2) & (mesh < grid.shape[::-1]).all(axis=2)
    # Blocks as large as the picture's pixels, so that each is drawn somewhere.
    strides = np.nan_to_num(np.abs(np.gradient(mesh, axis=(0, 1))).sum(axis=0).max(axis=2))[inside]
    k = max(math.ceil(np.percentile(strides, 80) / _MESH - 0.1), 1) if len(strides) else 1
    flat = mesh.reshape(-1, 2)
    low, high = np.nan_to_num([np.fmin.reduce(flat), np.fmax.reduce(flat) + 1])
    left, top = low.clip(0, np.array(grid.shape[::-1]) - 1).astype(int) // k * k
    right, bottom = np.maximum(high.clip(0, grid.shape[::-1]).astype(int), (left + 1, top + 1))
    # Half a pixel is subtracted, since `remap` rounds. Points with no position go far outside.
    mesh = (mesh - np.array([left, top], np.float32)) / np.float32(k) - np.float32(0.5)
    mesh = np.nan_to_num(mesh.clip(-_FAR, _FAR), nan=-(_FAR**2))
    fine = cv2.resize(mesh, None, fx=_MESH, fy=_MESH, interpolation=cv2.INTER_LINEAR)
    places = fine[_MESH : _MESH + shape[0], _MESH : _MESH + shape[1]]
    return slice(top, bottom), slice(left, right), k, places


@dataclass(frozen=True)
class Plane:
    """One map in a stored file."""

    variable: str
    index: tuple[int, ...]
    scale: Scale


@lru_cache(maxsize=4)
def _between_lines(shape: tuple[int, int]) -> np.ndarray:
    """1 between the lines of the hatching."""
    tile = 1 - np.eye(8, dtype=np.uint8)[::-1]
    return np.tile(tile, (shape[0] // 8 + 1, shape[1] // 8 + 1))[: shape[0], : shape[1]].copy()


def picture(stored: StoredFile, plane: Plane, box: Box, shape: tuple[int, int]) -> bytes:
    """A PNG that is transparent where the field is under its first level."""
    rows, columns, k, places = _sampling(stored.grid, box, shape)
    scale, values = plane.scale, stored.read(plane.variable, *plane.index, rows, columns)
    classes, between = classes_of(values, scale.levels, k), np.uint8(len(scale.levels) + 2)
    if scale.gap:
        classes += (classes == 0) * (between + 1)
    drawn: np.ndarray = cv2.remap(classes, places, None, cv2.INTER_NEAREST)
    drawn += ((drawn == 0) & _between_lines(shape).view(bool)).view(np.uint8) * between
    image = Image.fromarray(drawn)
    shades = (bytes.fromhex(colour[1:]) for colour in scale.colours)
    palette = [bytes(_HATCH), bytes(4), *shades, bytes(_BETWEEN), bytes(_GAP)]
    image.putpalette(b"".join(palette), "RGBA")
    return encode(image)


def encode(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=2)
    return file.getvalue()
