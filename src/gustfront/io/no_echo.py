"""Radar files that store "no echo" as a missing value, where we would read it as unobserved."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from gustfront.core.arrays import Field, Loader
from gustfront.core.errors import GustfrontError, notify, suggest
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.quantities import QUANTITIES
from gustfront.io.coverage import unknown_range

_MEANINGS = ("unknown", "dry")
_MISSING_SHARE = 0.2
_LOWEST_SHARE = 0.05
"""Where no echo is a value, at least this share of the observed pixels has it on most days."""


def read_missing(frames: list[Frame], options: ReadOptions) -> list[Frame]:
    """Apply the `missing` option to the radar's frames."""
    if options.missing is None:
        return frames
    if (meaning := options.missing.strip().lower()) not in _MEANINGS:
        raise GustfrontError(f"unknown meaning {meaning!r} of missing", suggest(meaning, _MEANINGS))

    def applied(frame: Frame) -> Frame:
        if meaning != "dry":
            return frame.using("missing")
        if options.coverage is None:
            raise unknown_range("missing pixels may also lie beyond the radar's range")
        load = partial(_as_dry, frame.load, frame.quantity.nothing)
        return replace(frame, load=load).using("missing", "coverage")

    return [applied(frame) if frame.quantity.hazard == "rain" else frame for frame in frames]


def _as_dry(load: Loader, nothing: float) -> Field:
    field = load()
    return np.where(np.isnan(field), np.float32(nothing), field)


def watch_no_echo(frames: Sequence[Frame]) -> list[Frame]:
    """The same frames. Reading the newest radar frame gives a notice if it has no dry pixels."""
    radar = (frame for frame in frames if frame.quantity.hazard == "rain" and frame.time)
    newest = max(radar, key=lambda frame: frame.time, default=None)  # type: ignore[arg-type, return-value]
    return [
        replace(f, load=partial(_watched, f.load, f.quantity.name, f.source)) if f is newest else f
        for f in frames
    ]


def _watched(load: Loader, name: str, source: str) -> Field:
    field = load()
    if lacks_dry_pixels(field, name):
        _report(source)
    return field


def lacks_dry_pixels(field: Field, name: str) -> bool:
    """Whether much is missing, and hardly any of the rest is free of echo."""
    sample = field[::4, ::4]
    seen = sample[~np.isnan(sample)]
    if not seen.size or seen.size > (1 - _MISSING_SHARE) * sample.size:
        return False
    lowest = seen.min()
    is_echo = lowest >= QUANTITIES[name].levels[0]
    return bool(is_echo or np.mean(seen == lowest) < _LOWEST_SHARE)


@lru_cache(maxsize=16)
def _report(source: str) -> None:
    notify(
        f"{Path(source).name} has many missing pixels and hardly any dry ones, so it may store "
        "no echo as missing. Such places count as not observed",
        "if missing means no echo in these files, give --missing=dry, and --coverage for the "
        "radar's range",
    )
