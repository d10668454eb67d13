"""Against a local S3 server. No test here reaches the real buckets."""

import contextlib
from functools import partial
from types import SimpleNamespace

import boto3
import httpx
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

import gustfront
from gustfront import GustfrontError
from gustfront.io.download import buckets
from gustfront.io.download import fetch as feeds
from gustfront.io.download.models import byte_ranges
from gustfront.io.guidance.sampling import sample_points
from tests.grib_files import LAMBERT, LONLAT, message

NOW = np.datetime64("2025-06-02T00:03:00")


def mrms_key(time):
    stamp = f"{np.datetime64(time, 's').item():%Y%m%d-%H%M%S}"
    return f"CONUS/PrecipRate_00.00/{stamp[:8]}/MRMS_PrecipRate_00.00_{stamp}.grib2.gz"


def content(key):
    return key.encode() * 50


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=url, aws_access_key_id="a", aws_secret_access_key="b"
    )

    def put(bucket, *keys, body=None):
        client.create_bucket(Bucket=bucket, ACL="public-read")
        for key in keys:
            client.put_object(Bucket=bucket, Key=key, Body=body or content(key), ACL="public-read")

    times = NOW - np.timedelta64(1, "m") - np.timedelta64(2, "m") * np.arange(9)
    put("noaa-mrms-pds", *map(mrms_key, times), "CONUS/PrecipRate_00.00/20250602/../index.html")
    put.url = url
    yield put
    server.stop()


class Line(httpx.HTTPTransport):
    """The way to the server: three keys to a page, and downloads that `damage` may change."""

    def __init__(self):
        super().__init__()
        self.requests, self.damage, self.only = [], [], ""

    def handle_request(self, request):
        assert request.url.host == "127.0.0.1"
        assert "authorization" not in request.headers
        self.requests.append(request)
        if "list-type" in request.url.params:
            request.url = request.url.copy_add_param("max-keys", 3)
            return super().handle_request(request)
        response = super().handle_request(request)
        if not self.damage or self.only not in request.url.path:
            return response
        chunks = self.damage.pop(0)(response.read())
        return httpx.Response(response.status_code, content=chunks)

    def downloads(self):
        return [request for request in self.requests if "list-type" not in request.url.params]


def cut(body):
    yield body[:1000]
    raise httpx.ReadError("connection reset")


def dead(body):
    yield from cut(b"")


def garbled(body):
    yield body[::-1]


@pytest.fixture
def line(monkeypatch):
    line = Line()
    monkeypatch.setattr(httpx, "Client", partial(httpx.Client, transport=line, trust_env=False))
    monkeypatch.setattr(feeds, "utc_now", lambda: NOW)
    monkeypatch.setattr(buckets, "PAUSES", (0, 0))
    return line


@pytest.fixture
def fetch(s3, line, tmp_path):
    return lambda feed="mrms", **options: gustfront.fetch(
        feed, tmp_path, endpoint=s3.url, **options
    )


def test_the_latest_frames_across_midnight_and_pages_and_only_once(cli, s3, line, tmp_path):
    command = "fetch", "mrms", "-o", tmp_path, "--latest", 7, "--endpoint", s3.url
    status, printed, _ = cli(*command)
    keys = [mrms_key(np.datetime64("2025-06-01T23:50") + 2 * step) for step in range(7)]
    paths = [tmp_path / key.rpartition("/")[2] for key in keys]
    assert (status, printed.split()) == (0, list(map(str, paths)))
    assert sorted(tmp_path.iterdir()) == paths
    assert [path.read_bytes() for path in paths] == list(map(content, keys))
    assert any("continuation-token" in request.url.params for request in line.requests)
    assert cli(*command)[1] == printed
    assert len(line.downloads()) == 7


