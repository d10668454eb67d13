"""Guidance, gauges and long station records, followed live; and totals."""

import io
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import gustfront
from gustfront import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.io.guidance.sampling import sample_grid
from gustfront.io.stations import growing
from gustfront.models.baselines import Persistence
from gustfront.models.breeze.model import Breeze
from gustfront.service.web.map_images import TOTAL_SCALE
from gustfront.service.web.series import Stations
from tests import stations
from tests.guidance import HOUR, MODEL_GRID, model_run
from tests.service.live import RAIN, Live, at_pixel, even
from tests.weather import START, STEP

GRID = replace(MODEL_GRID, west=4.0)


class Guided(Persistence):
    name, needs = "guided", replace(Persistence.needs, guidance=("rain_rate",))

    def predict(self, window, request):
        if not window.guidance:
            return super().predict(window, request)
        times = window.time + request.leads * window.step
        return map(Lead, sample_grid(window.guidance, "rain_rate", times, window.grid))


def test_guidance_counts_once_it_arrives_and_does_no_harm_when_it_is_absent_or_lost(tmp_path):
    (runs := tmp_path / "runs").mkdir()
    live = Live(tmp_path, model=Guided(), guidance=runs, keep="1min")

    def served(index):
        live.put(index, even(1))
        live.cycle.inputs.poll()
        while live.cycle.step():
            pass
        point, health = live.get("/api/point", **at_pixel(5, 5)), live.get("/health")
        assert (point["model"], point["fallback"]) == ("guided", None)
        return point["values"][0], " ".join(health["problems"])

    assert served(0) == (1, "the guidance is not used: no run has arrived")
    model_run(START - HOUR, [1, 2], GRID, rain=([7, 7], "mm/h")).to_netcdf(runs / "a.nc")
    live.cycle.poll()
    assert served(1) == (7, "")
    assert "ends after 10min of the 20min" in served(10)[1]
    model_run(START, [0, 3], GRID, rain=([9, 9], "mm/h")).to_netcdf(runs / "b.nc")
    live.cycle.poll()
    (runs / "b.nc").write_bytes(b"cut")
    value, problems = served(11)
    assert (value, "the guidance is not used" in problems, str(tmp_path) in problems) == (
        1,
        True,
        False,
    )


def test_guidance_and_gauges_are_refused_where_nothing_would_read_them(tmp_path):
    (other := tmp_path / "other").mkdir()
    with pytest.raises(GustfrontError, match="takes no guidance"):
        Live(tmp_path, guidance=other, quantity="rain_rate")
    with pytest.raises(GustfrontError, match="gauges are for rain"):
        Live(tmp_path, gauges=other, quantity="wind_speed")
    with pytest.raises(GustfrontError, match="must be paths"):
        Live(tmp_path, guidance=model_run(START, [1], rain=([1], "mm/h")))


def test_gauges_correct_the_radar_once_their_table_has_readings(tmp_path):
    (folder := tmp_path / "gauges").mkdir()
    reading = {"gauge_unit": "mm", "gauge_period": "5min", "timezone": "UTC"}
    live = Live(tmp_path, model="persistence", gauges=folder, keep="1min", **reading)
    live.feed(*range(13))
    assert live.get("/health")["problems"] == [
        "the gauges are not used: no recent reading has arrived"
    ]
    rows = [
        f"{START + i * STEP},G{row}-{column},{53 - row / 50},{5 + column / 50},"
        f"{RAIN[i, row, column] / 6}"
        for i in range(14)
        for row in range(2, 32, 5)
        for column in range(2, 40, 5)
    ]
    (folder / "a.csv").write_text("\n".join(["time,station,lat,lon,rain", *rows, ""]))
    live.feed(13)
    gauges = gustfront.open_stations(folder, unit="mm", timezone="UTC")
    expected = gustfront.forecast(
        gustfront.open(live.radar), "persistence", lead="20min", gauges=gauges
    )
    xr.testing.assert_allclose(xr.load_dataset(live.out / "latest.nc"), expected)
    assert expected["rain_rate"][0].sum() > 1.3 * RAIN[13].sum()  # the gauges caught double
    assert live.get("/health")["problems"] == []


def test_the_api_gives_the_totals_of_each_period(tmp_path):
    live = Live(tmp_path, model="persistence", totals="10min")
    live.put(0, even(15))
    live.settle()
    point = live.get("/api/point", **at_pixel(5, 5))
    assert point["totals"]["ends"] == ["2024-06-01T12:10:00Z", "2024-06-01T12:20:00Z"]
    assert point["totals"]["expected"] == [2.5, 2.5]
    assert live.state.latest.is_in_memory()
    assert point["present"] == {"value": 15, "basis": "observed"}
    drawn = live.client.get("/api/map.png", params={"layer": "total", "time": "2024-06-01T12:15"})
    classes = np.array(Image.open(io.BytesIO(drawn.content)))
    assert np.median(classes) == 2 + TOTAL_SCALE.levels.index(2)


def test_breeze_is_served_with_days_of_readings_and_only_new_rows_are_parsed(tmp_path, monkeypatch):
    table = stations.readings(3 * 144, "2024-05-29T12:10").assign(direction=250)
    log = stations.save(table[:-5], tmp_path / "wind.csv")
    live = Live(tmp_path, inputs=[log], model=Breeze(), keep="1min")
    live.settle()
    parse, sizes = growing.text_table, []
    monkeypatch.setattr(
        growing, "text_table", lambda t, *a, **k: sizes.append(len(t)) or parse(t, *a, **k)
    )
    table[-5:].to_csv(log, mode="a", header=False, index=False)
    live.settle()
    assert 0 < sum(sizes) < 500
    expected = gustfront.forecast(gustfront.open(log), Breeze(), lead="20min")
    served = xr.load_dataset(live.out / "latest.nc")
    xr.testing.assert_allclose(served["station_value"], expected["station_value"])
    everyone = live.get("/api/stations")
    assert Stations.model_validate(everyone).model_dump(mode="json") == everyone
    (station,) = live.get("/api/stations", name="Cc")["stations"]
    live.restart()
    assert live.get("/api/stations") == everyone  # from the file, and no longer from memory
    own = expected.sel(station="Cc")
    assert station["values"] == pytest.approx(own["station_value"].values, abs=1e-3)
    assert station["direction"] == pytest.approx([250, 250], abs=5)
    assert station["quantiles"]["0.9"] == pytest.approx(
        own["station_quantile"].sel(quantile=0.9).values, abs=1e-3
    )
    assert station["probability"]["5.5"] == pytest.approx(
        own["station_probability"].sel(threshold=5.5).values, abs=1e-3
    )
    assert live.get("/api/point", lat=52.7, lon=5.45)["present"]["basis"] == "estimated"
