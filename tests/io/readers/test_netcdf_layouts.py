"""NetCDF and GeoTIFF in other people's layouts."""

import netCDF4
import numpy as np
import pyproj
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import gustfront
from gustfront import GustfrontError
from gustfront.core.cf.packing import unpack
from gustfront.core.grid import Grid
from gustfront.io.opening import scan_all
from tests.verification.test_scoring import AT, EVENT, FUTURE, export, metadata
from tests.weather import START, STEP, lonlat_dataset, write_tiff

RAIN = np.random.default_rng(0).uniform(1, 9, (3, 6, 8)).astype(np.float32)
LAMBERT = "+proj=lcc +lat_1=30 +lat_2=60 +lat_0=40 +lon_0=-97 +R=6370000"
HOUR = np.timedelta64(1, "h")


def place_of_peak(observations):
    field, grid = next(iter(observations.values())).values[0], Grid.of(observations)
    row, column = np.unravel_index(np.nanargmax(field), field.shape)
    return grid.lonlat(grid.x[column], grid.y[row])


def test_wrf_is_north_up_and_in_its_place(data):
    (path,) = (data / "awkward/wrf").iterdir()
    read = gustfront.open(path)
    assert np.argwhere(read["reflectivity"].values[0] == 50).tolist() == [[1, 3]]
    assert read["crs"].attrs["grid_mapping_name"] == "lambert_conformal_conic"
    with netCDF4.Dataset(path) as theirs:
        expected = [float(theirs[name][0, 18, 3]) for name in ("XLONG", "XLAT")]
    assert place_of_peak(read) == pytest.approx(expected, abs=1e-4)


def test_wrf_rain_is_what_fell_between_its_times(tmp_path):
    dims = "Time", "south_north", "west_east"
    stamps = np.array([f"2024-06-01_13:{m}:00" for m in ("00", "30")], "S19")
    totals = np.cumsum(RAIN[:2], axis=0)
    fields = {"RAINNC": totals, "RAINC": totals, "U10": RAIN[:2], "V10": RAIN[:2]}
    attributes = {"MAP_PROJ": 3, "TRUELAT1": 10.0, "STAND_LON": 100.0, "DX": 4e3, "DY": 4e3}
    attributes |= {
        "CEN_LON": 101.0,
        "CEN_LAT": 12.0,
        "SIMULATION_START_DATE": "2024-06-01_12:00:00",
    }
    variables = {name: (dims, values) for name, values in fields.items()}
    xr.Dataset(variables | {"Times": ("Time", stamps)}, attrs=attributes).to_netcdf(
        tmp_path / "wrfout", format="NETCDF3_CLASSIC"
    )
    read = gustfront.open(tmp_path)
    np.testing.assert_allclose(read["rain_rate"], [4 * RAIN[1, ::-1]], rtol=1e-5)
    np.testing.assert_allclose(Grid.of(read).place(101, 12), (2.5, 3.5), atol=1e-3)
    frames = scan_all(tmp_path)
    assert [f.period for f in frames if f.period] == [HOUR, np.timedelta64(30, "m")]
    assert {f.issued for f in frames} == {np.datetime64("2024-06-01T12:00:00")}
    attributes["SIMULATION_START_DATE"] = "2024-06-01_13:00:00"
    gusts = {"WSPD10MAX": (dims, [0 * RAIN[0], RAIN[1]]), "Times": ("Time", stamps)}
    xr.Dataset(gusts, attrs=attributes).to_netcdf(tmp_path / "wrfout")
    np.testing.assert_array_equal(gustfront.open(tmp_path)["wind_gust"], [RAIN[1, ::-1]])


def test_nwc_saf_is_placed_by_its_global_attribute(data):
    (path,) = (data / "formats/saf").iterdir()
    read = gustfront.open(path)
    with netCDF4.Dataset(path) as theirs:
        rates = theirs["crr_intensity"][:].filled(np.nan)
        row, column = np.unravel_index(np.nanargmax(rates), rates.shape)
        to_earth = pyproj.Proj(theirs.gdal_projection)
        expected = to_earth(theirs["nx"][column], theirs["ny"][row], inverse=True)
    np.testing.assert_allclose(read["rain_rate"][0], rates)
    assert place_of_peak(read) == pytest.approx(expected, abs=1e-4)
    assert read["time"].values[0] == np.datetime64("2018-06-01T07:00")
    assert Grid.of(read).footprint[3] > 75


