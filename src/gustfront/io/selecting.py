"""Which of the frames that were found are observations, and which are set aside."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from gustfront.core.errors import NotObservations, log, notify
from gustfront.core.frame_times import frame_times
from gustfront.core.frames import Frame
from gustfront.core.grid import Grid
from gustfront.core.weather import COMPANIONS, WEATHER

_SAME_PERIOD = 1.5
"""Periods within this ratio are those of one product, whose scans vary in length."""


def observed_frames(frames: Sequence[Frame], quietly: bool = False) -> list[Frame]:
    """Observations and their companions. A model's output stands in only if nothing was measured.

    A forecast never does.
    """
    fields = [frame for frame in frames if frame.quantity.name not in WEATHER]
    kept = [frame for frame in fields if frame.issued is None and not frame.modelled]
    is_measured = bool(kept)
    kept = kept or [frame for frame in fields if frame.modelled]
    if fields and not kept:
        raise NotObservations(
            f"{fields[0].source}: is a forecast, not observations",
            "give it as --guidance beside observations, or to `gustfront score`",
        )
    if not is_measured:
        # Of a file's quantities, the first is the one that was asked for.
        first = {frame.source: frame.quantity.name for frame in reversed(kept)}
        fit = {
            (source, n) for source, name in first.items() for n in (name, *COMPANIONS.get(name, ()))
        }
        return [
            f
            for f in frames
            if (f.modelled and (f.source, f.quantity.name) in fit) or f.quantity.name in WEATHER
        ]
    kept = _without_longer_totals(kept, quietly)
    takes = {name for frame in kept for name in COMPANIONS.get(frame.quantity.name, ())}
    chosen = set(map(id, kept))
    used: list[Frame] = []
    aside: list[Frame] = []
    for frame in frames:
        is_weather = frame.quantity.name in WEATHER
        if id(frame) in chosen or (is_weather and frame.quantity.name in takes):
            used.append(frame)
        elif is_weather or frame.issued is not None or frame.modelled:
            aside.append(frame)
    if not quietly:
        _report(aside, used)
    return used


def _without_longer_totals(frames: list[Frame], quietly: bool) -> list[Frame]:
    """Of one radar's products for the same hours, rates come first, then the shortest totals."""
    products: dict[tuple[Grid, np.timedelta64], list[Frame]] = defaultdict(list)
    for frame in (frame for frame in frames if frame.quantity.accumulates and frame.time):
        products[frame.grid, frame.period or np.timedelta64(0, "s")].append(frame)
    spans = {}
    for (grid, period), own in products.items():
        times = frame_times(own)
        spans[grid, period] = times.min() - period, times.max() + period
    dropped: list[Frame] = []
    for (grid, period), (first, last) in spans.items():
        if any(
            _SAME_PERIOD * shorter < period
            and start <= last
            and first <= end
            and other.matches(grid)
            for (other, shorter), (start, end) in spans.items()
        ):
            dropped += products[grid, period]
    if dropped and not quietly:
        names = few(Path(frame.source).name for frame in dropped)
        log.info("skipped the totals in %s, since rates or shorter totals are there too", names)
    gone = set(map(id, dropped))
    return [frame for frame in frames if id(frame) not in gone]


def _report(aside: Sequence[Frame], used: Sequence[Frame]) -> None:
    sources = {frame.source for frame in used if frame.quantity.name in WEATHER}
    guidance = [f for f in aside if f.quantity.name not in WEATHER and f.source not in sources]
    if guidance:
        notify(
            f"set aside {len(guidance)} frames of {few(Path(f.source).name for f in guidance)}, "
            "which come from a forecast or a weather model and are not observations",
            "to use them, give them as --guidance",
        )
    named = {frame.source for frame in guidance}
    if unused := [f for f in aside if f.source not in named and f.quantity.name in WEATHER]:
        log.warning(
            "left out %s of %s: no model of %s uses these fields",
            few(frame.quantity.name for frame in unused),
            few(Path(frame.source).name for frame in unused),
            used[0].quantity.name,
        )


def few(names: Iterable[str]) -> str:
    """The first three that differ."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:3]) + (", ..." if len(distinct) > 3 else "")
