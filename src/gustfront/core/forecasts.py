"""Forecasts: yielded lead by lead, and collected into a dataset or streamed to a file."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import Grid
from gustfront.core.observations import field_attributes
from gustfront.core.quantities import Quantity
from gustfront.core.times import to_seconds

FORMAT_VERSION = 1
MAX_BYTES_IN_MEMORY = 16 * 2**30
TOTAL_QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class Extra:
    values: Field
    """`(y, x)`."""
    label: str
    unit: str = "1"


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

    def map(self, change: Callable[[Field], Field]) -> "Lead":
        """With `change` applied to each of its arrays."""
        arrays = self.field, self.probability, self.members
        extras = {k: replace(e, values=change(e.values)) for k, e in self.extras.items()}
        return Lead(*(None if a is None else change(a) for a in arrays), extras)  # type: ignore[arg-type, call-arg]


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

    def arrays(self, lead: Lead) -> dict[str, Field]:
        """A lead's arrays by variable name."""
        named = {
            self.quantity.name: lead.field,
            "probability": lead.probability,
            "members": lead.members,
            **{name: extra.values for name, extra in lead.extras.items()},
        }
        return {name: array for name, array in named.items() if array is not None}

    @property
    def probability_bytes(self) -> int:
        return 4 * len(self.thresholds) * len(self.lead_times) * math.prod(self.grid.shape)

    def without_probabilities(self) -> "ForecastStream":
        leads = (replace(lead, probability=None) for lead in self.leads)
        return replace(self, thresholds=(), leads=leads)

    def _gives_totals(self, lead: Lead) -> bool:
        return lead.members is not None and self.quantity.name == "rain_rate"

    def planes(self) -> Iterator[tuple[str, tuple[int, ...], Field]]:
        """Each `(y, x)` plane of the outline, with its variable's name and its index there."""
        hours = np.diff(self.lead_times / np.timedelta64(1, "h"), prepend=0).astype(np.float32)
        totals = None
        for index, lead in enumerate(self.leads):
            for name, array in self.arrays(lead).items():
                for outer in np.ndindex(array.shape[:-2]):
                    yield name, (*outer, index), array[outer]
            if lead.members is not None and self._gives_totals(lead):
                totals = np.zeros_like(lead.members) if totals is None else totals
                for total, member in zip(totals, lead.members, strict=True):
                    total += member * hours[index]
        if totals is not None:
            yield from (("rain_total", (i,), total) for i, total in enumerate(totals))
            yield from (("rain_total_quantile", (i,), q) for i, q in enumerate(_quantiles(totals)))

    def outline(self) -> tuple[xr.Dataset, "ForecastStream"]:
        """The dataset with placeholders that take no memory, and the stream that fills them."""
        first = next(self.leads)
        attributes = field_attributes(self.quantity, self.grid)
        placed = {"grid_mapping": "crs"} if self.grid.crs else {}
        labels = {name: (extra.label, extra.unit) for name, extra in first.extras.items()}
        labels["probability"] = f"Probability of {self.quantity.name} >= threshold", "1"
        own = {k: {"long_name": text, "units": unit} | placed for k, (text, unit) in labels.items()}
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
        for name, array in self.arrays(first).items():
            leading = {"probability": ["threshold"], "members": ["member"]}.get(name, [])
            shape = (*array.shape[:-2], len(self.lead_times), *self.grid.shape)
            variables[name] = xr.Variable(
                (*leading, "lead_time", "y", "x"),
                np.broadcast_to(np.float32(np.nan), shape),
                own.get(name, attributes),
            )
        if first.probability is not None:
            unit = {"units": self.quantity.unit}
            coords["threshold"] = xr.Variable("threshold", np.array(self.thresholds), unit)
        if first.members is not None:
            numbers = np.arange(len(first.members), dtype=np.int32)
            coords["member"] = xr.Variable("member", numbers, {"standard_name": "realization"})
        if self._gives_totals(first):
            coords["quantile"] = xr.Variable("quantile", np.array(TOTAL_QUANTILES), {"units": "1"})
            for name, outer, text in (
                ("rain_total", "member", "Rain up to the last lead"),
                ("rain_total_quantile", "quantile", "Quantile of the rain up to the last lead"),
            ):
                blank = np.broadcast_to(np.float32(np.nan), (coords[outer].size, *self.grid.shape))
                described = {"long_name": text, "units": "mm"} | placed
                variables[name] = xr.Variable((outer, "y", "x"), blank, described)
        about = {"Conventions": "CF-1.10", "gustfront_forecast": FORMAT_VERSION, **self.attributes}
        # A spent iterator lets go of its list, and a continental lead is large.
        rest = replace(self, leads=itertools.chain(iter([first]), self.leads))
        return xr.Dataset(variables, coords, about), rest

    def collect(self) -> xr.Dataset:
        """The whole forecast in memory."""
        outline, stream = self.outline()
        size = sum(4 * math.prod(variable.shape) for variable in outline.data_vars.values())
        if size > MAX_BYTES_IN_MEMORY:
            raise GustfrontError(
                f"the forecast would take {size / 2**30:.0f} GB of memory; "
                "give out= to stream it to a file, or a bbox"
            )
        filled = {n: np.empty(v.shape, np.float32) for n, v in outline.data_vars.items()}
        for name, index, plane in stream.planes():
            filled[name][index] = plane
        return outline.copy(data=filled)


def _quantiles(totals: Field) -> Field:
    """Row by row, since NumPy would copy all the members of a continent."""
    rows = [np.quantile(row, TOTAL_QUANTILES, axis=0) for row in totals.swapaxes(0, 1)]
    return np.stack(rows, axis=1, dtype=np.float32)


def reference_time(forecast: xr.Dataset) -> np.datetime64:
    return to_seconds(forecast["forecast_reference_time"].values.reshape(1))[0]


def is_forecast(data: xr.Dataset) -> bool:
    return "lead_time" in data.dims and "forecast_reference_time" in data.variables


def is_pysteps(data: xr.Dataset) -> bool:
    return data.attrs.get("title") == "pysteps-generated nowcast"
