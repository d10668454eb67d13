import numpy as np
import pyproj
import pytest
from PIL import Image

import gustfront
from gustfront import GustfrontError
from gustfront.core.grid import Grid

NAME = "radar_20240601_1200"
BLUE, RED, GREY = (8, 90, 254), (211, 0, 0), (186, 186, 186)
ARSO = "085afe 008cfe 00aefd 00c8fe 04d883 42eb42 6cf900 b8fa00 f9fa00 fec600 fe8400 ff3e01 d30000"
ARSO += " b50303 cb00cc"


def write(tmp_path, legend="colour,dBZ\n085afe,15\n#D30000,51\nbababa,unknown\n", kind="png"):
    pixels = np.full((40, 60, 3), 255, np.uint8)
    pixels[10:30, 10:30], pixels[15:25, 15:25], pixels[:, 50:] = BLUE, RED, GREY
    pixels[:, 20] = pixels[5, :50] = 0  # borders
    Image.fromarray(pixels).save(tmp_path / f"{NAME}.{kind}", lossless=True)
    (tmp_path / "legend.csv").write_text(legend)
    return {"inputs": tmp_path, "palette": tmp_path / "legend.csv"}


def expected():
    field = np.full((40, 60), -32.0)
    field[10:30, 10:30], field[15:25, 15:25], field[:, 50:] = 15, 51, np.nan
    return field


def agrees(field):
    """But for the pixels where a border crosses an edge, which can go either way."""
    differs = ~np.isclose(field, expected(), equal_nan=True)
    return set(np.nonzero(differs)[1]) <= {20, 49} and differs.sum() <= 5


@pytest.mark.parametrize("kind", ["png", "gif", "webp"])
def test_colours_become_values_and_borders_are_filled(tmp_path, kind):
    Image.new("RGB", (9, 9), "green").save(tmp_path / "legend.png")
    observations = gustfront.open(**write(tmp_path, kind=kind))
    assert observations["time"].values == np.datetime64("2024-06-01T12:00")
    assert agrees(observations["reflectivity"].values[0])


@pytest.mark.parametrize(
    "legend",
    [
        "My legend\n\nR;G;B;Value (dBZ)\n8;90;254;15,0\n211;0;0;51\n186;186;186;No data\n",
        'class,dbz,Color\n1,15,"10, 88, 250"\n2,51,"rgb(211,0,0)"\n3,NaN,0xBABABA\n4,dry,white\n',
    ],
)
def test_legends_as_people_type_them(tmp_path, legend):
    assert agrees(gustfront.open(**write(tmp_path, legend))["reflectivity"].values[0])


@pytest.mark.parametrize(
    ("legend", "message"),
    [
        ("colour,dBZ\n085afe,15\nbababa,unknown", "does not fit.*#d30000"),
        ("colour,dBZ\n085afe,15\nd30000,51", "does not fit.*#bababa"),
        ("colour,dBZ\n085afe,15\n085afe,51", "line 3: .*another value"),
        ("colour,dBZ\n085afe,15\nd30000,45-50", "line 3: '45-50' is not a number"),
        ("colour,dBZ\n300 0 0,15", "line 2: .* is not a colour"),
        ("colour,value\n085afe,15", "cannot tell the quantity"),
        ("085afe,15\nd30000,51", "not a table of colours"),
    ],
)
def test_a_legend_that_does_not_fit_is_refused(tmp_path, legend, message):
    with pytest.raises(GustfrontError, match=message):
        gustfront.open(**write(tmp_path, legend)).load()


def test_pictures_are_read_only_when_asked(tmp_path):
    write(tmp_path)
    with pytest.raises(GustfrontError, match="no observations"):
        gustfront.open(tmp_path)
    with pytest.raises(GustfrontError, match="is in colour"):
        gustfront.open(tmp_path, scale=1, unit="dBZ").load()


