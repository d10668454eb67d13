import numpy as np
import pytest
import rasterio
import rasterio.warp
import xarray as xr

import gustfront
from gustfront import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.models.protocol import Needs
from tests.weather import START, STEP, lonlat_dataset, showers, storm, write_frames


class Dice:
    """A model with probabilities and members, which can fail part of the way."""

    name, version = "dice", "7"
    needs = Needs(1, 1, np.timedelta64(1, "h"), probabilistic=True)

    def __init__(self, fails_at=None):
        self.fails_at = fails_at

    def predict(self, window, request):
        rng = np.random.default_rng(request.seed)
        for lead in request.leads:
            if lead == self.fails_at:
                raise KeyboardInterrupt
            chance, members = (
                rng.random((count, *window.grid.shape), np.float32)
                for count in (len(request.thresholds), request.members)
            )
            yield Lead(window.frames[-1], chance, members)


def gdal_name(path, band=0):
    return (
        f"NETCDF:{path}:rain_rate" if path.suffix == ".nc" else f'ZARR:"{path}":/rain_rate:{band}'
    )


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_the_file_holds_what_memory_does(name, tmp_path):
    values = showers((531, 700), range(2))
    values[:, :300, :400] = np.nan
    observations = gustfront.as_observations(lonlat_dataset(values))
    options = {"lead": "10min", "thresholds": [4, 1], "members": 3}
    expected = gustfront.forecast(observations, Dice(), **options)
    gustfront.forecast(observations, Dice(), out=tmp_path / name, **options)
    with xr.open_dataset(tmp_path / name) as stored:
        xr.testing.assert_equal(stored, expected)
        assert stored["probability"].dims == ("threshold", "lead_time", "y", "x")
        assert stored["members"].shape == (3, 2, 531, 700)
        assert stored["threshold"].values.tolist() == [1, 4]
        assert stored["forecast_reference_time"] == START + STEP
        assert (stored.attrs["model"], stored.attrs["model_version"]) == ("dice", "7")


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
@pytest.mark.parametrize(
    ("source", "lon", "lat", "peak"),
    [
        ("rain/knmi-2010/RAD_NL25_RAP_5min_201008260400.h5", 5.439, 51.795, 20.52),
        ("formats/odim/T_PAAH22_C_EUOC_20241126014500.hdf", -4.652, 48.455, 182.75),
        ("formats/mrms/PrecipRate_00.00_20190610-000000.grib2", -86.285, 33.085, 148.8),
    ],
)
def test_gdal_finds_the_peak_where_it_is(data, source, lon, lat, peak, name, tmp_path):
    observations, box = gustfront.open(data / source), (lon - 1, lat - 0.5, lon + 2, lat + 1)
    gustfront.forecast(observations, "persistence", step="30min", bbox=box, out=tmp_path / name)
    with rasterio.open(gdal_name(tmp_path / name)) as raster:
        (x,), (y,) = rasterio.warp.transform("EPSG:4326", raster.crs, [lon], [lat])
        assert raster.read(1)[raster.index(x, y)] == pytest.approx(peak)


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_a_failure_keeps_the_earlier_forecast_and_leaves_nothing_behind(name, tmp_path):
    out = tmp_path / name
    gustfront.forecast(storm(), "persistence", out=out)
    with pytest.raises(KeyboardInterrupt):
        gustfront.forecast(storm(), Dice(fails_at=3), members=1, out=out)
    assert list(tmp_path.iterdir()) == [out]
    assert gustfront.open_forecast(out).attrs["model"] == "persistence"
    assert gustfront.forecast(storm(), out=out).attrs["model"] == "drift"
    assert list(tmp_path.iterdir()) == [out]


def test_no_input_and_no_other_data_is_overwritten(tmp_path):
    paths = write_frames(tmp_path / "in.zarr", showers((24, 32), range(5)))
    before = [path.read_bytes() for path in paths]
    (tmp_path / "link.nc").symlink_to(paths[1])
    store = gustfront.ingest(paths, tmp_path / "store.zarr")
    for observations, out in [
        (gustfront.open(paths), paths[0]),
        (gustfront.open(paths), tmp_path / "link.nc"),
        (gustfront.open(paths), tmp_path / "in.zarr"),
        (gustfront.open(paths[1:]), paths[0]),
        (gustfront.open(paths), tmp_path / "store.zarr"),
        (store, tmp_path / "store.zarr" / "rain_rate" / "a.nc"),
    ]:
        with pytest.raises(GustfrontError, match="overwrit"):
            gustfront.forecast(observations, out=out)
    assert [path.read_bytes() for path in paths] == before


def test_an_output_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(GustfrontError, match="cannot write"):
        gustfront.forecast(storm(), out=tmp_path / "file" / "a.nc")
    with pytest.raises(GustfrontError, match=r"\.nc or \.zarr"):
        gustfront.forecast(storm(), out=tmp_path / "a.txt")
