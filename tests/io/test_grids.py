"""Grids as people have them."""

import subprocess
import sys

import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import gustfront
from gustfront import GustfrontError
from gustfront.core.grid import Grid, parse_length
from gustfront.core.quantities import QUANTITIES, unit_factor
from gustfront.io.regrid import crop, grid_at_resolution
from tests.weather import START, STEP, lonlat_dataset, write_tiff

VALUES = np.arange(2 * 4 * 6, dtype=np.float32).reshape(2, 4, 6)
UTM = "+proj=utm +zone=32 +datum=WGS84"
CORNER = pyproj.Proj(UTM)(400_000, 5_500_000, inverse=True)


def projected(unit, mapping):
    k = 1 if unit == "m" else 1000
    label = {"units": unit} if unit else {}
    data = lonlat_dataset(VALUES).rename(lon="x", lat="y")
    return data.assign(crs=((), 0, mapping)).assign_coords(
        x=("x", (400_000 + 2000 * np.arange(6)) / k, label),
        y=("y", (5_500_000 - 2000 * np.arange(4)) / k, label),
    )


def plain_cf(false_easting):
    mapping = pyproj.CRS(UTM).to_cf() | {"false_easting": false_easting}
    return {key: value for key, value in mapping.items() if key != "crs_wkt"}


def assert_at_corner(data):
    grid = Grid.of(data)
    assert grid.lonlat(grid.west, grid.north) == pytest.approx(CORNER, abs=1e-6)
    assert grid.spacing == pytest.approx((2000, 2000)) and "at 2 km" in grid.describe()


@pytest.mark.parametrize(
    ("unit", "mapping"),
    [
        ("km", {"crs_wkt": UTM}),
        ("Kilometers", {"crs_wkt": f"{UTM} +units=km"}),
        ("m", {"crs_wkt": f"{UTM} +units=us-ft +towgs84=0,0,0"}),
        (None, {"crs_wkt": f"{UTM} +units=km"}),
        ("km", plain_cf(500)),
        ("km", plain_cf(500_000)),
    ],
)
def test_km_and_feet_keep_their_place_through_a_store(unit, mapping, tmp_path):
    projected(unit, mapping).to_netcdf(tmp_path / "a.nc")
    assert_at_corner(gustfront.open(tmp_path / "a.nc"))
    assert_at_corner(gustfront.ingest(tmp_path / "a.nc", tmp_path / "a.zarr"))


def test_a_geotiff_in_km_keeps_its_place_through_a_store(tmp_path):
    placed = {"crs": f"{UTM} +units=km", "transform": rasterio.Affine(2, 0, 399, 0, -2, 5501)}
    path = write_tiff(tmp_path / "202406011200.tif", VALUES[0], {"units": "mm/h"}, **placed)
    assert_at_corner(gustfront.ingest(path, tmp_path / "a.zarr"))


def test_axes_that_contradict_the_mapping_are_refused():
    for data, cause in [
        (projected(None, {"crs_wkt": UTM}), "x states no unit"),
        (projected("km", {"crs_wkt": "EPSG:4326"}), "in km but the grid mapping is in degrees"),
        (lonlat_dataset(VALUES).assign_coords(lat=np.arange(100.0, 104)), "latitudes reach 103"),
        (lonlat_dataset(VALUES).assign_coords(lon=[0.0, 1, 2, 7, 8, 9]), "not evenly spaced"),
    ]:
        with pytest.raises(GustfrontError, match=cause):
            gustfront.as_observations(data)


