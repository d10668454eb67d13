import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr

import gustfront
from gustfront import GustfrontError
from gustfront.io.atomic import exclusive
from gustfront.io.store import files as store_files
from gustfront.io.store import updates as store_updates
from gustfront.io.zarr_chunks import write_plane
from tests.weather import START, STEP, lonlat_dataset, showers, write_frames

VALUES = showers((24, 32), range(8), (1, 0))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_reruns_add_new_and_late_frames(tmp_path):
    paths, store = write_frames(tmp_path / "in", VALUES), tmp_path / "a.zarr"
    for chosen in (paths[2:4], paths[2:6], paths[7:], paths, paths):
        gustfront.ingest(chosen, store)
    with xr.open_zarr(store) as stored:
        np.testing.assert_equal(stored["rain_rate"].values, VALUES)
        np.testing.assert_array_equal(stored["time"], START + STEP * np.arange(8))
    xr.testing.assert_identical(gustfront.open(store), gustfront.open(paths))
    with rasterio.open(f'ZARR:"{store}":/rain_rate:7') as raster:
        assert raster.crs.is_geographic
        assert raster.xy(0, 0) == pytest.approx((5, 53))


@pytest.mark.parametrize("chunks", [(1, 10, 10), (3, 24, 32)])
def test_frames_are_added_to_a_store_of_any_chunks(tmp_path, chunks):
    values = VALUES.copy()
    values[5, :12] = np.nan
    paths, store = write_frames(tmp_path / "in", values), tmp_path / "b.zarr"
    gustfront.ingest(paths[:4], tmp_path / "a.zarr")
    with xr.open_zarr(tmp_path / "a.zarr", chunks=None) as first:
        first["rain_rate"].encoding["chunks"] = chunks
        first.to_zarr(store, zarr_format=2)
    np.testing.assert_equal(gustfront.ingest(paths, store)["rain_rate"].values, values)


def test_a_store_remembers_its_crop_grid_and_step(tmp_path):
    paths = write_frames(tmp_path, VALUES)
    store = tmp_path / "a.zarr"
    gustfront.ingest(
        paths[:4], store, bbox=(5.07, 52.69, 5.39, 52.93), resolution="0.04deg", step="10min"
    )
    stored = gustfront.ingest(tmp_path, store)
    expected = VALUES[::2, 4:16, 4:20].reshape(4, 6, 2, 8, 2).mean((2, 4))
    np.testing.assert_allclose(stored["rain_rate"], expected, atol=1e-5)
    np.testing.assert_allclose([stored["x"][0], stored["y"][0]], [5.09, 52.91])


def test_refusals_leave_the_store_as_it_was(tmp_path):
    paths, store = write_frames(tmp_path / "in", VALUES), tmp_path / "a.zarr"
    gustfront.ingest(paths[:4], store)
    before = snapshot(store)
    with pytest.raises(GustfrontError, match="mixed grids"):
        gustfront.ingest(paths, store, resolution="0.04deg")
    with pytest.raises(GustfrontError, match="conflicting duplicates"):
        gustfront.ingest(lonlat_dataset(VALUES + 1), store)
    with pytest.raises(GustfrontError, match="overwrite the input"):
        gustfront.ingest(store, store)
    with pytest.raises(GustfrontError, match="not a store"):
        gustfront.ingest(paths, tmp_path / "in")
    with exclusive(store), pytest.raises(GustfrontError, match="another process"):
        gustfront.ingest(paths, store)
    assert snapshot(store) == before


def test_a_file_that_changed_since_is_a_conflict(tmp_path, monkeypatch):
    monkeypatch.setattr(store_updates, "_SAMPLED", 0)
    write_frames(tmp_path / "in", VALUES)
    gustfront.ingest(tmp_path / "in", tmp_path / "a.zarr")
    write_frames(tmp_path / "in", VALUES[:1], START + 3 * STEP)
    with pytest.raises(GustfrontError, match="different frame for 2024-06-01T12:15"):
        gustfront.ingest(tmp_path / "in", tmp_path / "a.zarr")


def test_an_interrupted_append_is_invisible_and_can_be_repeated(tmp_path, monkeypatch):
    paths, store = write_frames(tmp_path / "in", VALUES), tmp_path / "a.zarr"
    gustfront.ingest(paths[:3], store)

    def interrupted(observations, scheduler):
        yield {"rain_rate": VALUES[0]}
        assert gustfront.open(store).sizes["time"] == 3  # what a kill here would leave
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store_files, "_planes", interrupted)
        gustfront.ingest(paths, store)
    np.testing.assert_equal(gustfront.open(store)["rain_rate"].values, VALUES[:3])
    np.testing.assert_equal(gustfront.ingest(paths, store)["rain_rate"].values, VALUES)


def test_a_box_on_a_projected_grid(data, tmp_path):
    source = data / "rain/knmi-2010/RAD_NL25_RAP_5min_201008260400.h5"
    stored = gustfront.ingest(source, tmp_path / "a.zarr", bbox=(5.3, 51.7, 5.6, 51.9))
    assert stored["rain_rate"].max() == pytest.approx(20.52)
    assert 20 < stored.sizes["y"] < 28


@pytest.mark.parametrize("chunks", [(1, 8, 10), (2, 8, 10)])
def test_a_plane_is_written_in_parts(tmp_path, chunks):
    array = zarr.create_array(
        tmp_path,
        name="a",
        shape=(2, 24, 32),
        chunks=chunks,
        dtype="f4",
        fill_value=np.nan,
        zarr_format=2,
    )
    write_plane(tmp_path, array, (1,), VALUES[0, 8:, 20:], (8, 20))
    expected = np.full(array.shape, np.nan)
    expected[1, 8:, 20:] = VALUES[0, 8:, 20:]
    np.testing.assert_array_equal(array[:], expected)
