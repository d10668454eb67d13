import io

import numpy as np
import pyproj
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from gustfront.core.grid import Grid
from gustfront.core.quantities import QUANTITIES
from gustfront.service.outputs.store import ByLead, StoredFile
from gustfront.service.web import map_images
from gustfront.service.web.vocabulary import vocabulary
from tests.service.live import RAIN, Chancy, Live, at_pixel, site_file


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    sites = site_file(folder, {"name": "A", "threshold": 0.3, **at_pixel(10, 20), "radius": "20km"})
    live = Live(folder, model=Chancy(), sites=sites)
    for index in range(4):
        live.feed(index)
    return live


@pytest.mark.parametrize(("which", "index"), [("latest", 3), ("2024-06-01T14:05+02:00", 1)])
def test_a_point_gives_its_pixel_of_the_file(live, which, index):
    place = at_pixel(10.4, 20.4)
    point = live.get("/api/point", **place, forecast=which)
    file = live.client.get(f"/api/forecasts/{point['id']}.nc").content
    (live.out.parent / "got.nc").write_bytes(file)
    pixel = xr.load_dataset(live.out.parent / "got.nc").isel(y=10, x=20)
    assert point["times"] == [f"{time}Z" for time in pixel["time"].values.astype("datetime64[s]")]
    assert point["values"] == pytest.approx(pixel["rain_rate"].values, abs=1e-4)
    chance = pixel["probability"].sel(threshold=0.3).values
    assert point["probability"]["0.3"] == pytest.approx(chance, abs=1e-4)
    assert point["observed"]["values"] == pytest.approx(RAIN[: index + 1, 10, 20], abs=1e-4)
    assert (point["lat"], point["lon"], point["stale"]) == (52.8, 5.4, which != "latest")


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/api/point", 422, "both lat and lon"),
        ("/api/point?lat=52.8", 422, "both lat and lon"),
        ("/api/point?lat=north&lon=5", 422, "lat: "),
        ("/api/point?lat=nan&lon=5", 422, "lat: "),
        ("/api/point?lat=91&lon=5", 422, "lat: "),
        ("/api/point?lat=5.4&lon=52.8", 404, "off the grid (lon 4.99 to 5.79"),
        ("/api/point?x=1e300&y=0", 404, "off the grid"),
        ("/api/point?lat=52.8&lon=5.4&forecast=soon", 400, "not a time"),
        ("/api/forecasts/2024-06-01T11:00", 404, "times run from 2024-06-01T12:00"),
        ("/api/forecasts/9999-12-31T23:59:59", 404, "no forecast from"),
        ("/api/map.png?time=2024-06-01T19:00", 404, "no lead for"),
        ("/api/map.png?threshold=3", 404, "thresholds: 0.3, 0.5"),
        ("/api/map.png?layer=total", 404, "no total for"),
        ("/api/map.png?layer=estimate", 404, "no estimate for"),
        ("/api/map.png?layer=total&threshold=1", 422, "takes no threshold"),
        ("/api/towns/nearest?lat=nan&lon=5", 422, "lat: "),
        ("/api/map.png?width=90000", 422, "width: "),
        ("/api/map.png?bbox=1,2,3", 422, "bbox: "),
        ("/api/map.png?bbox=6,52,5,53", 422, "bbox: "),
        ("/api/map.png?bbox=nan,52,5,53", 422, "bbox: "),
        ("/api/warnings/log?limit=0", 422, "limit: "),
    ],
)
def test_a_bad_query_is_told_its_cause(live, path, status, cause):
    response = live.client.get(path)
    assert response.status_code == status
    assert cause in response.json()["detail"]


NUMBERS = (st.floats(-100, 100) | st.floats(4, 54) | st.floats()).map(repr)
TIMES = st.datetimes().map(str) | st.sampled_from(["latest", "2024-06-01T12:20", "20240601T1210"])
QUERIES = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(("lat", "lon", "x", "y", "threshold"), NUMBERS),
        **dict.fromkeys(("time", "forecast"), TIMES | st.text(max_size=12)),
        "bbox": st.lists(st.floats(-85, 85), min_size=4, max_size=4).map(
            lambda edges: ",".join(map(repr, sorted(edges)))
        ),
    },
)


@settings(max_examples=60)
@given(QUERIES, st.sampled_from([1, 2, 9, 64]))
def test_no_query_is_a_server_error(live, query, width):
    for path in ("/api/point", "/api/map.png"):
        response = live.client.get(path, params=query | {"width": width})
        assert response.is_success or (response.is_client_error and response.json()["detail"])


def test_nothing_outside_the_output_is_read_and_nothing_is_written(tmp_path):
    live = Live(tmp_path)
    live.feed(0, 1)
    for path in (
        "/api/forecasts/..%2F..%2Fradar%2Fframe-0.nc",
        "/api/forecasts/../../radar/frame-0.nc",
        "/assets/..%2Fapi.py",
        "/api/point?lat=52.8&lon=5.4&forecast=../../radar/frame-0",
    ):
        assert live.client.get(path).status_code in (400, 404)
    earlier = live.out / "forecasts" / "20240601T120000Z.nc"
    earlier.unlink()
    earlier.symlink_to(live.radar / "frame-0.nc")
    assert live.client.get("/api/forecasts/20240601T120000Z.nc").status_code == 404
    paths = live.get("/openapi.json")["paths"]
    assert {method for path in paths.values() for method in path} == {"get"}
    assert {"/api/point", "/health", "/api/skill", "/api/map.png"} <= paths.keys()


