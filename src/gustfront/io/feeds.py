"""`fetch`: real weather from the public buckets of MRMS, GOES and SEVIR."""

import itertools
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import httpx
import numpy as np

from gustfront.core.errors import GustfrontError, log, suggest
from gustfront.core.progress import progress_bar
from gustfront.core.times import DurationLike, TimeLike, format_time, parse_duration, parse_period
from gustfront.io.atomic import PathLike, exclusive, reporting
from gustfront.io.buckets import Bucket, Remote

FOLLOW_SECONDS = 30.0
_LATEST = 12
_LOOK_BACK = np.timedelta64(2, "D")
"""How far back the latest frames are looked for: AOD has none at night."""
_LATE = np.timedelta64(30, "m")
"""Files can turn up in a bucket out of order."""
_MAX_PERIOD = np.timedelta64(3660, "D")
_GOES_19_IS_EAST = np.datetime64("2025-04-07")
_SEVIR_FILE = r"data/vil/\d{4}/SEVIR_VIL_[A-Z]+_(\d{4})_(\d\d)(\d\d)_(\d\d)(\d\d)\.h5"

Wanted = list[tuple[Remote, str]]
"""Objects, each with its path in the output folder."""


@dataclass(frozen=True)
class Feed:
    """A bucket with a folder for each day or hour, and a time in each file's name."""

    bucket: str
    folder: str
    """A `strftime` pattern."""
    every: str
    """NumPy's code for the time that a folder covers."""
    name: str
    """A regular expression, whose group is read by `stamp`."""
    stamp: str

    def time_of(self, name: str) -> np.datetime64 | None:
        found = re.fullmatch(self.name, name)
        return np.datetime64(datetime.strptime(found[1], self.stamp), "s") if found else None

    def newest_first(
        self, bucket: Bucket, first: np.datetime64, last: np.datetime64
    ) -> Iterator[tuple[Remote, str]]:
        start, stop = (end.astype(f"datetime64[{self.every}]") for end in (first, last))
        for moment in np.arange(start, stop + 1)[::-1]:
            prefix = moment.astype("datetime64[s]").item().strftime(self.folder)
            names = {remote.key.removeprefix(prefix): remote for remote in bucket.list(prefix)}
            dated = [(t, name) for name in names if (t := self.time_of(name)) is not None]
            for when, name in sorted(dated, reverse=True):
                if first <= when <= last:
                    yield names[name], name


def utc_now() -> np.datetime64:
    return np.datetime64("now", "s")


def mrms(product: str | None) -> Feed:
    product = product or "PrecipRate_00.00"
    if not re.fullmatch(r"[\w-]+_\d\d\.\d\d", product):
        raise GustfrontError(f"an MRMS product is named like PrecipRate_00.00, not {product!r}")
    name = rf"MRMS_{re.escape(product)}[_.](\d{{8}}-\d{{6}})\.grib2(?:\.gz)?"
    return Feed("noaa-mrms-pds", f"CONUS/{product}/%Y%m%d/", "D", name, "%Y%m%d-%H%M%S")


def goes_aod(product: str | None, satellite: int | None, when: np.datetime64) -> Feed:
    product = (product or "AODC").upper().removeprefix("ABI-L2-")
    satellite = satellite or (19 if when >= _GOES_19_IS_EAST else 16)
    if product not in ("AODC", "AODF"):
        raise GustfrontError(f"the GOES product is AODC or AODF (the full disk), not {product!r}")
    if not 16 <= satellite <= 19:
        raise GustfrontError(f"the satellite is 16, 17, 18 or 19, not {satellite}")
    name = rf"OR_ABI-L2-{product}-M\d_G{satellite}_s(\d{{13}})\d_e\d+_c\d+\.nc"
    return Feed(f"noaa-goes{satellite}", f"ABI-L2-{product}/%Y/%j/%H/", "h", name, "%Y%j%H%M%S")


def bucket_url(name: str, endpoint: str | None) -> str:
    if endpoint is None:
        region = "us-west-2" if name == "sevir" else "us-east-1"
        return f"https://{name}.s3.{region}.amazonaws.com"
    if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", endpoint):
        raise GustfrontError(f"the endpoint {endpoint!r} is not an http:// or https:// address")
    return f"{endpoint.rstrip('/')}/{name}"


