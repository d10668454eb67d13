import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gustfront
from gustfront import GustfrontError
from gustfront.io import tables
from gustfront.io.stations.clock import to_utc
from tests.stations import PLACES, readings, save, wide

TABLE = readings()


def assert_clean(stations, table=TABLE):
    expected = wide(table)
    np.testing.assert_equal(stations["time"].values, expected.index.to_numpy("M8[ns]"))
    np.testing.assert_allclose(stations["wind_speed"], expected, atol=1e-3)
    np.testing.assert_allclose(stations["lat"], PLACES["lat"])
    np.testing.assert_allclose(stations["lon"], PLACES["lon"])


@pytest.mark.parametrize(
    ("header", "factor", "options"),
    [
        ("Wind km/h", 3.6, {}),
        ("WIND_SPEED_KT", 3600 / 1852, {}),
        ("sknt", 3600 / 1852, {}),
        ("Wind Speed [mph]", 1 / 0.44704, {}),
        ("FF (0.1 m/s)", 10, {}),
        ("wspd", 3.6, {"unit": "kmh"}),
        ("anemo", 3600 / 1852, {"unit": "knots", "columns": "speed=Anemo"}),
    ],
)
def test_units(tmp_path, header, factor, options):
    table = TABLE.assign(speed=TABLE["speed"] * factor).rename(columns={"speed": header})
    assert_clean(gustfront.open_stations(save(table, tmp_path / "a.csv"), **options))


def test_components_gusts_and_positions_in_a_second_file(tmp_path):
    table = TABLE.drop(columns=["lat", "lon", "speed"]).rename(columns={"station": "Mast"})
    table = table.assign(u=-0.6 * TABLE["speed"], v=0.8 * TABLE["speed"], gust=2 * TABLE["speed"])
    save(table, tmp_path / "a.csv.gz")
    PLACES[::-1].rename(columns={"station": "mast"}).to_csv(tmp_path / "masts.csv", sep=";")
    assert_clean(gustfront.open_stations(tmp_path, unit="m/s"))
    gusts = gustfront.open_stations(tmp_path, quantity="gust")
    np.testing.assert_allclose(gusts["wind_gust"], 2 * wide(TABLE), atol=1e-3)


def test_a_file_for_each_station(tmp_path):
    for name, own in TABLE.groupby("station"):
        save(own[["time", "speed"]], tmp_path / f"{name}.csv")
    PLACES.to_csv(tmp_path / "list.csv", index=False)
    assert_clean(gustfront.open_stations(tmp_path))


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y %H:%M",
        "%d %b %Y %H:%M",
        "%Y%m%d%H%M",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT%H:%M:%SZ",
    ],
)
def test_as_a_spreadsheet_saves_it(tmp_path, spelling):
    path = save(TABLE, tmp_path / "a.CSV", sep=";", decimal=",", date_format=spelling)
    header, *rows = path.read_text().splitlines()
    lines = ["Wind, June;;;;", "", header.upper(), *rows[:7], ";;;;", "", header.upper(), *rows[5:]]
    path.write_bytes("\r\n".join([*lines, ""]).encode("utf-8-sig"))
    assert_clean(gustfront.open_stations(path))


@pytest.mark.parametrize("clock", ["%H:%M:%S", "%H%M"])
def test_date_and_time_in_two_columns(tmp_path, clock):
    local = TABLE["time"] + pd.Timedelta(hours=2)
    table = TABLE.drop(columns="time").assign(Date=local.dt.date, Time=local.dt.strftime(clock))
    assert_clean(gustfront.open_stations(save(table, tmp_path / "a.csv"), timezone="europe/zurich"))


@pytest.mark.parametrize("start", ["2024-10-26T23:00", "2024-03-30T23:00"])
@pytest.mark.parametrize("order", ["as made", "newest first", "by local time"])
def test_daylight_saving_changes(tmp_path, start, order):
    table = readings(24, start)
    local = table["time"].dt.tz_localize("UTC").dt.tz_convert("Europe/Zurich").dt.tz_localize(None)
    saved = table.drop(columns="time").assign(Timestamp=local)
    if order != "as made":
        saved = (
            saved[::-1]
            if order == "newest first"
            else saved.sort_values("Timestamp", kind="stable")
        )
    path = save(saved, tmp_path / "a.csv")
    assert_clean(gustfront.open_stations(path, timezone="Europe/Zurich"), table)


