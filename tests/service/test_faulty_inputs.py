"""The service never says `clear` because its inputs have gone wrong."""

import os

import numpy as np
import pytest

import gustfront
from gustfront.models.feed import monitor
from gustfront.service.inputs.stations import silent_stations
from tests import stations
from tests.service.live import Live, at_pixel, even, site_file
from tests.weather import START, STEP, showers

STORM = showers((64, 96), range(8), (0.2, 0)) + showers((64, 96), range(8), (0.2, 0), seed=1)
WET = np.unravel_index(STORM.min(axis=0)[16:48, 56:80].argmax(), (32, 24)) + np.array([16, 56])


def status(live):
    return live.get("/api/warnings")["sites"][0]["status"]


@pytest.mark.parametrize(
    ("kind", "where"),
    [("zeroed", np.s_[:]), ("zeroed", np.s_[:, 40:]), ("frozen", np.s_[:]), ("no data", np.s_[:])],
)
def test_a_warning_stands_through_hours_of_a_faulty_feed_and_a_restart(
    tmp_path, monkeypatch, caplog, kind, where
):
    monkeypatch.setattr(monitor, "_PROBES", monitor._PROBES[:0])  # so that only its memory can help
    sites = site_file(tmp_path, {"name": "A", "threshold": 1, **at_pixel(*WET)})
    live = Live(tmp_path, sites=sites, model="persistence", lead="5min", keep="1min")

    def arrive(index):
        frame = STORM[min(index, 7)].copy()
        frame[where] = {"zeroed": 0, "frozen": STORM[1][where], "no data": np.nan}[kind]
        live.put(index, frame)

    live.feed()
    for index in (0, 1):
        live.put(index, STORM[index])
    live.settle()
    assert (status(live), live.get("/health")["problems"]) == ("warning", [])
    for batch in ((2,), (3,), (4, 5, 6, 7), (60, 61, 62, 63)):
        if batch[0] == 60:
            live.restart()
        for index in batch:
            arrive(index)
        live.settle()
        assert status(live) != "clear"
    health = live.client.get("/health")
    assert (health.status_code, kind in health.json()["reason"]) == (503, True)
    assert kind in caplog.text
    point = live.get("/api/point", **at_pixel(*WET))
    assert (point["values"], point["present"]["basis"]) == ([None], "unknown")
    assert point["observed"]["values"][-1] is None
    assert "cleared" not in [event["event"] for event in live.events()]

    live.put(64, STORM[5])
    live.settle()
    assert (live.get("/health")["status"], status(live)) == ("ok", "warning")


@pytest.mark.parametrize("stopped", [False, True])
def test_files_named_in_local_time_give_no_forecast_and_no_age(tmp_path, caplog, stopped):
    sites = site_file(tmp_path, {"name": "A", "threshold": 1, **at_pixel(9, 9)})
    live = Live(tmp_path, sites=sites, model="persistence")
    for index in range(13):  # an hour ahead of when each was written
        written = (START + (index - 12) * STEP).astype(int)
        os.utime(live.put(index, even(0)), (written, written))
    live.clock.time = START + 12 * STEP * stopped
    live.settle()
    health = live.client.get("/health").json()
    assert (health["age_seconds"], status(live), live.cycle.latest) == (None, "unknown", None)
    assert "not UTC" in health["reason"]
    assert "give timezone=" in caplog.text


def test_a_silent_station_is_named_and_its_old_reading_is_not_called_observed(tmp_path):
    table = stations.readings(10, "2024-06-01T12:00", "5min")
    table = table.drop(table.index[table["station"] == "Aa"][3:])
    live = Live(
        tmp_path, inputs=[stations.save(table, tmp_path / "wind.csv")], model=None, keep="1min"
    )
    live.clock.time += 9 * STEP
    live.settle()
    (problem,) = live.get("/health")["problems"]
    assert problem.startswith("station Aa has been silent since 2024-06-01T12:10")
    answer = {each["name"]: each["present"] for each in live.get("/api/stations")["stations"]}
    assert (answer["Aa"]["basis"], answer["Aa"]["age_minutes"]) == ("estimated", 35)
    assert answer["Bb"]["basis"] == "observed"
    assert answer["Bb"]["value"] == pytest.approx(
        table[table["station"] == "Bb"]["speed"].iloc[-1], abs=1e-3
    )
    assert len(live.get("/api/stations", name="bb")["stations"]) == 1
    assert live.client.get("/api/stations?name=Zz").status_code == 404


@pytest.mark.parametrize(("quiet_minutes", "silent"), [(55, 0), (185, 1)])
def test_a_burst_of_special_reports_does_not_shorten_the_wait(tmp_path, quiet_minutes, silent):
    last = 12 * 24
    table = stations.readings(last + 1 + quiet_minutes // 5, "2024-06-01T00:00", "5min")
    reports = [*range(0, last - 8, 12), *range(last - 8, last + 1)]
    own = table.index[table["station"] == "Aa"]
    table = table.drop(own.difference(own[reports]))
    readings = gustfront.open_stations(stations.save(table, tmp_path / "wind.csv"))
    assert len(silent_stations(readings)) == silent
