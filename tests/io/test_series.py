import shutil

import h5py
import numpy as np
import pytest
import xarray as xr

import gustfront
from gustfront import GustfrontError
from gustfront.io.readers import series
from gustfront.io.readers.radar import knmi


@pytest.fixture(autouse=True)
def short_series(monkeypatch):
    monkeypatch.setattr(series, "_LONG", 5)
    monkeypatch.setattr(series, "_SAMPLED", 2)


def copies(data, pattern, folder):
    (folder / "README.txt").write_text("Notes")
    return [shutil.copyfile(path, folder / path.name) for path in sorted(data.glob(pattern))[:6]]


@pytest.fixture
def files(data, tmp_path):
    return copies(data, "rain/knmi-2010/*", tmp_path)


@pytest.mark.parametrize(
    "pattern", ["rain/knmi-2010/*", "aod/goes16-camp-fire/*.nc", "rain/germany-2017/*"]
)
def test_a_long_series_opens_as_a_short_one_from_few_headers(data, tmp_path, pattern, monkeypatch):
    files = copies(data, pattern, tmp_path)
    expected = gustfront.open_archive(tmp_path)[0].drop_attrs(deep=False)
    scanned, scan = [], series.scan
    monkeypatch.setattr(series, "scan", lambda path, o: scanned.append(path) or scan(path, o))
    observations = gustfront.open(tmp_path)
    assert scanned == [files[0], files[-1]]
    xr.testing.assert_identical(observations.drop_attrs(deep=False), expected)
    assert len(scanned) == 8
    assert len(observations.encoding["sources"]) == 6


def test_a_file_that_differs_is_never_taken_for_the_others(files, tmp_path):
    with h5py.File(files[3], "r+") as file:
        file["image1"].attrs["image_geo_parameter"] = np.bytes_("REFLECTIVITY_[DBZ]")
    shutil.copyfile(files[0], files[1])
    files[2].write_bytes(files[2].read_bytes()[:999])
    rain = gustfront.open(tmp_path)["rain_rate"]
    for index, cause in ((1, "another time"), (2, "is truncated"), (3, "another grid or quantity")):
        with pytest.raises(GustfrontError, match=f"{files[index].name}: .*{cause}"):
            rain[index].load()
    with pytest.raises(GustfrontError, match="mixed quantities"):
        gustfront.open(files[3:])


def test_the_times_are_the_headers_whatever_the_names_say(files, tmp_path, monkeypatch):
    expected = gustfront.open(tmp_path)["time"]
    files = [path.rename(str(path).replace("20100826", "20100827")) for path in files]
    xr.testing.assert_equal(gustfront.open(tmp_path)["time"], expected)
    files[0].rename(str(files[0]).replace("20100827", "20100828"))
    scanned, scan = set(), knmi.scan
    monkeypatch.setattr(knmi, "scan", lambda path, o: scanned.add(path) or scan(path, o))
    xr.testing.assert_equal(gustfront.open(tmp_path)["time"], expected)
    assert len(scanned) == 6
