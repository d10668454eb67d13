"""Each job as a command, as a Python call, and as the floor that no version of it can go under.

Paths are relative to a folder of `everything_inputs`; `out` is empty at the start of each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import netCDF4
import numcodecs
import numpy as np
import pandas as pd
from PIL import Image

import gustfront


@dataclass(frozen=True)
class Job:
    grows: str
    command: str
    call: Callable[[], object]
    floor_is: str = ""
    floor: Callable[[], object] | None = None


def _headers() -> None:
    for path in Path("files").iterdir():
        with h5py.File(path) as file:
            for group in ("overview", "geographic", "image1/calibration"):
                dict(file[group].attrs)


def _decoded() -> list[np.ndarray]:
    return [h5py.File(path)["image1/image_data"][()] for path in Path("files").iterdir()]


def _recoded() -> None:
    for codes in _decoded():
        numcodecs.Zstd(1).encode(codes.astype(np.float32))


def _read(path: str | Path, name: str = "rain_rate", frames: slice = slice(None)) -> np.ndarray:
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        return file[name][frames]


def _rewritten(copies: int) -> None:
    _read("radar.nc", frames=slice(-4, None))
    leads = _read("forecast.nc")
    with h5py.File("out/floor.h5", "w") as file:
        for copy in range(copies):
            file.create_dataset(str(copy), data=leads, compression=1)


def _animated() -> None:
    first, *rest = (Image.fromarray((lead >= 1).astype(np.uint8)) for lead in _read("forecast.nc"))
    first.save("out/floor.gif", save_all=True, append_images=rest)


def _forecast(model: str) -> Callable[[], object]:
    return lambda: gustfront.forecast(gustfront.open("radar.nc"), model, out="out/a.nc")


def _verify() -> object:
    return gustfront.verify(gustfront.open_archive("files"), "extrapolation", every="1h")


def _score() -> object:
    return gustfront.score(gustfront.open_forecast("forecast.nc"), gustfront.open("radar.nc"))


def jobs(scale: int) -> dict[str, Job]:
    brief = ["epochs=1", f"steps_per_epoch={4 * scale}", "validation_windows=1"]
    sets, side = " ".join(f"--set {each}" for each in brief), round(128 * scale**0.5)
    return {
        "`info`": Job(
            "36 files", "info files", lambda: gustfront.info("files"), "read the headers", _headers
        ),
        "`ingest` radar": Job(
            "36 files",
            "ingest files -o out/a.zarr",
            lambda: gustfront.ingest("files", "out/a.zarr"),
            "decode and compress",
            _recoded,
        ),
        "`ingest` AOD": Job(
            "8 files",
            "ingest goes -o out/a.zarr",
            lambda: gustfront.ingest("goes", "out/a.zarr"),
            "decode",
            lambda: [_read(path, "AOD") for path in Path("goes").iterdir()],
        ),
        "`info` on stations": Job(
            "121,000 rows",
            "info stations --unit km/h",
            lambda: gustfront.info("stations", unit="km/h"),
            "`pandas.read_csv`",
            lambda: pd.read_csv("stations/readings.csv", sep=";"),
        ),
        "`forecast`, `extrapolation`": Job(
            "400 x 400",
            "forecast radar.nc --model extrapolation -o out/a.nc",
            _forecast("extrapolation"),
            "read and write as much",
            lambda: _rewritten(1),
        ),
        "`forecast`, `drift`": Job(
            "400 x 400",
            "forecast radar.nc --model drift -o out/a.nc",
            _forecast("drift"),
            "read and write as much",
            lambda: _rewritten(6),
        ),
        "`plot` a GIF": Job(
            "400 x 400",
            "plot forecast.nc -o out/a.gif",
            lambda: gustfront.plot(gustfront.open_forecast("forecast.nc"), "out/a.gif"),
            "decode and write a bare GIF",
            _animated,
        ),
        "`verify`": Job(
            "36 files",
            "verify files --model extrapolation --every 1h -o out",
            _verify,
            "decode",
            _decoded,
        ),
        "`score`": Job(
            "400 x 400",
            "",
            _score,
            "decode",
            lambda: (_read("forecast.nc"), _read("radar.nc")),
        ),
        "`score` and `report`": Job(
            "400 x 400",
            "score forecast.nc --observed radar.nc -o out",
            lambda: gustfront.report(_score(), "out"),
        ),
        "`warn`": Job(
            "400 x 400, 20 sites",
            "warn forecast.nc --sites sites.csv -o out",
            lambda: gustfront.warn("forecast.nc", "sites.csv", out="out"),
            "read and write as much",
            lambda: _rewritten(1),
        ),
        "`simulate`": Job(
            "6 frames",
            f"simulate rain --events 1 --frames {6 * scale} -o out",
            lambda: gustfront.simulate_rain(frames=6 * scale).load(),
        ),
        "`train stfft`": Job(
            "4 steps",
            f"train stfft storms {sets} -o out/run",
            lambda: gustfront.train(
                "stfft", gustfront.open_archive("storms"), out="out/run", overrides=brief
            ),
        ),
        "`compare`": Job(
            "2 runs of 4 steps",
            f"compare experiment.toml storms {sets} -o out/a",
            lambda: gustfront.compare(
                "experiment.toml", gustfront.open_archive("storms"), out="out/a", overrides=brief
            ),
        ),
        "`export`": Job(
            "128 x 128",
            f"export run --shape {side}x{side} -o out/a.onnx",
            lambda: gustfront.export("run", "out/a.onnx", shape=(side, side)),
        ),
    }
