"""PNG, GIF, WebP and JPEG pictures of radar, in a legend's colours or in grey values."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, NotObservations
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.progress import track
from gustfront.core.quantities import Quantity, normalise_unit, resolve_quantity, to_physical
from gustfront.io.coverage import unknown_range
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.paths import time_in_name
from gustfront.io.readers import first_bytes
from gustfront.io.readers.coding import Coding, parse_scales
from gustfront.io.readers.pictures.palettes import DRY, Palette, read_palette
from gustfront.io.readers.pictures.placing import Crop, grid_of, parse_crop, side_files
from gustfront.io.readers.registry import Batch

_MAX_PIXELS, _MAX_FRAMES = 64_000_000, 500
_BEYOND_RANGE_SHARE = 0.02
"""Labels and legends leave fewer pixels unknown than this."""
_FORMATS = ("PNG", "GIF", "WEBP", "JPEG")
_PLAIN_WEBP = (b"WEBPVP8 ", b"WEBPVP8L")
_IN_COLOUR = "is in colour, not in grey", "give its legend with --palette"

Decoder = Callable[[Path, int, Crop], Field]


def scan_together(paths: Sequence[Path], options: ReadOptions) -> Batch:
    palette = None if options.palette is None else read_palette(Path(options.palette).expanduser())
    sizes = {path: _size_of(path) for path in track(paths, "Scanning", len(paths))}
    timed = [size for path, size in sizes.items() if time_in_name(path) is not None]
    ((usual, _),) = Counter(timed or sizes.values()).most_common(1)
    frames: list[Frame] = []
    skipped = {}
    for path, (width, height, count) in sizes.items():
        # A legend or a plot of a forecast may lie in the same folder.
        if time_in_name(path) is None and options.time_format is None:
            if (width, height) != usual[:2]:
                skipped[path] = NotObservations(f"{path}: differs in size from the other pictures")
            elif palette is None and _is_coloured(path):
                skipped[path] = NotObservations(f"{path}: {_IN_COLOUR[0]}", _IN_COLOUR[1])
            if path in skipped:
                continue
        with name_file_in_errors(path):
            frames += _frames(
                path, parse_crop(options.crop, width, height), count, palette, options
            )
    if frames:
        newest = frames[-1].load()  # a legend that does not fit is refused before any work starts
        if frames[-1].quantity.hazard == "rain" and options.coverage is None:
            _require_range(frames[-1].source, newest)
        if len(frames) > 1:  # a live feed would keep every one of its frames
            frames[-1] = replace(frames[-1], load=partial(np.copy, newest))
    sides = [side for path in paths for side in side_files(path)]
    return Batch([*paths, *sides], frames, skipped=skipped)


def _require_range(source: str, field: Field) -> None:
    """Many pictures draw the area beyond the radar's range as they draw dry ground."""
    if np.count_nonzero(np.isnan(field)) < _BEYOND_RANGE_SHARE * field.size:
        raise unknown_range(f"{source}: does not show where the radar's range ends")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = GustfrontError(f"is past the limit of {_MAX_PIXELS:,} pixels for a picture")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    with image:
        if math.prod(image.size) > _MAX_PIXELS:
            raise too_large
        yield image


def _size_of(path: Path) -> tuple[int, int, int]:
    """Width, height, and the number of frames."""
    with name_file_in_errors(path), _opened(path) as image:
        if (count := getattr(image, "n_frames", 1)) > _MAX_FRAMES:
            raise GustfrontError(f"has {count:,} frames, past the limit of {_MAX_FRAMES}")
        return image.width, image.height, count


def _is_coloured(path: Path) -> bool:
    with name_file_in_errors(path), _opened(path) as image:
        return image.mode not in ("L", "I;16") and _has_colour(np.asarray(image.convert("RGBA")))


def _has_colour(rgba: np.ndarray) -> bool:
    return bool((rgba[..., 1:3] != rgba[..., :1])[rgba[..., 3] > 0].any())


def _frames(
    path: Path, crop: Crop, count: int, palette: Palette | None, options: ReadOptions
) -> list[Frame]:
    grid, placed_by = grid_of(path, crop, options)
    header = palette.header if palette else ""
    unit = options.unit or _unit_in(header)
    quantity = resolve_quantity([header] if header else [], unit, options.quantity)
    factor, period = options.factor(quantity, unit, None), options.period_of(quantity, unit, None)
    decode: Decoder
    if palette:
        values = to_physical(palette.values, quantity, factor)
        values[palette.values == DRY] = quantity.nothing
        decode, coded_by = partial(_from_colours, palette, values), ["palette"]
    else:
        decode, coded_by = (
            partial(_from_grey, _coding(quantity, factor, options)),
            ["scale", "offset"],
        )
    used = frozenset({"crop", "unit", *coded_by, *placed_by})
    used |= {"coverage"} if quantity.hazard == "rain" else set()
    loads = (partial(_load, path, index, crop, decode) for index in range(count))
    return [
        Frame(None, grid, quantity, load, str(path), period=period, used_options=used)
        for load in loads
    ]


def _unit_in(header: str) -> str | None:
    """Of headers such as "dBZ", "rain (mm/h)" and "rate_mm_h"."""
    if "dbz" in header.lower():
        return "dBZ"
    if re.search(r"mm[ _/]?(per[ _])?h", header.lower()):
        return "mm h-1"
    inside = re.search(r"[(\[](.+)[)\]]", header)
    return inside[1] if inside else "mm" if normalise_unit(header) == "mm" else None


def _coding(quantity: Quantity, factor: float, options: ReadOptions) -> Coding:
    try:
        offset = float(options.offset or 0)
    except ValueError:
        offset = math.nan
    if not math.isfinite(offset):
        raise GustfrontError(f"the offset {options.offset!r} is not a number")
    return Coding(quantity, factor, parse_scales(options.scale, 1)[0], offset)


def _load(path: Path, index: int, crop: Crop, decode: Decoder) -> Field:
    with name_file_in_errors(path):
        return decode(path, index, crop)


def _cropped(path: Path, index: int, crop: Crop) -> Image.Image:
    with _opened(path) as image:
        image.seek(index)
        return image.crop(parse_crop(crop, *image.size))


def _from_colours(palette: Palette, values: Field, path: Path, index: int, crop: Crop) -> Field:
    # OpenCV decodes a plain WebP picture in half of Pillow's time.
    if first_bytes(path)[8:16] in _PLAIN_WEBP:
        bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if bgr is None:
            raise ValueError("it cannot be decoded")
        left, top, right, bottom = parse_crop(crop, bgr.shape[1], bgr.shape[0])
        rgba = cv2.cvtColor(bgr[top:bottom, left:right], cv2.COLOR_BGRA2RGBA)
    else:
        rgba = np.asarray(_cropped(path, index, crop).convert("RGBA"))
    return palette.decode(rgba.view("<u4")[..., 0], values)


def _from_grey(coding: Coding, path: Path, index: int, crop: Crop) -> Field:
    image = _cropped(path, index, crop)
    if image.mode in ("L", "I;16") and "transparency" not in image.info:
        field = coding.decode(np.asarray(image))
    else:
        rgba = np.asarray(image.convert("RGBA"))
        if _has_colour(rgba):
            raise GustfrontError(*_IN_COLOUR)
        field = coding.decode(np.asarray(image) if image.mode == "I;16" else rgba[..., 0])
        field[rgba[..., 3] == 0] = np.nan
    field[field > coding.quantity.plausible[1]] = np.nan  # such as 255 for "not covered"
    return field
