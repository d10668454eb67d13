import h5py
import numpy as np
import pandas as pd
import pyproj
import pytest
import xradar
from hypothesis import given, settings
from hypothesis import strategies as st

import gustfront
from benchmarks.polar import agreement
from gustfront import GustfrontError
from gustfront.core.grid import Grid
from tests.polar_files import AZIMUTH, DRY, RANGE, shower, write_cfradial, write_odim

EARTH = pyproj.Geod(ellps="WGS84")
NOON = pd.Timestamp("2024-06-01 12:00")


def at(observations, azimuth, km, lon=10, lat=50):
    place = Grid.of(observations).place(*EARTH.fwd(lon, lat, azimuth, 1000 * km)[:2])
    return observations["reflectivity"].values[:, round(place[0]), round(place[1])].squeeze()


def one(tmp_path, sweeps, **options):
    return gustfront.open(write_odim(tmp_path / "a.h5", sweeps), **options)


def metres_off(observations, lon, lat):
    grid, z = (
        Grid.of(observations),
        10 ** (np.nan_to_num(observations["reflectivity"][0], nan=-32) / 10),
    )
    z[z < 1] = 0
    centre = np.average(grid.x, weights=z.sum(axis=0)), np.average(grid.y, weights=z.sum(axis=1))
    return EARTH.inv(*grid.lonlat(*centre), lon, lat)[2]


@settings(max_examples=8)
@given(st.floats(0, 360), st.floats(20, 105), st.sampled_from([(10, 50), (179.9, -40), (25, 69)]))
def test_an_echo_lies_where_it_was_put_beside_another_radar(tmp_path_factory, azimuth, km, site):
    folder, (lon, lat) = tmp_path_factory.mktemp("volumes"), site
    write_odim(folder / "a.h5", {0.5: shower(azimuth, km)}, lon=lon, lat=lat)
    write_odim(folder / "b.h5", {0.5: DRY}, lon=lon + 9, lat=lat + 1)
    target = EARTH.fwd(lon, lat, azimuth, 1000 * km)[:2]
    assert metres_off(gustfront.open(folder), *target) < 250


def test_cfradial_gives_what_odim_gives(tmp_path):
    dbz = shower(70, 60)
    ours, theirs = one(tmp_path, {0.5: dbz}), gustfront.open(write_cfradial(tmp_path / "b.nc", dbz))
    assert ours["time"].values == theirs["time"].values == NOON
    np.testing.assert_allclose(ours["reflectivity"], theirs["reflectivity"], atol=1e-3)


def test_cfradial_2(tmp_path):
    path = write_cfradial(tmp_path / "1.nc", shower(70, 60))
    with xradar.io.open_cfradial1_datatree(path) as tree:
        tree.attrs["history"] = "simulated"
        xradar.io.to_cfradial2(tree, tmp_path / "2.nc")
    assert at(gustfront.open(tmp_path / "2.nc"), 70, 60) == pytest.approx(40)


def test_velocity_is_never_taken_for_reflectivity(tmp_path):
    write_odim(tmp_path / "a.h5", {0.5: DRY}, quantity="VRADH")
    with pytest.raises(GustfrontError, match="VRADH is not a reflectivity"):
        gustfront.open(tmp_path, variable="vradh")
    with pytest.raises(GustfrontError, match="velocity is not in dBZ"):
        gustfront.open(write_cfradial(tmp_path / "b.nc", DRY), variable="velocity")


def test_a_pixel_is_the_mean_of_z_and_unseen_pixels_are_unknown(tmp_path):
    dbz = np.where(RANGE % 1 < 0.5, 30, 35.0)
    dbz[200:230] = np.nan
    observations = one(tmp_path, {0.5: dbz}, pixel_size="4km")
    assert at(observations, 90, 50) == pytest.approx(10 * np.log10((1e3 + 10**3.5) / 2), abs=0.05)
    assert np.isnan([at(observations, 215, 60), at(observations, 45, 130)]).all()


def test_a_beam_above_the_rain_does_not_say_dry(tmp_path):
    write_odim(tmp_path / "far.h5", {0.5: DRY}, lon=14)
    write_odim(tmp_path / "steep.h5", {8.0: DRY})
    observations = gustfront.open(tmp_path)
    assert at(observations, 90, 38) == -32
    assert np.isnan(at(observations, 90, 46))


def test_the_next_sweep_stands_in_for_holes_blocking_and_clutter(tmp_path):
    upper = np.where(AZIMUTH < 180, 30, DRY)
    low = np.where(AZIMUTH < 180, 33, np.maximum(shower(270, 20), shower(270, 110)))
    low[20:30], low[100:110] = np.nan, 12
    observations = one(tmp_path, {1.5: upper, 0.5: low})
    found = [at(observations, *place) for place in ((60, 50), (25, 50), (105, 50), (270, 20))]
    assert found == pytest.approx([33, 30, 30, -32], abs=0.01)
    assert at(observations, 270, 110) == pytest.approx(40)  # shallow rain, under the upper beam


