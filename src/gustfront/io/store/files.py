"""A store on disk: its settings, and writing frames to it."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from gustfront.core.arrays import Field, frame_at
from gustfront.core.cf.variables import TARGET
from gustfront.core.errors import GustfrontError
from gustfront.core.observations import marks_of, times_of
from gustfront.core.progress import track
from gustfront.core.workers import run_tasks
from gustfront.io.atomic import atomic_output, reporting
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.netcdf_files import open_raw
from gustfront.io.paths import is_zarr
from gustfront.io.writers import zarr_writer
from gustfront.io.zarr_chunks import write_plane

FORMAT_VERSION = 1
_VERSION, _SETTINGS = "gustfront_store", "gustfront_ingest"
_BATCH_BYTES = 16 * 2**20


def stored_settings(store: Path) -> dict[str, Any] | None:
    if not store.exists() or (store.is_dir() and not any(store.iterdir())):
        return None
    attributes: dict[Any, Any] = {}
    if is_zarr(store):
        with name_file_in_errors(store), open_raw(store) as data:
            attributes = data.attrs
    if _VERSION not in attributes:
        raise GustfrontError(
            f"{store} exists and is not a store from ingest", "name another output"
        )
    if attributes[_VERSION] > FORMAT_VERSION:
        raise GustfrontError(f"{store} was written by a newer gustfront", "upgrade to add to it")
    return dict(attributes[_SETTINGS])


def _planes(observations: xr.Dataset, scheduler: str | None) -> Iterator[dict[str, Field]]:
    """Each time's frames, in order. Workers decode and regrid them; only this process writes."""
    variables = {str(name): observations.variables[name] for name in observations.data_vars}
    count = observations.sizes["time"]
    batch = int(np.clip(_BATCH_BYTES // sum(v[:1].nbytes for v in variables.values()), 1, 16))
    spans = (range(count)[start : start + batch] for start in range(0, count, batch))
    batches = run_tasks(((partial(_decode, span), variables) for span in spans), scheduler)
    return track(chain.from_iterable(batches), "Ingesting", count)


def _decode(span: range, variables: dict[str, xr.Variable]) -> list[dict[str, Field]]:
    return [{name: frame_at(v, index) for name, v in variables.items()} for index in span]


def write_store(
    store: Path, observations: xr.Dataset, settings: dict[str, Any], scheduler: str | None
) -> None:
    if not observations.sizes["time"]:
        raise GustfrontError(f"no frame falls on a whole step of {settings.get('step')}")
    outline = observations.copy()
    outline.attrs = {"Conventions": "CF-1.10", _VERSION: FORMAT_VERSION, _SETTINGS: settings}
    outline.attrs |= marks_of(observations)
    if TARGET in observations.attrs:
        outline.attrs[TARGET] = observations.attrs[TARGET]
    with atomic_output(store) as scratch, zarr_writer(scratch, outline):
        _write_frames(scratch, observations, 0, scheduler)


def _write_frames(store: Path, frames: xr.Dataset, start: int, scheduler: str | None) -> None:
    arrays = {name: zarr.open_array(store, path=str(name), zarr_format=2) for name in frames}
    for index, planes in enumerate(_planes(frames, scheduler), start=start):
        for name, plane in planes.items():
            write_plane(store, arrays[name], (index,), plane)


def append_frames(store: Path, new: xr.Dataset, start: int, scheduler: str | None) -> None:
    """Readers go by the consolidated metadata, which is replaced last and in one step."""
    group: Any = zarr.open_group(store, mode="r+", use_consolidated=False)
    arrays = {str(n): group[n] for n, v in new.variables.items() if "time" in v.dims}

    def resize(count: int) -> None:
        for array in arrays.values():
            array.resize((count, *array.shape[1:]))

    with reporting(store):
        try:
            resize(start + new.sizes["time"])
            _write_frames(store, new, start, scheduler)
            for name in arrays.keys() - {"time", *new.data_vars}:
                arrays[name][start:] = new[name].values
            arrays["time"][start:] = times_of(new).astype(np.int64)
        except BaseException:
            resize(start)
            raise
        zarr.consolidate_metadata(store)
