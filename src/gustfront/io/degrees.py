"""Latitudes, longitudes and directions as people type them, in lists of stations and of sites."""

import re
import unicodedata

NUMBER = r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)"
_POINTS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw"
COMPASS = {point: 22.5 * index for index, point in enumerate(_POINTS.split())}
_SIDES = {"lat": "ns", "lon": "ew"}
_MINUTES, _SECONDS = "'\u2032\u2019", '"\u2033\u201d'
_DEGREES = re.compile(
    rf"([a-z]?)\s*({NUMBER}(?:e[+-]?\d\d?)?)\s*°?\s*(?:(?<=[°\s])({NUMBER})\s*[{_MINUTES}]?\s*)?"
    rf"(?:(?<=[{_MINUTES}\s])({NUMBER})\s*(?:[{_SECONDS}]|[{_MINUTES}]{{2}})?\s*)?([a-z]?)"
)
_SOUTH_OR_WEST = re.compile(r"(?i)[(\[°_ ](?:s|w|south|west)[)\]]?\s*$")


def parse_degrees(text: str, axis: str, header: str = "") -> float:
    """From 52.31, "52,31 N" or 52°18'36"N, for "lat" or "lon". Raises a `ValueError`.

    Under a `header` such as "lon (W)", a number with no sign is to the south or west.
    """
    plain = unicodedata.normalize("NFKC", text.replace("º", "°")).replace("\N{MINUS SIGN}", "-")
    if (found := _DEGREES.fullmatch(" ".join(plain.lower().split()))) is None:
        raise ValueError("it is not a number of degrees")
    sides, side, negative = _SIDES[axis], found[1] + found[5], found[2].startswith("-")
    whole, *parts = (float(n.replace(",", ".")) for n in found.group(2, 3, 4) if n)
    if side not in ("", *sides):
        raise ValueError(f"its letter must be {' or '.join(sides.upper())}")
    if (side and negative) or (parts and whole % 1) or not all(0 <= n < 60 for n in parts):
        raise ValueError("it is not a number of degrees")
    angle = abs(whole) + sum(part / 60**i for i, part in enumerate(parts, start=1))
    negative |= side == sides[1] if side else is_south_or_west(header)
    return round(-angle if negative else angle, 8)


def is_south_or_west(header: str) -> bool:
    return bool(_SOUTH_OR_WEST.search(header))
