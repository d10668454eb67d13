"""Any dataset that follows the CF conventions."""

from collections.abc import Hashable
from functools import partial

import xarray as xr

from gustfront.core.cf.frames import frames_of_dataset
from gustfront.core.cf.layout import Layout
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.quantities import AOD, recognise
from gustfront.io.readers.products import Fetch, is_spectral, position_of_550


def scan_dataset(data: xr.Dataset, options: ReadOptions, fetch: Fetch) -> list[Frame]:
    dims = {dim for name in aerosol_variables(data) for dim in data[name].dims if is_spectral(dim)}
    pinned = {dim: position_of_550(data, dim, options.band) for dim in dims}
    frames = frames_of_dataset(
        data.isel(pinned), options, partial(read_frame, fetch, pinned), every_field=True
    )
    return [frame.using("band") for frame in frames] if pinned else frames


def aerosol_variables(data: xr.Dataset) -> list[Hashable]:
    return [
        name
        for name in data.data_vars
        if recognise([str(name), str(data.variables[name].attrs.get("standard_name"))], None) is AOD
    ]


def read_frame(
    fetch: Fetch, pinned: dict[Hashable, int], layout: Layout, index: int
) -> xr.Variable:
    place = {**pinned, **layout.place(index)}
    return layout.frame(fetch({layout.variable: place})[0], 0)
