"""`ingest`: observations of any format into one Zarr store that can grow."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.cf import TARGET
from gustfront.core.errors import GustfrontError, log
from gustfront.core.frames import ReadOptions, frames_of_dataset
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    assemble,
    checked,
    convert,
    marks_of,
    quantity_of,
    sources_of,
    times_of,
)
from gustfront.core.progress import track
from gustfront.core.quantities import MARSHALL_PALMER
from gustfront.core.readings import STATION, readings_of
from gustfront.core.times import DurationLike, Times, format_duration, format_time, parse_duration
from gustfront.core.weather import NEAREST_WITHIN, WEATHER, valid_for
from gustfront.core.workers import run_tasks
from gustfront.io import opening
from gustfront.io.atomic import PathLike, atomic_output, exclusive, refuse_to_overwrite, reporting
from gustfront.io.collocating import NothingRetrieved, collocate
from gustfront.io.paths import Inputs, find_files
from gustfront.io.readers import blaming, is_zarr
from gustfront.io.readers.netcdf import open_raw
from gustfront.io.regrid import crop, grid_at_resolution, regrid, thin
from gustfront.io.writers import zarr_writer

FORMAT_VERSION = 1
_VERSION, _SETTINGS = "gustfront_store", "gustfront_ingest"
_SAMPLED = 8
_BATCH_BYTES = 16 * 2**20


def ingest(
    inputs: Inputs | xr.Dataset,
    out: PathLike,
    *,
    bbox: Sequence[float] | None = None,
    resolution: str | float | None = None,
    step: DurationLike | None = None,
    weather: str | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> xr.Dataset:
    """Write observations to the Zarr store `out`, or add to it the frames that it lacks.

    A store remembers `bbox`, `resolution` and `step`, so later calls need not repeat them.
    Beside AOD, `weather` is "latest" (the default) or "nearest", which can be later.
    `scheduler` is the address of a Dask cluster to decode on, and `options` are those of `open`.
    Returns the store's observations.
    """
    store = Path(out).expanduser().absolute()
    with exclusive(store):
        stored = _stored_settings(store)
        given = {
            "bbox": None if bbox is None else [float(edge) for edge in bbox],
            "resolution": None if resolution is None else str(resolution),
            "step": None if step is None else format_duration(parse_duration(step, "step")),
            "weather": weather and weather.lower(),
        }
        settings = (stored or {}) | {
            key: value for key, value in given.items() if value is not None
        }
        if stored is not None and settings.get("weather", "latest") != stored.get(
            "weather", "latest"
        ):
            raise GustfrontError(f"{store} matches weather in another way; name another output")
        try:
            observations, fresh = _open_inputs(inputs, store, settings, options)
        except NothingRetrieved as night:
            if stored is None:
                raise
            log.info("added 0 frames: %s", str(night).partition(";")[0])
            return opening.open(store)
        refuse_to_overwrite(store, sources_of(observations))
        if stored is None:
            _write(store, observations, settings, scheduler)
            log.info("wrote %d frames", observations.sizes["time"])
        else:
            _add(store, observations, fresh, stored, scheduler)
    return opening.open(store)


def _stored_settings(store: Path) -> dict[str, Any] | None:
    if not store.exists() or (store.is_dir() and not any(store.iterdir())):
        return None
    attributes: dict[Any, Any] = {}
    if is_zarr(store):
        with blaming(store), open_raw(store) as data:
            attributes = data.attrs
    if _VERSION not in attributes:
        raise GustfrontError(f"{store} exists and is not a store from ingest; name another output")
    if attributes[_VERSION] > FORMAT_VERSION:
        raise GustfrontError(f"{store} was written by a newer gustfront; upgrade to add to it")
    return dict(attributes[_SETTINGS])


def _open_inputs(
    inputs: Inputs | xr.Dataset, store: Path, settings: dict[str, Any], options: dict[str, Any]
) -> tuple[xr.Dataset, Times]:
    """What to store, and the times of the frames that may have changed since the store did."""
    zr = options.pop("zr", MARSHALL_PALMER)
    if isinstance(inputs, xr.Dataset):
        observations = checked(inputs)
        fresh, sources = times_of(observations), sources_of(observations)
        if quantity_of(observations).name != "aod":
            return _reshape(observations, settings), fresh
        refuse_to_overwrite(store, sources)
        frames = frames_of_dataset(observations, ReadOptions())
    else:
        # The store may lie in the folder that it is made from.
        files = [
            p for p, named in find_files(inputs).items() if named or p.resolve() != store.resolve()
        ]
        frames = opening.scan_inputs(files or inputs, **options)
        written = max((path.stat().st_mtime for path in store.glob(".zmetadata")), default=0)
        touched = {str(p) for p in files if max(p.stat().st_mtime, p.stat().st_ctime) >= written}
        fresh = np.array([f.time for f in frames if f.source in touched], "datetime64[s]")
        if not any(frame.quantity.name == "aod" for frame in frames):
            return _reshape(
                checked(opening.open_frames(frames, options.get("quantity"), zr)), settings
            ), fresh
    held = times_of(opening.open(store)) if is_zarr(store) else fresh[:0]
    return collocate(frames, settings, held), fresh


def _reshape(observations: xr.Dataset, settings: dict[str, Any]) -> xr.Dataset:
    if "step" in settings:
        observations = thin(observations, parse_duration(settings["step"]))
    if "bbox" in settings:
        observations = crop(observations, settings["bbox"])
    if "resolution" in settings:
        target = grid_at_resolution(Grid.of(observations), settings["resolution"])
        observations = regrid(observations, target)
    return observations


def _planes(observations: xr.Dataset, scheduler: str | None) -> Iterator[dict[str, Field]]:
    """Each time's frames, in order. Workers decode and regrid them; only this process writes."""
    variables = {str(name): observations.variables[name] for name in observations.data_vars}
    count = observations.sizes["time"]
    batch = int(np.clip(_BATCH_BYTES // sum(v[:1].nbytes for v in variables.values()), 1, 16))
    spans = (range(count)[start : start + batch] for start in range(0, count, batch))
    batches = run_tasks(((partial(_decode, span), variables) for span in spans), scheduler)
    return track(chain.from_iterable(batches), "Ingesting", count)


def _decode(span: range, variables: dict[str, xr.Variable]) -> list[dict[str, Field]]:
    return [{name: v[index].values for name, v in variables.items()} for index in span]


def _write(
    store: Path, observations: xr.Dataset, settings: dict[str, Any], scheduler: str | None
) -> None:
    if not observations.sizes["time"]:
        raise GustfrontError(f"no frame falls on a whole step of {settings.get('step')}")
    outline = observations.copy()
    outline.attrs = {"Conventions": "CF-1.10", _VERSION: FORMAT_VERSION, _SETTINGS: settings}
    outline.attrs |= marks_of(observations)
    if TARGET in observations.attrs:
        outline.attrs[TARGET] = observations.attrs[TARGET]
    with atomic_output(store) as scratch, zarr_writer(scratch, outline) as write:
        for index, planes in enumerate(_planes(observations, scheduler)):
            for name, plane in planes.items():
                write(name, (index,), plane)


def _add(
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
            f"({own.describe()}); repeat its --bbox and --resolution, or name another output"
        )
    if set(observations.data_vars) != set(held.data_vars):
        stored, given = (", ".join(map(str, each.data_vars)) for each in (held, observations))
        raise GustfrontError(
            f"{store} holds {stored} but the input has {given}; "
            "give the same sources, or name another output"
        )
    superseded = _superseded(held, observations) | _has_later_weather(held, observations, fresh)
    held = held.isel(time=~superseded)
    times, held_times = times_of(observations), times_of(held)
    is_new = ~np.isin(times, held_times)
    if STATION not in held.dims:
        _check_overlap(store, held, observations.isel(time=~is_new), fresh)
    new = observations.isel(time=is_new)
    same_stations = np.array_equal(held.get(STATION, ()), new.get(STATION, ()))
    if (
        is_new.any()
        and same_stations
        and not superseded.any()
        and times[is_new][0] > held_times[-1]
    ):
        _append(store, new, len(held_times), scheduler)
    elif is_new.any():  # late frames: time must keep ascending, so the store is written anew
        parts = (part for part in (held, new) if part.sizes["time"])
        frames = [frame for part in parts for frame in frames_of_dataset(part, ReadOptions())]
        _write(store, assemble(frames), settings, scheduler)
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
            f"{before[STATION].values[station]} for {format_time(times_of(held)[time])}; "
            "remove that input, or name another output"
        )
    return np.asarray((new < old).any(axis=1) & (new <= old).all(axis=1))


def _has_later_weather(held: xr.Dataset, given: xr.Dataset, fresh: Times) -> NDArray[np.bool_]:
    """The stored frames whose weather has since arrived, or been replaced by an analysis."""
    times, names = times_of(held), [name for name in WEATHER if name in held]
    changed = np.zeros(len(times), bool)
    if not (names and len(fresh)):
        return changed
    fresh, twins = np.sort(fresh), {time: index for index, time in enumerate(times_of(given))}
    since = np.searchsorted(fresh, times - valid_for("u10"))
    touched = since < np.searchsorted(fresh, times + NEAREST_WITHIN, "right")
    for index in (i for i in np.flatnonzero(touched) if times[i] in twins):
        for name in ("aod", *names):
            old, new = (
                held[name].variable[index].values,
                given[name].variable[twins[times[index]]].values,
            )
            same = np.allclose(old, new, atol=1e-4, equal_nan=True)
            if not same and (name == "aod" or (np.isnan(new) > np.isnan(old)).any()):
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
                f"{format_time(times[index])}; remove that input, or name another output"
            )


def _append(store: Path, new: xr.Dataset, start: int, scheduler: str | None) -> None:
    """Readers go by the consolidated metadata, which is replaced last and in one step."""
    group: Any = zarr.open_group(store, mode="r+", use_consolidated=False)
    arrays = {str(n): group[n] for n, v in new.variables.items() if "time" in v.dims}

    def resize(count: int) -> None:
        for array in arrays.values():
            array.resize((count, *array.shape[1:]))

    with reporting(store):
        try:
            resize(start + new.sizes["time"])
            for index, planes in enumerate(_planes(new, scheduler), start=start):
                for name, plane in planes.items():
                    arrays[name][index] = plane
            for name in arrays.keys() - {"time", *new.data_vars}:
                arrays[name][start:] = new[name].values
            arrays["time"][start:] = times_of(new).astype(np.int64)
        except BaseException:
            resize(start)
            raise
        zarr.consolidate_metadata(store)
