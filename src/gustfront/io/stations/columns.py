"""Which column of a station table holds what."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.times import MINUTE, parse_duration

# Earlier names win. Letters outside ASCII are left out, as `_key` leaves them out.
_HEADERS = {
    "station": "stationid stationcode stationnumber stationsid stationabbr stid stn wmo wmoid "
    "icao icaoid station gaugeid gauge stationname sitename siteid site sensor sensorid "
    "estacin estacion id name naam nom nombre location",
    "time": "datetime dateandtime timestamp validtime valid observationtime obstime "
    "referencetimestamp messdatum zeitstempel datumtijd dateheure fechahora time tijd zeit "
    "uhrzeit heure hora hour hh hhmm",
    "date": "date datum fecha day yyyymmdd",
    "lon": "longitude lon long lng lngengrad laengengrad lnge laenge lengtegraad longitud "
    "longitudine geolaenge stationcoordinateswgs84lon",
    "lat": "latitude lat breitengrad breite breedtegraad latitud latitudine geobreite "
    "stationcoordinateswgs84lat",
    "speed": "windspeed meanwindspeed windspeedmean windspeedavg avgwindspeed averagewindspeed "
    "meanwind windspd wspd ws ff sknt sped windsnelheid windgeschwindigkeit vitesseduvent "
    "vitessevent velocidadviento wsavg wsswvt wspdavg wind speed",
    "gust": "windgust windgusts gustspeed windgustspeed windspeedofgust gust gusts wgst gst wpgt "
    "fx rukwind windstoot bespitze boeenspitze benspitze windbe rafale rafales racha ben boeen "
    "maxwindspeed windspeedmax wsmax maxwsmax peakgust",
    "direction": "winddirection windfromdirection winddir wdir wd drct dd windrichting "
    "windrichtung directionduvent directionvent direccinviento direccionviento winddird1wvt "
    "winddiravg direction dir",
    "rain": "rainfallamount precipitationamount rainrate rainfallrate rainfall precipitation rain "
    "precip prcp rr raintot precipitationrate rainintensity niederschlag niederschlagshhe neerslag "
    "neerslagintensiteit pluie lluvia",
    "metar": "metar rawtext rawob",
    "aod": "aod550 aod aot",
    "u": "u u10 uwind windu eastwardwind",
    "v": "v v10 vwind windv northwardwind",
}
# A time in several columns. Each takes the first header that is left, since "mm" comes twice.
_PARTS = {
    "year": "year yyyy yy yr jahr jaar anne annee ao",
    "month": "month mm mo mon monat maand mois mes",
    "day": "day dd dy tag dag jour da dia",
    "time": "hour hh hr hhmm stunde uur heure hora",
    "minute": "minute mm mn mi min minuut minuto",
    "second": "second ss sec sekunde",
}
_WHOLE_TIMES = set(_HEADERS["time"].split()) - set(_PARTS["time"].split())
ROLES = tuple(_HEADERS | _PARTS)
_PER = r"\s*(?:[/_ ]|per)?\s*"
_UNITS = {
    "km h-1": rf"(?:km|kilomet(?:er|re)s?){_PER}h(?:r|our)?(?:\s*-1)?|kph",
    "m s-1": rf"m(?:et(?:er|re)s?)?{_PER}s(?:ec(?:ond)?)?(?:\s*\^?-1)?|mps",
    "kt": r"kts?|kn|knots?|knoten",
    "mph": rf"mph|miles{_PER}h(?:r|our)?",
    "cm s-1": rf"cm{_PER}s(?:\s*-1)?",
    "ft s-1": rf"f(?:ee)?t{_PER}s(?:ec)?(?:\s*-1)?|fps",
    "Bft": r"bft|beaufort",
    "mm h-1": rf"mm{_PER}h(?:r|our)?(?:\s*-1)?",
    "mm min-1": rf"mm{_PER}min(?:ute)?(?:\s*-1)?",
    "mm s-1": rf"mm{_PER}s(?:\s*-1)?",
    "mm d-1": rf"mm{_PER}d(?:ay)?(?:\s*-1)?",
    "in h-1": r"in(?:ch(?:es)?)?\s*/\s*h(?:r|our)?",
    "mm": r"mm|millimet(?:er|re)s?|(?:l|kg)\s*/\s*m[2²]",
    "cm": r"cm",
    "in": r"inch(?:es)?|(?<![^(\[_])in(?=[)\]]|$)",
}
_UNIT = re.compile(
    r"(?:(?<![a-z])in (?=\w))?(?:(?<![a-z0-9])(0[.,]1|1/10|tenths?(?: of(?: an?)?)?)\s*)?"
    r"(?<![a-z])(?:" + "|".join(f"({pattern})" for pattern in _UNITS.values()) + r")(?![a-z])"
)
_MULTIPLIED = re.compile(
    r"(?:(?<![a-z])x|[*\u00d7])\s*(?:10+|0[.,]0*1)(?![\w.])|[a-z]\s*/\s*10+\s*(?:[)\]]|$)"
)
_PERIOD = re.compile(r"(?<![\d.:])(\d+ ?min|(?:1|3|6|12|24) ?h)(?:utes?|ours?|rs?)?(?![a-z0-9])")
_IMPLIED = {"sknt": "kt", "rainfallamount": "mm", "precipitationamount": "mm"}
"""Names that providers and the CF conventions use with one unit only."""
_UTC = re.compile(r"(?<![a-z])(?:utc|gmt)(?![a-z])\s*([+\-\u2212\u2013]\s*\d+(?:[:.,]\d+)?)?")
_REMARK = re.compile(
    r"\(.*?\)|\[.*?\]|(?<![a-z])(?:local|deg|degrees?|dd|10\s*m)(?![a-z])"
    r"|(?<=itude)[ _](?:north|south|east|west)$"
)


@lru_cache(maxsize=1024)
def unit_in(header: str, role: str = "speed") -> str | None:
    """The unit that the header of a column with this role states, such as "0.1 m s-1"."""
    for found in _UNIT.finditer(header.lower()):
        unit = next(unit for unit, text in zip(_UNITS, found.groups()[1:], strict=True) if text)
        if (unit == "cm" or unit.startswith(("mm", "in"))) == (role == "rain"):
            if _MULTIPLIED.search(header.lower()):
                return header  # "m/s x 10" can be read in two ways, so it stays an unknown unit
            return f"0.1 {unit}" if found[1] else unit
    return _IMPLIED.get(_key(header))


def minutes_in(header: str) -> float | None:
    """The period that the header of a rain total states, as in "rain (mm in 24 h)"."""
    found = _PERIOD.search(header.lower())
    return parse_duration(found[1], "period") / MINUTE if found else None


def split_unit(unit: str) -> tuple[float, str]:
    """The number and the unit of "0.1 m/s". The unit may be spelled as headers spell it."""
    found = re.fullmatch(r"\s*(?:(\d+(?:[.,]\d+)?)(?:/([1-9]\d*))?\s*(?=[a-zA-Z]))?(.*?)\s*", unit)
    assert found is not None
    scale = float((found[1] or "1").replace(",", ".")) / int(found[2] or 1)
    usual = (name for name, pattern in _UNITS.items() if re.fullmatch(pattern, found[3].lower()))
    return scale, next(usual, found[3])


def zone_in(header: str) -> str | None:
    found = _UTC.search(header.lower())
    return found and "UTC" + re.sub("[\u2212\u2013]", "-", found[1] or "").replace(" ", "")


@lru_cache(maxsize=4096)
def _key(header: str) -> str:
    bare = _REMARK.sub("", _UTC.sub("", _UNIT.sub("", header.lower())))
    return re.sub(r"[^a-z0-9]", "", bare) or header.lower().strip()


def named_columns(given: str | Mapping[str, str] | None) -> dict[str, str]:
    """The user's "speed=FF,station=Vlinder" as a mapping."""
    if isinstance(given, str):
        pairs = [item.partition("=") for item in re.split(r"[,;](?=\s*\w+\s*=)", given)]
        if not all(header.strip() for _, _, header in pairs):
            raise GustfrontError(
                f"cannot read the list of columns {given!r}",
                "write it like --columns='speed=FF,time=T'",
            )
        given = {role: header for role, _, header in pairs}
    named = {role.strip().lower(): header.strip() for role, header in (given or {}).items()}
    named = {"time" if role == "hour" else role: header for role, header in named.items()}
    for role in named.keys() - set(ROLES):
        raise GustfrontError(f"a column cannot have the role {role!r}", suggest(role, ROLES))
    return named


