"""Forecasts: yielded lead by lead, and collected into a dataset or streamed to a file."""

import dataclasses
import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.arrays import Field, Index
from gustfront.core.cf.axes import member_axis, threshold_axis
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import Grid
from gustfront.core.quantities import Quantity
from gustfront.core.tiles import Deflated, Region, inflated, whole
from gustfront.core.times import format_time, to_seconds
from gustfront.core.totals import Depth, TotalsLayout

FORMAT_VERSION = 1
MAX_BYTES_IN_MEMORY = 16 * 2**30

Plane = tuple[str, Index, Field]
"""A variable's name, an index along its leading dimensions, and the `(y, x)` values there."""
PlaneWriter = Callable[[str, Index, Field | Deflated, Region], None]
"""Stores the part of a plane that lies in a region. Several threads may call it at once."""


@dataclass(frozen=True)
class Extra:
    """A further variable of a forecast, at one lead."""

    values: Field
    label: str
    unit: str = "1"
    dims: tuple[str, ...] = ("y", "x")
    """They end in `y, x` or in `station`. In the forecast, `lead_time` comes before those."""
    coords: Mapping[str, xr.Variable] = field(default_factory=dict)
    """Of the dimensions that the forecast would otherwise lack."""
    each_lead: bool = True
    """If not, it has no `lead_time`: every lead carries the same values."""
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def gridded(self) -> bool:
        return self.dims[-2:] == ("y", "x")

    def outline(self, leads: int, grid: Grid) -> xr.Variable:
        """Its variable in the forecast, with a placeholder that takes no memory."""
        dims, shape = list(self.dims), list(np.shape(self.values))
        if self.gridded:
            shape[-2:] = grid.shape
        if self.each_lead:
            position = -2 if self.gridded else -1
            dims.insert(position, "lead_time")
            shape.insert(position, leads)
        placed = {"grid_mapping": "crs"} if grid.crs and self.gridded else {}
        described = {"long_name": self.label, "units": self.unit, **self.attributes, **placed}
        return xr.Variable(dims, np.broadcast_to(np.float32(np.nan), shape), described)

    def planes(self, lead: int) -> Iterator[tuple[Index, Field]]:
        """Each `(y, x)` plane with its index in that variable. Values at stations go whole."""
        if lead and not self.each_lead:
            return
        along = (lead,) if self.each_lead else ()
        if not self.gridded:
            yield (*[slice(None)] * (len(self.dims) - 1), *along), self.values
            return
        for outer in np.ndindex(self.values.shape[:-2]):
            yield (*outer, *along), self.values[outer]


@dataclass(frozen=True)
class Lead:
    """A model's answer for one lead time."""

    field: Field
    """`(y, x)`, NaN where the model cannot know."""
    probability: Field | None = None
    """`(threshold, y, x)`: the chance of reaching each threshold."""
    members: Field | None = None
    """`(member, y, x)`."""
    extras: Mapping[str, Extra] = dataclasses.field(default_factory=dict)
    """Further variables by name, such as the parts that the field is the sum of."""
    depths: tuple[Depth, ...] = ()
    """The rain of each period that has ended since the lead before. Models leave this out."""

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        own = {"field": self.field, "probability": self.probability, "members": self.members}
        arrays = own | {name: extra.values for name, extra in self.extras.items()}
        return {name: np.shape(array) for name, array in arrays.items() if array is not None}

    def map(self, change: Callable[[Field], Field]) -> "Lead":
        """With `change` applied to each of its arrays that lies on the grid."""

        def changed(array: Field | None) -> Field | None:
            return None if array is None else change(array)

        extras = {
            name: replace(extra, values=change(extra.values)) if extra.gridded else extra
            for name, extra in self.extras.items()
        }
        depths = tuple(Depth(change(d.expected), changed(d.members)) for d in self.depths)
        arrays = change(self.field), changed(self.probability), changed(self.members)
        return Lead(*arrays, extras, depths)


class InTiles(Iterator[Lead]):
    """Leads that can also be stored tile by tile, so that none is ever whole in memory."""

    @abstractmethod
    def sample(self) -> Lead:
        """A few pixels of the first lead, which tell its variables. No lead is used up."""

    @abstractmethod
    def fill(
        self, planes: Callable[[Iterator[Lead], int], Iterator[Plane]], write: PlaneWriter
    ) -> None:
        """Write the `planes` of each tile's leads. They are told the index of the first lead."""


def first_of(leads: Iterator[Lead]) -> tuple[Lead, Iterator[Lead]]:
    """The first lead or a sample of it, and all the leads."""
    if isinstance(leads, InTiles):
        return leads.sample(), leads
    first = next(leads)
    # A spent iterator lets go of its list, and a continental lead is large.
    return first, itertools.chain(iter([first]), leads)