def test_bounds_and_world_files_place_the_cropped_map(tmp_path):
    options = write(tmp_path) | {"crop": "10,10,30,40", "coverage": "all"}
    bounded = Grid.of(gustfront.open(**options, bounds=(5, 44, 7, 47)))
    assert bounded.shape == (30, 20)
    assert bounded.lonlat(bounded.west, bounded.north) == pytest.approx((5.05, 46.95))
    web = Grid.of(gustfront.open(**options, bounds="5,44,7,47", crs="EPSG:3857"))
    assert (web.unit, web.footprint) == ("m", pytest.approx((5, 44, 7, 47)))
    (tmp_path / f"{NAME}.pgw").write_text("0.1\r\n0\r\n0\r\n-0.1\r\n4.05\r\n47.95\r\n")
    assert Grid.of(gustfront.open(**options)).matches(bounded, 1e-6)


def test_the_area_beyond_the_radars_range_is_never_dry(tmp_path):
    options = write(tmp_path) | {"crop": "0,0,45,40"}
    with pytest.raises(GustfrontError, match=r"would count as dry.*coverage=all"):
        gustfront.open(**options)
    placed = gustfront.open(**options, bounds="5,44,9.5,48", coverage="6,46,90km; 9,45,50 km")
    lon, lat = np.meshgrid(placed["x"], placed["y"])
    first, second = (
        pyproj.Geod(ellps="WGS84").inv(lon, lat, 0 * lon + x, 0 * lat + y)[2] / 1000 - km
        for x, y, km in ((6, 46, 90), (9, 45, 50))
    )
    beyond, unknown = np.minimum(first, second), np.isnan(placed["reflectivity"].values[0])
    assert unknown[beyond > 11].all() and not unknown[beyond < 0].any()
    for unplaced in ({"coverage": "12,25,8"}, {"coverage": "12,25,16km", "pixel_size": "2km"}):
        seen = gustfront.open(**options, **unplaced)["reflectivity"][0].notnull().values
        assert [np.flatnonzero(seen.any(a))[[0, -1]].tolist() for a in (0, 1)] == [
            [4, 20],
            [17, 33],
        ]
    for wrong, cause in (("46,6,90km", "no part"), ("6,46", "not a list"), ("6,46,90", "length")):
        with pytest.raises(GustfrontError, match=cause):
            gustfront.open(**options, bounds="5,44,9.5,48", coverage=wrong)


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 0.5), (np.uint16, "1/2")])
def test_grey_values(tmp_path, dtype, scale):
    Image.fromarray(np.array([[0, 100], [164, 255]], dtype)).save(tmp_path / f"{NAME}.png")
    observations = gustfront.open(tmp_path, scale=scale, offset="-32", unit="dBZ")
    np.testing.assert_array_equal(observations["reflectivity"][0], [[-32, 18], [50, np.nan]])


def test_damaged_and_oversized_pictures_are_refused(tmp_path):
    options, path = write(tmp_path), tmp_path / f"{NAME}.png"
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(GustfrontError, match=r"1200\.png: is truncated"):
        gustfront.open(**options).load()
    Image.new("1", (9000, 9000)).save(path)
    with pytest.raises(GustfrontError, match="past the limit"):
        gustfront.open(**options)


def test_real_pictures_of_arso(data, tmp_path):
    rows = (f"{colour},{15 + 3 * index}" for index, colour in enumerate(ARSO.split()))
    (tmp_path / "legend.csv").write_text("\n".join(["colour,dBZ", *rows]))
    options = {"inputs": data / "formats/pictures", "palette": tmp_path / "legend.csv"}
    with pytest.raises(GustfrontError, match="does not show where the radar's range ends"):
        gustfront.open(**options, crop=(9, 50, 811, 650))
    fields = gustfront.open(**options, crop=(9, 50, 811, 650), coverage="all")[
        "reflectivity"
    ].values
    assert fields.shape == (4, 600, 802)
    assert set(np.unique(fields)) == {-32, *range(15, 58, 3)}
    # The radar's own pixels are 2 x 2 of the picture's, also under a border.
    assert (fields[:, ::2, ::2] == fields[:, 1::2, 1::2]).mean() > 0.995
    with pytest.raises(GustfrontError, match="does not fit"):
        gustfront.open(**options)