def test_imerg_era5_releases_and_the_default_fill(data):
    imerg = gustfront.open(data / "awkward/imerg")
    assert imerg["rain_rate"].max() == 7 and imerg["time"][0] == np.datetime64("2024-06-01T12:00")
    assert place_of_peak(imerg) == pytest.approx((100.35, 11.75), abs=1e-4)
    gusts = gustfront.open(data / "awkward/era5-expver")["wind_gust"]
    assert gusts.min(("y", "x"), skipna=False).values.tolist() == [9, 9, 18]
    rain = gustfront.open(data / "awkward/default-fill")["rain_rate"].values
    assert np.isnan(rain).mean() == 0.5 and np.nanmax(rain) == pytest.approx(1.2)


def test_a_group_inherits_coordinates_and_the_error_is_not_the_rain(tmp_path):
    whole = lonlat_dataset(RAIN, name="precipitationCal")
    whole.drop_vars("precipitationCal").to_netcdf(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        group = file.createGroup("products/rain")
        for name, values in (("randomError", RAIN + 1), ("precipitationCal", RAIN)):
            group.createVariable(name, "f4", ("time", "lat", "lon"))[:] = values
            group[name].units = "mm/hr"
    xr.testing.assert_equal(gustfront.open(tmp_path), gustfront.as_observations(whole))
    assert gustfront.open(tmp_path, variable="products/rain/randomError")["rain_rate"].min() > 2


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(["i1", "u1", "i2", "u2", "i4", "f4"]),
    st.sampled_from(
        [{}, {"scale_factor": 0.25}, {"scale_factor": np.float32(0.5), "add_offset": 7.0}]
    ),
    st.sampled_from([None, 3]),
    st.sampled_from([None, (2, 90)]),
)
def test_unpacking_agrees_with_netcdf4(kind, packing, fill, valid):
    with netCDF4.Dataset("memory", "w", diskless=True) as file:
        file.createDimension("x", 8)
        stored = file.createVariable("v", kind, "x", fill_value=fill)
        stored[: 8 if kind == "f4" else 6] = [0, 1, 3, 50, 90, 100, 4, 5][
            : 8 if kind == "f4" else 6
        ]
        stored.setncatts(packing | ({"valid_range": np.array(valid, kind)} if valid else {}))
        expected = stored[:].astype(float).filled(np.nan)
        if kind in ("i1", "u1"):  # netCDF4 does not always mask the bytes that were never written
            expected[6:] = np.nan
        stored.set_auto_maskandscale(False)
        np.testing.assert_allclose(unpack(xr.Variable("x", stored[:], stored.__dict__)), expected)


def test_the_default_fill_is_a_value_where_packing_uses_it():
    assert unpack(xr.Variable("x", np.uint8([0, 253, 255]))).max() == 255
    packed = xr.Variable("x", np.int16([-32767, 0]), {"scale_factor": 0.001, "add_offset": 32.767})
    np.testing.assert_allclose(unpack(packed), [0, 32.767], atol=1e-6)


def projected(mapping=None, axes=True, shift=0.0):
    x, y = 1.5e6 + 1000 * np.arange(8.0), 8e5 + 1000 * np.arange(6.0)
    lon, lat = pyproj.Proj(LAMBERT)(*np.meshgrid(x + shift, y), inverse=True)
    coords = {"lon": (("y", "x"), lon), "lat": (("y", "x"), lat)}
    coords |= {"x": ("x", x, {"units": "m"}), "y": ("y", y, {"units": "m"})} if axes else {}
    coords |= {"time": [START]} | ({"crs": ((), 0, mapping)} if mapping else {})
    return xr.Dataset({"rain": (("time", "y", "x"), RAIN[:1], {"units": "mm/h"})}, coords)


def test_a_grid_is_checked_against_its_longitudes_and_latitudes():
    no_earth = {"grid_mapping_name": "lambert_conformal_conic", "standard_parallel": [30, 60]}
    no_earth |= {"longitude_of_central_meridian": -97, "latitude_of_projection_origin": 40}
    true = projected().isel(y=-1, x=0)
    for data, options in (
        (projected(no_earth), {}),
        (projected(axes=False), {"crs": LAMBERT}),
        (projected().assign_attrs(proj4=LAMBERT), {}),
        (projected({"proj4": "+proj=merc", "grid_mapping_name": "x"}), {"crs": LAMBERT}),
    ):
        read = gustfront.as_observations(data, **options)
        np.testing.assert_allclose(Grid.of(read).place(true["lon"], true["lat"]), 0, atol=0.01)
        np.testing.assert_array_equal(read["rain_rate"], RAIN[:1, ::-1])
    with pytest.raises(GustfrontError, match="disagree by 9 pixels"):
        gustfront.as_observations(projected(pyproj.CRS(LAMBERT).to_cf(), shift=9000))


