"""Fields that accompany a forecast quantity as further inputs, and how long each stays valid."""

import numpy as np

from gustfront.core.quantities import QUANTITIES, Quantity


def _field(name: str, label: str, unit: str, low: float, high: float) -> Quantity:
    """Never forecast or drawn, so it has no thresholds or colours."""
    return Quantity(
        name, label, unit, unit, None, (), {unit: 1.0}, (low, high), 0.0, low, None, (), (), ""
    )


_TABLE = (
    _field("u10", "Eastward wind at 10 m", "m s-1", -150, 150),
    _field("v10", "Northward wind at 10 m", "m s-1", -150, 150),
)
WEATHER = {field.name: field for field in _TABLE}
"""Weather-model fields, by ERA5's short names."""

VARIABLES = QUANTITIES | WEATHER

_RADAR = ("reflectivity", "rain_rate")
COMPANIONS = {"aod": tuple(WEATHER), "wind_speed": _RADAR, "wind_gust": _RADAR}
"""What is joined to each quantity when it is opened together with it."""


def valid_for(name: str) -> np.timedelta64:
    """How long a companion's frame stands in for later times."""
    return np.timedelta64(6 * 3600 if name in WEATHER else 1800, "s")
