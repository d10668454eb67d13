"""What the columns of a list of sites mean, and which unknown columns may be skipped."""

import difflib
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from gustfront.alerts.sites.entries import ALIASES, Entry
from gustfront.core.errors import GustfrontError
from gustfront.io.degrees import is_south_or_west
from gustfront.io.settings import plain_key
from gustfront.io.tables import MISSING

WITH_UNITS = (
    "threshold",
    "probability",
    "total",
    "period",
    "within",
    "radius",
    "sector",
    "heading",
)
_UNIT = r"mm|cm|in|inch(?:es)?|(?:mm|in|km|m)[/_]?[hs]r?|kts?|knots|mph|dbz|k?m|mi|%|min|h|hours"
_DEGREES = r"deg(?:rees)?|dd|wgs_?84|°|north|south|east|west"
_MEANT = {
    **{key: key for key in WITH_UNITS},
    **dict.fromkeys(("duration", "hours", "minutes", "window"), "period"),
    **dict.fromkeys(("chance", "likelihood", "prob"), "probability"),
    **dict.fromkeys(("buffer", "distance"), "radius"),
    **dict.fromkeys(("accumulation", "amount"), "total"),
    **dict.fromkeys(("limit", "crosswind"), "threshold"),
    "runway": "heading",
    "lead": "within",
}
"""Words that show a column to be part of a rule, with the key that it was probably meant as."""
_DESCRIPTIVE = re.compile(
    r"(.*_)?(id|fid|objectid|code|number|nr|no|index)|(wmo|note|comment|remark|shape_|unnamed).*"
    r"|(elev|alt|height|population|perimeter|phone|postcode|zip|year).*|z|"
)
_AMOUNT = re.compile(r"[+-]?[\d.,]*\d[\d.,]* ?([a-z%/°]{0,7})")
_DURATION = re.compile(r"[\d.,]+ ?(min(ute)?s?|h|hrs?|hours?|days?)|pt\d+[hm]")


@lru_cache(maxsize=1024)
def meaning(heading: str) -> tuple[str, str]:
    """The key and the unit of "Radius (km)" or "radius_km"."""
    words, _, unit = re.sub(r"[)\]]", "", heading[:100]).replace("[", "(").partition("(")
    key = plain_key(words).strip("_:")
    if found := re.fullmatch(rf"([a-z_]+?)_({_UNIT}|{_DEGREES})", key):
        key, unit = found[1], found[2].replace("_", "/")
    return ALIASES.get(key, key), unit.strip()


def known_cells(cells: Iterable[tuple[str, Any]], unused: dict[str, list[str]]) -> dict[str, Any]:
    """The cells that mean something here. The text of the others is added to `unused`."""
    known: dict[str, Any] = {}
    for heading, value in cells:
        (key, unit), text = meaning(heading), "" if value is None else str(value).strip()
        if not text or (key not in ("name", "lat", "lon") and text.lower() in MISSING):
            continue
        if key not in Entry.model_fields:
            unused.setdefault(heading, []).append(text.lower())
        elif key == "name":
            known[key] = value if plain_key(heading) == key else known.get(key, value)
        else:
            if key in WITH_UNITS and re.search(r"(?<![-\d])\d", unit):
                raise GustfrontError(
                    f"the heading {heading!r:.60} holds a number", "give it a column of its own"
                )
            if key in WITH_UNITS and key != "sector" and unit:
                value = _with_unit(value, unit)
            elif key in ("lat", "lon") and is_south_or_west(heading) and text[-1].isdigit():
                value = f"{text.removeprefix('-')} {'S' if key == 'lat' else 'W'}"
            if known.setdefault(key, value) != value:
                raise GustfrontError(f"two columns give the {key}", "give each rule its own row")
    return known


def _with_unit(value: Any, unit: str) -> Any:
    """A cell's own unit comes before that of its heading."""
    if isinstance(value, list):
        return [_with_unit(each, unit) for each in value]
    return f"{value} {unit}" if re.search(r"[\d.,]\s*$", str(value)) else value


def skipped_numbers(unused: Mapping[str, list[str]], strict: bool) -> list[str]:
    """The headings of unused numbers. Raises for those that may be part of a rule.

    If one of those were skipped, a site would get a rule that was not meant. A table of rules is
    `strict`: there any number may be part of a rule, unless its heading is a usual description.
    """
    skipped = []
    for heading, cells in unused.items():
        key = meaning(heading)[0]
        if _DESCRIPTIVE.fullmatch(key):
            continue
        numbers = any(_AMOUNT.fullmatch(cell) for cell in cells)
        meant = [_MEANT[word] for word in re.findall("[a-z]+", key) if word in _MEANT and numbers]
        meant += difflib.get_close_matches(key, WITH_UNITS, 1, 0.8)
        meant += ["period"] * any(_DURATION.fullmatch(cell) for cell in cells)
        if meant or (numbers and strict):
            right = repr(meant[0]) if meant else f"one of {', '.join(WITH_UNITS)}"
            more = ", with a `period` column for its time" * (meant[:1] == ["total"])
            raise GustfrontError(
                f"unknown column {heading!r:.60}",
                f"call it {right}{more}, or start its heading with `note` to have it skipped",
            )
        skipped += [heading] * numbers
    return skipped