def test_a_period_includes_both_ends_and_an_empty_one_is_an_error(fetch):
    paths = fetch(start="2025-06-01T23:58", end="2025-06-02T00:00")
    assert [path.name[-15:-9] for path in paths] == ["235800", "000000"]
    with pytest.raises(GustfrontError, match=r"no CONUS/PrecipRate_00.00 files from 2025-05-01"):
        fetch(start="2025-05-01", end="2025-05-02")
    with pytest.raises(GustfrontError, match="noaa-goes17 answered HTTP 404"):
        fetch("goes-aod", satellite=17)


def test_a_broken_download_resumes_and_is_never_visible(fetch, line, tmp_path):
    line.damage = [cut, dead, dead]
    with pytest.raises(GustfrontError, match=r"cannot download .* connection reset"):
        fetch(latest=1)
    assert [path.name[0] for path in tmp_path.iterdir()] == ["."]
    line.damage = [cut]
    (path,) = fetch(latest=1)
    assert [request.headers["range"] for request in line.downloads()[-2:]] == [
        "bytes=1000-",
        "bytes=2000-",
    ]
    assert path.read_bytes() == content(mrms_key("2025-06-02T00:02"))
    assert list(tmp_path.iterdir()) == [path]


def test_a_dead_line_is_given_up_early(fetch, line, tmp_path):
    line.damage = [dead] * 100
    with pytest.raises(GustfrontError, match="connection reset"):
        fetch(latest=9)
    assert len({request.url for request in line.downloads()}) < 9
    assert not list(tmp_path.glob("MRMS*"))


def test_wrong_bytes_are_fetched_again_and_hold_up_no_other_file(fetch, line, tmp_path):
    line.damage, line.only = [garbled] * 3, "-000000"
    with pytest.raises(GustfrontError, match="checksum"):
        fetch(latest=2)
    (path,) = tmp_path.glob("MRMS*")
    assert path.read_bytes() == content(mrms_key("2025-06-02T00:02"))


def test_goes_comes_from_the_satellite_of_its_day(fetch, s3):
    def key(satellite, start):
        name = f"OR_ABI-L2-AODC-M6_G{satellite}_s{start}157_e{start}530_c{start}554.nc"
        return f"ABI-L2-AODC/{start[:4]}/{start[4:7]}/{start[7:9]}/{name}"

    old, new = key(16, "20183191727"), key(19, "20251521756")
    s3("noaa-goes16", old, key(16, "20183191802"))
    s3("noaa-goes19", new)
    (path,) = fetch("goes-aod", start="2018-11-15T17:00", end="2018-11-15T18:00")
    assert path.read_bytes() == content(old)
    (path,) = fetch("goes-aod", latest=1)  # from before the night
    assert path.read_bytes() == content(new)


def test_sevir_keeps_its_layout(fetch, s3, tmp_path):
    spans = "2018_0701_1231", "2019_0101_0630", "2019_0701_1231"
    keys = [f"data/vil/{span[:4]}/SEVIR_VIL_STORMEVENTS_{span}.h5" for span in spans]
    s3("sevir", "CATALOG.csv", *keys, "data/vis/2019/SEVIR_VIS_STORMEVENTS_2019_0601_0630.h5")
    paths = fetch("sevir", start="2019-06-30T12:00", end="2019-06-30")
    assert paths == [tmp_path / "CATALOG.csv", tmp_path / keys[1]]
    assert len(fetch("sevir")) == 4


def test_following_takes_new_files_and_deletes_only_old_ones_of_the_feed(
    fetch, s3, monkeypatch, tmp_path
):
    (tmp_path / "notes.txt").write_text("mine")
    later = ["2025-06-02T00:04", "2025-06-02T00:06"]

    def rest(seconds):
        if not later:
            raise KeyboardInterrupt
        time = np.datetime64(later.pop(0), "s")
        s3("noaa-mrms-pds", mrms_key(time))
        monkeypatch.setattr(feeds, "utc_now", lambda: time)

    monkeypatch.setattr(feeds, "time", type("Time", (), {"sleep": rest}))
    with contextlib.suppress(KeyboardInterrupt):
        fetch(latest=2, follow=True, keep="5min")
    names = sorted(path.name[-15:-9] or path.name for path in tmp_path.iterdir())
    assert names == ["000200", "000400", "000600", "notes.txt"]


