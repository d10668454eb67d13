"""Where NOAA keeps the runs of HRRR and GFS, and which bytes of them gustfront reads."""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.times import HOUR, DurationLike, format_duration, parse_duration
from gustfront.io.download.buckets import Bucket, Remote, Wanted

_WIND = ("UGRD:10 m above ground", "VGRD:10 m above ground")
FIELDS = {
    "rain": ("PRATE:surface",),
    "wind": (*_WIND, "GUST:surface"),
    "dust": (
        *_WIND,
        *("UGRD:100 m above ground", "VGRD:100 m above ground"),
        *("TMP:2 m above ground", "TMP:surface", "PRES:surface", "HPBL:surface", "DSWRF:surface"),
        *("PWAT:entire atmosphere (considered as a single layer)", "TCDC:entire atmosphere"),
        *("SOILW:0-0.1 m below ground", "TSOIL:0-0.1 m below ground"),
    ),
}
"""As index files spell them. HRRR's surface files have no soil layers and no wind at 100 m."""


_GFS_16 = np.datetime64("2021-03-22T12:00")
"""The first run of GFS version 16, which moved the files into the folder `atmos`."""


@dataclass(frozen=True)
class ModelFeed:
    """A bucket with a GRIB file for each lead of each run, and an index beside each file."""

    name: str
    bucket: str
    prefix: str
    """A `strftime` pattern for the keys of one run, up to the digits of the lead."""
    interval: np.timedelta64
    late: np.timedelta64
    """How long after its start a run may still be gaining files."""
    reach: np.timedelta64
    longest: np.timedelta64
    """The last lead up to which some runs are hourly."""
    hazards: tuple[str, ...] = tuple(FIELDS)

    @property
    def label(self) -> str:
        return self.name.upper()

    def time_of(self, name: str) -> np.datetime64 | None:
        """The start of the run that a downloaded file is from."""
        found = re.fullmatch(rf"{self.name}\.(\d{{8}}T\d\d)\.f\d+\.[a-z-]+\.grib2", name)
        return np.datetime64(datetime.strptime(found[1], "%Y%m%dT%H"), "s") if found else None

    def wanted(
        self,
        bucket: Bucket,
        first: np.datetime64,
        last: np.datetime64,
        latest: int | None,
        folder: Path,
    ) -> Wanted:
        """Oldest first. The index of a file that is in `folder` is not read again."""
        newest = last - (last - np.datetime64(0, "s")) % self.interval
        starts = np.arange(newest, first - np.timedelta64(1, "s"), -self.interval)
        runs = filter(None, (list(self._files(bucket, start, folder)) for start in starts))
        return [file for run in list(itertools.islice(runs, latest))[::-1] for file in run]

    def _files(
        self, bucket: Bucket, start: np.datetime64, folder: Path
    ) -> Iterator[tuple[Remote, str]]:
        moment = start.astype("datetime64[s]").item()
        prefix = moment.strftime(self.prefix)
        if start < _GFS_16:
            prefix = prefix.replace("/atmos/", "/")
        listed = {remote.key: remote for remote in bucket.list(prefix)}
        fields = {field for hazard in self.hazards for field in FIELDS[hazard]}
        for key, remote in sorted(listed.items()):
            found = re.fullmatch(r"(\d+)(?:\.grib2)?", key.removeprefix(prefix))
            if not found or int(found[1]) * HOUR > self.reach or f"{key}.idx" not in listed:
                continue
            name = f"{self.name}.{moment:%Y%m%dT%H}.f{found[1]}.{'-'.join(self.hazards)}.grib2"
            if (folder / name).is_file():
                yield replace(remote, size=(folder / name).stat().st_size), name
            elif ranges := byte_ranges(bucket.text(listed[f"{key}.idx"]), fields, remote):
                yield replace(remote, size=sum(b - a for a, b in ranges), messages=ranges), name


MODELS = {
    "hrrr": ModelFeed(
        "hrrr",
        "noaa-hrrr-bdp-pds",
        "hrrr.%Y%m%d/conus/hrrr.t%Hz.wrfsfcf",
        interval=HOUR,
        late=4 * HOUR,
        reach=9 * HOUR,
        longest=48 * HOUR,
    ),
    "gfs": ModelFeed(
        "gfs",
        "noaa-gfs-bdp-pds",
        "gfs.%Y%m%d/%H/atmos/gfs.t%Hz.pgrb2.0p25.f",
        interval=6 * HOUR,
        late=12 * HOUR,
        reach=18 * HOUR,
        longest=120 * HOUR,
    ),
}


def model_feed(name: str, product: str | None, lead: DurationLike | None) -> ModelFeed:
    feed = MODELS[name]
    asked = set(product.lower().replace(",", " ").split()) if product else set(FIELDS)
    for word in sorted(asked - FIELDS.keys()):
        raise GustfrontError(f"{feed.label} has no product {word!r}", suggest(word, FIELDS))
    reach = feed.reach if lead is None else parse_duration(lead, "lead")
    if reach > feed.longest or reach % HOUR:
        raise GustfrontError(
            f"{feed.label} has whole hours up to {format_duration(feed.longest)}, "
            f"not {format_duration(reach)}"
        )
    return replace(feed, reach=reach, hazards=tuple(each for each in FIELDS if each in asked))


def byte_ranges(index: str, fields: Collection[str], file: Remote) -> tuple[tuple[int, int], ...]:
    """Of one message for each field: its value at the moment, or else its mean over a period.

    A line of an index reads `84:5103921:d=2024060112:PRATE:surface:6 hour fcst:`.
    """
    lines = [
        re.match(r"[\d.]+:(\d+):d=\d+:([^:]*:[^:]*):([^:]*)", x) for x in index.splitlines() if x
    ]
    messages = [(int(line[1]), line[2], line[3]) for line in lines if line]
    if not messages or len(messages) < len(lines) or max(messages)[0] >= file.size:
        raise GustfrontError(f"{file.key}.idx is not an index of that file", "try again later")
    # Two fields may share a message, and so its first byte.
    ends = dict(itertools.pairwise([*sorted({start for start, _, _ in messages}), file.size]))
    chosen: dict[str, int] = {}
    for start, field, _ in sorted(messages, key=lambda message: "-" in message[2]):
        if field in fields:
            chosen.setdefault(field, start)
    return tuple((start, ends[start]) for start in sorted(set(chosen.values())))