@given(
    st.sampled_from([-185, -178.5, -100, -2.5, 0, 100, 177, 179.5, 260, 357]),
    st.sampled_from([0, -180]),
    st.sampled_from(["in one piece", "sorted"]),
    st.permutations(["time", "height", "lat", "lon"]),
    st.sets(st.sampled_from(["lat", "lon", "time"])),
)
def test_any_longitudes_order_and_direction_read_alike(west, start, storage, order, reverse):
    true = west + np.arange(6.0)
    data = lonlat_dataset(VALUES).assign_coords(lon=(true - start) % 360 + start)
    data = data.sortby("lon") if storage == "sorted" else data
    data = data.isel({dim: slice(None, None, -1) for dim in reverse})
    data = data.expand_dims(height=[2.0]).transpose(*order)
    data["lon_bnds"] = data["lon"] + xr.DataArray([-0.5, 0.5], dims="nv")
    observations = gustfront.as_observations(data.rename(precip="field"))
    np.testing.assert_array_equal(observations["rain_rate"], VALUES)
    np.testing.assert_allclose(observations["x"] % 360, true % 360)
    box = [(true[1] - 0.1 + 180) % 360 - 180, 50, (true[4] + 0.1 + 180) % 360 - 180, 60]
    np.testing.assert_array_equal(crop(observations, box)["rain_rate"], VALUES[..., 1:5])


def globe(start, name):
    lon, lat = start + np.arange(0, 360, 2.0), np.arange(90, -91, -2.0)
    values = np.broadcast_to(1 + np.sin(np.radians(lon)), (2, len(lat), len(lon)))
    data = lonlat_dataset(values, name=name, units="1" if name == "aod" else "mm/h")
    return data.assign_coords(lon=lon, lat=lat)


@pytest.mark.parametrize("name", ["aod", "rain_rate"])
@pytest.mark.parametrize(("start", "west"), [(0, -21), (0, -11), (-180, 159), (-180, 169)])
def test_a_box_across_a_global_seam_keeps_both_sides(name, start, west, tmp_path):
    globe(start, name).to_netcdf(tmp_path / "a.nc")
    box = west, 9, (west + 30 + 180) % 360 - 180, 31
    store = gustfront.ingest(tmp_path / "a.nc", tmp_path / "a.zarr", bbox=box)
    np.testing.assert_allclose(store["x"] % 360, np.arange(west + 1, west + 30, 2) % 360)
    np.testing.assert_allclose(store[name][0, 0], 1 + np.sin(np.radians(store["x"])), atol=1e-5)
    whole = gustfront.open(tmp_path / "a.nc")
    assert Grid.of(whole).footprint == (-180, -90, 180, 90)
    assert crop(whole, (-180, -90, 180, 90)).sizes == whole.sizes
    with pytest.raises(GustfrontError, match="seam"):
        gustfront.forecast(whole, "persistence", bbox=box)


def test_a_forecast_in_negative_longitudes_meets_observations_in_0_to_360():
    whole = gustfront.as_observations(globe(0, "rain_rate"))
    part = crop(whole, (-101, 9, -79, 31))
    nowcast = gustfront.forecast(
        part.assign_coords(x=part["x"].copy(data=part["x"] - 360)), "persistence", at=START
    )
    assert gustfront.score(nowcast, whole).get("persistence", "rmse")[0] == 0


def test_totals_that_run_on_from_one_start_are_refused():
    data = lonlat_dataset(VALUES, units="mm")
    data["edges"] = ("time", "nv"), START + STEP * np.array([[-1, 0], [-1, 1]])
    data["time"].attrs["bounds"] = "edges"
    with pytest.raises(GustfrontError, match="all count from one start"):
        gustfront.as_observations(data)


def test_light_rain_in_whole_numbers_is_not_land_cover(tmp_path):
    path = write_tiff(tmp_path / "202406011200.tif", (VALUES[0] % 9).astype(np.uint8))
    assert gustfront.open(path, unit="mm/h")["rain_rate"].max() == 8


