"""ODIM and KNMI as providers write them: real samples, and files built from their documents."""

import tarfile

import numpy as np
import pytest

import gustfront
from gustfront import GustfrontError
from gustfront.core.grid import Grid
from gustfront.io.opening import scan_all
from tests.radar_files import corners, write_knmi, write_odim

RAIN = np.random.default_rng(0).uniform(0, 9, (30, 40)).astype(np.float32)
NOON, MINUTE = np.datetime64("2024-06-01T12:00"), np.timedelta64(1, "m")


def without(*names):
    return {f"{name}_{axis}": None for name in names for axis in ("lon", "lat")}


def total(start, end):
    times = {"startdate": "20240601", "starttime": start, "enddate": "20240601", "endtime": end}
    return {"dataset1__what": times, "dataset1__data1__what": {"quantity": "ACRR"}}


@pytest.mark.parametrize(
    ("pattern", "shape", "peak", "unknown"),
    [
        ("odim-variants/2021*", (700, 700), 60.02, 0.330),
        ("odim-variants/CPC*", (640, 710), 2.4, 0.231),
        ("knmi-variants/*", (765, 700), 45.24, 0.196),
    ],
)
def test_real_samples(data, pattern, shape, peak, unknown):
    observations = gustfront.open(data / "formats" / pattern)
    grid, field = Grid.of(observations), observations["rain_rate"].values[0]
    assert grid.shape == shape and grid.resolution == pytest.approx(1000, abs=0.1)
    assert np.nanmax(field) == pytest.approx(peak, abs=0.005)
    assert np.isnan(field).mean() == pytest.approx(unknown, abs=6e-4)
    if "CPC" in pattern:
        assert grid.footprint[::2] == pytest.approx((2.69, 12.46), abs=0.005)
    if "knmi" in pattern:
        assert (field == 0).mean() == pytest.approx(0.655, abs=6e-4)


def test_a_blank_end_time_needs_the_period(data):
    with pytest.raises(GustfrontError, match="no accumulation period"):
        gustfront.open(data / "awkward/odim-blank-end")
    assert gustfront.open(data / "awkward/odim-blank-end", period="5min")["rain_rate"].max() == 12


@pytest.mark.parametrize(
    "where",
    [
        {},
        without("UL", "LR"),
        without("UR", "LL", "LR"),
        without("UL", "UR", "LR"),
        without("UL", "UR", "LL", "LR") | {"UL_x": -20e3, "UL_y": 15e3},
        {"xscale": 1.0, "yscale": 1.0},
        {"xscale": None, "yscale": None},
        corners(RAIN.shape, inset=0.5),
        corners(RAIN.shape, inset=0.5) | {"LR_lat": 54.95},
        {"projdef": None},
        {"projdef": "+proj=laea +lat_0=55 +lon_0=10 +ellps=WGS84 +units=km"},
    ],
)
def test_every_way_to_place_a_grid_gives_one_grid(tmp_path, where):
    grid = Grid.of(gustfront.open(write_odim(tmp_path / "a.h5", RAIN, where=where)))
    np.testing.assert_allclose(grid.place(10, 55), (14.5, 19.5), atol=0.02)
    assert (grid.dx, grid.dy) == pytest.approx((1000, 1000), rel=1e-4)


def test_a_pixel_size_on_the_ground_in_a_mercator_grid(tmp_path):
    mercator = "+proj=merc +R=6378137"
    where = corners(RAIN.shape, mercator, 1.5e6, 6.5e6, 1555.7) | {"projdef": mercator}
    grid = Grid.of(gustfront.open(write_odim(tmp_path / "a.h5", RAIN, where=where)))
    assert grid.dx == pytest.approx(1555.7)


def test_corners_that_form_a_box_of_degrees_need_no_projection(tmp_path):
    where = corners(RAIN.shape, "+proj=eqc +R=57.29577951308232", 19, 48, 0.01) | {"projdef": None}
    grid = Grid.of(gustfront.open(write_odim(tmp_path / "a.h5", RAIN, where=where)))
    assert grid.unit == "degrees" and grid.footprint == pytest.approx((19, 47.7, 19.4, 48))


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"xscale": 2000.0}, "pixel size.*disagrees with its corners"),
        ({"xsize": 41, "ysize": 30}, "ysize and xsize"),
        ({"UL_lat": 55.3, "LL_lon": 9.2, "UR_lon": 10.9}, "not form a rectangle"),
        ({"UL_x": 0.0, "UL_y": 0.0}, "UL_x"),
        (without("UL", "UR", "LL", "LR"), "too few corners"),
        (without("UR", "LL", "LR") | {"projdef": None}, "crs="),
    ],
)
def test_a_grid_that_contradicts_itself_is_refused(tmp_path, where, cause):
    with pytest.raises(GustfrontError, match=cause):
        gustfront.open(write_odim(tmp_path / "a.h5", RAIN, where=where))


