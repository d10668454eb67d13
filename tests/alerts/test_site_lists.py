import json

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely

from gustfront import GustfrontError
from gustfront.alerts.settings import load_settings, read_areas
from gustfront.alerts.sites.site import Rule


def read(folder, text, threshold=None):
    (folder / "a.csv").write_text(text, encoding="utf-8")
    return load_settings(folder / "a.csv", threshold).sites


@pytest.mark.parametrize("common", [False, True])
@pytest.mark.parametrize(
    ("heading", "cell", "hint"),
    [
        ("total_3h", "40", "call it 'total', with a `period` column"),
        ("duration", "6h", "call it 'period'"),
        ("Dauer", "6 h", "call it 'period'"),
        ("chance", "30%", "call it 'probability'"),
        ("buffer_km", "10", "call it 'radius'"),
        ("runway", "27", "call it 'heading'"),
        ("total (mm in 3h)", "40", "holds a number"),
    ],
)
def test_a_column_that_may_be_part_of_a_rule_is_refused(tmp_path, heading, cell, hint, common):
    rule, value = ("", "") if common else (",threshold", ",40")
    with pytest.raises(GustfrontError, match=hint):
        read(
            tmp_path, f"name,lat,lon,{heading}{rule}\nA,52,5,{cell}{value}\n", 4 if common else None
        )


def test_other_numbers_are_refused_in_a_table_of_rules_and_named_elsewhere(tmp_path, caplog):
    with pytest.raises(GustfrontError, match="unknown column 'kans'"):
        read(tmp_path, "name,lat,lon,total,kans\nA,52,5,40,0.3\n")
    assert read(tmp_path, "name,lat,lon,total,id,elevation (m),note 2,owner\nA,52,5,40,7,3,1,B\n")
    assert not caplog.text
    assert read(tmp_path, "name,lat,lon,roughness\nA,52,5,0.1\n", 4)
    assert "not used: roughness" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "Vlinder,lat,lon\nA,52,5\nB,51,4\n",
        "station,lat,lon,time,speed\nA,52,5,2024-06-01 12:00,3\nA,52,5,2024-06-01 12:10,4\n"
        "B,51,4,2024-06-01 12:00,3\n",
    ],
)
def test_the_stations_own_table_is_a_list_of_sites(tmp_path, text):
    sites = read(tmp_path, text, 6)
    assert [(site.name, site.geometry.x) for site in sites] == [("A", 5), ("B", 4)]


def write_layer(path, crs, names, **options):
    forward = pyproj.Transformer.from_crs("EPSG:4326", crs or "EPSG:4326", always_xy=True)
    boxes = [shapely.box(2 + i, 48, 2.1 + i, 48.1) for i in range(len(names))]
    placed = shapely.transform(boxes, lambda xy: np.column_stack(forward.transform(*xy.T)))
    columns = [np.array(names, object), np.full(len(names), 20.0), np.full(len(names), 0.3)]
    fields = ["NAME", "total", "probabilit"]
    pyogrio.raw.write(
        path, shapely.to_wkb(placed), columns, fields, crs=crs, geometry_type="Polygon", **options
    )


@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".geojson"])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:27572", "EPSG:3035"])
def test_a_layer_in_any_system_lies_where_it_should(tmp_path, suffix, crs):
    write_layer(path := tmp_path / f"a{suffix}", crs, ["Orléans", "B"])
    first, second = load_settings(path).sites
    assert (first.name, first.rules[0].level, first.rules[0].probability) == ("Orléans", 20, 0.3)
    assert second.geometry.bounds == pytest.approx((3, 48, 3.1, 48.1), abs=1e-4)
    (tmp_path / "a.toml").write_text(f"[[sites]]\nname = 'A'\ntotal = 1\narea = '{path.name}'")
    assert len(load_settings(tmp_path / "a.toml").sites[0].geometry.geoms) == 2


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_layer_that_cannot_be_placed_or_chosen_is_refused(tmp_path):
    write_layer(tmp_path / "a.shp", None, ["A"])
    for layer in "ab":
        write_layer(tmp_path / "a.gpkg", "EPSG:4326", ["A"], layer=layer)
    (tmp_path / "b.shp").write_text(json.dumps({"type": "Point"}))
    for name, cause in (
        ("a.shp", r"\.prj"),
        ("a.gpkg", "has: a, b"),
        ("b.shp", "is not a shapefile"),
    ):
        with pytest.raises(GustfrontError, match=cause):
            load_settings(tmp_path / name)


def test_the_catchments_of_the_mulde(data):
    sites = read_areas(data / "areas/freiberger_mulde.shp")
    assert len(sites) == 430  # one of the 431 shapes is listed twice
    square_metres = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(sites[0].geometry)[0]
    assert abs(square_metres) == pytest.approx(6_885_664, rel=1e-3)  # its AREA attribute


@pytest.mark.parametrize(
    "text",
    [
        "Nr;Ort;Breite;Länge;threshold;sector\n1;Aa;52,5;-5;>= 60 km/h;SW-NW\n",
        "Airport,lat,Longitude West,threshold (km/h),sector\nAa,52°30'N,5,≥60,225-315\n",
        "name,lat,lon,threshold,sector\n,deg,deg W,km/h,deg\nAa,52.5,5,60,225 to 315\n",
    ],
)
def test_a_list_as_people_type_it(tmp_path, text):
    (site,) = read(tmp_path, text)
    assert (site.name, site.geometry.x, site.geometry.y) == ("Aa", -5, 52.5)
    assert site.rules == (Rule(60, "km/h", sector=(225, 315)),)


def test_a_mistake_is_given_with_its_line(tmp_path):
    with pytest.raises(GustfrontError, match=r"line 4 \('B'\): probability = '30': write it like"):
        read(tmp_path, "Sites\nname,lat,lon,threshold,probability\nA,52,5,4,\nB,51,4,4,30\n")


def test_giving_the_last_site_a_rule_does_not_stop_the_warnings(tmp_path, caplog):
    sites = read(tmp_path, "name,lat,lon,threshold\nA,52,5,8\n", 4)
    assert [rule.level for rule in sites[0].rules] == [8]
    assert "every site has a rule of its own" in caplog.text
