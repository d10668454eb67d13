"""Forecasts in the formats of radars and weather models, such as a national nowcast."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid
from gustfront.core.guidance import Series
from gustfront.core.quantities import MARSHALL_PALMER, QUANTITIES, Quantity
from gustfront.io.forecasts.reading import StoredForecast, member_mean
from gustfront.io.guidance.series import fields_of
from gustfront.io.paths import looks_like_data
from gustfront.io.readers.offering import scan_files
from gustfront.io.scanning import timed_frames


@dataclass(frozen=True)
class ProviderForecast(StoredForecast):
    series: tuple[Series, ...]
    """One for each member."""

    def leads(
        self, lead_times: NDArray[np.timedelta64], thresholds: Sequence[float]
    ) -> Iterator[Lead]:
        for time in self.reference_time + lead_times:
            fields = [own.loaders[int(np.searchsorted(own.times, time))]() for own in self.series]
            if self.members:
                members = np.stack(fields)
                yield Lead(member_mean(members, self.quantity), None, members)
            else:
                yield Lead(fields[0])


def read_providers(paths: Sequence[Path], quantity: Quantity | None) -> list[StoredForecast]:
    """The runs that some files hold, as `quantity` if they hold it or convert to it."""
    runs: dict[tuple[np.datetime64, Grid], list[Frame]] = defaultdict(list)
    frames = timed_frames(scan_files(dict.fromkeys(paths, False), ReadOptions()))
    for frame in frames:
        if frame.issued is not None:
            runs[frame.issued, frame.grid].append(frame)
    if not runs and (frames or any(map(looks_like_data, paths))):
        raise GustfrontError(
            f"{paths[0]} is not a forecast: it states no time of issue before its valid times",
            "give the forecast's files, or wrap its array with gustfront.as_forecast",
        )
    return [_forecast(frames, issued, grid, quantity) for (issued, grid), frames in runs.items()]


def _forecast(
    frames: Sequence[Frame], issued: np.datetime64, grid: Grid, wanted: Quantity | None
) -> StoredForecast:
    fields, source = fields_of(frames, issued, grid), Path(frames[0].source)
    preferred = (wanted.name if wanted else "", *(frame.quantity.name for frame in frames), *fields)
    name = next((name for name in preferred if name in fields and name in QUANTITIES), None)
    if name is None:
        raise GustfrontError(f"{source} holds no forecast of rain, wind or dust")
    series = fields[name]
    times = series[0].times[np.all([np.isin(series[0].times, s.times) for s in series], axis=0)]
    members = len(series) if len(series) > 1 else 0
    described = source, _product_name(source), QUANTITIES[name], grid, issued, times - issued
    return ProviderForecast(*described, (), members, MARSHALL_PALMER, series)


def _product_name(path: Path) -> str:
    """What a file's name has before its time: the same for every run of a product."""
    return re.split(r"\d{6}|\d{4}-\d\d|\.", path.name)[0].strip("_- ") or "forecast"