@pytest.mark.parametrize("name", ["a.nc", "a.zarr", "a.tif"])
def test_paths_with_spaces_and_other_scripts(name, tmp_path):
    folder = tmp_path / "沙尘 данные [1] 50% #é"
    folder.mkdir()
    source = folder / f"غبار 2024-06-01T1200 {name}"
    if name == "a.tif":
        write_tiff(source, VALUES[0], {"units": "mm/h"})
    else:
        write = xr.Dataset.to_netcdf if name == "a.nc" else xr.Dataset.to_zarr
        write(lonlat_dataset(VALUES[:1]), source)
    store = gustfront.ingest(folder, folder / "склад 1.zarr")
    np.testing.assert_array_equal(store["rain_rate"], VALUES[:1])


_CAPPED = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread's buffer counts against the cap
from gustfront.cli.main import run
import gustfront.io.store.ingest, gustfront.io.readers.geotiff, gustfront.verification.score
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    run(["score", path, "--observed", path, "-o", "out"] if "members" in path else ["info", path])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_small_files_that_declare_huge_sizes_are_refused_within_1_gb(tmp_path):
    declared = {
        "wide.nc": {"time": 1, "y": 30_000, "x": 30_000},
        "axis.nc": {"time": 1, "y": 2, "x": 2_000_000_000},
        "long.nc": {"time": 2_000_000_000, "y": 2, "x": 2},
        "members.nc": {"member": 900_000, "time": 1, "y": 500, "x": 500},
    }
    for name, sizes in declared.items():
        with netCDF4.Dataset(tmp_path / name, "w") as file:
            for dim, size in sizes.items():
                file.createDimension(dim, size)
                file.createVariable(dim, "f8", dim, compression="zlib")
            file["time"].units = "minutes since 2024-06-01"
            file.createVariable("rain_rate", "f4", tuple(sizes), compression="zlib").units = "mm/h"
    profile = {"dtype": "uint8", "tiled": True, "blockxsize": 4096, "blockysize": 4096}
    corner = {"crs": "EPSG:3067", "transform": rasterio.Affine(5, 0, 0, 0, -5, 7e6)}
    rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 90_000, 90_000, 1, sparse_ok=True, **profile | corner
    ).close()
    paths = [*declared, "a.tif"]
    assert all((tmp_path / path).stat().st_size < 50_000 for path in paths)
    result = subprocess.run(
        [sys.executable, "-c", _CAPPED, *paths], cwd=tmp_path, capture_output=True, text=True
    )
    for path, line in zip(paths, result.stderr.splitlines(), strict=True):
        assert path in line and "past the limit" in line


@given(
    st.sampled_from([("mm", 1), ("MM", 1), ("millimetres", 1), ("kg m**-2", 1), ("in", 25.4)]),
    st.sampled_from([("h", 1), ("hr", 1), ("Hour", 1), ("s", 3600), ("day", 1 / 24)]),
    st.sampled_from(["{}/{}", "{} / {}", "{} per {}", "{} {}-1", "{} {}^-1", " [{}.{}⁻¹] "]),
)
def test_spellings_of_a_rate(depth, time, form):
    factor = unit_factor(QUANTITIES["rain_rate"], form.format(depth[0], time[0]))
    assert factor == pytest.approx(depth[1] * time[1])


@given(st.integers(1, 60), st.sampled_from(["{}km", " {} KM", "{}000m", "{}.0 km"]))
def test_spellings_of_a_length(km, form):
    grid = Grid((200, 200), 0, 0, 1000, 1000)
    assert (
        grid_at_resolution(grid, form.format(km)).dx
        == parse_length(form.format(km), "")
        == km * 1e3
    )


@given(st.text("0123456789.x kmdeg°/-hs²٣", max_size=8))
def test_any_text_gives_a_value_or_a_message(text):
    for parse in (
        lambda: grid_at_resolution(Grid((200, 200), 0, 0, 1000, 1000), text).dx,
        lambda: parse_length(text, "length"),
        lambda: unit_factor(QUANTITIES["rain_rate"], text, STEP),
    ):
        try:
            assert 0 < parse() < np.inf
        except GustfrontError as error:
            assert "\n" not in str(error)