def fetch(
    feed: str,
    out: PathLike,
    *,
    latest: int | None = None,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    follow: bool = False,
    keep: DurationLike | None = None,
    product: str | None = None,
    satellite: int | None = None,
    endpoint: str | None = None,
) -> list[Path]:
    """Download "mrms", "goes-aod" or "sevir" into a folder. Run it again to resume.

    Args:
        latest: How many of the newest files. By default 12; with `start`, and of SEVIR, all.
        start, end: A period in UTC.
        follow: Go on fetching new files until interrupted.
        keep: While following, delete this feed's files in `out` once they are this old.
        product: MRMS's folder, such as "SeamlessHSR_00.00"; for GOES, "AODC" or "AODF".
        satellite: 16 to 19. By default, the one that was GOES-East at the time.
        endpoint: Another S3 server that has the same buckets.
    """
    feeds, feed, folder = ("mrms", "goes-aod", "sevir"), feed.lower(), Path(out).expanduser()
    if feed not in feeds:
        raise GustfrontError(f"unknown feed {feed!r}; {suggest(feed, feeds)}")
    for wrong, why in (
        (latest is not None and latest < 1, "--latest counts files and must be 1 or more"),
        (follow and end is not None, "--follow never ends, so it takes no --end"),
        (keep is not None and not follow, "--keep goes with --follow"),
        (satellite is not None and feed != "goes-aod", "--satellite is for goes-aod"),
        (feed == "sevir" and (follow or product), "SEVIR takes neither --follow nor --product"),
    ):
        if wrong:
            raise GustfrontError(why)
    kept = None if keep is None else parse_duration(keep, "keep")
    first, last = parse_period(start, end)
    last = min(last, utc_now())
    if first > last:
        raise GustfrontError(f"the start {format_time(first)} UTC is in the future")
    with httpx.Client(timeout=30) as client, exclusive(folder / "fetch"):
        if feed == "sevir":
            bucket = Bucket(bucket_url("sevir", endpoint), client)
            return _download(bucket, _sevir(bucket, first, last, latest), folder)
        if start is None:
            first, latest = last - _LOOK_BACK, latest or _LATEST
        if last - first > _MAX_PERIOD:
            raise GustfrontError("the period is past the limit of ten years")
        layout = mrms(product) if feed == "mrms" else goes_aod(product, satellite, last)
        bucket = Bucket(bucket_url(layout.bucket, endpoint), client)
        if follow:
            _follow(layout, bucket, folder, first, latest, kept)
        wanted = _oldest_first(layout.newest_first(bucket, first, last), latest)
        if not wanted:
            raise GustfrontError(
                f"{bucket.url} has no {layout.folder.partition('/%')[0]} files from "
                f"{format_time(first)} to {format_time(last)} UTC; check the period and the product"
            )
        return _download(bucket, wanted, folder)


def _oldest_first(found: Iterator[tuple[Remote, str]], latest: int | None) -> Wanted:
    return list(itertools.islice(found, latest))[::-1]


def _sevir(bucket: Bucket, first: np.datetime64, last: np.datetime64, latest: int | None) -> Wanted:
    """The catalogue, and the VIL files whose months touch the period."""
    files = []
    for remote in bucket.list("data/vil/"):
        if found := re.fullmatch(_SEVIR_FILE, remote.key):
            opens, closes = (np.datetime64("-".join(found.group(1, i, i + 1))) for i in (2, 4))
            if opens <= last and closes + 1 > first:
                files.append((closes, remote.key, remote))
    if not files:
        raise GustfrontError(
            f"{bucket.url} has no VIL files for that period; SEVIR is of 2017-2019"
        )
    newest = ((remote, key) for _, key, remote in sorted(files, reverse=True))
    catalogue = [(r, r.key) for r in bucket.list("CATALOG.csv") if r.key == "CATALOG.csv"]
    return catalogue + _oldest_first(newest, latest)


def _download(bucket: Bucket, wanted: Wanted, folder: Path) -> list[Path]:
    """One bad file does not hold up the others."""
    paths = {folder / name: remote for remote, name in wanted}
    missing = {p: r for p, r in paths.items() if not (p.is_file() and p.stat().st_size == r.size)}
    total = sum(remote.size for remote in missing.values())
    begun = sum(part.stat().st_size for part in folder.rglob(".*.part")) if missing else 0
    if total - begun > (free := shutil.disk_usage(folder).free):
        raise GustfrontError(
            f"the files take {total / 1e9:.1f} GB and {folder} has {free / 1e9:.1f} GB free; "
            "choose a shorter period"
        )
    if missing:
        log.info("downloading %d of %d files, %.1f MB", len(missing), len(paths), total / 1e6)
    done, failures, in_a_row = 0, [], 0
    with progress_bar("Downloading", total) as advance:
        for path, remote in missing.items():
            try:
                bucket.download(remote, path, lambda have, done=done: advance(done + have))  # type: ignore[misc]
                in_a_row = 0
            except GustfrontError as error:
                failures.append(error)
                if (in_a_row := in_a_row + 1) == 3:  # then it is the network or the disk
                    break
            done += remote.size
    if failures:
        raise failures[0]
    return list(paths)


def _follow(
    feed: Feed,
    bucket: Bucket,
    folder: Path,
    first: np.datetime64,
    latest: int | None,
    keep: np.timedelta64 | None,
) -> None:
    while True:
        now = utc_now()
        first = first if keep is None else max(first, now - keep)
        try:
            if keep is not None:
                with reporting(folder):
                    for path in folder.iterdir():
                        if (when := feed.time_of(path.name)) is not None and when < now - keep:
                            path.unlink()
            wanted = _oldest_first(feed.newest_first(bucket, first, now), latest)
            _download(bucket, wanted, folder)
            if latest is not None and wanted:
                first = feed.time_of(wanted[0][1]) or first
            first, latest = max(first, now - _LATE), None
        except GustfrontError as error:
            log.warning("%s", error)
        time.sleep(FOLLOW_SECONDS)
