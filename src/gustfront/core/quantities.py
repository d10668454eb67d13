"""The one table of what gustfront can forecast."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, suggest

MARSHALL_PALMER = (200.0, 1.6)
MAX_THRESHOLDS = 32


@dataclass(frozen=True)
class Quantity:
    """A physical field: its names and units, its limits, and how it is scaled and drawn."""

    name: str
    label: str
    unit: str
    """As CF files spell it."""
    unit_label: str
    """As people read it."""
    standard_name: str | None
    aliases: tuple[str, ...]
    """Variable names and CF standard names, in lower case."""
    factors: Mapping[str, float]
    """What multiplies each other unit into ours, by the spelling of `normalise_unit`."""
    plausible: tuple[float, float]
    nothing: float
    """The value of a pixel that was observed and holds nothing."""
    code_below: float
    """Values under this are providers' codes for "unobserved", such as -999."""
    knee: float | None
    """The transform is asinh(value / knee): linear below, logarithmic above. None is linear."""
    thresholds: tuple[float, ...]
    levels: tuple[float, ...]
    """Edges of the colour classes. The first is the faintest signal worth drawing or tracking."""
    colormap: str
    hazard: Literal["rain", "wind", "dust"] | None = None
    models: tuple[str, ...] = ()
    """The shipped models that forecast it: the default first, then those to fall back to."""
    companions: Literal["radar", "weather"] | None = None
    """Which other fields are joined to it when they are opened together."""
    gap_history: int = 1
    """How many frames are searched for a pixel's latest valid value, where clouds hide much."""
    daytime_only: bool = False
    accumulates: bool = False
    """Whether it is a rate, whose sum over time is a depth in mm."""
    heavy_thresholds: tuple[float, ...] = ()
    """Forecasts give their probabilities too, for warnings. They are too rare to rank models by."""

    @property
    def has_gaps(self) -> bool:
        return self.gap_history > 1

    def pick_thresholds(self, given: Iterable[float] | None) -> tuple[float, ...]:
        """The user's in ascending order, or else the usual ones."""
        levels = self.thresholds if given is None else tuple(sorted(set(map(float, given))))
        if not (1 <= len(levels) <= MAX_THRESHOLDS and np.isfinite(levels).all()):
            raise GustfrontError(f"give 1 to {MAX_THRESHOLDS} finite thresholds, not {levels}")
        return levels

    def forecast_thresholds(self, given: Iterable[float] | None) -> tuple[float, ...]:
        return self.pick_thresholds(given) + (self.heavy_thresholds if given is None else ())

    def transform(self, values: Field) -> Field:
        """Values on a scale where light and heavy events weigh about alike."""
        return values if self.knee is None else np.arcsinh(values / np.float32(self.knee))

    def untransform(self, values: Field) -> Field:
        return values if self.knee is None else np.sinh(values) * np.float32(self.knee)


def vil_of(code: int) -> float:
    """SEVIR's 0-254 code in kg/m2."""
    if code <= 5:
        return 0.0
    return (code - 2) / 90.66 if code <= 18 else math.exp((code - 83.9) / 38.9)


