"""A legend's table of colours and values, and how it decodes a picture."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import ImageColor

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.signatures import signature_of
from gustfront.io.tables import read_table, to_number

DRY = -np.inf
"""Stands for the quantity's own value of "nothing there"."""

_WORDS = dict.fromkeys(("dry", "none", "no echo", "no rain"), DRY)
_WORDS |= dict.fromkeys(("unknown", "missing", "no data", "nodata", "nan"), np.nan)
_COLOUR_HEADERS = ("colour", "color", "hex", "rgb")
_CHANNEL_HEADERS = (("r", "g", "b"), ("red", "green", "blue"))
_WHITE, _TRANSPARENT = 0xFFFFFF, 1 << 24
_MAX_COLOURS, _MAX_BYTES = 4000, 2**20
_TOLERANCE = 24.0
"""How far lossy compression may have moved a colour, in steps of red, green and blue."""
_UNSEEN, _UNLISTED, _FIRST = 0, 1, 2
"""Classes of a colour: not met yet, not in the legend, and then the legend's rows."""
_LINE = 3
"""Pixels over which a border or a label is filled in."""
_NEAREST_FIRST = sorted(
    product(range(-_LINE, _LINE + 1), repeat=2), key=lambda at: math.hypot(*at)
)[1:]


class _Unlisted:
    """The pixels whose colours the palette lacks. They are few, so only they are worked on."""

    def __init__(self, starts: bytes, lengths: bytes, shape: tuple[int, ...]) -> None:
        """From their runs in the flattened picture, as bytes, so that they can key a cache."""
        first, count = np.frombuffer(starts, np.intp), np.frombuffer(lengths, np.intp)
        self.places = np.arange(count.sum()) + (first - count.cumsum() + count).repeat(count)
        rows, columns = np.divmod(self.places, shape[1])
        self._columns, self._width = shape[1], shape[1] + 2 * _LINE
        mask = np.ones((shape[0] + 2 * _LINE, self._width), bool)
        mask[_LINE:-_LINE, _LINE:-_LINE] = False
        self._mask, self._padded = mask.ravel(), (rows + _LINE) * self._width + columns + _LINE
        self._mask[self._padded] = True

    def _has_neighbour(self, which: NDArray[np.intp], down: int, right: int) -> NDArray[np.bool_]:
        return self._mask[self._padded[which] + (down * self._width + right)]

    @cached_property
    def in_areas(self) -> NDArray[np.intp]:
        """Those that lie in a square of 4 x 4 such pixels."""
        which = np.arange(len(self.places))
        for down, right in np.ndindex(4, 4):
            which = which[self._has_neighbour(which, down - 2, right - 2)]
        return which

    @cached_property
    def nearest_listed(self) -> NDArray[np.intp]:
        """For each, the place of the nearest listed pixel, or its own if none is close."""
        which, nearest = np.arange(len(self.places)), self.places.copy()
        for down, right in _NEAREST_FIRST:
            if not len(which):
                break
            waiting = self._has_neighbour(which, down, right)
            nearest[which[~waiting]] += down * self._columns + right
            which = which[waiting]
        return nearest


_unlisted = lru_cache(maxsize=2)(_Unlisted)
"""Borders and labels lie in the same place in picture after picture."""


