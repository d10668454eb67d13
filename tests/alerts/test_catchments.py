import json

import numpy as np
import pandas as pd
import pytest
import shapely

import gustfront
from tests.weather import lonlat_dataset, showers, write_frames

RAIN = showers((32, 40), range(8), (1, 0))
INSIDE = np.s_[..., 6:16, 11:26]


@pytest.fixture
def areas(tmp_path):
    boxes = {"=Upper": (5.21, 52.69, 5.51, 52.89), "Abroad": (5.7, 52.5, 6.5, 52.6)}
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": shapely.box(*box).__geo_interface__,
        }
        for name, box in boxes.items()
    ]
    path = tmp_path / "areas.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def radar(frames=slice(None)):
    return gustfront.as_observations(lonlat_dataset(RAIN).isel(time=frames))


def test_each_member_is_one_series_from_the_past_into_the_forecast(areas):
    table = gustfront.catchments(radar(), areas, lead="20min", step="10min")
    upper = table[table["site"] == "=Upper"]
    assert upper["kind"].tolist() == ["observed"] * 4 + ["forecast"] * 2
    assert (upper["start"].to_numpy()[1:] == upper["end"].to_numpy()[:-1]).all()
    fell = RAIN[INSIDE].mean((1, 2)).reshape(4, 2).sum(1) / 12
    for column in ("expected", "q90", "member_0", "member_23"):
        np.testing.assert_allclose(upper[column][:4], fell, atol=1e-4)
    nowcast = gustfront.forecast(radar(), lead="20min", totals="10min", members=24)
    totals = nowcast["rain_total"].values[INSIDE].mean((1, 2))
    np.testing.assert_allclose(upper.filter(like="member_")[4:].sum(), totals, atol=1e-3)
    high = np.quantile(totals, 0.9, method="weibull")
    assert upper["total_q90"].iloc[-1] == pytest.approx(high, abs=1e-3)
    assert table[table["site"] == "Abroad"]["expected"].isna().all()


def test_a_short_gap_is_bridged_and_a_long_one_is_unknown(areas):
    means = RAIN[INSIDE].mean((1, 2)) / 12
    short = gustfront.catchments(radar([0, 1, 2, 4, 5, 6, 7]), areas, "persistence", lead="5min")
    np.testing.assert_allclose(short["expected"][:9], means[[0, 1, 2, 4, 4, 5, 6, 7, 7]], atol=1e-4)
    assert "member_0" not in short
    long = gustfront.catchments(radar([0, 1, 6, 7]), areas, "persistence", lead="5min")
    assert long["expected"][:8].isna().tolist() == [False] * 2 + [True] * 4 + [False] * 2


@pytest.mark.parametrize(("rows", "known"), [(slice(9, 11), True), (slice(11), False)])
def test_blanked_clutter_is_filled_and_a_lack_of_coverage_is_not(areas, rows, known):
    rain = RAIN.copy()
    rain[:, rows] = np.nan
    observations = gustfront.as_observations(lonlat_dataset(rain))
    table = gustfront.catchments(observations, areas, "persistence", lead="5min")
    fell = RAIN[INSIDE].mean((1, 2)) / 12 if known else np.nan
    np.testing.assert_allclose(table["expected"][:8], fell, atol=5e-4)  # 2% of the wettest step


def test_the_command_writes_a_table_whose_names_stay_text(areas, cli, tmp_path):
    write_frames(tmp_path / "radar", RAIN)
    out = tmp_path / "rain.csv"
    options = "--lead", "5min", "--past", "10min", "--members", "2"
    assert cli("catchments", tmp_path / "radar", "--sites", areas, "-o", out, *options)[0] == 0
    table = pd.read_csv(out)
    assert table.iloc[0, :3].tolist() == ["'=Upper", "2024-06-01T12:25:00Z", "2024-06-01T12:30:00Z"]
    assert (len(table), table.columns[-1]) == (6, "member_1")


def test_real_catchments_from_a_projected_shapefile(data):
    observations = gustfront.open(data / "rain/germany-2021/radar.nc")
    table = gustfront.catchments(observations, next((data / "areas").glob("*.shp")), lead="10min")
    assert table["site"].nunique() > 1
    assert table["expected"].notna().all()


def test_gauges_correct_the_past_as_well(areas, tmp_path):
    rain = 1 + showers((32, 40), range(25), (0.3, 0))
    observations = gustfront.as_observations(lonlat_dataset(rain))
    rows = [
        (f"G{row}-{column}", time, 53 - 0.02 * row, 5 + 0.02 * column, frame[row, column] / 6)
        for row in (6, 11, 16)
        for column in (10, 15, 20, 25)
        for time, frame in zip(observations["time"].values, rain, strict=True)
    ]
    names = ["station", "time (UTC)", "lat", "lon", "rain (mm)"]
    pd.DataFrame(rows, columns=names).to_csv(tmp_path / "gauges.csv", index=False)
    raw, corrected = (
        gustfront.catchments(observations, areas, "persistence", lead="5min", past="1h", **more)
        for more in ({}, {"gauges": tmp_path / "gauges.csv"})
    )
    ratio = corrected["expected"] / raw["expected"]
    np.testing.assert_allclose(ratio[:12], 2, rtol=0.05)
    assert 1.5 < ratio[12] <= 2


def test_past_rows_from_a_zeroed_feed_are_unknown(areas):
    rain = showers((64, 80), range(10), (1, 0))
    rain[3:5] = 0
    observations = gustfront.as_observations(lonlat_dataset(rain))
    table = gustfront.catchments(observations, areas, "persistence", lead="5min")
    assert np.flatnonzero(table["expected"][:10].isna()).tolist() == [3, 4]
