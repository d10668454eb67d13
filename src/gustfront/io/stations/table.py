"""A file of readings or of positions, of any format, as rows whose columns have roles."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from gustfront.core.errors import GustfrontError
from gustfront.io.stations.columns import unit_in
from gustfront.io.stations.measurements import MEASUREMENTS

Place = tuple[str, float, float]
"""A station's name, longitude and latitude."""


@dataclass(frozen=True)
class Conventions:
    """What a file's format or its provider settles, so that the user need not."""

    units: Mapping[str, str] = field(default_factory=dict)
    """By header."""
    decoders: Mapping[str, Callable[[str], float]] = field(default_factory=dict)
    """By role, for cells that are not plain numbers."""
    timezone: str | None = None
    date_order: str | None = None
    from_airports: bool = False
    """Airports report a gust only when it is well above the mean wind, and they correct a report
    by sending it again."""


@dataclass(frozen=True)
class Table:
    path: Path
    rows: pd.DataFrame
    """Text, or numbers and times in UTC where the format gives those. The index counts lines."""
    roles: Mapping[str, list[str]]
    """The headers that could have each role."""
    conventions: Conventions = field(default_factory=Conventions)
    own_names: tuple[str, ...] = ()
    """What its one station may be called, besides the file's name."""
    places: Sequence[Place] = ()
    """Those that it states outside its rows."""
    used_options: tuple[str, ...] = ()
    """Those that its format applied and other tables have no use for."""

    @property
    def has_readings(self) -> bool:
        return bool(measured(self.roles))

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, role: str) -> pd.Series:
        if len(self.roles[role]) > 1:
            raise GustfrontError(
                f"{' and '.join(map(repr, self.roles[role]))} could each be the {role}",
                f"pick one with --columns='{role}=HEADER'",
            )
        return self.column(self.roles[role][0])

    def column(self, header: str) -> pd.Series:
        """The first with this header. It is kept, since pandas is slow to take out a column."""
        if header not in self._columns:
            column = self.rows[header]
            self._columns[header] = column if column.ndim == 1 else column.iloc[:, 0]
        return self._columns[header]

    @cached_property
    def _columns(self) -> dict[str, pd.Series]:
        return {}

    def unit(self, role: str) -> str | None:
        header = self.roles[role][0]
        return self.conventions.units.get(header) or unit_in(header, role)


def measured(roles: Iterable[str]) -> list[str]:
    """The measurements that columns with these roles give, the usual one first."""
    given = set(roles)
    if {"u", "v"} <= given:
        given.add("speed")
    return [role for role in MEASUREMENTS if role in given and given & {"time", "date", "year"}]