def test_the_public_addresses():
    assert feeds.bucket_url("sevir", None) == "https://sevir.s3.us-west-2.amazonaws.com"
    assert feeds.bucket_url(feeds.mrms(None).bucket, None).startswith("https://noaa-mrms-pds.s3.")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"feed": "goes"}, "did you mean 'goes-aod'"),
        ({"product": "../x"}, "named like"),
        ({"feed": "goes-aod", "start": "2025-04-01"}, "took over from GOES-16"),
        ({"latest": 0}, "1 or more"),
        ({"start": "1990-01-01"}, "ten years"),
        ({"start": "2030-01-01"}, "in the future"),
        ({"follow": True, "end": "2025-01-01"}, "leave out end="),
        ({"lead": "6h"}, "mrms is not a forecast"),
        ({"feed": "hrrr", "lead": "90min"}, "whole hours up to 48h"),
        ({"feed": "gfs", "product": "rain,winds"}, "did you mean 'wind'"),
    ],
)
def test_mistakes_are_refused_before_any_request(fetch, line, options, cause):
    with pytest.raises(GustfrontError, match=cause):
        fetch(**options)
    assert not line.requests


def put_lead(s3, model, run, hour, index=True):
    """A file as NOAA lays it out. It returns the messages with rain and with wind."""
    when, grid = np.datetime64(run, "s").item(), LAMBERT if model == "hrrr" else LONLAT
    key = {
        "hrrr": f"hrrr.{when:%Y%m%d}/conus/hrrr.t{when:%H}z.wrfsfcf{hour:02d}.grib2",
        "gfs": f"gfs.{when:%Y%m%d/%H}/atmos/gfs.t{when:%H}z.pgrb2.0p25.f{hour:03d}",
    }[model]
    key = key.replace("/atmos", "") if run < "2021-03-22T12" else key
    make = partial(message, hours=hour, grid=grid, run=when.isoformat())
    now = f"{hour} hour fcst"
    messages = {
        f"VIS:surface:{now}": make(np.ones((4, 4)), (0, 19, 0)),
        f"PRATE:surface:0-{hour} hour ave fcst": make(np.ones((4, 4)), (0, 1, 7), total=hour),
        f"PRATE:surface:{now}": make(np.full((4, 4), hour / 3600), (0, 1, 7)),
        f"UGRD:80 m above ground:{now}": make(np.ones((4, 4)), (0, 2, 2), (103, 80)),
        f"UGRD:10 m above ground:{now}": make(np.full((4, 4), 3), (0, 2, 2), (103, 10)),
        f"VGRD:10 m above ground:{now}": make(np.full((4, 4), 4), (0, 2, 3), (103, 10)),
    }
    bodies = list(messages.values())
    starts = np.cumsum([0, *map(len, bodies)])
    lines = [f"{n + 1}:{starts[n]}:d={when:%Y%m%d%H}:{name}:\n" for n, name in enumerate(messages)]
    s3(f"noaa-{model}-bdp-pds", key, body=b"".join(bodies))
    if index:
        s3(f"noaa-{model}-bdp-pds", f"{key}.idx", body="".join(lines).encode())
    return bodies[2], bodies[4] + bodies[5]


def test_gfs_runs_are_found_on_both_sides_of_the_move_to_atmos(fetch, s3):
    for run in ("2021-03-22T06", "2021-03-22T12"):
        put_lead(s3, "gfs", run, 1)
    assert len(fetch("gfs", start="2021-03-22T06:00", end="2021-03-22T12:00")) == 2


