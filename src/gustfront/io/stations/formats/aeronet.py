"""AERONET version 3 direct-sun files, as AOD at 550 nm."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from gustfront.core.errors import GustfrontError
from gustfront.core.readings import STATION
from gustfront.io.stations.table import Table
from gustfront.io.tables import numbers, parsed, read_bytes, read_table

_BAND = re.compile(r"\baod_(\d{3})nm\b", re.IGNORECASE)
_BAND_IN_FILE = re.compile(rb"_\d{3}(?i:nm(?<=aod_\d{3}nm))\b")
_NEAR_550 = range(440, 676)
_EXPONENTS = [f"{pair}angstromexponent" for pair in ("440870", "440675", "500870")]
_MISSING_BELOW = -900


def is_aeronet(path: Path) -> bool:
    return path.is_file() and bool(_BAND_IN_FILE.search(read_bytes(path, 8192).replace(b"\0", b"")))


def aeronet_table(path: Path) -> Table:
    """Each measurement comes from its band nearest 550 nm, by its Angstrom exponent."""
    table = read_table(path, lambda names: any(map(_BAND.fullmatch, names)))
    try:
        if table is None:
            raise GustfrontError("has no header line with columns such as AOD_500nm")
        rows = _measurements(table).dropna()
        if rows.empty:
            raise GustfrontError("holds no AOD from 440 to 675 nm with an Angstrom exponent")
        return Table(path, rows, {role: [role] for role in rows})
    except GustfrontError as error:
        raise error.within(path) from None


def _measurements(table: pd.DataFrame) -> pd.DataFrame:
    plain = {re.sub(r"[^a-z0-9]", "", name.lower()): i for i, name in enumerate(table.columns)}

    def column(what: str, *starts: str) -> pd.Series:
        for start in starts:
            for index in (index for name, index in plain.items() if name.startswith(start)):
                return table.iloc[:, index]
        raise GustfrontError(f"has no column of {what}", "give AERONET's version 3 file unchanged")

    def first_valid(names: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        values = np.array([numbers(table.iloc[:, plain[name]]) for name in names])
        values[values < _MISSING_BELOW] = np.nan
        which = np.isnan(values).argmin(axis=0)
        return values[which, np.arange(len(table))], which

    bands = sorted((nm for nm in _NEAR_550 if f"aod{nm}nm" in plain), key=lambda nm: abs(nm - 550))
    exponents = [name for name in _EXPONENTS if name in plain]
    if not (bands and exponents):
        raise GustfrontError("needs an AOD from 440 to 675 nm and the 440-870 Angstrom exponent")
    aod, which = first_valid(f"aod{nm}nm" for nm in bands)
    day = parsed(column("dates", "dateddmm"), _days, "a date, day first")
    clock = parsed(column("times", "time"), _clock, "a time of day")
    return pd.DataFrame(
        {
            "time": day + clock,
            STATION: column("site names", "aeronetsite").astype(str),
            "lon": numbers(column("longitudes", "sitelongitude")),
            "lat": numbers(column("latitudes", "sitelatitude")),
            "aod": aod * (550 / np.array(bands)[which]) ** -first_valid(exponents)[0],
        }
    )


def _days(texts: pd.Series) -> pd.Series:
    texts = texts.str.replace(r"[:/.]", "-", regex=True)
    day_first = pd.to_datetime(texts, format="%d-%m-%Y", errors="coerce")
    return day_first.fillna(pd.to_datetime(texts, format="%Y-%m-%d", errors="coerce"))


def _clock(texts: pd.Series) -> pd.Series:
    times = pd.to_datetime("2000-01-01 " + texts, format="mixed", errors="coerce")
    return (times - pd.Timestamp("2000-01-01")).where(texts.str.contains(":"))
