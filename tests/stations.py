"""Station tables with known readings."""

import numpy as np
import pandas as pd

PLACES = pd.DataFrame(
    {
        "station": ["Aa", "Bb", "Cc", "Dd", "Ee"],
        "lat": [52.70, 52.75, 52.62, 52.66, 52.80],
        "lon": [5.40, 5.50, 5.45, 5.28, 5.33],
    }
)


def readings(count=12, start="2024-06-13T12:00", step="10min", seed=0):
    """A long table with positions, in m/s and UTC."""
    times = pd.DataFrame({"time": pd.date_range(start, periods=count, freq=step)})
    table = times.merge(PLACES, how="cross")
    table["speed"] = np.random.default_rng(seed).uniform(2, 9, len(table)).round(2)
    return table


def save(table, path, **options):
    headers = {"time": "time (UTC)", "speed": "wind speed (m/s)", "gust": "gust (m/s)"}
    table.rename(columns=headers).to_csv(path, index=False, **options)
    return path


def wide(table):
    return table.pivot(index="time", columns="station", values="speed")
