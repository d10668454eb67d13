"""Which variables of a CF dataset to read, and the attributes that follow them."""

from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

from gustfront.core.cf.layout import axis_of
from gustfront.core.errors import GustfrontError, NotObservations, suggest
from gustfront.core.quantities import (
    QUANTITIES,
    Quantity,
    get_quantity,
    is_accumulation,
    recognise,
    resolve_quantity,
)
from gustfront.core.readings import STATION
from gustfront.core.weather import COMPANIONS, VARIABLES, WEATHER

NOMINAL_TIME = "nominal_time"
NEAREST_WEATHER = "nearest_weather"
"""The weather beside a frame may be from after it."""
GRID_RELATIVE = "grid_relative"
"""Wind components that point along the grid's axes, not east and north."""
SIMULATED = "simulated"
TARGET = "gustfront_quantity"
"""The attribute that tells the forecast quantity from its companions."""
_DUST_ONLY = ("duexttau", "duaod550")
"""They give way to the total AOD, which is what satellites see."""


def pick_variable(
    data: xr.Dataset, variable: str | None, quantity: str | None, unit: str | None
) -> tuple[str, Quantity]:
    """The variable to read and the quantity it holds, from options, names and units."""
    gridded = [str(name) for name, array in data.data_vars.items() if is_field(data, array)]
    stated = quantity or data.attrs.get(TARGET)
    wanted = get_quantity(str(stated)) if stated else None
    if variable is not None:
        if variable not in gridded:
            raise GustfrontError(f"no gridded variable {variable!r}", suggest(variable, gridded))
        gridded = [variable]
    if not gridded:
        raise NotObservations("holds no gridded variable")
    if len(gridded) == 1:
        attributes = data.variables[gridded[0]].attrs
        labels = _labels(gridded[0], attributes)
        return gridded[0], resolve_quantity(labels, unit or attributes.get("units"), quantity)
    known = {}
    for name in gridded:
        attributes = data.variables[name].attrs
        if found := recognise(_labels(name, attributes), attributes.get("units")):
            known[name] = found
    if not known:
        raise GustfrontError(
            f"cannot tell which of {', '.join(gridded)} to read", "give --variable and --quantity"
        )
    held = [q for q in QUANTITIES.values() if q in known.values()]
    best = wanted if wanted in held else held[0]
    names = [name for name, q in known.items() if q is best]
    names = [name for name in names if name.lower() not in _DUST_ONLY] or names
    # An error estimate has the unit of rain too, but not its name.
    names = [n for n in names if recognise(_labels(n, data.variables[n].attrs), None)] or names
    names = [
        n for n in names if not is_accumulation(best, str(data[n].attrs.get("units")))
    ] or names
    if len(names) > 1 and best.name not in names:
        raise GustfrontError(
            f"{' and '.join(names)} both hold {best.name}", "choose one with --variable"
        )
    return (best.name if best.name in names else names[0]), best


def holds_quantity(data: xr.Dataset, variable: str | None) -> bool:
    """Whether it has the named `variable`, or else any field that we know."""
    if variable is not None:
        return variable in data.variables
    return any(
        held.ndim > 1
        and (name in WEATHER or recognise(_labels(str(name), held.attrs), held.attrs.get("units")))
        for name, held in data.variables.items()
    )


def find_companions(data: xr.Dataset, quantity: Quantity) -> dict[str, Quantity]:
    """The variables that go with `quantity`, by their names in the dataset."""
    wanted = COMPANIONS.get(quantity.name, ())
    found = {}
    for name, array in data.data_vars.items() if wanted else ():
        held = VARIABLES.get(str(name))
        if held and held.name in wanted and is_field(data, array):
            found[str(name)] = held
    return found


def other_quantities(data: xr.Dataset, quantity: Quantity) -> dict[str, Quantity]:
    """The first variable of each further quantity that the dataset holds."""
    found: dict[str, Quantity] = {}
    for name, array in data.data_vars.items():
        held = recognise(_labels(str(name), array.attrs), array.attrs.get("units"))
        if held and held not in (quantity, *found.values()) and is_field(data, array):
            found[str(name)] = held
    return found


def unknown_companions(data: xr.Dataset, name: str, quantity: Quantity) -> list[str]:
    """The fields beside a quantity that takes companions, which are none that it takes."""
    if quantity.name not in COMPANIONS:
        return []
    known = {name, *find_companions(data, quantity)}
    return [str(n) for n, array in data.items() if n not in known and is_field(data, array)]


def is_field(data: xr.Dataset, array: xr.DataArray) -> bool:
    if STATION in array.dims:
        return False
    bounds = {v.attrs.get("bounds") for v in data.variables.values()}
    # Many tools drop the attribute that points to the bounds.
    edges = array.name in bounds or str(array.name).lower().endswith(("_bnds", "_bounds"))
    position = axis_of(array.name, array.attrs) is not None
    return array.ndim >= 2 and array.dtype.kind in "fiu" and not (position or edges)


def _labels(name: str, attributes: Mapping[Hashable, Any]) -> list[str]:
    labels = (name, attributes.get("standard_name"), attributes.get("long_name"))
    return [str(label) for label in labels if label]


def read_marks(attributes: Mapping[Hashable, Any]) -> frozenset[str]:
    """Which of the attributes that follow data wherever it goes are set."""
    marks = (NOMINAL_TIME, SIMULATED, NEAREST_WEATHER)
    return frozenset(m for m in marks if str(attributes.get(m)).lower() in ("true", "1", "yes"))