def test_dmi_keeps_the_quantity_and_scaling_in_the_root(tmp_path):
    what = {"product": "DBZH", "gain": 0.5, "offset": -32.0, "nodata": 255.0, "undetect": 0.0}
    codes = np.array([[0, 255], [124, 124]], np.uint8)
    write_odim(tmp_path / "a.h5", codes, what=what, dataset1__data1__what={"quantity": None})
    np.testing.assert_equal(
        gustfront.open(tmp_path)["reflectivity"].values[0], [[-32, np.nan], [30, 30]]
    )


def test_dmi_states_the_centres_of_its_corner_pixels(tmp_path):
    where = {"projdef": "+proj=stere +ellps=WGS84 +lat_0=56 +lon_0=10.5666 +lat_ts=56"}
    where |= {"UL_lon": 3.0, "UL_lat": 60.0, "UR_lon": 20.735, "UR_lat": 59.828}
    where |= {"LL_lon": 4.379, "LL_lat": 52.294, "LR_lon": 18.89328, "LR_lat": 52.15916}
    where |= {"xscale": 500.0, "yscale": 500.0}
    path = write_odim(tmp_path / "a.h5", np.zeros((1728, 1984), "u1"), where=where)
    np.testing.assert_allclose(Grid.of(gustfront.open(path)).place(3, 60), 0, atol=0.01)


def test_chmi_totals_start_a_second_late_on_a_web_mercator_grid(tmp_path):
    where = {"projdef": "+proj=merc +a=6378137 +b=6378137 +nadgrids=@null +wktext +no_defs"}
    for name in ("UL", "UR", "LL", "LR"):
        where[f"{name}_lon"] = 11.266869 if name[1] == "L" else 19.623974
        where[f"{name}_lat"] = 51.458369 if name[0] == "U" else 48.047275
    where |= {"xscale": 1555.7, "yscale": 1555.7}
    rain = np.full((378, 598), 6, np.float32)
    read = gustfront.open(
        write_odim(tmp_path / "a.h5", rain, where=where, **total("110001", "120000"))
    )
    assert (read["rain_rate"] == 6).all()
    assert Grid.of(read).footprint == pytest.approx((11.267, 48.047, 19.624, 51.458), abs=0.003)


def test_a_blank_time_comes_from_the_name(tmp_path):
    write_odim(tmp_path / "comp_202406011205.h5", RAIN, what={"date": "", "time": ""})
    assert gustfront.open(tmp_path)["time"].values[0] == NOON + 5 * MINUTE


def test_rates_are_preferred_to_totals_and_short_totals_to_long(tmp_path):
    write_odim(tmp_path / "hour.h5", RAIN + 1, **total("110000", "120000"))
    write_odim(tmp_path / "short.h5", RAIN + 2, **total("115500", "120000"))
    write_odim(tmp_path / "tops.h5", RAIN, dataset1__data1__what={"quantity": "HGHT"})
    np.testing.assert_allclose(gustfront.open(tmp_path)["rain_rate"][0], 12 * (RAIN + 2))
    write_odim(tmp_path / "rate.h5", RAIN)
    np.testing.assert_array_equal(gustfront.open(tmp_path)["rain_rate"], [RAIN])
    assert gustfront.open(tmp_path, variable="ACRR")["rain_rate"].min() > 20


def test_real_nimbus_rates_and_totals(data):
    rain = gustfront.open(data / "formats/odim/*H22*")["rain_rate"]
    assert len(rain) == 1 and rain.max() == pytest.approx(182.75)


def test_real_dwd_rv_is_scored_from_its_tar_file(data):
    (path,) = data.glob("formats/odim-variants/composite_rv*")
    lead_0 = gustfront.open(path)
    later = lead_0.assign_coords(time=lead_0["time"] + 50 * MINUTE)
    scores = gustfront.score(path, later, thresholds=[1])
    first, last = (frame.load() for frame in scan_all(path))
    known = ~np.isnan(first)
    expected = np.abs(np.nan_to_num(last) - first)[known].mean()
    assert scores.get("composite_rv", "mae")[0] == pytest.approx(expected, rel=0.05)


