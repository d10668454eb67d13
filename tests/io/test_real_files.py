"""Providers' own files, against values that were decoded independently."""

import gzip
import json
import shutil

import numpy as np
import pyproj
import pytest
import xarray as xr

import gustfront
from gustfront import GustfrontError

KNMI = "rain/knmi-2010/RAD_NL25_RAP_5min_201008260400.h5"
MRMS = "formats/mrms/PrecipRate_00.00_20190610-000000.grib2"
SAMPLES = [
    KNMI,
    "formats/knmi/202102022005.hf5",
    "formats/odim/T_PAAH21_C_EUOC_20180824180000.hdf",
    "formats/odim/T_PAAH22_C_EUOC_20241126014500.hdf",
    MRMS,
    "formats/geotiff/201705091045_FINUTM.tif",
]


def check(observations, expected):
    field = observations[expected["quantity"]].values[0]
    assert observations["time"].values.tolist() == [np.datetime64(expected["time"], "ns").item()]
    assert list(field.shape) == expected["shape"]
    assert np.isnan(field).mean() == pytest.approx(expected["unknown_fraction"], abs=1e-4)
    assert np.nanmax(field) == pytest.approx(expected["max"], abs=0.005)
    if "mean" in expected:
        assert np.nanmean(field, dtype=float) == pytest.approx(expected["mean"], abs=1e-5)
    crs = pyproj.CRS.from_cf(observations["crs"].attrs)
    to_grid = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    x, y = to_grid.transform(expected["pixel_lon"], expected["pixel_lat"])
    row, column = (np.abs(observations[a].values - v).argmin() for a, v in (("y", y), ("x", x)))
    assert field[row, column] == np.nanmax(field)


@pytest.fixture(scope="module")
def expected(data):
    return json.loads((data / "formats/expected.json").read_text())


@pytest.mark.parametrize("name", SAMPLES)
def test_values_times_and_positions(data, expected, name, tmp_path):
    shutil.copy(data / name, tmp_path / "no name to go by")
    check(gustfront.open(tmp_path), expected[name])


def test_gzipped_mrms(data, expected, tmp_path):
    packed = gzip.compress((data / MRMS).read_bytes())
    (tmp_path / "a.grib2.gz").write_bytes(packed)
    check(gustfront.open(tmp_path), expected[MRMS])
    (tmp_path / "a.grib2.gz").write_bytes(packed[:-2000])
    with pytest.raises(GustfrontError, match=r"a\.grib2\.gz: is truncated"):
        gustfront.open(tmp_path)


@pytest.mark.parametrize("name", [*SAMPLES, "rain/us-storms/storm-0.nc"])
@pytest.mark.parametrize("share", [0, 1e-4, 0.6])
def test_a_truncated_file_is_named(data, name, share, tmp_path):
    whole, path = (data / name).read_bytes(), tmp_path / (data / name).name
    path.write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(GustfrontError, match=f"{path.name}: .*truncated") as caught:
        gustfront.open(tmp_path).load()
    assert "\n" not in str(caught.value)


def test_knmi_code_zero_is_no_echo(data):
    field = gustfront.open(data / "formats/knmi")["reflectivity"].values
    assert np.nanmin(field) == -32
    assert (field == -32).mean() > 0.3


def test_packed_netcdf_matches_xarray(data):
    path = data / "rain/finland/2017-05-09.nc"
    with xr.open_dataset(path) as theirs:
        ours = gustfront.open(path)
        np.testing.assert_equal(ours["reflectivity"][7].values, theirs["reflectivity"][7].values)
        np.testing.assert_allclose(ours["y"], theirs["y"])


def test_three_countries_rain_as_one_archive(data):
    folders = [data / "rain" / name for name in ("us-storms", "knmi-2010", "finland")]
    archive = gustfront.open_archive(folders)
    storms = [f"storm-{number}" for number in range(10)]
    assert archive.ids == [*storms, "2010-08-26T00:00", "2016-09-28", "2017-05-09"]
    assert [event.sizes["time"] for event in archive] == [29] * 10 + [92, 40, 40]
    with pytest.raises(GustfrontError, match="mixed"):
        gustfront.open(folders)


@pytest.mark.parametrize(
    ("name", "quantity", "count"),
    [("rain/gothenburg/gauges.nc", "rain_rate", 10), ("formats/aeronet", "aod", 1)],
)
def test_info_describes_readings_that_give_no_grid(data, name, quantity, count):
    lines = gustfront.info(data / name).splitlines()
    assert lines[0].startswith(f"quantity  {quantity}") and lines[2] == f"stations  {count}"
    with pytest.raises(gustfront.GustfrontError, match="states no time zone"):
        gustfront.info(data / "rain/germany-2021/gauges.csv")
