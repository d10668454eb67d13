import csv
import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Outline

import gustfront
from gustfront import GustfrontError
from gustfront.alerts.assessment import Assessment
from gustfront.alerts.chances.totals import fallen, future_hours
from gustfront.alerts.lifecycle import WarningLog
from gustfront.alerts.records import to_datetime
from gustfront.alerts.webhook import Webhook
from tests.service.live import at_pixel, site_file
from tests.weather import START, STEP, lonlat_dataset

HOLD = 3 * STEP


def observations(values, start=START):
    return gustfront.as_observations(lonlat_dataset(np.float32(values), start))


def nowcast(at=START, chances=False):
    """A cell of 3 x 3 pixels and 10 mm/h goes east along row 10, two columns a lead."""
    values = np.zeros((6, 20, 30), np.float32)
    for lead in range(6):
        values[lead, 9:12, 2 * lead + 4 : 2 * lead + 7] = 10 + lead
    values[3:, :, :2] = np.nan
    odds = {"probability": values[None] / 20, "thresholds": [20.0]} if chances else {}
    return gustfront.as_forecast(values, at=at, like=observations(values), **odds)


def square(top, left, bottom, right):
    corners = [(top, left), (top, right), (bottom, right), (bottom, left), (top, left)]
    return {"type": "Polygon", "coordinates": [[[5 + 0.02 * c, 53 - 0.02 * r] for r, c in corners]]}


def minutes(time):
    return None if pd.isna(time) else (time - to_datetime(START)).total_seconds() / 60


def test_start_peak_and_status_of_points_and_areas(tmp_path):
    for name, shape in {"in": square(4.5, 11.5, 9.5, 20.5), "half": square(15, 20, 18, 40)}.items():
        (tmp_path / f"{name}.geojson").write_text(json.dumps(shape))
    places = {
        "hit": at_pixel(10, 10),
        "soon only": at_pixel(10, 10) | {"within": "10min"},
        "dry": at_pixel(13, 10),
        "near": at_pixel(13, 10) | {"radius": "5km"},
        "upwind": at_pixel(3, 0),
        "abroad": {"lat": 40, "lon": -100},
        "area": {"area": "in.geojson"},
        "half off the grid": {"area": "half.geojson"},
    }
    sites = site_file(tmp_path, *({"name": n, "threshold": 8} | p for n, p in places.items()))
    table = gustfront.warn(nowcast(), sites).set_index("site")
    found = {n: (row.status, minutes(row.start), minutes(row.end)) for n, row in table.iterrows()}
    assert found == {
        "hit": ("warning", 15, 20),
        "soon only": ("clear", None, None),
        "dry": ("clear", None, None),
        "near": ("warning", 15, 20),
        "upwind": ("unknown", None, None),
        "abroad": ("unknown", None, None),
        "area": ("warning", 20, 30),
        "half off the grid": ("unknown", None, None),
    }
    assert (table.peak["hit"], minutes(table.peak_time["hit"]), table.peak["area"]) == (13, 20, 15)


def test_a_probability_decides_where_there_is_one_and_the_field_where_not(tmp_path):
    site = {"threshold": 20, **at_pixel(10, 10)}
    odds = {"name": "A", "probability": "62%"}, {"name": "B", "probability": 0.95}
    sites = site_file(tmp_path, *(site | each for each in odds))
    table = gustfront.warn(nowcast(chances=True), sites)
    assert list(table.status) == ["warning", "clear"]
    assert minutes(table.start[0]) == 15
    assert 0.65 <= table.probability[0] < 0.95  # the likelier of two leads has 0.65
    table = gustfront.warn(nowcast(), sites)
    assert list(table.status) == ["clear", "clear"]
    assert "its best estimate is used" in table.note[0]
    sites = site_file(tmp_path, site | odds[0] | {"threshold": 15})
    with pytest.raises(GustfrontError, match="forecast again with thresholds=15,20"):
        gustfront.warn(nowcast(chances=True), sites)


def test_a_total_adds_what_fell_to_what_will(tmp_path):
    site = {"name": "A", "period": "30min", **at_pixel(10, 10)}
    sites = site_file(tmp_path, site | {"total": [2.5, "0.5 cm"]})
    past = observations(np.full((6, 20, 30), 6), START - 5 * STEP)
    table = gustfront.warn(nowcast(), sites, observed=past)
    # At +20 min: two observed steps of 6 mm/h, then 0, 0, 12 and 13 mm/h.
    assert table.peak[0] == pytest.approx((6 + 6 + 12 + 13) / 12, abs=1e-4)
    assert (list(table.status), minutes(table.start[0])) == (["warning", "clear"], 0)
    assert list(gustfront.warn(nowcast(), sites).status) == ["unknown", "unknown"]


