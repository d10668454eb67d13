"""The frames of a CF dataset."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.cf.forecasts import is_model_output, issue_times, member_dim, member_number
from gustfront.core.cf.layout import Layout, read_layout
from gustfront.core.cf.packing import unpack
from gustfront.core.cf.times import periods_of, read_times, stated_period
from gustfront.core.cf.variables import (
    find_companions,
    other_quantities,
    pick_variable,
    read_marks,
    unknown_companions,
)
from gustfront.core.errors import GustfrontError, log
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.quantities import Quantity, is_accumulation, to_physical
from gustfront.core.readings import readings_of
from gustfront.core.weather import COMPANIONS


def frames_of_dataset(
    data: xr.Dataset,
    options: ReadOptions,
    read: Callable[[Layout, int], xr.Variable] | None = None,
    every_field: bool = False,
) -> list[Frame]:
    """The frames of a CF dataset, packed or not, and then those of its companion variables.

    `read` fetches one after the file is closed. `every_field` adds a model's other quantities.
    """
    name, quantity = pick_variable(data, options.variable, options.quantity, options.unit)
    frames = frames_of_variable(data, name, quantity, options, read)
    if (readings := readings_of(data)) is not None:
        readings = xr.decode_cf(readings, decode_timedelta=False).compute()
        if quantity.name.startswith("wind"):
            frames = [replace(frame, readings=readings) for frame in frames]
    plain = replace(options, variable=None, quantity=None, unit=None)
    others = find_companions(data, quantity)
    if every_field and options.variable is None and any(f.issued or f.modelled for f in frames[:1]):
        others = other_quantities(data, quantity) | others
    elif unknown := unknown_companions(data, name, quantity):
        report_left_out(", ".join(unknown), f"a forecast of {quantity.name}")
    for other, held in others.items():
        try:
            frames += frames_of_variable(data, other, held, plain, read)
        except GustfrontError as error:
            if held.name in COMPANIONS.get(quantity.name, ()):
                raise
            log.warning("left out the variable %s: %s", other, error.cause)
    return frames


@lru_cache(maxsize=64)  # once for a folder of such files
def report_left_out(names: str, user: str) -> None:
    log.warning("left out the variables %s, which %s does not use", names, user)


def frames_of_variable(
    data: xr.Dataset,
    name: str,
    quantity: Quantity,
    options: ReadOptions,
    read: Callable[[Layout, int], xr.Variable] | None = None,
    to_unit: Callable[[Field], Field] | None = None,
) -> list[Frame]:
    """`to_unit` replaces the usual step from unpacked values to the quantity's own."""
    variable = data.variables[name]
    member = member_dim(variable)
    layout = read_layout(data.isel({member: 0}) if member else data, name, options.crs)
    count = 1 if layout.along is None else variable.sizes[layout.along]
    times, bounds = (None, None) if options.first_time is not None else read_times(data, name)
    issued = None if times is None else issue_times(data, name, times)
    numbers = range(variable.sizes[member]) if member and variable.sizes[member] > 1 else [None]
    if issued is None and len(numbers) > 1:
        raise GustfrontError(f"{name} has the extra dimension {member!r}", "select one member")
    unit = variable.attrs.get("units")
    periods: list[np.timedelta64 | None] = [None] * count
    if is_accumulation(quantity, str(options.unit or unit)):
        periods = [stated_period(variable.attrs)] * count
        if bounds is not None:  # a total is only known once its period has ended
            times = bounds[:, 1]
            periods = periods_of(bounds) if issued is None else list(times - bounds[:, 0])
        elif issued is not None and times is not None and periods[0] is None:
            periods = list(times - issued)  # a model's totals count from its start
        periods = [options.period_of(quantity, unit, period) for period in periods]
    # A run's total at its own start covers no time.
    indices = [i for i in range(count) if issued is None or periods[i] != np.timedelta64(0)]
    conversions = {
        period: to_unit
        or partial(to_physical, quantity=quantity, factor=options.factor(quantity, unit, period))
        for period in {periods[index] for index in indices}
    }
    read = read or partial(_read_held, variable)
    used = {"variable", "unit"} | ({"crs"} if layout.uses_given_crs else set())
    marks, modelled = read_marks(data.attrs), issued is None and is_model_output(data, name)
    only_member = None if issued is None else member_number(data)
    layouts = {n: layout if n is None else replace(layout, member=(member, n)) for n in numbers}
    return [
        Frame(
            None if times is None else times[index],
            layout.grid,
            quantity,
            partial(_decode, read, layouts[number], index, conversions[periods[index]]),
            marks=marks,
            issued=None if issued is None else issued[index],
            member=only_member if number is None else number,
            period=periods[index],
            modelled=modelled,
            used_options=frozenset(used),
        )
        for number in numbers
        for index in indices
    ]


def _read_held(variable: xr.Variable, layout: Layout, index: int) -> xr.Variable:
    return layout.frame(variable, index)


def _decode(
    read: Callable[[Layout, int], xr.Variable],
    layout: Layout,
    index: int,
    to_unit: Callable[[Field], Field],
) -> Field:
    return to_unit(layout.orient(unpack(read(layout, index))))
