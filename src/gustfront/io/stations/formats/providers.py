"""Providers whose tables are known by their headers, and what those tables leave unsaid."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from gustfront.io.tables import to_number


@dataclass(frozen=True)
class Provider:
    marks: tuple[str, ...]
    """Patterns, each of which matches one of its headers in lower case."""
    columns: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By role: its headers, the best first, each with its unit."""
    timezone: str | None = "UTC"
    date_order: str | None = None
    decoders: Mapping[str, Callable[[str], float]] = field(default_factory=dict)
    from_airports: bool = False


def _all(headers: str, unit: str = "") -> dict[str, str]:
    return dict.fromkeys(headers.split(), unit)


def _isd(index: int, divisor: float) -> Callable[[str], float]:
    """One field of a packed group such as "240,1,N,0035,1". Its quality code comes next."""

    def decode(text: str) -> float:
        fields = text.split(",")
        if len(fields) < index + 2:
            return np.nan
        if index == 3 and fields[2] == "C":  # calm, often with 9999 for the speed
            return 0.0
        # 3 and 7 mark wrong values. Suspect ones are kept, since they include real extremes.
        unknown = fields[index] in ("999", "9999") or fields[index + 1] in ("3", "7")
        return NOT_REPORTED if unknown else to_number(fields[index]) / divisor

    return decode


def _knmi_rain(text: str) -> float:
    return 0.0 if text == "-1" else to_number(text)  # under 0.05 mm


NOT_REPORTED = -np.inf
"""What a decoder gives for a cell that is well formed and holds no value."""

PROVIDERS = {
    "DWD": Provider(
        ("stations_id", "mess_datum(_ende)?"),
        {
            "time": _all("mess_datum_ende mess_datum"),
            "speed": _all("ff_10 f ff", "m/s"),
            "gust": _all("fx_10 fx_911", "m/s"),
            "direction": _all("dd_10 d dd"),
            "rain": _all("rws_10 rs_05 rs_01 r1", "mm"),
        },
    ),
    "MeteoSwiss": Provider(
        (r"(fkl010|fu3010|rre150)[zh]\d|f(k1|kl|u3)towz\d",),
        {
            "station": _all("station_abbr station/location stn"),
            "speed": _all("fkl010z0 fkl010h0 fk1towz0", "m/s")
            | _all("fu3010z0 fu3010h0 fu3towz0", "km/h"),
            "gust": _all("fkl010z1 fkl010h1 fkltowz1", "m/s")
            | _all("fu3010z1 fu3010h1 fu3towz1", "km/h"),
            "direction": _all("dkl010z0 dkl010h0 dv1towz0"),
            "rain": _all("rre150z0 rre150h0", "mm"),
        },
        date_order="dmy",
    ),
    "KNMI": Provider(
        ("stn", "yyyymmdd", "hh?"),
        {
            "time": _all("hh h"),
            "speed": _all("ff fh", "0.1 m/s"),
            "gust": _all("fx", "0.1 m/s"),
            "rain": _all("rh", "0.1 mm"),
        },
        decoders={"rain": _knmi_rain},
    ),
    "NDBC": Provider(
        ("yy|yyyy", "mm", "dd", "wdir|wd", "wspd"),
        {"speed": _all("wspd", "m/s"), "gust": _all("gst", "m/s")},
    ),
    "NOAA ISD": Provider(
        ("station", "date", "wnd"),
        {"speed": _all("wnd", "m/s"), "gust": _all("oc1", "m/s"), "direction": _all("wnd")},
        decoders={"speed": _isd(3, 10), "gust": _isd(0, 10), "direction": _isd(0, 1)},
        from_airports=True,
    ),
    # The Iowa Environmental Mesonet serves times in whichever zone was asked for.
    "airports": Provider(("sknt|metar|raw_text|icao",), timezone=None, from_airports=True),
}


def plain_header(header: str) -> str:
    return header.lstrip("#% ").lower().replace(" ", "_")


def provider_of(headers: Sequence[str]) -> Provider | None:
    return _provider_of("\n".join(map(plain_header, headers)))


@lru_cache(maxsize=256)
def _provider_of(lines: str) -> Provider | None:
    for provider in PROVIDERS.values():
        if all(re.search(f"(?m)^(?:{mark})$", lines) for mark in provider.marks):
            return provider
    return None
