import json

import numpy as np
import pytest

from gustfront import GustfrontError
from gustfront.core.quantities import QUANTITIES
from gustfront.service.config import load_config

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
        ("a.geojson", json.dumps(FEATURE)),
        ("a.json", json.dumps({"type": "FeatureCollection", "features": [FEATURE]})),
    ],
)
def test_a_site_reads_the_same_however_it_is_saved(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    (site,) = load_config(None, sites=tmp_path / name).sites
    assert (site.name, site.geometry, [rule.level for rule in site.rules]) == (
        "Ée, 1",
        POINT,
        [4.5],
    )


def test_units_in_values_and_headings_are_converted(tmp_path):
    (tmp_path / "a.csv").write_text("name,lat,lon,threshold (km/h),probability [%]\nA,52,5,72,60\n")
    (site,) = load_config(None, sites=tmp_path / "a.csv").sites
    wind, rain = QUANTITIES["wind_gust"], QUANTITIES["rain_rate"]
    assert site.rules[0].describe(wind) == "wind_gust >= 20 m/s with probability >= 0.6"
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
        ("max_size = 5", "write it like 500MB"),
        ("quantity = 'snow'", "unknown quantity"),
        ("webhook = 'file:///secret'", "the webhook is not an http:// or https:// address$"),
        ("[sources]\npath = 'a'", r"its own \[\[sources\]\]"),
        ("[[sources]]\npath = 'a'\nunits = 'dBZ'", "did you mean 'unit'"),
        ("[[sources]]\nunit = 'dBZ'", "source path: field required"),
        ("[[sources]]\npath = 'a'\nfirst_time = '2024-01-01'", "cannot be timed by their order"),
        (SITE, r"site 1 \('A'\): it has no threshold"),
        (SITE + "treshold = 4", "did you mean 'threshold'"),
        (SITE + "threshold = 'heavy'", "not a number"),
        (SITE + "threshold = nan", "not a number"),
        (SITE + "threshold = 4\nprobability = 60", "less than or equal to 1"),
        (SITE + "total = 4\nprobability = 0.5", "a probability goes with a threshold"),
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