def find_columns(headers: Sequence[str], named: Mapping[str, str]) -> dict[str, list[str]]:
    """The best headers for each role that has any. More than one is a tie."""
    chosen = {name.casefold() for name in named.values()}
    keys = [None if header.casefold() in chosen else _key(header) for header in headers]
    found = {
        role: own
        for role, name in named.items()
        if (
            own := [h for h in headers if h == name]
            or [h for h in headers if h.casefold() == name.casefold()]
        )
    }
    parts = _time_parts(headers, keys, found)
    for role, names in _HEADERS.items():
        best = next((name for name in names.split() if name in keys), "\n")
        if matches := [h for h, key in zip(headers, keys, strict=True) if key == best]:
            found.setdefault(role, [h for h in matches if unit_in(h) != "Bft"] or matches)
    return found | parts


def _time_parts(
    headers: Sequence[str], keys: list[str | None], named: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """The columns of a time that is spread over several. They are taken out of `keys`."""
    places: dict[str, int] = {}
    for role in (role for role in _PARTS if role not in named):
        fitting = (i for i, key in enumerate(keys) if key in _PARTS[role].split())
        if (place := next((i for i in fitting if i not in places.values()), None)) is not None:
            places[role] = place
    given = places.keys() | named.keys()
    if not given >= {"year", "month", "day"}:
        # Beside a whole date, "mm" is more likely to be rain than a month or a minute.
        places = {r: i for r, i in places.items() if r in ("time", "minute", "second")}
        places = {r: i for r, i in places.items() if keys[i] != "mm"}
    if not {"time", "minute"} <= places.keys() | named.keys():
        places = {r: i for r, i in places.items() if r not in ("minute", "second")}
    if "minute" not in places and any(key in _WHOLE_TIMES for key in keys):
        places.pop("time", None)  # a whole time is better than an hour
    for place in places.values():
        keys[place] = None
    return {role: [headers[place]] for role, place in places.items()}
