"""Each reading option, tried on each reader, has an effect or is refused."""

import dataclasses
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

import gustfront
from gustfront import GustfrontError
from gustfront.cli.reading import _READING
from gustfront.core.frames import ReadKeywords, ReadOptions
from gustfront.io.opening import scan_inputs
from tests import stations
from tests.dust_files import era5, write_fy4b, write_land_cover
from tests.polar_files import DRY, write_odim
from tests.sevir_files import write_sevir
from tests.weather import START, lonlat_dataset, write_frames, write_tiff

VALUES = np.random.default_rng(0).uniform(1, 9, (3, 6, 8)).astype(np.float32)
NAME = "202406011200"
TRIED = {
    "variable": "another",
    "quantity": "wind_gust",
    "unit": "0.5 mm/h",
    "period": "7min",
    "first_time": "2001-02-03T04:05",
    "interval": "20min",
    "time_format": "%Y%d%m%H%M",
    "crs": "EPSG:3035",
    "scale": "3",
    "pixel_size": "3km",
    "columns": "speed=other",
    "timezone": "UTC+2",
    "date_order": "mdy",
    "radius": "4km",
    "band": 1,
    "quality": "high",
}
"""Any other option is tried with a value that no reader could use."""


def netcdf(folder, data):
    lonlat_dataset(VALUES).to_netcdf(folder / f"{NAME}.nc")


def netcdf_totals(folder, data):
    attributes = {"units": "mm", "cell_methods": "time: sum (interval: 5 minutes)"}
    lonlat_dataset(VALUES, **attributes).to_netcdf(folder / "a.nc")


def zarr(folder, data):
    lonlat_dataset(VALUES).to_zarr(folder / "a.zarr", zarr_format=2)


def zipped(folder, data):
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("a.nc", bytes(lonlat_dataset(VALUES).to_netcdf()))


def geotiff(folder, data):
    write_tiff(folder / f"{NAME}.tif", VALUES[0], {"units": "mm/h"})


def npy(folder, data):
    np.save(folder / "a.npy", VALUES)
    return {"variable": "rain_rate", "interval": "6min"}


def jiangsu(folder, data):
    (folder / "Wind").mkdir()
    Image.fromarray(VALUES[0].astype(np.uint8)).save(folder / "Wind/wind_1.png")
    (folder / "Train.csv").write_text("1.png,1.png\n")


def sevir(folder, data):
    write_sevir(folder, ["2019-06-01", "2019-06-02"], pct_missing=[0.0, 0.1])
    return {"quality": "low"}


def table(folder, data):
    stations.save(stations.readings(4).assign(other=1.0), folder / "wind.csv")


def weather(folder, data):
    era5(hours=[0]).to_netcdf(folder / "era5.nc")


def land_cover(folder, data):
    write_land_cover(folder / "land.tif", np.full((4, 4), 16))


def fy4b(folder, data):
    write_fy4b(folder, START)


def volumes(folder, data):
    write_odim(folder / "a.h5", {0.5: DRY[:, :20]}, "2024-06-01 12:05")


def pictures(folder, data):
    Image.fromarray(VALUES[0].astype(np.uint8)).save(folder / f"{NAME}.png")
    return {"scale": 2, "unit": "mm/h", "coverage": "all"}


def real(name, pattern):
    def copy(folder, data):
        shutil.copy(min(data.glob(pattern)), folder)

    return pytest.param(copy, id=name)


def outcome(folder, options):
    """Of the last frame. Reading one is enough, and all of a large file would be slow."""
    frames = scan_inputs(folder, **options)
    last = frames[-1]
    return len(frames), last.time, last.grid, last.quantity.name, last.load().tobytes()


@pytest.mark.parametrize(
    "write",
    [
        *(netcdf, netcdf_totals, zarr, zipped, geotiff, npy, jiangsu, sevir, table),
        *(weather, land_cover, fy4b),
        real("knmi", "rain/knmi-2010/*"),
        real("odim", "formats/odim/T_PAAH21*"),
        real("goes", "aod/goes16-camp-fire/*.nc"),
        real("grib", "formats/era5/*.grib"),
        real("radolan", "rain/germany-2017/*"),
        real("tar", "formats/odim-variants/*.tar"),
        *(volumes, pictures),
        real("mrms", "formats/mrms/*"),
    ],
)
def test_each_option_has_an_effect_or_is_refused(write, tmp_path, data):
    needed = write(tmp_path, data) or {}
    plain, ignored = outcome(tmp_path, needed), []
    for name in ReadKeywords.__annotations__:
        try:
            if outcome(tmp_path, needed | {name: TRIED.get(name, "?")}) == plain:
                ignored.append(name)
        except GustfrontError:
            pass
    assert ignored == []


def test_keywords_and_flags_are_the_same_options():
    names = {field.name for field in dataclasses.fields(ReadOptions)}
    assert names == set(ReadKeywords.__annotations__) == set(_READING)


def test_an_option_for_some_files_of_a_folder_is_kept_from_the_others(tmp_path):
    write_frames(tmp_path, VALUES, np.datetime64("2024-06-13T12:00"))
    near = stations.readings(4).eval(
        "lon = 5.02 + (lon - 5.28) / 2\nlat = 52.91 + (lat - 52.62) / 3"
    )
    near.to_csv(tmp_path / "wind.csv", index=False)
    with pytest.raises(GustfrontError, match=r"uses the band option.*leave out band="):
        scan_inputs(tmp_path, unit="km/h", timezone="UTC", band=1)
    frames = scan_inputs(tmp_path, unit="km/h", timezone="UTC")
    np.testing.assert_array_equal(frames[0].load(), VALUES[0])
    assert frames[-1].quantity.name == "wind_speed"


def test_scale_unit_and_timezone_give_the_right_values(tmp_path):
    geotiff(tmp_path, None)
    read = gustfront.open(tmp_path, scale=3, unit="0.1 mm/h", timezone="Europe/Zurich")
    np.testing.assert_allclose(read["rain_rate"][0], 0.3 * VALUES[0], rtol=1e-6)
    assert read["time"].values[0] == np.datetime64("2024-06-01T10:00")
    (tmp_path / f"{NAME}.tif").rename(tmp_path / "202410270230.tif")
    with pytest.raises(GustfrontError, match="clocks of Europe/Zurich changed"):
        gustfront.open(tmp_path, timezone="Europe/Zurich")


def test_zr_is_used_or_refused(tmp_path):
    dbz = lonlat_dataset(np.full((2, 4, 4), 20.0), name="dbz", units="dBZ")
    dbz.to_netcdf(tmp_path / "dbz.nc")
    asked = {"model": "persistence", "lead": "5min", "quantity": "rain_rate"}
    for result in (
        gustfront.as_observations(dbz["dbz"], quantity="rain_rate", zr=(25, 2)),
        gustfront.forecast(dbz["dbz"], zr=(25, 2), **asked),
        gustfront.forecast(gustfront.open(tmp_path, zr=(25, 2)), **asked),
    ):
        np.testing.assert_allclose(result["rain_rate"], 2, rtol=1e-5)
    with pytest.raises(GustfrontError, match="leave out zr="):
        gustfront.as_observations(lonlat_dataset(VALUES), zr=(25, 2))
