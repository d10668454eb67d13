"""Reading HDF5 files quickly. h5py's own objects cost more than a small radar image does."""

import itertools
import math
import os
import re
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5o, h5p, h5s, h5t, h5z
from isal import isal_zlib

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.io.readers.coding import Coding

_DEFLATED = ([h5z.FILTER_DEFLATE], [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE])
_SMALL_CHUNK = 2**14
"""In bytes. HDF5's own loop is faster for chunks below this size."""
_ACCESS = h5p.create(h5p.FILE_ACCESS)
_ACCESS.set_file_locking(False, False)
_ACCESS.set_fclose_degree(h5f.CLOSE_WEAK)


class Hdf5File:
    def __init__(self, path: Path) -> None:
        self._file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _ACCESS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __contains__(self, name: str) -> bool:
        return bool(self._file.links.exists(name.encode()))

    def attributes(self, name: str, keys: Iterable[str] | None = None) -> dict[str, Any]:
        """Those of a group or array, as plain values. What is absent is left out."""
        try:
            node = h5o.open(self._file, f"/{name.lstrip('/')}".encode())
        except KeyError:
            return {}
        if keys is None:
            found = (h5a.open(node, index=index) for index in range(h5a.get_num_attrs(node)))
            return {attribute.name.decode("latin-1"): _value(attribute) for attribute in found}
        return {k: _value(h5a.open(node, k.encode())) for k in keys if h5a.exists(node, k.encode())}

    def required(self, name: str, *keys: str) -> list[Any]:
        found = self.attributes(name, keys)
        for key in (key for key in keys if key not in found):
            raise GustfrontError(f"lacks the attribute /{name}/{key}")
        return [found[key] for key in keys]

    def numbered(self, group: str, stem: str) -> list[str]:
        """The members such as data1 and data2, in the order of their numbers."""
        names = (name.decode("latin-1") for name in h5g.open(self._file, f"{group}/".encode()))
        numbers = [name[len(stem) :] for name in names if re.fullmatch(rf"{stem}\d+", name)]
        return [f"{group}/{stem}{number}" for number in sorted(numbers, key=int)]

    def shape(self, name: str) -> tuple[int, int]:
        shape = h5d.open(self._file, name.encode()).shape
        if len(shape) != 2:
            raise GustfrontError(f"its image has the shape {shape}, not rows and columns")
        return shape[0], shape[1]

    def dtype(self, name: str) -> Any:
        return h5d.open(self._file, name.encode()).dtype

    def plain_array(self, name: str) -> tuple[tuple[int, ...], Any] | None:
        """Its shape and type, or None if it has a compression that h5py lacks."""
        array = h5d.open(self._file, name.encode())
        filters = _filters(array.get_create_plist())
        return (array.shape, array.dtype) if all(map(h5z.filter_avail, filters)) else None

    def read(self, name: str) -> np.ndarray:
        with closing(h5d.open(self._file, name.encode())) as array:
            values = np.empty(array.shape, array.dtype.newbyteorder("="))
            if not _inflate_into(values, array):
                array.read(h5s.ALL, h5s.ALL, values)
        return values


def _inflate_into(values: np.ndarray, array: Any) -> bool:
    """Read large deflated chunks with ISA-L, if the array has them and nothing else.

    It is several times faster than HDF5's zlib, and other threads can run meanwhile.
    """
    storage = array.get_create_plist()
    filters = _filters(storage)
    if filters not in _DEFLATED or values.dtype.kind not in "iuf":
        return False
    shape, stored = storage.get_chunk(), array.dtype
    size = math.prod(shape) * stored.itemsize
    counts = [-(-length // side) for length, side in zip(values.shape, shape, strict=True)]
    is_standard = array.get_type() == h5t.py_create(stored)
    if not is_standard or size < _SMALL_CHUNK or array.get_num_chunks() != math.prod(counts):
        return False
    for corner in itertools.product(*map(range, [0] * values.ndim, values.shape, shape)):
        skipped_filters, packed = array.read_direct_chunk(corner)
        if skipped_filters:
            return False
        inflater = isal_zlib.decompressobj()
        chunk: np.ndarray = np.frombuffer(inflater.decompress(packed, size + 1), np.uint8)
        if not inflater.eof:
            raise ValueError("a compressed chunk does not end where it should")
        if h5z.FILTER_SHUFFLE in filters and stored.itemsize > 1:
            chunk = cv2.transpose(chunk.reshape(stored.itemsize, -1))
        part = values[tuple(map(slice, corner, np.add(corner, shape)))]
        part[...] = chunk.view(stored).reshape(shape)[tuple(map(slice, part.shape))]
    return True


def _filters(storage: Any) -> list[int]:
    return [storage.get_filter(index)[0] for index in range(storage.get_nfilters())]


def _value(attribute: Any) -> Any:
    """Writers differ on scalars, arrays and bytes."""
    shape, stored = attribute.shape, attribute.get_type()
    kind = stored.get_class()
    if shape is None or kind == h5t.REFERENCE:
        return ""
    if kind == h5t.FLOAT:  # naming the type in memory spares h5py from building one
        values, in_memory = np.zeros(shape), h5t.NATIVE_DOUBLE
    elif kind == h5t.STRING and not stored.is_variable_str():
        values, in_memory = np.zeros(shape, f"S{stored.get_size()}"), stored
    else:
        values, in_memory = np.zeros(shape, stored.dtype), None
    attribute.read(values, in_memory)
    plain = values.item() if values.size == 1 else tuple(values.ravel().tolist())
    return plain.decode("latin-1").partition("\0")[0].strip() if isinstance(plain, bytes) else plain


def load_hdf5(path: Path, dataset: str, coding: Coding) -> Field:
    with Hdf5File(path) as file:
        codes = file.read(dataset)
    return coding.decode(codes)