@dataclass(frozen=True, eq=False)
class Palette:
    colours: NDArray[np.int64]
    """As Pillow packs them: red in the lowest byte."""
    values: NDArray[np.float64]
    header: str
    """Of the values. It may name their unit."""

    @cached_property
    def _classes(self) -> NDArray[np.uint16]:
        """By colour, filled in as colours are met. Pages that stay zero take no memory."""
        classes = np.zeros(_TRANSPARENT + 1, np.uint16)
        classes[self.colours] = _FIRST + np.arange(len(self.colours))
        return classes

    def decode(self, packed: NDArray[np.uint32], values: Field) -> Field:
        """From RGBA pixels, with borders and labels filled in. `values` go with `colours`."""
        # Most of a picture is long runs of one colour, and each run is looked up once.
        flat = packed.ravel()
        changes = np.ones(flat.size, bool)
        np.not_equal(flat[1:], flat[:-1], out=changes[1:])
        starts = np.flatnonzero(changes)
        lengths, colours = np.diff(starts, append=flat.size), _opaque(flat[starts])
        if not (classes := self._classes[colours]).all():
            self._learn(np.unique(colours[classes == _UNSEEN]))
            classes = self._classes[colours]
        by_class = np.concatenate([np.full(_FIRST, np.nan, np.float32), values])
        field, lacking = by_class[classes].repeat(lengths), classes == _UNLISTED
        # Smoothed lines have many colours, which change with the rain under them.
        ends = np.flatnonzero(np.diff(lacking, prepend=False, append=False))
        first, last = np.append(starts, flat.size)[ends].reshape(-1, 2).T
        unlisted = _unlisted(first.tobytes(), (last - first).tobytes(), packed.shape)
        rain = lengths[np.isfinite([np.nan] * _FIRST + self.values.tolist())[classes]]
        _check_fit(flat, unlisted, rain.sum())
        field[unlisted.places] = field[unlisted.nearest_listed]
        return field.reshape(packed.shape)

    def _learn(self, colours: NDArray[np.uint32]) -> None:
        rows = np.flatnonzero(self.colours != _TRANSPARENT)
        listed = _channels(self.colours[rows])
        for part in np.array_split(colours, len(colours) * len(listed) // 2**20 + 1):
            distances = np.linalg.norm(_channels(part)[:, None] - listed, axis=2)
            is_near = distances.min(axis=1) <= _TOLERANCE
            self._classes[part] = np.where(
                is_near, _FIRST + rows[distances.argmin(axis=1)], _UNLISTED
            )


def _opaque(packed: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return np.where(packed < 1 << 24, _TRANSPARENT, packed & _WHITE)


def _check_fit(packed: NDArray[np.uint32], unlisted: _Unlisted, rain: int) -> None:
    """Borders and labels are thin and few. Areas of other colours mean another legend."""
    strays = packed[unlisted.places] & _WHITE
    wide = strays[unlisted.in_areas]
    if len(wide) <= 10 and len(strays) <= min(4 * rain, 0.25 * packed.size):
        return
    if len(_vivid(wide)) > 10:
        odd = _vivid(wide)
    elif len(wide) > 0.01 * packed.size or len(strays) > 0.25 * packed.size:
        odd = strays
    elif len(odd := _vivid(strays)) <= 4 * rain or len(np.unique(odd)) <= 3:
        return
    distinct, counts = np.unique(odd, return_counts=True)
    commonest = distinct[np.argsort(-counts)[:3]].tolist()
    names = ", ".join("#" + each.to_bytes(3, "little").hex() for each in commonest)
    raise GustfrontError(
        f"the palette does not fit: it lacks colours that fill areas of the picture ({names})",
        "add them to it with a value, as dry or as unknown, or cut them off with --crop",
    )


def _vivid(colours: np.ndarray) -> np.ndarray:
    red, green, blue = ((colours >> shift & 255).astype(np.int16) for shift in (0, 8, 16))
    return colours[(abs(red - green) > 60) | (abs(green - blue) > 60) | (abs(blue - red) > 60)]


def _channels(colours: np.ndarray) -> NDArray[np.int32]:
    return np.stack([colours >> shift & 255 for shift in (0, 8, 16)], axis=-1).astype(np.int32)


def read_palette(path: Path) -> Palette:
    with name_file_in_errors(path):
        return _read(path, signature_of(path))


@lru_cache(maxsize=4)
def _read(path: Path, version: Hashable) -> Palette:
    if path.stat().st_size > _MAX_BYTES:
        raise GustfrontError("is past the limit of 1 MB for a palette")
    table = read_table(path, lambda names: bool(_colour_columns(names)), growing=False)
    if table is None or table.empty:
        raise GustfrontError(
            "is not a table of colours and values",
            "start it with a line such as `colour,dBZ`, and go on with lines such as `085afe,15`",
        )
    table = table.astype(str)
    channels = _colour_columns(list(table))
    header = _value_column([name for name in table if name not in channels], table)
    entries: dict[int, float] = {}
    for line, value in _values(table[header]).items():
        colour = _colour(" ".join(table.loc[line, channels]), line)
        if not np.array_equal(entries.setdefault(colour, value), value, equal_nan=True):
            raise GustfrontError(f"line {line}: its colour is listed before with another value")
    if len(entries) > _MAX_COLOURS or not np.isfinite(list(entries.values())).any():
        raise GustfrontError(f"a palette gives numbers to between 1 and {_MAX_COLOURS:,} colours")
    entries.setdefault(_TRANSPARENT, DRY)
    if DRY not in (value for colour, value in entries.items() if colour != _TRANSPARENT):
        entries.setdefault(_WHITE, DRY)
    return Palette(np.array(list(entries)), np.array(list(entries.values())), header)


def _colour_columns(names: list[str]) -> list[str]:
    spelled = {name.lower().strip("# "): name for name in names}
    for headers in (*_CHANNEL_HEADERS, *zip(_COLOUR_HEADERS)):
        if all(header in spelled for header in headers):
            return [spelled[header] for header in headers]
    return []


def _value_column(names: list[str], table: pd.DataFrame) -> str:
    numeric = [name for name in names if table[name].map(to_number).notna().any()]
    named = [name for name in numeric if re.search(r"value|dbz|mm|rain|refl", name.lower())]
    if len(found := named or numeric) != 1:
        raise GustfrontError(
            f"has {len(found)} columns that could hold the values", "keep only one such column"
        )
    return found[0]


def _values(texts: pd.Series) -> pd.Series:
    words = texts.str.lower().str.replace(r"[\s_-]+", " ", regex=True)
    numbers = texts.map(to_number)
    for line in texts.index[~np.isfinite(numbers) & ~words.isin(_WORDS)]:
        raise GustfrontError(f"line {line}: {texts[line]!r:.40} is not a number, dry or unknown")
    return numbers.mask(words.isin(_WORDS), words.map(_WORDS))


def _colour(text: str, line: Hashable) -> int:
    spelled = text.lower().strip()
    if spelled == "transparent":
        return _TRANSPARENT
    if found := re.fullmatch(r"(?:#|0x)?([0-9a-f]{6})", spelled):
        spelled = f"#{found[1]}"
    elif found := re.fullmatch(r"\(?(\d+)[ ,;]+(\d+)[ ,;]+(\d+)\)?", spelled):
        spelled = f"rgb({','.join(found.groups())})"
    try:
        return int.from_bytes(bytes(ImageColor.getrgb(spelled)[:3]), "little")
    except ValueError:
        raise GustfrontError(
            f"line {line}: {text!r:.40} is not a colour", "write it like #085afe or 8 90 254"
        ) from None