def test_members_give_a_totals_probability(tmp_path):
    members = np.arange(4, dtype=np.float32).reshape(4, 1, 1, 1) * np.full((6, 20, 30), 6)
    forecast = gustfront.as_forecast(members, at=START, like=observations(members[0]))
    sites = site_file(tmp_path, {"name": "A", "total": 5, "period": "30min", **at_pixel(3, 3)})
    assert gustfront.warn(forecast, sites).probability[0] == 0.5


def rain_totals(observed, start, times, rates, period):
    times = np.insert(times, 0, start)
    before, whole = fallen(observed, times, period, 1)
    return (before + future_hours(times, period) @ rates)[1:], whole[1:]


@given(st.lists(st.floats(0, 50, width=32), min_size=18, max_size=18), st.integers(1, 12))
def test_totals_are_rolling_sums(rates, steps):
    rates, times = np.float32(rates)[:, None], START + STEP * np.arange(18)
    observed = dict(zip(times[:12], rates, strict=False))
    amounts, whole = rain_totals(observed, times[11], times[12:], rates[12:], steps * STEP)
    expected = pd.Series(rates[:, 0]).rolling(steps).sum()[12:] / 12
    assert whole.all()
    assert amounts[:, 0] == pytest.approx(expected.values, abs=1e-3)


def test_a_short_gap_is_bridged_and_a_long_one_leaves_the_total_unknown():
    times, rate = START + STEP * np.arange(14), np.float32([12])
    for absent, expected in (([5], (12, True)), ([4, 5, 6, 7], (8, False))):
        observed = dict.fromkeys(np.delete(times[:13], absent), rate)
        amounts, whole = rain_totals(observed, times[12], times[13:], rate[None], 12 * STEP)
        assert (amounts.item(), whole.item()) == pytest.approx(expected)


def assessment(index, peak):
    """Of a threshold of 10, whose weather is always one lead away."""
    blank = Assessment(site="A", rule="r", status="unknown")
    if peak is None:
        return blank
    met = {"status": "warning", "start": to_datetime(START + (index + 1) * STEP)}
    facts = {"status": "clear", "peak": peak, "near": peak >= 8} | (met if peak >= 10 else {})
    return blank.model_copy(update=facts)


def play(folder, peaks):
    events = []
    for index, peak in enumerate(peaks):
        warnings = WarningLog(folder, HOLD)  # as if it were killed after each forecast
        told = warnings.advance(START + index * STEP, "m", [assessment(index, peak)])
        events += [(index, event.event, event.status) for event in told]
    return events


@pytest.mark.parametrize(
    ("peaks", "expected"),
    [
        ([11, 9, 11, 9, 8, 9, 9, 11], [(0, "issued", "warning")]),
        ([11, 0, 0, 11, 0, 0, 0, 0], [(0, "issued", "warning"), (6, "cleared", "clear")]),
        ([9, 11, 12, 30, 31], [(1, "issued", "warning"), (3, "updated", "warning")]),
        ([11, 17, 17, 17], [(0, "issued", "warning"), (3, "updated", "warning")]),
        ([11, None, 11, None, 11], [(0, "issued", "warning")]),
        ([11, *[None] * 6, 0], [(0, "issued", "warning"), (3, "updated", "unknown")]),
    ],
)
def test_warnings_do_not_flap(tmp_path, peaks, expected):
    assert play(tmp_path, peaks) == expected


@settings(max_examples=15)
@given(st.lists(st.sampled_from([None, 0, 0, 0, 9, 11, 30]), min_size=1, max_size=14))
def test_the_log_add_events_each_warning_from_issue_to_clearing(tmp_path_factory, peaks):
    folder = tmp_path_factory.mktemp("log")
    for index, kind, _ in play(folder, peaks):
        assert kind != "cleared" or peaks[index - 2 : index + 1] == [0, 0, 0]
    events, current, ids = list(WarningLog(folder, HOLD).recent())[::-1], None, set()
    assert [event.sequence for event in events] == list(range(1, len(events) + 1))
    for event in events:
        assert (
            (event.id not in ids and not current)
            if event.event == "issued"
            else event.id == current
        )
        current = None if event.event == "cleared" else event.id
        ids.add(event.id)
    assert current or (peaks[-1] or 0) < 10


@pytest.mark.parametrize("lost", [1, 40, None])
def test_a_kill_between_the_state_and_the_log_loses_nothing(tmp_path, lost):
    play(tmp_path, [11, 30])
    whole = (log := tmp_path / "warnings.jsonl").read_bytes()
    log.write_bytes(whole[:-lost] if lost else whole[: whole.index(b"\n") + 1])
    WarningLog(tmp_path, HOLD).flush()
    assert log.read_bytes() == whole


