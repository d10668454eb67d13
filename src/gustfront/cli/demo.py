"""`demo`: all three hazards and a report, from simulated weather."""

from pathlib import Path
from typing import Annotated

import typer

import gustfront
from gustfront.cli.options import flag, output, text


def demo(
    out: Annotated[
        Path | None, output("The folder to write to. The default is demo.", "DIR")
    ] = None,
    serve: Annotated[
        bool, flag("--serve", "Run the live map on simulated rain, and write no pictures.")
    ] = False,
    port: Annotated[int | None, text("The port for --serve. The default is 8000.", "N")] = None,
) -> None:
    """Forecast simulated rain, wind and dust, and draw the results."""
    if serve and out:
        raise gustfront.GustfrontError("the live demo keeps no files", "leave out --out")
    if port is not None and not serve:
        raise gustfront.GustfrontError("only the live demo has a port", "give --serve too")
    if serve:
        from gustfront.service.demo import serve_demo

        return serve_demo(8000 if port is None else port)
    out = out or Path("demo")
    typer.echo(
        "All of this weather is simulated. The pictures show each forecast, and what followed."
    )
    for title, part in (
        ("Two hours of rain", _rain),
        ("Rain models compared on four storms", _report),
        ("An hour of dust, through cloud and noise", _dust),
        ("Two hours of wind at the windiest of 12 stations", _wind),
    ):
        typer.echo(f"\n{title}:")
        for name in part(out):
            typer.echo(out / name)


def _rain(out: Path) -> list[str]:
    storm = gustfront.simulate_rain(seed=7)
    start = storm["time"].values[11]
    nowcast = gustfront.forecast(storm, at=start, lead="2h", out=out / "forecast.nc")
    for name in ("forecast.gif", "forecast.png"):
        gustfront.plot(nowcast, out / name, observed=storm)
    return ["forecast.gif", "forecast.png", "forecast.nc"]


def _report(out: Path) -> list[str]:
    storms = [gustfront.simulate_rain(frames=16, size=192, seed=seed) for seed in range(4)]
    gustfront.report(gustfront.verify(storms, ["extrapolation", "drift"], every="1h"), out)
    return ["report.html", "scores.csv"]


def _dust(out: Path) -> list[str]:
    day = gustfront.simulate_dust(seed=2)
    start = day["time"].values[20]
    nowcast = gustfront.forecast(day, at=start, out=out / "dust.nc")
    gustfront.plot(nowcast, out / "dust.png", observed=day)
    return ["dust.png", "dust.nc"]


def _wind(out: Path) -> list[str]:
    """From a table of stations, which also shows how such a table looks."""
    import numpy as np
    import pandas as pd

    from gustfront.io.atomic import atomic_output

    storms = gustfront.simulate_wind(frames=84, size=48, step="10min", seed=1)
    rows, columns = np.random.default_rng(0).integers(0, 48, (2, 20))[:, 8:]
    speeds = storms["wind_speed"].values[:, rows, columns]
    places = {"lat": 52.4 - 0.018 * rows, "lon": 5 + 0.029 * columns}
    table = pd.DataFrame({"time (UTC)": storms["time"]}).merge(
        pd.DataFrame({"station": [f"Mast {n + 1}" for n in range(12)], **places}), how="cross"
    )
    table["wind speed (m/s)"] = speeds.ravel()
    with atomic_output(out / "wind.csv") as scratch:
        table.to_csv(scratch, index=False, float_format="%.5g")
    readings = gustfront.open(out / "wind.csv").assign_attrs(simulated="true")
    start = readings["time"].values[71]
    nowcast = gustfront.forecast(
        readings, at=start, lead="2h", thresholds=(6, 8, 10), out=out / "wind.nc"
    )
    strongest = str(readings["station"].values[readings["reading"].values[71].argmax()])
    gustfront.plot(nowcast, out / "wind.png", site=strongest, observed=readings)
    return ["wind.png", "wind.nc", "wind.csv"]