@pytest.mark.parametrize(("model", "run"), [("hrrr", "2025-06-01T22"), ("gfs", "2025-06-01T18")])
def test_only_the_needed_bytes_of_a_run_are_taken_and_they_are_guidance(
    cli, fetch, s3, line, tmp_path, model, run
):
    parts = [put_lead(s3, model, run, hour) for hour in (1, 2, 3)]
    put_lead(s3, model, "2025-06-02T00", 1, index=False)
    command = "fetch", model, "-o", tmp_path, "--latest", 1, "--lead", "2h", "--endpoint", s3.url
    assert cli(*command)[0] == 0
    paths = sorted(tmp_path.iterdir())
    assert [path.read_bytes() for path in paths] == [rain + wind for rain, wind in parts[:2]]
    assert fetch(model, latest=1, lead="2h") == paths
    assert len(line.downloads()) == 2 * (1 + 3)  # an index and three messages, and none twice
    runs = gustfront.open_guidance(tmp_path)
    place = runs[0].grid.lonlat(runs[0].grid.x[1], runs[0].grid.y[1])
    time = [np.datetime64(run, "s") + np.timedelta64(90, "m")]
    found = [sample_points(runs, name, time, *place)[0, 0] for name in ("rain_rate", "wind_speed")]
    np.testing.assert_allclose(found, [1.5, 5], rtol=1e-5)
    assert fetch(model, latest=1, lead="1h", product="Rain")[0].read_bytes() == parts[0][0]


def test_a_run_resumes_at_a_whole_message_and_wrong_bytes_are_never_kept(fetch, s3, line, tmp_path):
    rain, wind = put_lead(s3, "hrrr", "2025-05-01T06", 1)
    period = {"start": "2025-05-01T06:00", "end": "2025-05-01T06:00"}
    line.only, line.damage = ".grib2", [lambda body: iter([body])] * 2 + [garbled] * 3
    with pytest.raises(GustfrontError, match="does not point to whole GRIB messages"):
        fetch("hrrr", **period)
    assert [path.read_bytes() for path in tmp_path.glob(".*.part")] == [rain]
    before = len(line.downloads())
    assert fetch("hrrr", **period)[0].read_bytes() == rain + wind
    assert len(line.downloads()) - before == 1 + 2


def test_following_a_model_takes_each_lead_as_it_comes(fetch, s3, monkeypatch, tmp_path):
    (tmp_path / "hrrr.20250401T00.f01.rain.grib2").write_text("old")
    put_lead(s3, "hrrr", "2025-04-02T11", 1)
    later = [("2025-04-02T11", 2), ("2025-04-02T12", 1)]

    def rest(seconds):
        if not later:
            raise KeyboardInterrupt
        put_lead(s3, "hrrr", *later.pop(0))

    monkeypatch.setattr(feeds, "utc_now", lambda: np.datetime64("2025-04-02T12:55:00"))
    monkeypatch.setattr(feeds, "time", SimpleNamespace(sleep=rest))
    with contextlib.suppress(KeyboardInterrupt):
        fetch("hrrr", follow=True, keep="1h", product="rain", lead="2h", latest=1)
    names = [path.name[13:20] for path in sorted(tmp_path.glob("hrrr*"))]
    assert names == ["T11.f01", "T11.f02", "T12.f01"]


def test_an_index_may_put_two_fields_in_one_message_but_must_fit_its_file():
    index = "1:0:d=1:A:b:anl:\n2.1:30:d=1:U:c:anl:\n2.2:30:d=1:V:c:anl:\n3:70:d=1:D:e:0-1 hour ave:"
    file = buckets.Remote("key", 90, "")
    assert byte_ranges(index, ["U:c", "V:c", "D:e"], file) == ((30, 70), (70, 90))
    for wrong in ("", "<html>", index.replace("70", "700")):
        with pytest.raises(GustfrontError, match="is not an index of that file"):
            byte_ranges(wrong, ["U:c"], file)