def test_a_removed_site_is_withdrawn_and_not_cleared(tmp_path):
    play(tmp_path, [11])
    (event,) = WarningLog(tmp_path, HOLD).advance(START + STEP, "m", [])
    assert (event.event, event.status) == ("withdrawn", "unknown")


def test_the_webhook_gets_every_event_in_order_through_failures_and_restarts(tmp_path, receiver):
    log = tmp_path / "warnings.jsonl"
    hook = Webhook(receiver.url, log)
    play(tmp_path, [11, 30, 0, 0, 0])
    receiver.answers = [200, 503, 400]
    with pytest.raises(GustfrontError, match=r"^the webhook answered HTTP 503$"):
        hook.deliver()
    for _ in range(2):
        Webhook(receiver.url, log).deliver()
    assert [event["sequence"] for event in receiver.got] == [1, 2, 2, 3]
    assert receiver.got[-1] == json.loads(log.read_text().splitlines()[-1])


def test_warn_writes_series_fields_areas_and_a_log_that_goes_on(cli, tmp_path, receiver):
    name = '=HYPERLINK("x"),\n<b>'
    sites = site_file(tmp_path, {"name": name, "threshold": 8, **at_pixel(10, 10)})
    out, forecast = tmp_path / "out", nowcast(chances=True)
    forecast.to_netcdf(file := tmp_path / "a.nc")
    command = "warn", file, "--sites", sites, "-o", out, "--webhook", receiver.url
    status, printed, notices = cli(*command)
    assert (status, len(printed.splitlines())) == (0, 2)
    assert "warning (past)  2024-06-01 12:15  13 mm/h" in printed
    assert "not current" in notices

    with (out / "series.csv").open(newline="") as table:
        rows = list(csv.DictReader(table))
    assert {row["site"] for row in rows} == {f"'{name}"}
    assert [float(row["rain_rate"]) for row in rows] == [0, 0, 12, 13, 0, 0]
    assert (rows[3]["time"], rows[3]["probability_20"]) == ("2024-06-01T12:20:00Z", "0.65")
    with rasterio.open(out / "rain_rate.tif") as raster:
        np.testing.assert_array_equal(raster.read(), forecast["rain_rate"].values)
        assert (raster.index(5.2, 52.8), raster.crs.is_geographic) == ((10, 10), True)
        assert raster.descriptions[0] == "2024-06-01T12:05:00Z"
    with rasterio.open(out / "probability_20.tif") as raster:
        np.testing.assert_array_equal(raster.read(), forecast["probability"].values[0])

    area, site = json.loads((out / "warnings.geojson").read_text())["features"]
    ((ring,),) = area["geometry"]["coordinates"]
    lon, lat = np.meshgrid(forecast["x"], forecast["y"])
    inside = Outline(ring).contains_points(np.column_stack([lon.ravel(), lat.ravel()]))
    assert (inside.reshape(lon.shape) == (forecast["rain_rate"] >= 8).any("lead_time")).all()
    x, y = np.transpose(ring)
    assert x[:-1] @ y[1:] > x[1:] @ y[:-1]  # anticlockwise
    assert site["properties"]["site"] == name

    (nowcast(START + HOLD) * 0).assign_attrs(forecast.attrs).to_netcdf(file)
    assert cli(*command)[0] == 0
    assert [event["event"] for event in receiver.got] == ["issued", "cleared"]
    assert all(event["replay"] for event in receiver.got)
    assert "make one with `gustfront forecast`" in cli("warn", tmp_path, "--sites", sites)[2]
    assert {event["id"] for event in receiver.got} == {site["properties"]["id"]}
    forecast.to_netcdf(file)
    assert "a later forecast" in cli(*command)[2]


def test_warn_overwrites_nothing_of_the_users(tmp_path):
    sites = site_file(tmp_path, {"name": "A", "threshold": 8, **at_pixel(10, 10)})
    (tmp_path / "rain_rate.tif").write_text("mine")
    with pytest.raises(GustfrontError, match="did not write it"):
        gustfront.warn(nowcast(), sites, out=tmp_path)


def test_warn_reads_the_sites_of_a_services_config_and_names_a_mistyped_key(tmp_path):
    sites = site_file(tmp_path, {"name": "A", "threshold": 8, **at_pixel(10, 10)})
    listed = sites.read_text()
    sites.write_text(f'port = 1\nlead = "2h"\nsources = ["radar"]\n{listed}')
    assert list(gustfront.warn(nowcast(), sites).status) == ["warning"]
    for line, cause in ("clear_afer = 0", "'clear_after'"), ("probability = 0.3", "belongs under"):
        sites.write_text(f"{line}\n{listed}")
        with pytest.raises(GustfrontError, match=cause):
            gustfront.warn(nowcast(), sites)
