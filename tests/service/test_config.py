import csv
import json
from unicodedata import normalize

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gustfront import GustfrontError
from gustfront.alerts.sites.entries import Entry
from gustfront.core.quantities import QUANTITIES
from gustfront.service.config import Config, load_config

POINT = {"type": "Point", "coordinates": [4.76, 52.31]}
FEATURE = {"type": "Feature", "geometry": POINT, "properties": {"NAME": "Ée, 1", "Threshold": 4.5}}
SITE = '[[sites]]\nname = "A"\nlat = 52\nlon = 5\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", '[[Sites]]\nName = "Ée, 1"\nLatitude = 52.31\nlon = 4.76\nthreshold = "4.5"'),
        ("a.toml", '[warn]\nthreshold = 4.5\n[[sites]]\nname = "Ée, 1"\nlat = 52.31\nlon = 4.76'),
        ("a.csv", 'name,lat,lon,threshold,total\n"Ée, 1",52.31,4.76,4.5'),
        (
            "a.csv",
            "\ufeffSites\r\n\r\nSite;Owner;Lng;Latitude;Threshold\r\nÉe, 1;x;4,76;52,31;4,5\r\n",
        ),
        ("a.tsv", "name\tlat (°N)\tlon (°E)\tthreshold\nÉe, 1\t52.31°N\t4.76 E\t4.5\n\t\t\t\n"),
        (
            "a.csv",
            "Station;Name;lat_deg;Long;threshold;radius\n7;Ée, 1;52°18'36\u2033N;E4 45.6;4.5;n/a",
        ),
        ("a.csv", 'name,lat,lon,threshold\n"E\u0301e,\xa01",52.31,4.76,4.5'),
        ("a.geojson", json.dumps(FEATURE)),
        ("a.json", json.dumps({"type": "FeatureCollection", "features": [FEATURE]})),
    ],
)
def test_a_site_reads_the_same_however_it_is_saved(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    (site,) = load_config(None, sites=tmp_path / name).sites
    assert (site.name, site.geometry.wkt, [rule.level for rule in site.rules]) == (
        "Ée, 1",
        "POINT (4.76 52.31)",
        [4.5],
    )


def test_units_in_values_and_headings_are_converted(tmp_path):
    (tmp_path / "a.csv").write_text("name,lat,lon,threshold (km/h),probability [%]\nA,52,5,72,60\n")
    (site,) = load_config(None, sites=tmp_path / "a.csv").sites
    wind, rain = QUANTITIES["wind_gust"], QUANTITIES["rain_rate"]
    assert site.rules[0].describe(wind) == "wind_gust >= 20 m/s (72 km/h) with probability >= 0.6"
    with pytest.raises(GustfrontError, match="'km/h' is not a unit of rain_rate"):
        site.rules[0].describe(rain)


def test_paths_are_from_the_config_and_options_override_it(tmp_path):
    (tmp_path / "sites.csv").write_text("name,lat,lon\nA,52,5\n")
    (config := tmp_path / "a.toml").write_text(
        'Lead = "2h"\nport = 1\nmax-size = "1.5 GB"\nsites = "sites.csv"\n[warn]\ntotal = 20\n'
        '[[sources]]\npath = "radar/*.h5"\nwait = 0\nunit = "dBZ"'
    )
    read = load_config(config, port=2, lead=None)
    assert (read.lead, read.port, read.max_size) == (np.timedelta64(2, "h"), 2, 1_500_000_000)
    assert (read.host, read.sites[0].rules[0].level) == ("127.0.0.1", 20)
    (source,) = read.sources
    assert (source.path, source.reading) == (str(tmp_path / "radar/*.h5"), {"unit": "dBZ"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("leed = '1h'", "did you mean 'lead'"),
        ("lead = 60", "lead = 60: it is not a duration"),
        ("lead = 2h", 'text goes in "quotes"'),
        ("lead = \u201c2h\u201d", "use straight quotes"),
        ('sites = "C:\\data\\sites.csv"', "put a Windows path in 'single quotes'"),
        ('sources = ["C:\\radar\\new"]', "put a Windows path in 'single quotes'"),
        ("[[sources]]\npath = 'a'\ntimezone = 1", "timezone = 1: write it as text"),
        (SITE + "threshold = 4,5", "write a decimal point"),
        (SITE + "threshold = '2;4'", "not one number"),
        (SITE + "threshold = 0", "always met"),
        (SITE + f"threshold = {list(range(1, 102))}", "limit of 100"),
        (SITE + "threshold = 4\nradius = '1,500 m'", "one clear number"),
        (SITE.replace("52", "'52 E'") + "threshold = 4", "its letter must be N or S"),
        ("max_size = 5", "write it like 500MB"),
        ("quantity = 'snow'", "unknown quantity"),
        ("webhook = 'file:///secret'", "the webhook is not an http:// or https:// address$"),
        ("[sources]\npath = 'a'", r"its own \[\[sources\]\]"),
        ("[[sources]]\npath = 'a'\nunits = 'dBZ'", "did you mean 'unit'"),
        ("[[sources]]\nunit = 'dBZ'", "the source has no 'path'"),
        ("[[sources]]\npath = 'a'\nfirst_time = '2024-01-01'", "does not tell their times"),
        (SITE, r"site 1 \('A'\): it has no threshold"),
        (SITE + "treshold = 4", "did you mean 'threshold'"),
        (SITE + "threshold = 'heavy'", "not one number"),
        (SITE + "threshold = nan", "not one number"),
        (SITE + "threshold = 4\nprobability = 60", "write it like 30%"),
        (SITE + "threshold = 40\nperiod = '6h'", "a period goes with a total"),
        (SITE + "total = 4\nheading = 60", "a heading goes with a threshold"),
        (SITE + "threshold = 4\nsector = 270", "like 200-290"),
        (SITE + "threshold = 4\nradius = 5", "needs a unit"),
        (SITE + "total = 4\nperiod = '3d'", "limit of 24h"),
        (SITE.replace("52", "152") + "threshold = 4", "less than or equal to 90"),
        (
            f"{SITE}threshold = 4\n{SITE.replace('52', '51')}total = 1",
            "another place has that name",
        ),
        ("[[sites]]\nname = 'A'\nthreshold = 4\narea = 'absent.json'", "cannot read"),
        (
            "[[sites]]\nname = 'A'\nthreshold = 4\narea = {type = 'LineString'}",
            "not a GeoJSON Poly",
        ),
        (
            "[[sites]]\nname = 'A'\nthreshold = 4\n"
            "area = {type = 'Polygon', coordinates = [[[1e5, 4e5], [2e5, 4e5], [2e5, 5e5]]]}",
            "not in longitude and latitude",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(GustfrontError, match=cause):
        load_config(tmp_path / "a.toml")


def read_csv(folder, text):
    (folder / "a.csv").write_text(text, encoding="utf-8")
    return load_config(None, sites=folder / "a.csv").sites


def test_a_unit_may_end_a_heading_and_a_side_may_stand_in_one(tmp_path):
    (site,) = read_csv(tmp_path, "name,lat (°S),lon (°W),radius_km,total_in\nA,33,70,10,2")
    ring = np.array(site.geometry.geoms[0].exterior.coords)
    assert ring[:-1].mean(axis=0) == pytest.approx([-70, -33], abs=1e-3)
    assert np.ptp(ring[:, 1]) == pytest.approx(20 / 111, rel=0.01)
    assert site.rules[0].level_of(QUANTITIES["rain_rate"]) == 50.8


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,lat,lon,threshold,probabilty\nA,52,5,4,0.2", "call it 'probability'"),
        ("name,lat,lon,total,rain threshold\nA,52,5,4,2", "call it 'threshold'"),
        ("name,lat,lon,threshold,threshold\nA,52,5,4,8", "two columns give the threshold"),
        ("name;lat;lon;total;radius (m)\nA;52,5;5;4;1.500", "line 2: the point in '1.500'"),
        ("lat,lon,threshold\n52,5,4", "it has no name"),
        ("name,lat,lon,threshold\n" + "A,52,5,4\n" * 10_001, "limit of 10,000"),
        ("name,lat,lon,threshold\n" + "A,52,5,4\n" * 2_000_000, "limit of 16 MB"),
    ],
    ids=range(7),
)
def test_a_mistake_in_a_table_is_named(tmp_path, text, cause):
    with pytest.raises(GustfrontError, match=cause):
        read_csv(tmp_path, text)


def spelled(seconds, sides, style):
    side, (minutes, second) = sides[seconds < 0], divmod(abs(seconds), 60)
    return {
        "point": f"{seconds / 3600:.7f}",
        "comma": f"{seconds / 3600:.7f}".replace(".", ",").replace("-", "\u2212"),
        "side": f"{abs(seconds) / 3600:.7f}° {side}",
        "seconds": f"{minutes // 60}°{minutes % 60}'{second}\"{side}",
        "minutes": f"{'-' * (seconds < 0)}{minutes // 60} {minutes % 60 + second / 60:.5f}",
    }[style]


NAMES = st.text(
    st.characters(categories=("L", "N", "P", "S"), exclude_characters="\ufffd"), min_size=1
)
PLACES = st.tuples(st.integers(-324_000, 324_000), st.integers(-648_000, 648_000))


@given(
    st.dictionaries(NAMES, PLACES, min_size=1, max_size=3),
    st.permutations(["Name", "Latitude", "LON", "threshold (mm/h)", "notes"]),
    st.sampled_from(",;\t"),
    st.sampled_from(["point", "comma", "side", "seconds", "minutes"]),
)
def test_any_table_of_sites_reads_back(tmp_path_factory, places, headings, separator, style):
    path = tmp_path_factory.mktemp("sites") / "a.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.DictWriter(file, headings, "x", delimiter=separator)
        table.writeheader()
        for name, (lat, lon) in places.items():
            place = {"Latitude": spelled(lat, "NS", style), "LON": spelled(lon, "EW", style)}
            table.writerow({"Name": name, "threshold (mm/h)": 4} | place)
    sites = load_config(None, sites=path).sites
    assert [site.name for site in sites] == [normalize("NFC", name) for name in places]
    found = np.array([(site.geometry.y, site.geometry.x) for site in sites])
    assert found == pytest.approx(np.array(list(places.values())) / 3600, abs=1e-6)


WORDS = st.sampled_from(["4", "2h", "10km", "50%", "Point", "Polygon", "", "~x", "a\0", "1e99"])
JUNK = st.recursive(
    WORDS | st.text(max_size=5) | st.integers() | st.floats(-200, 200) | st.booleans(),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["type", "coordinates", "path", "wait", "unit"]), inner)
    ),
    max_leaves=6,
)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


@pytest.mark.parametrize("key", [*Config.model_fields, "warn", *Entry.model_fields])
@settings(max_examples=12)
@given(value=JUNK)
def test_any_value_is_taken_or_refused_in_one_line(tmp_path_factory, key, value):
    site = {"name": "A", "lat": 52, "lon": 5, "threshold": 4}
    keys = {"sites": [site | {key: value}]} if key in Entry.model_fields else {key: value}
    folder = tmp_path_factory.getbasetemp()
    (folder / "junk.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in keys.items()))
    feature = (
        FEATURE | {"geometry": value}
        if key == "area"
        else FEATURE | {"properties": site | {key: value}}
    )
    (folder / "junk.json").write_text(json.dumps(feature))
    for name in ("junk.toml", "junk.json"):
        try:
            sites = load_config(None, sites=folder / name).sites
        except GustfrontError as error:
            assert len(str(error).splitlines()) == 1
        else:
            assert all(np.isfinite(rule.level) for each in sites for rule in each.rules)