def test_real_dwd_rv_is_an_observation_and_a_forecast(data, tmp_path):
    with tarfile.open(next(data.glob("formats/odim-variants/composite_rv*"))) as archive:
        archive.extractall(tmp_path, filter="data")
    issued = np.datetime64("2025-09-23T08:55")
    assert list(gustfront.open(tmp_path)["time"].values) == [issued]
    assert [(f.time, f.issued) for f in scan_all(tmp_path)] == [
        (issued, None),
        (issued + 50 * MINUTE, issued),
    ]


@pytest.mark.parametrize("nominal", ["120000", "121000"])
def test_chmi_names_give_the_lead(tmp_path, nominal):
    path = tmp_path / "T_PABV23_C_OKPR_20240601121000_ft10.hdf"
    write_odim(path, RAIN, nominal, how={"simulated": "True"})
    assert [(f.time, f.issued) for f in scan_all(path)] == [(NOON + 10 * MINUTE, NOON)]
    with pytest.raises(GustfrontError, match="is a forecast"):
        gustfront.open(path.rename(tmp_path / "renamed.h5"))


def test_a_national_nowcast_in_dbz_is_scored_beside_ours(tmp_path):
    (observed := tmp_path / "radar").mkdir()
    (national := tmp_path / "national").mkdir()
    dbz = {"dataset1__data1__what": {"quantity": "DBZH"}}
    for lead in (-10, 0, 10, 20):
        clock = f"{12 + lead // 60}{lead % 60:02}00"
        write_odim(observed / f"{clock}.h5", 5 * RAIN + lead / 5, clock, **dbz)
        if lead > 0:
            name = f"CZRAD_20240601{clock}_ft{lead}.hdf"
            write_odim(national / name, 5 * RAIN + lead / 5, clock, **dbz)
    ours = gustfront.forecast(gustfront.open(observed), "extrapolation", at=NOON, lead="20min")
    scores = gustfront.score([ours, national], observed)
    assert scores.models == ["persistence", "extrapolation", "CZRAD"]
    assert scores.get("CZRAD", "rmse")[0] == pytest.approx(0, abs=1e-5)
    assert scores.get("persistence", "rmse")[0] > 1
    assert "runs      1" in gustfront.info(national)


@pytest.mark.parametrize("parameter", ["PRECIP_[MM]", "ACCUMULATION_[MM]"])
@pytest.mark.parametrize(("dtype", "missing"), [("u1", 0), ("u2", 0), ("u1", 65534), ("u2", 65534)])
def test_knmi_totals(tmp_path, parameter, dtype, missing):
    codes = np.array([[0, 100], [65535, missing]]).astype(dtype)
    read = gustfront.open(write_knmi(tmp_path / "a.h5", [codes], parameter, missing, seconds=3))
    np.testing.assert_equal(
        read["rain_rate"].values[0], [[0, 12], [np.nan, np.nan if missing else 0]]
    )
    assert read["time"].values[0] == NOON


def test_knmi_corners_are_checked(tmp_path):
    with pytest.raises(GustfrontError, match="geo_product_corners by 3 pixels"):
        gustfront.open(write_knmi(tmp_path / "a.h5", [np.ones((4, 4), "u2")], shift=3))


def test_a_knmi_nowcast_is_scored_and_never_observed(tmp_path):
    images = [np.full((30, 40), 10 * (index + 1), "u2") for index in range(12)]
    path = write_knmi(tmp_path / "RAD_NL25_RAC_FM_202406011200.h5", images)
    with pytest.raises(GustfrontError, match="is a forecast"):
        gustfront.open(path)
    write_knmi(tmp_path / "RAD_NL25_RAC_RT_202406011200.h5", [2 * images[0]])
    first = gustfront.open(tmp_path)
    assert list(first["time"].values) == [NOON] and first["rain_rate"].max() == np.float32(2.4)
    (run,) = gustfront.open_guidance(path)
    assert run.issued == NOON and run.last_time(["rain_rate"]) == NOON + 55 * MINUTE
    truth = first.reindex(time=NOON + 5 * MINUTE * np.arange(12))
    truth["rain_rate"].values[:] = 0.12 * np.array(images)
    scores = gustfront.score(path, truth)
    assert scores.get("RAD_NL25_RAC_FM", "rmse")[0] == pytest.approx(0, abs=1e-5)
