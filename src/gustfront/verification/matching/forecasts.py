"""From what `score` is given to each model's forecasts, by reference time."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.errors import GustfrontError
from gustfront.core.progress import track
from gustfront.io.forecasts.reading import StoredForecast, is_cf_forecast, read_header
from gustfront.io.paths import find_files, looks_like_data
from gustfront.io.readers import has_reader
from gustfront.verification.matching.providers import read_providers

_ByModel = dict[str, dict[np.datetime64, StoredForecast]]


def by_model(forecasts: Any) -> _ByModel:
    named = (
        forecasts
        if isinstance(forecasts, Mapping) and not isinstance(forecasts, xr.Dataset)
        else {None: forecasts}
    )
    groups: dict[str, list[StoredForecast]] = defaultdict(list)
    others: dict[str | None, list[Path]] = defaultdict(list)
    for name, given in named.items():
        origins = list(_origins(given))
        for origin in track(origins, "Reading forecasts", len(origins)):
            if isinstance(origin, Path) and not is_cf_forecast(origin):
                others[name].append(origin)
            else:
                header = read_header(origin)
                groups[name or header.model].append(header)
    # A provider's dBZ is scored as rain beside forecasts of rain.
    quantity = next((group[0].quantity for group in groups.values()), None)
    for name, paths in others.items():
        for forecast in read_providers(paths, quantity):
            groups[name or forecast.model].append(forecast)
    models: _ByModel = {}
    for name, group in groups.items():
        for label, forecast in zip(_distinct_names(name, group), group, strict=True):
            models.setdefault(label, {})[forecast.reference_time] = forecast
    if not models:
        raise GustfrontError("there are no forecasts to score")
    return models


def _origins(given: Any) -> Iterator[Path | xr.Dataset]:
    if isinstance(given, xr.Dataset):
        yield given
    elif isinstance(given, str | os.PathLike):
        for path, named in find_files(given).items():
            if named or looks_like_data(path) or has_reader(path):
                yield path
    elif isinstance(given, list | tuple):
        for item in given:
            yield from _origins(item)
    else:
        raise GustfrontError(
            f"expected forecasts or their files, not {type(given).__name__}",
            "wrap an array with gustfront.as_forecast",
        )


def _distinct_names(name: str, group: Sequence[StoredForecast]) -> list[str]:
    """A model's name for each forecast. Two from one time are two models: name them by path."""
    paths = [forecast.origin for forecast in group if isinstance(forecast.origin, Path)]
    for labels in ([name] * len(group), [p.parent.name for p in paths], [p.stem for p in paths]):
        cases = {(label, f.reference_time) for label, f in zip(labels, group, strict=False)}
        if len(cases) == len(group):
            return labels
    raise GustfrontError(
        f"two forecasts named {name!r} start at the same time", "give each its own model name"
    )
