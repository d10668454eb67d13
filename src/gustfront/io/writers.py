"""Writing a dataset whose large variables arrive one plane at a time.

Both writers take an outline, whose coordinates are real and whose data variables only give
shapes and attributes, and hand back a function that stores one `(y, x)` plane, or one tile of it.
"""

import itertools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field, Index, in_threads
from gustfront.core.forecasts import PlaneWriter, is_forecast
from gustfront.core.readings import STATION
from gustfront.core.tiles import Deflated, Region, inflated, tile_shape, whole
from gustfront.io.atomic import atomic_output
from gustfront.io.netcdf_files import NETCDF_LOCK
from gustfront.io.zarr_chunks import write_plane

EPOCH_SECONDS = "seconds since 1970-01-01"


def _gridded(variable: xr.Variable) -> bool:
    return variable.dims[-2:] == ("y", "x")


def _chunks(variable: xr.Variable) -> tuple[int, ...]:
    """Single planes, cut into equal tiles. Values at stations are small, and go in one chunk."""
    if not _gridded(variable):
        return variable.shape
    return (*[1] * (variable.ndim - 2), *tile_shape(variable.shape[-2:]))


def _attributes(outline: xr.Dataset, name: Hashable) -> dict[str, Any]:
    """A variable's own, and the names of the coordinates that lie along its dimensions."""
    variable = outline.variables[name]
    summed = variable.attrs.get("cell_methods", "").partition(":")[0]
    auxiliary = " ".join(
        str(each)
        for each, coordinate in outline.coords.items()
        if each not in outline.dims
        and set(coordinate.dims) <= set(variable.dims)
        and ("bounds" not in coordinate.attrs or each == summed)  # a total's time is its own
    )
    return variable.attrs | ({"coordinates": auxiliary} if auxiliary else {})


def _coordinates(outline: xr.Dataset) -> tuple[xr.Dataset, dict[Any, dict[str, Any]]]:
    """The outline less its data, and the encoding for that."""
    encoding: dict[Any, dict[str, Any]] = {}
    for name, variable in outline.coords.items():
        encoding[name] = {"_FillValue": None}
        if variable.dtype.kind == "M":
            encoding[name] |= {"units": EPOCH_SECONDS, "dtype": "int64"}
        elif variable.dtype.kind == "m":
            whole = not (variable.values % np.timedelta64(1, "m")).any()
            encoding[name] |= {"units": "minutes" if whole else "seconds", "dtype": "int32"}
    bounds = {axis.attrs.get("bounds") for axis in outline.coords.values()}
    # xarray lists the coordinates that stay in a global attribute, and reads them back from it.
    auxiliary = [name for name in outline.coords if name not in (*outline.dims, *bounds)]
    return outline.drop_vars(list(outline.data_vars)).reset_coords(auxiliary), encoding


@contextmanager
def netcdf_writer(path: Path, outline: xr.Dataset) -> Iterator[PlaneWriter]:
    import h5py
    import netCDF4

    skeleton, encoding = _coordinates(outline)
    if is_forecast(outline) and STATION in outline.dims:
        # CF wants numbers in a coordinate variable. Characters make the names labels instead.
        skeleton = skeleton.assign_coords({STATION: np.array(skeleton[STATION].values.tolist())})
        encoding[STATION] |= {"dtype": "S1"}
    with NETCDF_LOCK:
        try:
            skeleton.to_netcdf(path, engine="netcdf4", encoding=encoding)
            with netCDF4.Dataset(path, "a") as created:
                for name in outline.data_vars:
                    variable = outline.variables[name]
                    created.createVariable(
                        str(name),
                        "f4",
                        tuple(map(str, variable.dims)),
                        compression="zlib",
                        complevel=1,
                        shuffle=False,
                        chunksizes=_chunks(variable),
                        fill_value=np.nan,
                    ).setncatts(_attributes(outline, name))
        except RuntimeError as error:  # how netCDF4 reports a full disk
            raise OSError(str(error)) from error

    with h5py.File(path, "r+") as file:
        datasets = {name: file[name] for name in outline.data_vars}

        def write(name: str, index: Index, plane: Field | Deflated, region: Region) -> None:
            dataset, variable = datasets[name], outline.variables[name]
            if not _gridded(variable):
                dataset[index] = inflated(plane)
                return
            # HDF5 would compress slowly and on one core, and that is most of a forecast's cost.
            for (top, left), chunk in _deflate(plane, tile_shape(variable.shape[-2:])):
                corner = region[0].start + top, region[1].start + left
                dataset.id.write_direct_chunk((*index, *corner), chunk.data)

        yield write


def _deflate(
    plane: Field | Deflated, shape: tuple[int, int]
) -> list[tuple[tuple[int, ...], Deflated]]:
    """Each chunk with its corner, except those where the fill value says it all."""
    if isinstance(plane, Deflated) and plane.shape == shape:
        return [((0, 0), plane)]
    values = inflated(plane)

    def chunk_at(corner: tuple[int, ...]) -> Deflated | None:
        tile = values[corner[0] : corner[0] + shape[0], corner[1] : corner[1] + shape[1]]
        if np.isnan(tile[0, 0]) and np.isnan(tile).all():
            return None
        below, beside = np.subtract(shape, tile.shape)
        return Deflated.of(np.pad(tile, ((0, below), (0, beside))) if below or beside else tile)

    corners = list(itertools.product(*map(range, (0, 0), values.shape, shape)))
    chunks = zip(corners, in_threads(chunk_at, corners), strict=True)
    return [(corner, chunk) for corner, chunk in chunks if chunk]


@contextmanager
def zarr_writer(path: Path, outline: xr.Dataset) -> Iterator[PlaneWriter]:
    """Zarr format 2, which GDAL reads in all its versions."""
    import numcodecs
    import zarr

    skeleton, encoding = _coordinates(outline)
    if "time" in skeleton.dims:
        for name, variable in skeleton.variables.items():
            if "time" in variable.dims:
                encoding[name]["chunks"] = (4096, *variable.shape[1:])  # room to append
    skeleton.to_zarr(path, mode="w-", zarr_format=2, encoding=encoding, consolidated=False)
    group = zarr.open_group(path, mode="r+")
    placed = {"_CRS": {"wkt": outline["crs"].attrs["crs_wkt"]}} if "crs" in outline.coords else {}
    arrays = {}
    for name in outline.data_vars:
        variable = outline.variables[name]
        arrays[name] = group.create_array(
            str(name),
            shape=variable.shape,
            chunks=_chunks(variable),
            dtype="<f4",
            fill_value=np.nan,
            compressors=numcodecs.Zstd(level=1),
            attributes={
                "_ARRAY_DIMENSIONS": list(map(str, variable.dims)),
                **_attributes(outline, name),
                **(placed if _gridded(variable) else {}),
            },
        )

    def write(name: str, index: Index, plane: Field | Deflated, region: Region) -> None:
        if not _gridded(outline.variables[name]):
            arrays[name][index] = inflated(plane)
        else:
            corner = region[0].start, region[1].start
            write_plane(path, arrays[name], cast(tuple[int, ...], index), inflated(plane), corner)

    yield write
    zarr.consolidate_metadata(path)


def write_observations(observations: xr.Dataset, path: Path) -> None:
    """One NetCDF file of all the frames."""
    with atomic_output(path) as scratch, netcdf_writer(scratch, observations) as write:
        for name in observations.data_vars:
            for index in range(observations.sizes["time"]):
                plane = observations.variables[name][index].values
                write(str(name), (index,), plane, whole(plane.shape))