def test_towns_are_found_in_any_spelling_and_name_the_places_around_them(live):
    for typed, name in (("UTRECHT", "Utrecht"), ("hague", "The Hague"), (" Urk ", "Urk")):
        assert live.get("/api/towns", name=typed)[0]["name"] == name
    assert live.get("/api/towns", name="burgum")[0]["region"] == "Friesland, NL"
    assert live.get("/api/towns", name="ÚTRECHT") == live.get("/api/towns", name="utrecht")
    assert live.get("/api/towns", name="Paris") == live.get("/api/towns", name=" ") == []
    inside = live.get("/api/towns/nearest", lat=52.1, lon=5.1)
    assert (inside["name"], inside["distance_km"]) == ("Utrecht", 0)
    lake = live.get("/api/towns/nearest", lat=52.66, lon=5.5)
    assert (lake["name"], round(lake["distance_km"]), round(lake["bearing"], -1)) == ("Urk", 7, 270)
    assert live.get("/api/towns/nearest", lat=56, lon=3) is None


@pytest.mark.parametrize("name", QUANTITIES)
def test_the_words_of_each_quantity_start_where_its_colours_do(name):
    words = vocabulary(name)
    assert words.classes[0][0] == QUANTITIES[name].levels[0]
    assert (words.units[0].label, words.units[0].size) == (QUANTITIES[name].unit_label, 1)


def test_metrics_are_prometheus_text(live):
    families = text_string_to_metric_families(live.client.get("/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert samples["gustfront_forecasts_total", "chancy"] == 4
    assert samples["gustfront_healthy",] == samples["gustfront_site_rules", "warning"] == 1


def test_map_images_show_observations_forecasts_and_probabilities(live):
    def colour(**query):
        response = live.client.get("/api/map.png", params={"width": 40, **query})
        assert [float(e) for e in response.headers["x-bounds"].split(",")] == pytest.approx(
            [4.99, 52.37, 5.79, 53.01]
        )
        return np.array(Image.open(io.BytesIO(response.content)))[0]

    levels = QUANTITIES["rain_rate"].levels
    assert (colour(time="2024-06-01T12:05") == 1 + np.digitize(RAIN[1, 0], levels)).all()
    assert (colour() == 1 + np.digitize(RAIN[3, 0], levels)).all()
    chance = RAIN[3, 0] / (RAIN[3, 0] + 1)
    assert (colour(threshold=1) == 1 + np.digitize(chance, map_images.CHANCE_SCALE.levels)).all()


@pytest.mark.parametrize(
    ("crs", "corner", "pixel"),
    [
        ("EPSG:3067", (0, 7.7e6), 1000),
        ("+proj=stere +lat_0=90 +lat_ts=60 +ellps=WGS84", (0, -3.65e6), 1000),
        ("+proj=geos +h=35786023 +lon_0=-75 +sweep=x +ellps=GRS80", (-5.5e6, 5.5e6), 9000),
        ("EPSG:4326", (170, 10), 0.05),
        ("EPSG:4326", (230, 55), 0.05),
    ],
)
@pytest.mark.parametrize("zoomed", [False, True])
def test_one_wet_pixel_is_drawn_where_it_is(crs, corner, pixel, zoomed):
    grid = Grid.from_corner((700, 600), *corner, pixel, pixel, crs)
    values = np.zeros((1, 700, 600), np.float32)
    values[0, 333, 444] = 50
    stored = StoredFile(
        None, None, None, QUANTITIES["rain_rate"], grid, (), {}, 0, "", {"rain_rate": values}
    )
    lon, lat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(
        grid.x[444], grid.y[333]
    )
    box = map_images.extent(grid)
    lon += 360 * round((box[0] / 2 + box[2] / 2 - lon) / 360)
    box = (lon - 0.3, lat - 0.2, lon + 0.2, lat + 0.3) if zoomed else box
    shape = map_images.height_for(grid, box, 200), 200
    plane = map_images.Plane("rain_rate", (0,), map_images.field_scale("rain_rate"))
    image = np.array(Image.open(io.BytesIO(map_images.picture(stored, plane, box, shape))))
    mercator = pyproj.Proj("+proj=webmerc +ellps=WGS84 +over")
    (left, bottom), (right, top), (x, y) = (mercator(*p) for p in (box[:2], box[2:], (lon, lat)))
    expected = shape[0] * (top - y) / (top - bottom), 200 * (x - left) / (right - left)
    assert np.argwhere(image == 1 + 8).mean(axis=0) + 0.5 == pytest.approx(expected, abs=1.5)


@given(st.tuples(*[st.integers(0, 2) | st.slices(3).filter(lambda s: len(range(3)[s]))] * 4))
def test_leads_that_are_kept_apart_are_indexed_like_one_array(index):
    whole, apart = np.arange(81.0).reshape(3, 3, 3, 3), ByLead()
    apart.leads = list(whole.swapaxes(0, 1))
    np.testing.assert_array_equal(apart[index], whole[index], strict=True)
