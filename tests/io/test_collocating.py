import numpy as np
import pytest

import gustfront
from gustfront import GustfrontError
from gustfront.core.grid import Grid
from gustfront.core.weather import TAKLIMAKAN
from tests.dust_files import MINUTE, START, SURFACE, era5, plume, write_fy4b, write_land_cover

NIGHT = np.full((220, 400), 65535.0)
HOURLY = {"u10": (np.arange(4)[:, None, None], "m s**-1")}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def ingest(folder, **options):
    return gustfront.ingest(folder, folder.parent / "dust.zarr", **options)


def scans(folder, minutes, aod=None):
    for minute in minutes:
        write_fy4b(folder, START + minute * MINUTE, aod=np.ones((220, 400)) if aod is None else aod)


def test_fy4b_from_both_positions_joins_weather_and_land_on_the_papers_grid(folder):
    write_fy4b(folder, START + np.timedelta64(2, "s"), 133)
    write_fy4b(folder, START + 15 * MINUTE, 105)
    eastward = {"u10": (np.arange(73, 92, 0.5) - 80, "m s**-1"), "tp": (0.001, "m")}
    era5(SURFACE | eastward | {"i10fg": (9, "m s**-1")}).to_netcdf(folder / "instant.nc")
    era5({"tp": (0.001, "m")}).to_netcdf(folder / "accum.nc")
    codes = np.full((440, 760), 16)
    codes[:, ::4], codes[:220] = 17, 12  # a quarter of water must not average into grass
    write_land_cover(folder / "igbp.tif", codes)
    store = ingest(folder)
    assert Grid.of(store).matches(TAKLIMAKAN) and set(store) == {"aod", *SURFACE, "land_cover"}
    np.testing.assert_array_equal(store["time"], START + np.array([0, 15]) * MINUTE)
    lon, lat = np.meshgrid(store["x"], store["y"])
    np.testing.assert_allclose(store["aod"], [plume(lon, lat)] * 2, atol=0.02)
    np.testing.assert_allclose(store["u10"][1], lon - 80, atol=0.02)
    land = store["land_cover"].values[1]
    assert (land[lat > 38.6] == 2).all() and (land[lat < 38.4] == 0).all()


def test_averaging_respects_the_mask(folder):
    stored = np.full((220, 400), 2.0)
    stored[::3] = 65535
    scans(folder, [0], stored)
    store = ingest(folder, bbox=(80, 37, 86, 41), resolution="8x12")
    assert store["aod"].shape == (1, 8, 12) and store["aod"].values == pytest.approx(2)
    assert Grid.of(store).bounds == pytest.approx((80, 37, 86, 41))


@pytest.mark.parametrize(
    ("match", "expected"), [(None, [0, 0, 0, 1, 3, 3]), ("nearest", [0, 0, 1, 1, 3, np.nan])]
)
def test_weather_is_the_latest_unless_the_nearest_is_asked_for(folder, match, expected):
    scans(folder, [0, 30, 45, 60, 270, 285])
    era5(HOURLY).to_netcdf(folder / "era5.nc")
    store = ingest(folder, weather=match)
    np.testing.assert_allclose(store["u10"][:, 9, 9], expected, atol=1e-5)
    assert ("nearest_weather" in store.attrs) == (match == "nearest")
    scores = gustfront.verify(store, "persistence", lead="15min", skip=["maps", "spectra"])
    assert ("90 minutes after" in repr(scores)) == (match == "nearest")


def test_night_ends_an_event_and_adds_nothing_to_a_store(folder):
    scans(folder, [0, 15, 90, 105])
    scans(folder, [30, 45, 60, 75], NIGHT)
    ingest(folder)
    assert [len(e["time"]) for e in gustfront.open_archive(folder.parent / "dust.zarr")] == [2, 2]
    late = write_fy4b(folder, START + 120 * MINUTE, aod=NIGHT)
    assert len(gustfront.ingest(late, folder.parent / "dust.zarr")["time"]) == 4


def test_weather_that_arrives_late_reaches_the_stored_frames(folder):
    scans(folder, [0, 60, 120])
    era5(HOURLY).isel(valid_time=[0]).to_netcdf(folder / "first.nc")
    assert ingest(folder)["u10"].values[:, 9, 9] == pytest.approx([0, 0, 0])
    era5(HOURLY).isel(valid_time=[1, 2]).to_netcdf(folder / "second.nc")
    assert ingest(folder)["u10"].values[:, 9, 9] == pytest.approx([0, 1, 2])


@pytest.mark.parametrize(
    ("aod", "weather", "message"),
    [
        (NIGHT, era5(HOURLY), "all night or cloud"),
        (None, era5(HOURLY, hours=range(48, 52)), "no overlap in time between u10"),
        (None, era5(HOURLY, west=0), "no overlap in space between u10"),
    ],
)
def test_input_that_gives_nothing_is_refused(folder, aod, weather, message):
    scans(folder, [0, 15], aod)
    weather.to_netcdf(folder / "era5.nc")
    with pytest.raises(GustfrontError, match=message):
        ingest(folder)
    assert not (folder.parent / "dust.zarr").exists()


def test_weather_that_covers_part_of_the_box_is_pointed_out(folder, caplog):
    scans(folder, [0, 15])
    era5(HOURLY, west=82.75).to_netcdf(folder / "era5.nc")
    store = ingest(folder)
    assert "era5.nc covers only 50% of the box" in caplog.text
    assert store["u10"].isnull().mean() == 0.5


@pytest.mark.parametrize("seconds", [-2, 0, 77, 149, 151, 200])
def test_a_scan_belongs_to_the_slot_that_it_starts_in(folder, seconds):
    write_fy4b(folder, START + np.timedelta64(seconds, "s"), aod=np.ones((220, 400)))
    assert ingest(folder)["time"].values[0] == START


def test_goes_scans_snap_to_the_step(data, tmp_path):
    files = sorted((data / "aod/goes16-camp-fire").iterdir())[:8]
    store = gustfront.ingest(files, tmp_path / "a.zarr", step="15min")
    assert [str(time)[11:19] for time in store["time"].values] == [
        "17:30:00",
        "17:45:00",
        "18:00:00",
    ]
    np.testing.assert_allclose(store["aod"][0], gustfront.open(files[1])["aod"][0])