def test_rough_echoes_under_a_dry_beam_go_and_shallow_showers_stay(tmp_path):
    rng = np.random.default_rng(0)
    clutter = np.where(shower(270, 60, radius=12) > 0, rng.uniform(-5, 45, DRY.shape), DRY)
    low = np.maximum(clutter, shower(90, 60, 40 + rng.normal(0, 1.5, DRY.shape), radius=3))
    observations = one(tmp_path, {0.3: low, 0.8: low, 1.8: DRY})
    assert at(observations, 90, 60) == pytest.approx(40, abs=2)
    assert observations["reflectivity"].sel(x=slice(None, 0)).max() < 0
    assert at(one(tmp_path, {0.3: low, 0.8: low, 1.8: low}), 270, 60) > 15


def test_a_dry_day_at_helchteren_is_dry(data):
    observations = gustfront.open(sorted((data / "rain/helchteren-polar").iterdir())[-1])
    assert (observations["reflectivity"] > 7).sum() < 10
    with pytest.raises(GustfrontError, match="leave out missing="):
        gustfront.open(data / "rain/helchteren-polar", missing="dry")


def test_speckle_and_spokes_go_and_a_shower_stays(tmp_path):
    clean = shower(0, 100, radius=4)
    noisy = clean.copy()
    noisy[130:132, 30:], noisy[250, 90], noisy[300, 200:202] = 25, 50, 45
    expected = one(tmp_path, {0.5: clean}).load()
    assert at(expected, 0, 100) == pytest.approx(40)
    assert one(tmp_path, {0.5: noisy}).equals(expected)


def test_the_nearer_radar_counts_most(tmp_path):
    write_odim(tmp_path / "a.h5", {0.5: DRY + 52})
    lon, lat, _ = EARTH.fwd(10, 50, 90, 130_000)
    write_odim(tmp_path / "b.h5", {0.5: DRY + 58}, lon=lon, lat=lat)
    observations = gustfront.open(tmp_path)
    assert at(observations, 90, 65) == pytest.approx(10 * np.log10((100 + 10**2.6) / 2), abs=0.1)
    assert at(observations, 90, 15) < 22 < 25.4 < at(observations, 90, 115)


def scans(folder, name, seconds, elevation=0.5, **site):
    for second in seconds:
        time = NOON + pd.Timedelta(seconds=second)
        write_odim(folder / f"{name}{second}.h5", {elevation: DRY[:, :40]}, time, **site)


def seconds_of(observations):
    return ((observations["time"].values - NOON.to_datetime64()) / np.timedelta64(1, "s")).tolist()


def test_radars_on_their_own_clocks_share_frames(tmp_path):
    scans(tmp_path, "a", [-3, 302, 597, 901])
    scans(tmp_path, "b", [148, 452, 1051], lon=11)  # one is missing
    scans(tmp_path, "c", [20, 620], lon=12)  # half as often
    observations = gustfront.open(tmp_path)
    assert seconds_of(observations) == [0, 300, 600, 900]
    seen = [(at(observations, 0, 5, lon) == -32).tolist() for lon in (10, 11, 12)]
    assert seen == [[True] * 4, [True, True, False, True], [True] * 4]


def test_sweeps_in_files_of_their_own_make_one_frame(tmp_path):
    scans(tmp_path, "low", [240, 540])
    scans(tmp_path, "high", [60, 360, 660], elevation=3.0)
    write_odim(tmp_path / "velocity.h5", {0.5: DRY}, quantity="VRADH")
    assert seconds_of(gustfront.open(tmp_path)) == [0, 300]


def test_a_lone_radar_with_an_odd_cycle_keeps_its_times(tmp_path):
    scans(tmp_path, "a", range(10, 1900, 270))
    assert seconds_of(gustfront.open(tmp_path)) == list(range(10, 1900, 270))
    assert seconds_of(gustfront.open(tmp_path, interval="10min")) == [0, 600, 1200]


def test_damaged_and_oversized_volumes(tmp_path, caplog):
    path = write_odim(tmp_path / "a.h5", {0.5: DRY})
    write_odim(tmp_path / "b.h5", {0.5: DRY}, lon=14)
    observations = gustfront.open(tmp_path)
    with h5py.File(path, "a") as file:
        del file["dataset1/data1/data"]
    assert np.isnan(at(observations, 0, 5))
    assert "left a radar out" in caplog.text
    with h5py.File(path, "a") as file:
        file.create_dataset("dataset1/data1/data", (10**6, 10**6), "u1", chunks=(9, 9))
    with pytest.raises(GustfrontError, match=r"a\.h5: .*past the limit"):
        gustfront.open(tmp_path)
    write_odim(path, {0.5: DRY}, lon=-120)
    with pytest.raises(GustfrontError, match="too far apart"):
        gustfront.open(tmp_path)


def test_the_three_belgian_radars_agree_where_they_overlap(data):
    pairs = agreement(sorted((data / "formats/polar").glob("be*")))
    assert len(pairs) == 3
    for correlation, difference, shift in pairs.values():
        assert correlation > 0.6
        assert abs(difference) < 4
        assert shift <= 2
