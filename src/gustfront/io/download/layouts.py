"""Where MRMS, GOES and SEVIR keep their files, and which of them a period takes."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from gustfront.core.errors import GustfrontError
from gustfront.io.download.buckets import Bucket, Remote, Wanted

_GOES_19_IS_EAST = np.datetime64("2025-04-07")
_LATE = np.timedelta64(30, "m")
"""Files can turn up in a bucket out of order."""
_SEVIR_FILE = r"data/vil/\d{4}/SEVIR_VIL_[A-Z]+_(\d{4})_(\d\d)(\d\d)_(\d\d)(\d\d)\.h5"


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
    late: np.timedelta64 = _LATE
    reach: np.timedelta64 = 0 * _LATE

    @property
    def label(self) -> str:
        return self.folder.partition("/%")[0]

    def wanted(
        self,
        bucket: Bucket,
        first: np.datetime64,
        last: np.datetime64,
        latest: int | None,
        folder: Path,
    ) -> Wanted:
        return oldest_first(self.newest_first(bucket, first, last), latest)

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


def mrms(product: str | None) -> Feed:
    product = product or "PrecipRate_00.00"
    if not re.fullmatch(r"[\w-]+_\d\d\.\d\d", product):
        raise GustfrontError(f"an MRMS product is named like PrecipRate_00.00, not {product!r}")
    name = rf"MRMS_{re.escape(product)}[_.](\d{{8}}-\d{{6}})\.grib2(?:\.gz)?"
    return Feed("noaa-mrms-pds", f"CONUS/{product}/%Y%m%d/", "D", name, "%Y%m%d-%H%M%S")


def goes_aod(
    product: str | None, satellite: int | None, first: np.datetime64, last: np.datetime64
) -> Feed:
    product = (product or "AODC").upper().removeprefix("ABI-L2-")
    if satellite is None and first < _GOES_19_IS_EAST <= last:
        raise GustfrontError(
            f"GOES-19 took over from GOES-16 on {_GOES_19_IS_EAST}, within this period",
            "fetch the days before and after it separately, or give --satellite",
        )
    satellite = satellite or (19 if last >= _GOES_19_IS_EAST else 16)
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


def oldest_first(found: Iterator[tuple[Remote, str]], latest: int | None) -> Wanted:
    return list(itertools.islice(found, latest))[::-1]


def sevir(bucket: Bucket, first: np.datetime64, last: np.datetime64, latest: int | None) -> Wanted:
    """The catalogue, and the VIL files whose months touch the period."""
    files = []
    for remote in bucket.list("data/vil/"):
        if found := re.fullmatch(_SEVIR_FILE, remote.key):
            opens, closes = (np.datetime64("-".join(found.group(1, i, i + 1))) for i in (2, 4))
            if opens <= last and closes + 1 > first:
                files.append((closes, remote.key, remote))
    if not files:
        raise GustfrontError(
            f"{bucket.url} has no VIL files for that period", "SEVIR covers 2017 to 2019"
        )
    newest = ((remote, key) for _, key, remote in sorted(files, reverse=True))
    catalogue = [(r, r.key) for r in bucket.list("CATALOG.csv") if r.key == "CATALOG.csv"]
    return catalogue + oldest_first(newest, latest)
