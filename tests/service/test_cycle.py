import errno
import gc
import os
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import gustfront
from gustfront import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.io import atomic
from gustfront.io.readers.netcdf_values import FileValues
from gustfront.models.baselines import Persistence
from gustfront.networks import StgafNet
from gustfront.service import cycle
from gustfront.service.clocks import Replay
from gustfront.service.config import load_config
from gustfront.service.inputs import frames, watcher
from gustfront.verification.metrics.contingency import count_events, mean_csi
from tests import dust_files, stations
from tests.dust_files import era5, write_fy4b, write_land_cover
from tests.service.live import RAIN, Live, at_pixel, even, site_file
from tests.weather import START, STEP, lonlat_dataset


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(watcher, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(cycle, "RETRY_SECONDS", 0)


def test_what_is_served_is_what_forecast_gives_and_each_frame_is_decoded_once(
    tmp_path, monkeypatch
):
    read, reads = FileValues.read, []
    monkeypatch.setattr(FileValues, "read", lambda f, *a: reads.append(f.path) or read(f, *a))
    live = Live(tmp_path)
    for index in range(6):
        live.feed(index)
    assert len(reads) == len(set(reads)) == 6
    expected = gustfront.forecast(gustfront.open(live.radar), "extrapolation", lead="20min")
    xr.testing.assert_equal(xr.load_dataset(live.out / "latest.nc"), expected)


def test_only_the_newest_frames_stay_decoded_when_memory_is_short(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "DECODED_BYTES", 2 * RAIN[0].nbytes)
    live = Live(tmp_path, keep="1min")
    live.feed(*range(5))
    kept = sorted(time for *_, time in live.cycle.inputs._decoded.values())
    assert kept == [START + 3 * STEP, START + 4 * STEP]
    expected = gustfront.forecast(gustfront.open(live.radar), "extrapolation", lead="20min")
    xr.testing.assert_equal(xr.load_dataset(live.out / "latest.nc"), expected)


def test_a_cycle_frees_the_last_ones_arrays_without_the_garbage_collector(tmp_path):
    sites = site_file(tmp_path, {"name": "A", "threshold": 1, **at_pixel(9, 9)})
    live = Live(tmp_path, sites=sites, model="persistence")
    gc.disable()
    try:
        live.feed(0)
        arrays = *live.cycle._sampled[1].reached.values(), *live.cycle.latest.arrays.values()
        arrays = [weakref.ref(array) for array in arrays]
        live.feed(1)
        assert {array() is None for array in arrays} == {True}
    finally:
        gc.enable()


def test_after_a_backlog_the_newest_comes_first_and_stays_the_latest(tmp_path):
    live = Live(tmp_path)
    for index in range(8):
        live.put(index)
    live.cycle.poll()
    live.cycle.step()
    assert live.kept() == [7]
    live.settle()
    assert live.kept() == live.kept("observed") == [3, 4, 5, 6, 7]
    assert live.get("/api/forecasts/latest")["id"] == "20240601T123500Z"
    assert (live.out / "latest.nc").samefile(live.out / "forecasts/20240601T123500Z.nc")


def test_bad_files_are_named_and_skipped(tmp_path):
    live = Live(tmp_path)
    live.feed(0, 1, 2)
    whole = live.put(3).read_bytes()
    (live.radar / "frame-3.nc").write_bytes(whole[: len(whole) // 2])
    (live.radar / "noise.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(200))
    (live.radar / "notes.md").write_text("hello")
    lonlat_dataset(RAIN[:1, :9, :9], START + 4 * STEP).to_netcdf(live.radar / "small.nc")
    lonlat_dataset(RAIN[:1], np.datetime64("2099-01-01")).to_netcdf(live.radar / "future.nc")
    live.settle()
    health = live.get("/health")
    assert health["reference_time"] == "2024-06-01T12:10:00Z"
    named = {problem.partition(":")[0] for problem in health["problems"]}
    assert named == {"frame-3.nc", "noise.h5", "small.nc", "future.nc"}
    assert str(tmp_path) not in str(health)
    (live.radar / "frame-3.nc").write_bytes(whole)
    live.settle()
    assert live.kept()[-1] == 3


def test_a_frame_that_opens_but_will_not_decode_is_left_out(tmp_path):
    live = Live(tmp_path)
    for index in range(4):
        live.put(index)
    live.cycle.poll()
    (live.radar / "frame-2.nc").unlink()
    live.cycle.step()
    live.cycle.step()
    expected = gustfront.forecast(gustfront.open(live.radar), "extrapolation", lead="20min")
    xr.testing.assert_equal(xr.load_dataset(live.out / "latest.nc"), expected)


def test_duplicates_change_nothing_corrections_do_and_late_frames_are_filled_in(tmp_path):
    live = Live(tmp_path)
    live.feed(0, 1, 3)
    version = live.cycle.latest.version
    shutil.copy(live.radar / "frame-3.nc", live.radar / "again.nc")
    live.feed(2)
    assert (live.cycle.latest.version, live.kept()) == (version, [0, 1, 2, 3])
    live.put(3, even(7), "corrected.nc")
    live.settle()
    point = live.get("/api/point", **at_pixel(16, 20))
    assert point["values"][0] == point["observed"]["values"][-1] == 7


class Fragile(Persistence):
    name, broken = "fragile", True

    def predict(self, window, request):
        yield Lead(window.frames[-1])
        if self.broken:
            raise RuntimeError("halfway")
        yield from (Lead(window.frames[-1]) for _ in request.leads[1:])


def test_a_simpler_model_stands_in_and_says_why(tmp_path):
    live = Live(tmp_path, model=(model := Fragile()))
    live.feed(0)
    latest = live.get("/api/forecasts/latest")
    assert latest["model"] == "persistence"
    assert "fragile failed with RuntimeError; too little history" in latest["fallback"]
    live.feed(1)
    assert xr.load_dataset(live.out / "latest.nc").attrs["model"] == "drift"
    model.broken = False
    live.feed(2)
    latest = live.get("/api/forecasts/latest")
    assert (latest["model"], latest["fallback"]) == ("fragile", None)


class NeedsRadar(Persistence):
    name = "needs-radar"
    needs = replace(Persistence.needs, quantity="wind_speed", inputs=("rain_rate",))

    def predict(self, window, request):
        return (Lead(window.others["rain_rate"][-1]) for _ in request.leads)


def test_a_second_source_is_awaited_but_no_longer_than_its_wait(tmp_path, monkeypatch):
    (tmp_path / "wind").mkdir()
    config = tmp_path / "service.toml"
    config.write_text(
        '[[sources]]\npath = "wind"\nunit = "km/h"\n[[sources]]\npath = "radar"\nwait = "2min"'
    )
    live = Live(tmp_path, inputs=[], config=config, model=NeedsRadar())

    def wind(index):
        data = lonlat_dataset(even(36)[None], START + index * STEP, "wind_speed", note="no unit")
        data.to_netcdf(tmp_path / "wind" / f"{index}.nc")
        live.clock.time = START + index * STEP
        live.settle()

    live.feed(0, 1)
    wind(1)
    wind(2)
    assert live.kept() == [1]
    live.put(2, even(3))
    live.settle()
    assert live.get("/api/point", **at_pixel(3, 3))["values"][0] == 3
    wind(15)
    assert live.kept()[-1] == 2
    now = cycle.time.monotonic()
    monkeypatch.setattr(cycle.time, "monotonic", lambda: now + 121)
    live.settle()
    point = live.get("/api/point", **at_pixel(3, 3))
    assert (point["model"], point["values"][0]) == ("breeze", pytest.approx(10, abs=0.2))
    assert "rain_rate" in point["fallback"]
    live.put(15, even(5))
    live.settle()
    assert live.get("/api/point", **at_pixel(3, 3))["model"] == "needs-radar"


@pytest.mark.parametrize("with_radar", [False, True])
def test_a_station_table_is_followed_as_it_grows(tmp_path, with_radar):
    table = stations.readings(5, "2024-06-01T12:00", "5min").drop(columns=["lat", "lon"])
    text = table.to_csv(index=False).replace("speed", "wind speed").splitlines(keepends=True)
    (log := tmp_path / "wind.csv").write_text("".join(text[:16]))
    stations.PLACES.to_csv(tmp_path / "places.csv", index=False)
    inputs = [log, tmp_path / "places.csv", *[tmp_path / "radar"] * with_radar]
    reading = {"unit": "km/h", "timezone": "UTC"}
    live = Live(tmp_path, inputs=inputs, model=None, **reading)
    live.feed(*range(5))
    assert live.kept()[-1] == 2
    for more, last in ((text[16] + text[17][:12], 3), (text[17][12:] + "".join(text[18:]), 4)):
        with log.open("a") as file:
            file.write(more)
        live.settle()
        assert live.kept()[-1] == last
        expected = gustfront.forecast(gustfront.open(inputs, **reading), lead="20min")
        xr.testing.assert_equal(xr.load_dataset(live.out / "latest.nc"), expected)
    assert live.get("/health")["problems"] == []
    observed = live.get("/api/point", lat=52.7, lon=5.4)["observed"]["values"]
    assert observed == pytest.approx(table["speed"][::5].values / 3.6, abs=0.02)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"2024-06-01 12:10:00,Aa,52.7,5.4,#ERR", "'#ERR' under"),
        (
            b"2024-06-01 12:10:00,Aa,52024-06-01 12:10:00,Bb,52.75,5.5,3",
            "more fields than the header",
        ),
        (b"2024-06-01 12:10:00,Aa,52.7,5.4,3,3", "more fields than the header"),
        (b'2024-06-01 12:10:00,"Aa', "EOF inside string"),
        (b"\xff\xfe12:1,Aa,52.7,5.4,3", "is not a date and time"),
        (b"2024-06-01 12:10:00,,52.7,5.4,3", "names no station"),
        (b"2024-06-01 12:10:00,Aa,52.7,5.4,1.5", "conflicting duplicates"),
        (b"2024-06-01 12:10:00,Zz,,,3", "no position for station Zz"),
    ],
)
def test_a_bad_row_is_named_and_costs_no_other(tmp_path, row, cause):
    clean = stations.save(stations.readings(4, "2024-06-01T12:00", "5min"), tmp_path / "clean.csv")
    lines = clean.read_bytes().splitlines(keepends=True)
    (log := tmp_path / "wind.csv").write_bytes(b"".join([*lines[:11], row + b"\n", *lines[11:]]))
    with pytest.raises(GustfrontError, match=cause):
        gustfront.open(log)
    live = Live(tmp_path, inputs=[log], model=None, lead="5min", keep="1min")
    live.clock.time += 3 * STEP
    live.settle()
    expected = gustfront.forecast(gustfront.open(clean), lead="5min")
    xr.testing.assert_equal(xr.load_dataset(live.out / "latest.nc"), expected)
    assert cause in live.get("/health")["problems"][0]


def test_a_large_folder_loses_no_station_and_no_lone_file(tmp_path, monkeypatch):
    monkeypatch.setattr(cycle, "_RECENT_FILES", 2)
    live = Live(tmp_path, model="persistence", lead="5min")
    live.put(0, name="a-lone-map.nc")
    live.feed(*range(1, 6))
    names = sorted(path.name for path in live.cycle.inputs.watchers[0].files)
    assert names == ["a-lone-map.nc", "frame-4.nc", "frame-5.nc"]

    (wind := tmp_path / "wind" / "radar").mkdir(parents=True)
    for number, (_, rows) in enumerate(stations.readings(3, START, "5min").groupby("station")):
        stations.save(rows, wind / f"{number}.csv")
    old = stations.save(stations.readings(3, "2024-05-01"), wind / "may.csv")
    os.utime(old, (0, old.stat().st_mtime - 8 * 86_400))
    live = Live(wind.parent, model=None, lead="5min")
    assert list(live.cycle.inputs.times) == [START + STEP, START + 2 * STEP]
    assert live.cycle.inputs.observations(START + STEP).sizes["station"] == 5


def test_a_wind_network_encodes_each_frame_once(tmp_path, monkeypatch):
    table = stations.readings(30, "2024-06-01T12:00", "5min")
    brief = {"history": 3, "leads": 2, "epochs": 1, "steps_per_epoch": 1, "network.width": 4}
    everything = gustfront.open(stations.save(table, tmp_path / "all.csv"))
    run = gustfront.train("stgaf", everything, out=tmp_path / "run", overrides=brief)
    encode, encoded = StgafNet.encode, []
    monkeypatch.setattr(StgafNet, "encode", lambda net, x: encoded.append(len(x)) or encode(net, x))
    log = stations.save(table[:25], tmp_path / "wind.csv")
    live = Live(tmp_path, inputs=[log], model=str(run.path), keep="1min")
    for count in (5, 6, 7):
        stations.save(table[: 5 * count], log)
        live.clock.time = START + count * STEP
        live.settle()
    assert sum(encoded) == 3 + 1 + 1
    expected = gustfront.forecast(gustfront.open(log), run)
    xr.testing.assert_equal(xr.load_dataset(live.out / "latest.nc"), expected)


def test_dust_is_served_with_its_weather_and_falls_back_without(tmp_path):
    for name in ("aod", "weather"):
        (tmp_path / name).mkdir()
    write_land_cover(tmp_path / "weather/cover.tif", np.full((11, 19), 16, np.uint8))
    for index in range(3):
        time = dust_files.START + index * 3 * STEP  # the plume moves, or the feed would be frozen
        write_fy4b(
            tmp_path / "aod", time, aod=lambda x, y, i=index: dust_files.plume(x - i / 20, y)
        )
    sources = "".join(f'[[sources]]\npath = "{name}"\nwait = 0\n' for name in ("aod", "weather"))
    (tmp_path / "a.toml").write_text(sources)
    sites = site_file(tmp_path, {"name": "A", "threshold": 1.5, "lat": 39, "lon": 83})
    options = {"model": "wind-advection", "lead": "30min"}
    live = Live(tmp_path, inputs=[], config=tmp_path / "a.toml", sites=sites, **options)
    live.clock.time = dust_files.START + 6 * STEP
    live.settle()
    latest = live.get("/api/forecasts/latest")
    assert (latest["quantity"], latest["model"]) == ("aod", "haze")
    assert "needs u100 and v100" in latest["fallback"]
    era5().to_netcdf(tmp_path / "weather/era5.nc")
    live.settle()
    observations = gustfront.open([tmp_path / "aod", tmp_path / "weather"])
    expected = gustfront.forecast(observations, **options)
    xr.testing.assert_equal(xr.load_dataset(live.out / "latest.nc"), expected)
    assert live.get("/api/warnings")["sites"][0]["status"] == "warning"
    assert live.get("/health")["problems"] == []


def test_under_clouds_the_baseline_is_the_model_persistence(tmp_path):
    rng = np.random.default_rng(0)
    aod = np.where(rng.random((8, 8, 8)) < 0.4, np.nan, rng.uniform(0, 3, (8, 8, 8)))
    live = Live(tmp_path, model="persistence", lead="10min")
    lonlat_dataset(np.float32(aod), name="aod", units="1").to_netcdf(live.radar / "aod.nc")
    live.clock.time += 7 * STEP
    live.settle()
    rows = live.get("/api/skill")
    assert len(rows) == 2
    assert all(row["csi"] == row["persistence_csi"] > 0 for row in rows)


def test_the_default_for_rain_gives_each_rule_its_probability(tmp_path):
    site = {"name": "A", "threshold": 0.7, "probability": 0.01, **at_pixel(16, 20)}
    live = Live(tmp_path, model=None, lead="10min", keep="1min", sites=site_file(tmp_path, site))
    live.feed(0, 1, 2, 3)
    served = xr.load_dataset(live.out / "latest.nc")
    levels = (0.5, 0.7, 1, 2, 4, 8, 16, 32)
    expected = gustfront.forecast(gustfront.open(live.radar), lead="10min", thresholds=levels)
    xr.testing.assert_equal(served, expected)
    chance = served["probability"].sel(threshold=0.7).values[:, 16, 20].max()
    assert live.get("/api/warnings")["sites"][0]["probability"] >= chance - 1e-3


def test_a_stale_forecast_is_never_current_and_its_warnings_are_unknown(tmp_path):
    sites = site_file(tmp_path, {"name": "A", "threshold": 1, **at_pixel(9, 9)})
    live = Live(tmp_path, sites=sites, model="persistence")
    assert live.client.get("/health").status_code == 503
    assert live.get("/api/warnings")["sites"][0]["status"] == "unknown"
    live.put(0, even(2))
    live.settle()
    assert live.get("/api/warnings")["sites"][0]["status"] == "warning"
    live.clock.time += np.timedelta64(21, "m")
    # At once, whether or not the cycle gets to run.
    assert live.client.get("/health").status_code == 503
    assert live.client.get("/api/map.png").status_code == 503
    assert live.get("/api/point", **at_pixel(9, 9))["stale"]
    (feature,) = live.get("/api/warnings.geojson")["features"]
    assert (feature["properties"]["status"], feature["properties"]["peak"]) == ("unknown", None)
    live.settle()
    told = [(event["event"], event["status"]) for event in live.events()]
    assert told == [("issued", "warning"), ("updated", "unknown")]
    assert '"stale":true' in (live.out / "warnings.geojson").read_text()


def test_an_old_archive_issues_no_warnings(tmp_path):
    live = Live(
        tmp_path, sites=site_file(tmp_path, {"name": "A", "threshold": 1, **at_pixel(9, 9)})
    )
    live.put(0, even(2))
    live.clock.time += np.timedelta64(3, "D")
    live.settle()
    assert (live.kept(), live.events()) == ([0], [])


def test_running_skill_is_that_of_the_published_forecasts(tmp_path):
    live = Live(tmp_path, lead="10min")
    for index in range(6):
        live.feed(index)
    live.restart()
    live.settle()
    rows = {(row["model"], row["lead_minutes"]): row for row in live.get("/api/skill")}
    observations, counts = gustfront.open(live.radar), 0
    for start in (1, 2, 3):
        at = START + start * STEP
        said = gustfront.forecast(observations, "extrapolation", at=at)["rain_rate"].values[1]
        pair = (count_events(f, RAIN[start + 2], (0.5, 1, 2, 4, 8)) for f in (said, RAIN[start]))
        counts = counts + np.array(list(pair))
    row = rows["extrapolation", 10]
    assert row["cases"] == 3
    assert [row["csi"], row["persistence_csi"]] == pytest.approx(mean_csi(counts), abs=1e-4)
    assert row["mae"] < row["persistence_mae"]
    assert rows["persistence", 10]["csi"] == rows["persistence", 10]["persistence_csi"]


def test_retention_deletes_only_the_services_own_files(tmp_path):
    live = Live(tmp_path, keep="10min")
    live.feed(0)
    theirs = [live.out / "forecasts" / name for name in ("20200101T000000Z.nc", "mine.nc")]
    gustfront.forecast(gustfront.open(live.radar), "persistence", step="5min", out=theirs[0])
    shutil.copy(live.out / "latest.nc", theirs[1])
    live.restart()
    for index in range(1, 6):
        live.feed(index)
    assert live.kept() == live.kept("observed") == [3, 4, 5]
    assert len(list((live.out / "forecasts").iterdir())) == 5
    assert all(path.exists() for path in theirs)
    assert len(list(live.radar.iterdir())) == 6
    live.restart(max_size="0.001MB")
    live.feed(6)
    assert live.kept() == [6]


def test_a_restart_takes_up_where_it_was(tmp_path):
    sites = site_file(tmp_path, {"name": "A", "total": 5, "period": "30min", **at_pixel(9, 9)})
    live = Live(tmp_path, sites=sites, model="persistence")
    for index in range(6):
        live.put(index, even(12))
    live.settle()
    paths = "/api/warnings", "/api/warnings.geojson", "/api/forecasts", "/api/skill"
    before = [live.get(path) for path in paths], live.get("/api/point", **at_pixel(1, 2))
    assert before[0][0]["sites"][0]["peak"] == 6
    left = live.out / "forecasts" / ".gustfront-killed"
    left.mkdir()
    (left / "20240601T123000Z.nc").write_bytes(b"half")
    live.restart()
    live.settle()
    assert ([live.get(path) for path in paths], live.get("/api/point", **at_pixel(1, 2))) == before
    assert not left.exists()
    assert len(live.events()) == 1


def test_the_newest_forecast_stays_in_memory_when_the_cycle_is_replaced(tmp_path):
    live = Live(tmp_path)
    live.feed(0, 1)
    live.state.interrupted = "it was killed"
    cycle.Cycle(
        live.cycle.config, live.out, live.clock, cycle.Supervision(live.state.update)
    ).step()
    assert (live.state.interrupted, live.state.latest.is_in_memory()) == (None, True)
    assert live.state.latest is not live.cycle.latest


def test_a_full_disk_fails_health_and_the_cycle_resumes(tmp_path, monkeypatch):
    def full(path):
        raise OSError(errno.ENOSPC, "")

    live = Live(tmp_path)
    live.feed(0, 1)
    with monkeypatch.context() as patch:
        patch.setattr(atomic, "_flush", full)
        live.feed(2)
        assert "No space left" in live.client.get("/health").json()["reason"]
        assert len(list((live.out / "forecasts").iterdir())) == 2
    live.settle()
    assert live.get("/health")["reference_time"] == "2024-06-01T12:10:00Z"


@pytest.mark.parametrize("room", [0, 4096, 30_000])
def test_a_write_that_fails_partway_names_its_true_cause(tmp_path, room):
    resource = pytest.importorskip("resource")
    noise = gustfront.as_observations(lonlat_dataset(np.random.default_rng(0).random((2, 64, 64))))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        with pytest.raises(GustfrontError, match=r"cannot write .*a.nc: File too large"):
            gustfront.forecast(noise, "persistence", out=tmp_path / "a.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not list(tmp_path.iterdir())


def test_the_output_may_lie_inside_the_input(tmp_path):
    live = Live(tmp_path, inputs=[tmp_path])
    live.feed(0, 1)
    live.settle()
    assert {path.parent for path in live.cycle.inputs.watchers[0].files} == {live.radar}


def test_folders_that_are_not_its_own_are_refused(tmp_path):
    live = Live(tmp_path)
    live.feed(0)
    with pytest.raises(GustfrontError, match="holds forecasts of rain_rate"):
        live.restart(quantity="reflectivity")
    config = load_config(None, live.radar, model="persistence")
    with pytest.raises(GustfrontError, match="holds live forecasts"):
        cycle.Cycle(config, live.out, Replay(60))
    with pytest.raises(GustfrontError, match="is also an input"):
        cycle.Cycle(config, live.radar, live.clock)
    (tmp_path / "latest.nc").write_text("precious")
    with pytest.raises(GustfrontError, match="not made by the service"):
        cycle.Cycle(config, tmp_path, live.clock)
    with pytest.raises(GustfrontError, match="no such file or folder"):
        cycle.Cycle(load_config(None, tmp_path / "rdar"), tmp_path / "new", live.clock)
    state = live.out / "state" / "service.json"
    state.write_text('{"gustfront_service": 2}')
    with pytest.raises(GustfrontError, match="newer gustfront"):
        live.restart(quantity=None)


def test_a_replay_plays_every_frame_and_sees_no_later_one(tmp_path):
    lonlat_dataset(RAIN[:6]).to_netcdf(tmp_path / "day.nc")
    config = load_config(None, tmp_path / "day.nc", model="extrapolation", lead="10min")
    replay, seen = cycle.Cycle(config, tmp_path / "out", Replay(1e9, START + 2 * STEP)), []
    while not replay.clock.ended:
        while replay.step():
            assert replay.not_current() is None
        seen.append(replay.latest and int((replay.latest.time - START) / STEP))
        replay.clock.tick(replay.inputs.times)
    assert seen == [None, 2, 3, 4, 5]