@given(
    st.lists(st.integers(10**9, 18 * 10**8), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%Y%m%dT%H%M%S", "%b %d, %Y %X"]),
    st.sampled_from([("", 3), ("+02:00", 2), (" UTC", 0), (" -0500", -5), (" UTC+1", 1)]),
)
def test_times_come_back(seconds, spelling, zone):
    times, (suffix, hours) = pd.to_datetime(seconds, unit="s"), zone
    texts = pd.Series((times + pd.Timedelta(hours=hours)).strftime(spelling) + suffix)
    read = to_utc(texts, np.zeros(len(texts), int), "UTC+3", "dmy")
    np.testing.assert_equal(read, times.to_numpy("M8[s]"))


def test_a_line_that_is_still_being_written_is_left_for_later(tmp_path):
    path = save(TABLE, tmp_path / "a.csv")
    path.write_text(path.read_text() + "2024-06-13 14:00:00,Aa,52.")
    assert_clean(gustfront.open_stations(path))


def changed(row, **values):
    table = TABLE.astype(dict.fromkeys(values, object))
    table.loc[row, list(values)] = list(values.values())
    return table


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.rename(columns={"speed": "wind"}), "'wind' states no unit; give unit="),
        (TABLE.rename(columns={"time": "valid"}), "states no time zone"),
        (changed(slice(None), time="01/06/2024 12:00"), "date_order="),
        (changed(3, time="12:00"), "line 5: '12:00' under 'time .UTC.' is not a date"),
        (changed(3, speed="gale"), "line 5: 'gale' .* is not a number"),
        (changed(3, station=""), "line 5: a reading names no station"),
        (changed(TABLE["station"] == "Cc", lat=None), "no position for station Cc"),
        (changed(TABLE["station"] == "Cc", lat=5.45, lon=52.62), "station Cc .* look swapped"),
        (changed(slice(None), lat=118.0, lon=32.0), "look swapped"),
        (changed(3, lat=50.0), "Dd is given two different positions"),
        (pd.concat([TABLE, changed(3, speed=1.0)]), "conflicting duplicates: station Dd"),
        (TABLE.assign(**{"wind speed (kt)": 1}), "could each be the speed"),
        (TABLE.rename(columns={"speed": "x"}), "no header with a time and a wind speed"),
        (TABLE[:0], "holds no readings"),
    ],
)
def test_what_the_file_does_not_settle_is_asked_for(tmp_path, table, cause):
    with pytest.raises(GustfrontError, match=cause):
        gustfront.open(save(table, tmp_path / "a.csv"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encodings_that_spreadsheets_use(tmp_path, encoding):
    table = TABLE.replace({"Ee": "Zürich\u2013Fluntern"})
    stations = gustfront.open_stations(save(table, tmp_path / "a.csv", encoding=encoding))
    assert stations["station"][-1] == "Zürich\u2013Fluntern"
    assert_clean(stations)


def test_huge_tables_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 2**18)
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b"time,speed\n" + b"\n" * 2**22))
    with pytest.raises(GustfrontError, match="past the limit"):
        gustfront.open_stations(tmp_path / "b.csv.gz")


def test_the_flanders_set(data):
    stations = gustfront.open_stations(data / "wind/flanders", unit="km/h")
    assert stations.sizes["station"] == 28
    assert stations["wind_speed"].sel(station="vlinder01")[0] == pytest.approx(5.6 / 3.6)
    frozen, stuck = (stations["fault"] == flag for flag in (2, 3))
    assert float(frozen.mean()) == pytest.approx(0.14, abs=0.005)
    assert stuck.any("time").values.tolist() == (stations["station"] == "vlinder05").values.tolist()


def test_the_swiss_set(data):
    stations = gustfront.open_stations(data / "wind/swiss", timezone="Europe/Zurich")
    assert stations.sizes["station"] == 155
    first = stations.sel(station="Adelboden", time="2022-09-01T18:40")
    assert (first["wind_speed"], first["lat"]) == pytest.approx((1.4 / 3.6, 46.492197))
    assert int(stations["wind_speed"].count()) > 0.995 * 134_224


