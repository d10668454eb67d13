"""`fetch`: real weather from the public buckets of MRMS, GOES, HRRR, GFS and SEVIR."""

import time
from pathlib import Path

import httpx
import numpy as np

from gustfront.core.errors import GustfrontError, log, suggest
from gustfront.core.times import DurationLike, TimeLike, format_time, parse_duration, parse_period
from gustfront.io.atomic import PathLike, exclusive, reporting
from gustfront.io.download.buckets import Bucket, download_all
from gustfront.io.download.layouts import Feed, bucket_url, goes_aod, mrms, sevir
from gustfront.io.download.models import MODELS, ModelFeed, model_feed

FOLLOW_SECONDS = 30.0
_LATEST, _LATEST_RUNS = 12, 2
_LOOK_BACK = np.timedelta64(2, "D")
"""How far back the latest frames are looked for: AOD has none at night."""
_MAX_PERIOD = np.timedelta64(3660, "D")


def utc_now() -> np.datetime64:
    return np.datetime64("now", "s")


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
    lead: DurationLike | None = None,
    endpoint: str | None = None,
) -> list[Path]:
    """Download "mrms", "goes-aod", "hrrr", "gfs" or "sevir" into a folder. Rerun it to resume.

    Args:
        latest: How many of the newest files, or of a model's runs. By default 12 files or 2 runs;
            with `start`, and of SEVIR, all.
        start, end: A period in UTC. Of a model, the runs that start in it.
        follow: Go on fetching new files until interrupted.
        keep: While following, delete this feed's files in `out` once they are this old.
        product: MRMS's folder, such as "SeamlessHSR_00.00"; for GOES, "AODC" or "AODF";
            for a model, any of "rain,wind,dust", which are all taken by default.
        satellite: 16 to 19. By default, the one that was GOES-East at the time.
        lead: How far each run is taken. By default 9 hours of HRRR and 18 of GFS.
        endpoint: Another S3 server that has the same buckets.
    """
    feeds = "mrms", "goes-aod", *MODELS, "sevir"
    feed, folder = feed.lower(), Path(out).expanduser()
    if feed not in feeds:
        raise GustfrontError(f"unknown feed {feed!r}", suggest(feed, feeds))
    for wrong, cause, option in (
        (latest is not None and latest < 1, "the count of files must be 1 or more", "latest"),
        (follow and end is not None, "a fetch that follows a feed has no end", "end"),
        (keep is not None and not follow, "old files are deleted only while following", "keep"),
        (satellite is not None and feed != "goes-aod", f"{feed} has no satellite", "satellite"),
        (lead is not None and feed not in MODELS, f"{feed} is not a forecast", "lead"),
        (feed == "sevir" and follow, "SEVIR gets no new files", "follow"),
        (feed == "sevir" and product, "SEVIR has no products to choose from", "product"),
    ):
        if wrong:
            raise GustfrontError(cause, f"leave out --{option}")
    kept = None if keep is None else parse_duration(keep, "keep")
    first, last = parse_period(start, end)
    last = min(last, utc_now())
    if first > last:
        raise GustfrontError(f"the start {format_time(first)} UTC is in the future")
    with httpx.Client(timeout=30) as client, exclusive(folder / "fetch"):
        if feed == "sevir":
            bucket = Bucket(bucket_url("sevir", endpoint), client)
            return download_all(bucket, sevir(bucket, first, last, latest), folder)
        if start is None:
            first, latest = (
                last - _LOOK_BACK,
                latest or (_LATEST_RUNS if feed in MODELS else _LATEST),
            )
        if last - first > _MAX_PERIOD:
            raise GustfrontError("the period is past the limit of ten years")
        layout: Feed | ModelFeed
        if feed in MODELS:
            layout = model_feed(feed, product, lead)
        elif feed == "mrms":
            layout = mrms(product)
        else:
            layout = goes_aod(product, satellite, last if start is None else first, last)
        bucket = Bucket(bucket_url(layout.bucket, endpoint), client)
        if follow:
            _follow(layout, bucket, folder, first, latest, kept)
        wanted = layout.wanted(bucket, first, last, latest, folder)
        if not wanted:
            raise GustfrontError(
                f"{bucket.url} has no {layout.label} files from "
                f"{format_time(first)} to {format_time(last)} UTC",
                "check the period and the product",
            )
        return download_all(bucket, wanted, folder)


def _follow(
    feed: Feed | ModelFeed,
    bucket: Bucket,
    folder: Path,
    first: np.datetime64,
    latest: int | None,
    keep: np.timedelta64 | None,
) -> None:
    keep = None if keep is None else keep + feed.reach  # a run grows old only once it has ended
    while True:
        now = utc_now()
        first = first if keep is None else max(first, now - keep)
        try:
            if keep is not None:
                with reporting(folder):
                    for path in folder.iterdir():
                        if (when := feed.time_of(path.name)) is not None and when < now - keep:
                            path.unlink()
            wanted = feed.wanted(bucket, first, now, latest, folder)
            download_all(bucket, wanted, folder)
            if latest is not None and wanted:
                first = feed.time_of(wanted[0][1]) or first
            first, latest = max(first, now - feed.late), None
        except GustfrontError as error:
            log.warning("%s", error)
        time.sleep(FOLLOW_SECONDS)
