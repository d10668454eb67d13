"""A NetCDF-4 file's header as a dataset. xarray takes three times as long to open one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from gustfront.io.netcdf_files import NETCDF_LOCK, open_raw, refuse_long_axes
from gustfront.io.readers import first_bytes
from gustfront.io.readers.registry import HDF5


@contextmanager
def open_header(path: Path, group: str = "") -> Iterator[xr.Dataset]:
    """As `open_raw`. Values can be read only until it is closed."""
    if not first_bytes(path).startswith(HDF5):
        with open_raw(path, group) as data:
            yield data
        return
    import netCDF4

    with NETCDF_LOCK, netCDF4.Dataset(path) as root:
        file = root[group] if group.strip("/") else root
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        variables = {name: _variable(stored) for name, stored in file.variables.items()}
        axes = {n: variables.pop(n) for n, v in list(variables.items()) if v.dims == (n,)}
        data = xr.Dataset(variables, xr.Coordinates(axes, indexes={}), file.__dict__)
        data.encoding["source"] = str(path)
        refuse_long_axes(data)
        yield data


def _variable(stored: Any) -> xr.Variable:
    values = indexing.LazilyIndexedArray(_Values(stored))
    encoding = stored.filters() if stored.ndim > 1 else None
    return xr.Variable(stored.dimensions, values, stored.__dict__, encoding)


class _Values(BackendArray):
    def __init__(self, stored: Any) -> None:
        self.stored, self.shape = stored, stored.shape
        self.dtype = np.dtype(object if stored.dtype is str else stored.dtype).newbyteorder("=")

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        return np.asarray(self.stored[key or ...], self.dtype)