def test_one_name_in_two_spellings_is_one_station(tmp_path):
    table = readings().replace({"Aa": "Z\u00fcrich"})
    table.loc[5, "station"], table.loc[10, "station"] = "Zu\u0308rich", "Z\u00dcRICH"
    opened = gustfront.open_stations(save(table, tmp_path / "a.csv"))
    assert opened.sizes["station"] == 5
    assert opened["wind_speed"].sel(station="Z\u00fcrich").notnull().all()


def one_station(folder, header, *rows, **options):
    lines = [header, *rows]
    if "lat" not in header.lower():
        lines = [f"{header};lat;lon", *(f"{row};52;5" for row in rows)]
    (folder / "A.csv").write_text(
        "\n".join(f"{'A' if i else 'station'};{line}" for i, line in enumerate(lines)) + "\n",
        encoding="utf-8",
    )
    return gustfront.open_stations(folder / "A.csv", **options).isel(time=0, station=0)


@pytest.mark.parametrize(
    ("header", "cells", "name", "value"),
    [
        ("speed (tenths of m/s)", "55", "wind_speed", 5.5),
        ("Windgeschwindigkeit in km/h", "36", "wind_speed", 10),
        ("wind", "36 km/h", "wind_speed", 10),
        ("wind (km/h)", "36 km/h", "wind_speed", 10),
        ("wind Bft;wind km/h", "5;36", "wind_speed", 10),
        ("speed (m/s);direction (rad)", "5;3.1416", "wind_from_direction", 180),
        ("speed (m/s);lat (S);lon (W)", "5;33.4;70.6", "lon", -70.6),
        ("speed (m/s);Latitude South;Longitude West", "5;33.4;70.6", "lat", -33.4),
        ("speed (m/s);lat;lon", "5;52°18'36\"N;W 4°45'", "lon", -4.75),
        ("speed (m/s);lat;lon", "5;52,3;\u22124,5", "lon", -4.5),
        ("rain (mm in 24 h)", "48", "rain_rate", 2),
        ("rain (l/m² per 10 min)", "1", "rain_rate", 6),
    ],
)
def test_what_a_header_or_a_cell_states_is_used(tmp_path, header, cells, name, value):
    reading = one_station(tmp_path, f"time (UTC);{header}", f"2024-06-13 12:30;{cells}")
    assert float(reading[name]) == pytest.approx(value)


@pytest.mark.parametrize("header", ["speed (m/s x 10)", "speed (m/s*10)", "wind (Bft)"])
def test_a_unit_that_is_not_understood_is_not_guessed(tmp_path, header):
    with pytest.raises(GustfrontError, match="unknown unit"):
        one_station(tmp_path, f"time (UTC);{header}", "2024-06-13 12:30;55")


def test_gusts_in_another_unit_do_not_take_that_of_the_mean(tmp_path):
    reading = one_station(tmp_path, "time (UTC);speed (m/s);gust (Bft)", "2024-06-13 12:30;5;8")
    assert "wind_gust" not in reading


@pytest.mark.parametrize(
    ("header", "first", "later"),
    [
        ("time (UTC)", "Sat 01/06/2024 12:30", "Thu 13/06/2024 12:30"),
        ("time (UTC)", "24-06-01 12:30", "24-06-02 12:30"),
        ("time (UTC)", "1.6.2024 12.30", "13.6.2024 9.05"),
        ("time (UTC\u22125)", "2024-06-01 07:30", "2024-06-01 08:30"),
    ],
)
def test_times_that_a_lenient_parser_would_misread(tmp_path, header, first, later):
    reading = one_station(tmp_path, f"{header};speed (m/s)", f"{first};5", f"{later};6")
    assert reading["time"] == np.datetime64("2024-06-01T12:30")


@given(st.text(st.characters(categories=["L", "S", "P", "N"]), max_size=20))
def test_utf_8_is_read_as_utf_8(name):
    text = f"station,lat,lon\nMühle,52,\u22125\n{name},51,4\n"
    assert tables.decode(text.encode()) == text
