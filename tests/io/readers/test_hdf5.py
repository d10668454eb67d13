import h5py
import numpy as np
import pytest

from gustfront.io.readers.hdf5 import Hdf5File

VALUES = np.random.default_rng(0).integers(0, 200, (300, 290))


@pytest.mark.parametrize("dtype", ["u1", ">i2", "<f4", ">f8"])
@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"compression": "gzip", "chunks": (300, 290)},
        {"compression": "gzip", "chunks": (160, 128), "shuffle": True},
        {"compression": "gzip", "chunks": (1, 290)},
        {"compression": "gzip", "chunks": (160, 128), "fletcher32": True},
    ],
)
def test_arrays_are_read_as_h5py_reads_them(tmp_path, dtype, storage):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("whole", data=VALUES.astype(dtype), **storage)
        file.create_dataset("part", VALUES.shape, dtype, fillvalue=7, **storage)[:9] = VALUES[:9]
        expected = {name: file[name][()] for name in file}
    with Hdf5File(tmp_path / "a.h5") as file:
        for name, values in expected.items():
            np.testing.assert_array_equal(file.read(name), values)


def test_a_chunk_that_was_cut_short_is_an_error(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        array = file.create_dataset("a", data=VALUES, compression="gzip", chunks=VALUES.shape).id
        array.write_direct_chunk((0, 0), array.read_direct_chunk((0, 0))[1][:-3])
    with Hdf5File(tmp_path / "a.h5") as file, pytest.raises(ValueError, match="does not end"):
        file.read("a")