@dataclass(frozen=True)
class ForecastStream:
    """A forecast whose leads are computed as they are taken. It can be consumed once."""

    quantity: Quantity
    grid: Grid
    reference_time: np.datetime64
    lead_times: NDArray[np.timedelta64]
    thresholds: tuple[float, ...]
    leads: Iterator[Lead]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    totals: TotalsLayout | None = None

    def variables(self, lead: Lead) -> dict[str, Extra]:
        """All that a lead holds, by the name of its variable."""
        quantity = self.quantity
        named = {"standard_name": quantity.standard_name} if quantity.standard_name else {}
        main = Extra(lead.field, quantity.label, quantity.unit, attributes=named)
        variables = {quantity.name: main}
        if lead.probability is not None:
            variables["probability"] = Extra(
                lead.probability,
                f"Probability of {quantity.name} >= threshold",
                dims=("threshold", "y", "x"),
                coords=threshold_axis(self.thresholds, quantity),
            )
        if lead.members is not None:
            variables["members"] = replace(
                main,
                values=lead.members,
                dims=("member", "y", "x"),
                coords=member_axis(len(lead.members)),
            )
        return variables | dict(lead.extras)

    @property
    def probability_bytes(self) -> int:
        return 4 * len(self.thresholds) * len(self.lead_times) * math.prod(self.grid.shape)

    def without_probabilities(self) -> "ForecastStream":
        leads = (replace(lead, probability=None) for lead in self.leads)
        return replace(self, thresholds=(), leads=leads)

    def _planes(self, leads: Iterator[Lead], first: int = 0) -> Iterator[Plane]:
        take = self.totals.writer() if self.totals else None
        for index, lead in enumerate(leads, start=first):
            for name, variable in self.variables(lead).items():
                yield from ((name, *plane) for plane in variable.planes(index))
            if take is not None:
                yield from itertools.chain.from_iterable(map(take, lead.depths))

    def fill(self, write: PlaneWriter) -> None:
        """Compute and write each plane of the outline."""
        if isinstance(self.leads, InTiles):
            # Without its leads it is small enough to send to a cluster.
            self.leads.fill(replace(self, leads=iter(()))._planes, write)
            return
        for plane in self._planes(self.leads):
            write(*plane, whole(self.grid.shape))

    def outline(self) -> tuple[xr.Dataset, "ForecastStream"]:
        """The dataset with placeholders that take no memory, and the stream that fills them."""
        first, leads = first_of(self.leads)
        coords = {
            "lead_time": xr.Variable(
                "lead_time",
                self.lead_times.astype("timedelta64[ns]"),
                {"standard_name": "forecast_period"},
            ),
            "time": xr.Variable(
                "lead_time",
                (self.reference_time + self.lead_times).astype("datetime64[ns]"),
                {"standard_name": "time"},
            ),
            "forecast_reference_time": xr.Variable(
                (),
                self.reference_time.astype("datetime64[ns]"),
                {"standard_name": "forecast_reference_time"},
            ),
            **self.grid.coords(),
        }
        variables = {}
        for name, variable in self.variables(first).items():
            variables[name] = variable.outline(len(self.lead_times), self.grid)
            coords |= variable.coords
        if self.totals:
            more, axes = self.totals.outline(self.reference_time, self.grid)
            variables, coords = variables | more, coords | axes
        about = {
            "Conventions": "CF-1.10",
            "title": f"{self.quantity.label} nowcast",
            "history": f"Forecast from {format_time(self.reference_time)} UTC by gustfront",
            "gustfront_forecast": FORMAT_VERSION,
            **self.attributes,
        }
        return xr.Dataset(variables, coords, about), replace(self, leads=leads)

    def collect(self) -> xr.Dataset:
        """The whole forecast in memory."""
        outline, stream = self.outline()
        size = sum(4 * math.prod(variable.shape) for variable in outline.data_vars.values())
        if size > MAX_BYTES_IN_MEMORY:
            raise GustfrontError(
                f"the forecast would take {size / 2**30:.0f} GB of memory",
                "give out= to stream it to a file, or a bbox",
            )
        filled = {n: np.empty(v.shape, np.float32) for n, v in outline.data_vars.items()}
        gridded = {name for name, each in outline.data_vars.items() if each.dims[-1] == "x"}

        def write(name: str, index: Index, plane: Field | Deflated, region: Region) -> None:
            filled[name][(*index, *region) if name in gridded else index] = inflated(plane)

        stream.fill(write)
        return outline.copy(data=filled)


def reference_time(forecast: xr.Dataset) -> np.datetime64:
    return to_seconds(forecast["forecast_reference_time"].values.reshape(1))[0]


def is_forecast(data: xr.Dataset) -> bool:
    return "lead_time" in data.dims and "forecast_reference_time" in data.variables


def is_pysteps(data: xr.Dataset) -> bool:
    return data.attrs.get("title") == "pysteps-generated nowcast"
