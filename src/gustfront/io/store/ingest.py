"""`ingest`: observations of any format into one Zarr store that can grow."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import xarray as xr

from gustfront.core.cf.frames import frames_of_dataset
from gustfront.core.errors import GustfrontError, log
from gustfront.core.frames import ReadKeywords, ReadOptions
from gustfront.core.grid import Grid
from gustfront.core.observations import (
    checked,
    convert_as_asked,
    quantity_of,
    sources_of,
    times_of,
)
from gustfront.core.times import DurationLike, Times, format_duration, parse_duration
from gustfront.io import opening
from gustfront.io.atomic import PathLike, exclusive, refuse_to_overwrite
from gustfront.io.paths import Inputs, find_files, is_zarr
from gustfront.io.regrid import crop, grid_at_resolution, regrid, thin
from gustfront.io.store.collocating import NothingRetrieved, collocate
from gustfront.io.store.files import stored_settings, write_store
from gustfront.io.store.updates import add_to_store


def ingest(
    inputs: Inputs | xr.Dataset,
    out: PathLike,
    *,
    bbox: Sequence[float] | None = None,
    resolution: str | float | None = None,
    step: DurationLike | None = None,
    weather: str | None = None,
    scheduler: str | None = None,
    zr: tuple[float, float] | None = None,
    **options: Unpack[ReadKeywords],
) -> xr.Dataset:
    """Write observations to the Zarr store `out`, or add to it the frames that it lacks.

    A store remembers `bbox`, `resolution` and `step`, so later calls need not repeat them.
    Beside AOD, `weather` is "latest" (the default) or "nearest", which can be later.
    `scheduler` is the address of a Dask cluster to decode on, and `options` are those of `open`.
    Returns the store's observations.
    """
    store = Path(out).expanduser().absolute()
    with exclusive(store):
        stored = stored_settings(store)
        given = {
            "bbox": None if bbox is None else [float(edge) for edge in bbox],
            "resolution": None if resolution is None else str(resolution),
            "step": None if step is None else format_duration(parse_duration(step, "step")),
            "weather": weather and weather.lower(),
        }
        settings = (stored or {}) | {
            key: value for key, value in given.items() if value is not None
        }
        if stored is not None and given["weather"] not in (None, stored.get("weather", "latest")):
            raise GustfrontError(
                f"{store} was made with another weather option", "name another output"
            )
        try:
            observations, fresh = _open_inputs(inputs, store, settings, options, zr)
        except NothingRetrieved as night:
            if stored is None:
                raise
            log.info("added 0 frames: %s", night.cause)
            return opening.open(store)
        refuse_to_overwrite(store, sources_of(observations))
        if stored is None:
            _refuse_to_mix(store, inputs, settings)
            write_store(store, observations, settings, scheduler)
            log.info("wrote %d frames", observations.sizes["time"])
        else:
            add_to_store(store, observations, fresh, stored, scheduler)
    return opening.open(store)


def _refuse_to_mix(store: Path, inputs: Inputs | xr.Dataset, settings: dict[str, Any]) -> None:
    """A store on another grid would break every later reading of the folder that it lies in."""
    if isinstance(inputs, xr.Dataset) or not {"bbox", "resolution"} & settings.keys():
        return
    folders: Iterable[Any] = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    for given in folders:
        if store.resolve().is_relative_to(Path(given).expanduser().resolve()):
            raise GustfrontError(
                f"{store} would put frames on another grid into the input folder {given}",
                "write it outside that folder",
            )


def _open_inputs(
    inputs: Inputs | xr.Dataset,
    store: Path,
    settings: dict[str, Any],
    options: ReadKeywords,
    zr: tuple[float, float] | None,
) -> tuple[xr.Dataset, Times]:
    """What to store, and the times of the frames that may have changed since the store did."""
    if isinstance(inputs, xr.Dataset):
        ReadOptions.of(options).refuse_unused({"quantity"})
        quantity = options.get("quantity")
        observations = convert_as_asked(checked(inputs, quantity), quantity, zr)
        fresh, sources = times_of(observations), sources_of(observations)
        if quantity_of(observations).companions != "weather":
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
        if zr or not any(frame.quantity.companions == "weather" for frame in frames):
            observations = opening.open_frames(frames, options.get("quantity"), zr)
            return _reshape(checked(observations), settings), fresh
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
