"""What a rerun of `ingest` adds to a store, replaces in it, or refuses."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.cf.frames import frames_of_dataset
from gustfront.core.errors import GustfrontError, log
from gustfront.core.frames import ReadOptions
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    assemble,
    convert,
    quantity_of,
    times_of,
)
from gustfront.core.readings import STATION, readings_of
from gustfront.core.times import Times, format_time
from gustfront.core.weather import NEAREST_WITHIN, RETRIEVAL_QUALITY, WEATHER, valid_for
from gustfront.io import opening
from gustfront.io.store.files import append_frames, write_store

_SAMPLED = 8


def add_to_store(
    store: Path,
    observations: xr.Dataset,
    fresh: Times,
    settings: dict[str, Any],
    scheduler: str | None,
) -> None:
    held = opening.open(store)
    observations = convert(observations, quantity_of(held).name)
    grid, own = Grid.of(observations), Grid.of(held)
    if not grid.matches(own):
        raise GustfrontError(
            f"mixed grids: the new frames ({grid.describe()}) do not line up with {store} "
            f"({own.describe()})",
            "repeat its --bbox and --resolution, or name another output",
        )
    if RETRIEVAL_QUALITY not in held:  # as in a store from before the flags were kept
        observations = observations.drop_vars(RETRIEVAL_QUALITY, errors="ignore")
    if set(observations.data_vars) != set(held.data_vars):
        stored, given = (", ".join(map(str, each.data_vars)) for each in (held, observations))
        raise GustfrontError(
            f"{store} holds {stored} but the input has {given}",
            "give the same sources, or name another output",
        )
    superseded = _superseded(held, observations) | _has_later_weather(held, observations, fresh)
    held = held.isel(time=~superseded)
    times, held_times = times_of(observations), times_of(held)
    is_new = ~np.isin(times, held_times)
    if STATION not in held.dims:
        _check_overlap(store, held, observations.isel(time=~is_new), fresh)
    new = observations.isel(time=is_new)
    same_stations = np.array_equal(held.get(STATION, ()), new.get(STATION, ()))
    same_stations &= set(held.coords) == set(new.coords)
    if (
        is_new.any()
        and same_stations
        and not superseded.any()
        and times[is_new][0] > held_times[-1]
    ):
        append_frames(store, new, len(held_times), scheduler)
    elif is_new.any():  # late frames: time must keep ascending, so the store is written anew
        parts = (part for part in (held, new) if part.sizes["time"])
        frames = [frame for part in parts for frame in frames_of_dataset(part, ReadOptions())]
        write_store(store, assemble(frames), settings, scheduler)
    log.info("added %d frames; %d were already there", is_new.sum(), (~is_new).sum())


def _superseded(held: xr.Dataset, given: xr.Dataset) -> NDArray[np.bool_]:
    """The stored frames for which the input has late station readings, and all the others too."""
    before, now = readings_of(held), readings_of(given)
    if before is None or now is None:
        return np.zeros(held.sizes["time"], bool)
    before, now = xr.align(before, now.reindex(time=before["time"]), join="outer")
    old, new = (table["reading_age"].fillna(np.inf).values for table in (before, now))
    differs = (old == new) & (abs(before["reading"].values - now["reading"].values) > 1e-3)
    for time, station in np.argwhere(differs)[:1]:
        raise GustfrontError(
            f"conflicting duplicates: the store already holds another reading of "
            f"{before[STATION].values[station]} for {format_time(times_of(held)[time])}",
            "remove that input, or name another output",
        )
    return np.asarray((new < old).any(axis=1) & (new <= old).all(axis=1))


def _has_later_weather(held: xr.Dataset, given: xr.Dataset, fresh: Times) -> NDArray[np.bool_]:
    """The stored frames whose weather has since arrived, or been replaced by an analysis."""
    times, names = times_of(held), [name for name in WEATHER if name in held]
    changed, observed = np.zeros(len(times), bool), quantity_of(held).name
    if not (names and len(fresh)):
        return changed
    fresh, twins = np.sort(fresh), {time: index for index, time in enumerate(times_of(given))}
    since = np.searchsorted(fresh, times - valid_for("u10"))
    touched = since < np.searchsorted(fresh, times + NEAREST_WITHIN, "right")
    for index in (i for i in np.flatnonzero(touched) if times[i] in twins):
        for name in (observed, *names):
            old, new = (
                held[name].variable[index].values,
                given[name].variable[twins[times[index]]].values,
            )
            same = np.allclose(old, new, atol=1e-4, equal_nan=True)
            if not same and (name == observed or (np.isnan(new) > np.isnan(old)).any()):
                changed[index] = False  # a conflict, or a loss
                break
            changed[index] |= not same
    return changed


def _check_overlap(store: Path, held: xr.Dataset, repeated: xr.Dataset, fresh: Times) -> None:
    """Compare the fresh frames and a sample of the rest. All of them would make reruns slow."""
    name, times = quantity_of(held).name, times_of(repeated)
    places = np.searchsorted(times_of(held), times)
    sample = np.linspace(0, len(times) - 1, min(len(times), _SAMPLED)).astype(int)
    for index in np.union1d(sample, np.flatnonzero(np.isin(times, fresh))):
        kept = held.variables[name][places[index]].values
        frame = repeated.variables[name][index].values
        if not np.allclose(frame, kept, rtol=1e-4, atol=1e-4, equal_nan=True):
            raise GustfrontError(
                f"conflicting duplicates: {store} already holds a different frame for "
                f"{format_time(times[index])}",
                "remove that input, or name another output",
            )
