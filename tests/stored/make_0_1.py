"""Wrote `0.1/` with the source of commit 9e328ce. Its weather is simulated.

git archive 9e328ce src | tar -x -C OLD
PYTHONPATH=OLD/src python tests/stored/make_0_1.py NEW_FOLDER
"""

import os
import sys
from pathlib import Path

import numpy as np

import gustfront

Path(sys.argv[1]).mkdir()
os.chdir(sys.argv[1])
rain = gustfront.simulate_rain(frames=8, size=96, seed=7)["rain_rate"].values[:, ::4, ::4].round(1)
rain[:, :3, :5] = np.nan
storm = gustfront.as_observations(rain, quantity="rain_rate", step="5min")
storm = storm.assign_coords(
    time=np.datetime64("2024-06-01T12:00", "ns") + np.timedelta64(5, "m") * np.arange(8),
    y=("y", 53 - 0.01 * np.arange(24), {"units": "degrees_north"}),
    x=("x", 5 + 0.015 * np.arange(24), {"units": "degrees_east"}),
).drop_attrs(deep=False)
storm.isel(time=slice(6)).to_netcdf("storm.nc")
store = gustfront.ingest("storm.nc", "store.zarr")
Path("storm.nc").unlink()
nowcast = gustfront.forecast(store, "extrapolation", lead="15min", out="forecast.nc")
gustfront.forecast(store, "extrapolation", lead="15min", out="forecast.zarr")

# Rain that fades, so that a few steps of training move the weights well away from their start.
fading = rain * 0.7 ** np.arange(8)[:, None, None]
events = [
    gustfront.as_observations(values, quantity="rain_rate", step="5min")
    for values in (fading, fading[:, ::-1, ::-1] * 1.1)
]
tiny = {"history": 3, "leads": 2, "network.width": 2, "batch_size": 2, "validation_windows": 2}
tiny |= {"epochs": 1, "steps_per_epoch": 30, "learning_rate": 0.01, "crop": 16}
run = gustfront.train("stfft", events[0], validate=events[1], out="run", overrides=tiny)
Path("run/loss.png").unlink()
np.savez_compressed(
    "values.npz",
    observed=store["rain_rate"].values,
    forecast=nowcast["rain_rate"].values,
    run=gustfront.forecast(store, run)["rain_rate"].values,
)