def test_runs_leads_and_members_as_dimensions(tmp_path):
    plane = lonlat_dataset(RAIN, name="u10", units="m/s").rename(time="step")
    runs = plane.expand_dims(reftime=[START, START + 6 * HOUR], realization=2)
    runs.assign_coords(step=("step", [1, 2, 3], {"units": "hours"})).to_netcdf(tmp_path / "a.nc")
    frames = scan_all(tmp_path)
    assert len({(f.issued, f.time, f.member) for f in frames}) == 12
    assert (frames[-1].time, frames[-1].issued) == (START + 9 * HOUR, START + 6 * HOUR)
    np.testing.assert_array_equal(frames[-1].load(), RAIN[2])


def test_score_takes_the_differences_of_running_totals(tmp_path):
    run = lonlat_dataset(np.cumsum(RAIN, axis=0) * (STEP / HOUR), START + STEP, "tp", units="mm")
    run.assign_coords(forecast_reference_time=START).to_netcdf(tmp_path / "model.nc")
    scores = gustfront.score(tmp_path, lonlat_dataset(RAIN, START + STEP))
    assert scores.get("model", "rmse")[0] == pytest.approx(0, abs=1e-4)


def test_a_pysteps_export_whose_bounds_are_pixel_centres(tmp_path):
    centres = metadata(x1=0.5, x2=63.5, y1=0.5, y2=47.5)
    scores = gustfront.score(export(tmp_path, "a", FUTURE, centres, AT), EVENT)
    assert scores.get("pysteps", "rmse")[0] == pytest.approx(0, abs=1e-6)
    with pytest.raises(GustfrontError, match="mismatched grids"):
        gustfront.score(export(tmp_path, "b", FUTURE, metadata(x1=0.5, x2=64.5), AT), EVENT)


def test_a_geotiffs_packing_tags(tmp_path):
    tags = {"units": "mm/h", "scale_factor": "0.1", "add_offset": "1", "_FillValue": "9"}
    write_tiff(tmp_path / "202406011200.tif", np.uint8([[50, 9], [0, 0]]), tags)
    np.testing.assert_equal(gustfront.open(tmp_path)["rain_rate"].values[0], [[6, np.nan], [1, 1]])


def test_names_with_seconds_since_1970(tmp_path):
    for name in ("r_1717243200.tif", "r_1717243500000.tif"):
        write_tiff(tmp_path / name, RAIN[0], {"units": "mm/h"})
    times = gustfront.open(tmp_path)["time"].values
    assert list(times) == list(np.array(["2024-06-01T12:00", "2024-06-01T12:05"], "M8[ns]"))
    either = write_tiff(tmp_path / "1710151200.tif", RAIN[0], {"units": "mm/h"})
    with pytest.raises(GustfrontError, match="could be seconds since 1970 or a date"):
        gustfront.open(either)
    assert gustfront.open(either, time_format="%s")["time"][0] == np.datetime64("2024-03-11T10:00")


def test_no_echo_stored_as_nan_is_noticed_and_mended(tmp_path, caplog):
    dbz = np.full((1, 40, 40), -32.0)
    dbz[:, :, :20] = np.random.default_rng(0).uniform(10, 50, (40, 20))
    lonlat_dataset(np.where(np.arange(40) < 30, dbz, np.nan), units="dBZ").to_netcdf(
        tmp_path / "a.nc"
    )
    gustfront.open(tmp_path).load()
    assert "missing=" not in caplog.text
    lonlat_dataset(np.where(dbz > 0, dbz, np.nan), units="dBZ").to_netcdf(tmp_path / "a.nc")
    gustfront.open(tmp_path).load()
    assert "missing=dry" in caplog.text
    with pytest.raises(GustfrontError, match="would count as dry"):
        gustfront.open(tmp_path, missing="dry")
    mended = gustfront.open(tmp_path, missing="dry", coverage="all")["reflectivity"]
    np.testing.assert_allclose(mended, dbz, 1e-6)
    near = gustfront.open(tmp_path, missing="dry", coverage="5.7,52.9,9km")["reflectivity"]
    assert near[0, 5, 35] == -32 and near[0, 30, 35].isnull()