DEPTHS = {"mm": 1.0, "kg m-2": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
"""Units of accumulated rain, in mm."""

_PER_HOUR = {"s-1": 3600.0, "min-1": 60.0, "h-1": 1.0, "d-1": 1 / 24}


def _wind(name: str, label: str, standard_name: str, *aliases: str) -> Quantity:
    return Quantity(
        name=name,
        label=label,
        unit="m s-1",
        unit_label="m/s",
        standard_name=standard_name,
        aliases=aliases,
        factors={"m s-1": 1.0, "km h-1": 1 / 3.6, "kt": 1852 / 3600, "mph": 0.44704},
        plausible=(0.0, 115.0),
        nothing=0.0,
        code_below=-0.5,
        knee=None,
        thresholds=(1.6, 5.5, 10.8, 17.2),
        levels=(0.3, 1.6, 3.4, 5.5, 8.0, 10.8, 13.9, 17.2, 20.8, 24.5),
        colormap="plasma_r",
        hazard="wind",
        models=("breeze", "persistence"),
        companions="radar",
    )


_TABLE = (
    Quantity(
        name="rain_rate",
        label="Rain rate",
        unit="mm h-1",
        unit_label="mm/h",
        standard_name="rainfall_rate",
        aliases=(
            *("rain", "rainrate", "rainfall", "rate", "rr", "pr", "prate", "tp", "acrr"),
            *("precip", "precipitation", "preciprate", "precip_rate", "precipitation_rate"),
            *("precip_intensity", "precip_accum", "precipitation_flux", "rainfall_flux"),
            *("precipitationcal", "crr_intensity", "convective_precipitation_rate"),
            *("lwe_precipitation_rate", "precipitation_amount", "rainfall_amount"),
            *("lwe_thickness_of_precipitation_amount", "thickness_of_rainfall_amount"),
        ),
        factors={
            f"{depth} {per}": mm * per_hour
            for depth, mm in DEPTHS.items()
            for per, per_hour in _PER_HOUR.items()
        },
        plausible=(0.0, 400.0),
        nothing=0.0,
        code_below=-0.5,
        knee=0.3,
        thresholds=(0.5, 1.0, 2.0, 4.0, 8.0),
        levels=(0.1, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0),
        colormap="viridis_r",
        hazard="rain",
        models=("drift", "extrapolation", "persistence"),
        accumulates=True,
        heavy_thresholds=(16.0, 32.0),
    ),
    Quantity(
        name="reflectivity",
        label="Reflectivity",
        unit="dBZ",
        unit_label="dBZ",
        standard_name="equivalent_reflectivity_factor",
        aliases=("dbz", "dbzh", "refl", "refc", "radar_reflectivity", "composite_reflectivity"),
        factors={"dbz": 1.0},
        plausible=(-32.0, 80.0),
        nothing=-32.0,
        code_below=-100.0,
        knee=None,
        thresholds=(20.0, 30.0, 40.0, 50.0),
        levels=(7.0, 15.0, 20.0, 25.0, 30.0, 35.0, 40.0, 45.0, 50.0, 55.0),
        colormap="viridis_r",
        hazard="rain",
        models=("drift", "extrapolation", "persistence"),
    ),
    Quantity(
        name="vil",
        label="Vertically integrated liquid",
        unit="kg m-2",
        unit_label="kg/m²",
        standard_name=None,
        aliases=("vertically_integrated_liquid",),
        factors={"kg m-2": 1.0, "mm": 1.0},
        plausible=(0.0, 200.0),
        nothing=0.0,
        code_below=-0.5,
        knee=0.2,
        thresholds=tuple(vil_of(code) for code in (16, 74, 133, 160, 181, 219)),
        levels=(0.05, 0.15, 0.75, 1.5, 3.5, 7.0, 12.0, 32.0),
        colormap="viridis_r",
        hazard="rain",
        models=("extrapolation", "persistence"),
    ),
    _wind("wind_speed", "Wind speed", "wind_speed", "wind", "ws", "wspd", "si10", "sfcwind"),
    _wind("wind_gust", "Wind gust", "wind_speed_of_gust", "gust", "i10fg", "fg10"),
    Quantity(
        name="aod",
        label="Aerosol optical depth",
        unit="1",
        unit_label="",
        standard_name="atmosphere_optical_thickness_due_to_ambient_aerosol_particles",
        aliases=(
            *("aod550", "aod_550", "aot", "totexttau", "duexttau", "duaod550", "optical_depth_055"),
            "atmosphere_extinction_optical_thickness_due_to_ambient_aerosol",
        ),
        factors=dict.fromkeys(("1", "~", "-", "none", "unitless", "dimensionless"), 1.0),
        plausible=(-0.05, 10.0),
        nothing=0.0,
        code_below=-0.1,
        knee=0.8,
        thresholds=(0.8, 1.5, 2.0, 2.5),
        levels=(0.1, 0.2, 0.4, 0.8, 1.5, 2.0, 2.5, 3.5),
        colormap="YlOrBr",
        hazard="dust",
        models=("haze", "persistence"),
        companions="weather",
        gap_history=8,
        daytime_only=True,
    ),
)
QUANTITIES = {quantity.name: quantity for quantity in _TABLE}
AOD = QUANTITIES["aod"]
"""For the readers and the simulator that produce it. Other code asks a quantity what it needs."""
_BY_ALIAS = {
    alias: quantity
    for quantity in _TABLE
    for alias in (quantity.name, quantity.standard_name, *quantity.aliases)
    if alias
}
_SPELLINGS = {
    spelling: unit
    for unit, spellings in {
        "h": "hr hrs hour hours",
        "s": "sec second seconds",
        "min": "mins minute minutes",
        "d": "day days",
        "mm": "millimeter millimeters millimetre millimetres",
        "m": "meter meters metre metres",
        "km": "kilometer kilometers kilometre kilometres",
        "in": "inch inches",
        "kt": "kts kn knot knots",
    }.items()
    for spelling in spellings.split()
}


def find_quantity(name: str) -> Quantity | None:
    """The quantity that goes by this name or alias, in any letter case."""
    return _BY_ALIAS.get(re.sub(r"[\s-]+", "_", name.strip().lower()))


def get_quantity(name: str) -> Quantity:
    quantity = find_quantity(name)
    if quantity is None:
        raise GustfrontError(f"unknown quantity {name!r}", suggest(name, QUANTITIES))
    return quantity


def recognise(labels: Sequence[str], unit: str | None) -> Quantity | None:
    """The quantity that a file's names and unit point to."""
    spelled = normalise_unit(_multiple_of(str(unit or ""))[1])
    if spelled == "dbz":
        return QUANTITIES["reflectivity"]
    named = next(filter(None, map(find_quantity, labels)), None)
    return named or (QUANTITIES["rain_rate"] if spelled == "mm h-1" else None)


def resolve_quantity(labels: Sequence[str], unit: str | None, given: str | None) -> Quantity:
    """What the file says it holds, or else what the user says."""
    quantity = recognise(labels, unit) or (get_quantity(given) if given else None)
    if quantity is None:
        what = f"the quantity of {labels[0]!r}" if labels else "which quantity it holds"
        raise GustfrontError(f"cannot tell {what}", f"give --quantity ({', '.join(QUANTITIES)})")
    return quantity


@lru_cache(maxsize=256)
def normalise_unit(unit: str) -> str:
    """One spelling for each unit: "mm/hr", "MM per hour" and "mm h**-1" all give "mm h-1"."""
    text = unit.lower().translate(str.maketrans("²⁻¹·", "2-1 ", "^()[]{}")).replace("**", "")
    # "mm/15 min" and "mm (15 min)-1" both count their time, and give "mm /15min".
    text = re.sub(r"(?:/\s*|\s)(\d+)\s*([a-z]+)(?:-1)?\s*$", r"/\1\2", text)
    terms = []
    for position, part in enumerate(re.split(r"/|\bper\b", text)):
        for term in re.split(r"[\s*]+|(?<!\d)\.|\.(?!\d)", part.strip()):
            match = re.fullmatch(r"([a-z]+)(-?\d)?", term)
            if match is None:
                terms.append(f"/{term}" if position else term)
                continue
            power = int(match[2] or 1) * (-1 if position else 1)
            terms.append(_SPELLINGS.get(match[1], match[1]) + ("" if power == 1 else str(power)))
    return " ".join(filter(None, terms))


def _multiple_of(unit: str) -> tuple[float, str]:
    """The number in front of a unit, as in "0.1 m/s" or "1/100 mm", and the rest."""
    found = re.fullmatch(r"\s*(?:1/([1-9]\d*)|(\d*[.,]?\d+(?:[eE]-?\d+)?))[\s*]*([a-zA-Z].*)", unit)
    if found is None:
        return 1.0, unit
    multiple = 1 / int(found[1]) if found[1] else float(found[2].replace(",", "."))
    return (multiple, found[3]) if multiple else (1.0, unit)


def is_accumulation(quantity: Quantity, unit: str) -> bool:
    return quantity.accumulates and normalise_unit(_multiple_of(unit)[1]) in DEPTHS


def unit_factor(quantity: Quantity, unit: str, period: np.timedelta64 | None = None) -> float:
    """What multiplies values in `unit` into the quantity's own. Totals need their `period`."""
    multiple, rest = _multiple_of(unit)
    if rest != unit:
        return multiple * unit_factor(quantity, rest, period)
    spelled = normalise_unit(unit)
    if spelled in quantity.factors:
        return quantity.factors[spelled]
    if counted := re.fullmatch(r"(.+) /(\d+)([a-z]+)", spelled):
        rate = f"{counted[1]} {_SPELLINGS.get(counted[3], counted[3])}-1"
        if rate in quantity.factors and int(counted[2]):
            return quantity.factors[rate] / int(counted[2])
    if not is_accumulation(quantity, unit):
        raise GustfrontError(
            f"unknown unit {unit!r} for {quantity.name}",
            f"give the true one with --unit, such as {quantity.unit!r}",
        )
    if period is None or period <= np.timedelta64(0):
        raise GustfrontError(
            f"rain totals in {unit!r} come with no accumulation period", "give it with --period"
        )
    return DEPTHS[spelled] * float(np.timedelta64(1, "h") / period)


def to_physical(values: np.ndarray, quantity: Quantity, factor: float = 1.0) -> Field:
    """A new float32 array in the quantity's unit, with providers' missing codes as NaN."""
    field = np.array(values, dtype=np.float32, order="C")
    # NetCDF's default fill is 9.97e36, and files rarely declare it.
    field[field > 1e19] = np.nan
    if factor != 1.0:
        field *= np.float32(factor)
    if quantity.name == "reflectivity":
        field[np.isneginf(field)] = quantity.nothing  # the logarithm of no echo
    # A small factor must not shrink a code such as -1 into the valid range.
    field[field < quantity.code_below * min(factor, 1.0)] = np.nan
    return np.maximum(field, np.float32(quantity.plausible[0]), out=field)


def rain_from_reflectivity(dbz: Field, zr: tuple[float, float] = MARSHALL_PALMER) -> Field:
    """Rain rate in mm/h by Z = a R^b. No echo gives exactly 0."""
    a, b = zr
    rate = np.exp((dbz * np.float32(math.log(10) / 10) - np.float32(math.log(a))) / np.float32(b))
    rate[dbz <= QUANTITIES["reflectivity"].nothing] = 0
    return rate


def reflectivity_from_rain(rate: Field, zr: tuple[float, float] = MARSHALL_PALMER) -> Field:
    a, b = zr
    with np.errstate(divide="ignore"):
        dbz = np.float32(10 * math.log10(a)) + np.float32(10 * b) * np.log10(rate)
    return np.maximum(dbz, np.float32(QUANTITIES["reflectivity"].nothing))
