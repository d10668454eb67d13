"""The layouts of the wind paper's data sets."""

import numpy as np
import pytest
from PIL import Image

import gustfront
from gustfront import GustfrontError

CODES = np.random.default_rng(0).integers(1, 150, (45, 2, 12, 14), dtype=np.uint8)


@pytest.mark.parametrize("name", ["Train.csv", "dataset_train.csv"])
def test_jiangsu_rows_are_events(tmp_path, name):
    for place, kind in enumerate(("Radar", "Wind")):
        (tmp_path / "Train" / kind).mkdir(parents=True)
        for index, image in enumerate(CODES[:, place]):
            Image.fromarray(image).save(tmp_path / f"Train/{kind}/{kind.lower()}_{index:05}.png")
    rows = [",".join(f"{i:05}.png" for i in range(start, start + 40)) + ",7" for start in (0, 5)]
    (tmp_path / name).write_text("\n".join(rows), encoding="utf-8-sig")
    _, second = gustfront.open_archive(tmp_path)
    np.testing.assert_allclose(second["wind_speed"], CODES[5:, 1] / 255 * 35, rtol=1e-6)
    np.testing.assert_allclose(second["reflectivity"], CODES[5:, 0] / 255 * 70, rtol=1e-6)
    assert second.attrs["nominal_time"] == "true"
    assert np.diff(second["time"])[0] == np.timedelta64(6, "m")


@pytest.mark.parametrize("axis", [0, 1, 3])
def test_npy_files_are_events(tmp_path, axis):
    for name, part in (("a", CODES[:20]), ("b", CODES[20:])):
        np.save(tmp_path / name, np.moveaxis(part, 1, axis))
    stated = {"variable": "reflectivity,wind_speed", "scale": "70/255,0.1", "interval": "6min"}
    archive = gustfront.open_archive(tmp_path, pixel_size="1km", **stated)
    assert archive.ids == ["a", "b"]
    np.testing.assert_allclose(archive["b"]["wind_speed"], CODES[20:, 1] / 10, rtol=1e-6)
    np.testing.assert_allclose(archive["b"]["reflectivity"], CODES[20:, 0] / 255 * 70, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "say what it holds"),
        ({"variable": "wind_speed", "interval": "6min", "scale": 1}, "no single axis fits the 1"),
        ({"variable": "dbz,wind", "interval": "6min"}, "scale="),
    ],
)
def test_npy_files_need_their_contents_stated(tmp_path, options, cause):
    np.save(tmp_path / "a", CODES)
    with pytest.raises(GustfrontError, match=cause):
        gustfront.open_archive(tmp_path, **options)
