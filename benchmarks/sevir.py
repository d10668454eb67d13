"""SEVIR's loader beside slicing each window from HDF5, and training's memory as the archive grows.

The files are simulated, in SEVIR's layout and at its size. They take 3 GB of scratch space.
"""

import logging
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

import gustfront
from benchmarks.common import command, print_table, race
from gustfront.training.data import prepare
from gustfront.training.recipes import load_recipe
from tests.sevir_files import codes_of, write_sevir


class Rolled:
    """Events that all differ, for the price of one."""

    def __init__(self) -> None:
        self.codes = codes_of(0, 384)

    def __getitem__(self, number: int) -> np.ndarray:
        return np.roll(self.codes, divmod(number, 384), (1, 0))


def archive_of(folder: Path, events: int) -> Path:
    days = pd.date_range("2017-01-01", periods=events).strftime("%Y-%m-%d")
    return write_sevir(folder, list(days), Rolled(), side=384)


def loader_speed(folder: Path) -> None:
    """On more events than any cache of ours holds, in the order that training takes them."""
    archive = gustfront.open_archive(folder)
    recipe = load_recipe("stfft-paper", {"history": 13, "leads": 12})
    windows = prepare(recipe, archive[:-1], archive[-1:], None).training
    rng = np.random.default_rng(0)
    with h5py.File(next(folder.rglob("*.h5"))) as file:
        stored = file["vil"]

        def ours() -> None:
            for index in windows.shuffled(rng):
                windows.history(index), windows.future(index)

        def sliced(decode: bool) -> None:
            for index in rng.permutation(len(windows)):
                start = 12 * (index % 3)
                codes = stored[index // 3, :, :, start : start + 25]
                if decode:
                    frames = np.ascontiguousarray(codes.transpose(2, 0, 1), np.float32)
                    frames /= 255

        contenders = {
            "gustfront: float32 frames in kg/m²": ours,
            "Slicing each window: float32 frames, divided by 255": lambda: sliced(True),
            "Slicing alone: codes, with time innermost": lambda: sliced(False),
        }
        seconds = race(contenders, 3)
    rates = {name: len(windows) / taken for name, taken in seconds.items()}
    print_table([{"Loader": name, "Windows a second": f"{r:.0f}"} for name, r in rates.items()])


def memory(folder: Path, events: int) -> dict[str, str]:
    """One pass over every window, with a network small enough not to matter."""
    settings = ["network=unet", "network.width=2", "network.levels=1", "crop=32", "epochs=1"]
    settings += ["validation_windows=2"]
    seconds, peak = command(
        "train", "stfft-paper", folder, "-o", f"{folder}-run", *(f"--set={s}" for s in settings)
    )
    return {
        "Events": str(events),
        "Decoded, GB": f"{events * 49 * 384**2 * 4 / 1e9:.1f}",
        "Seconds": f"{seconds:.0f}",
        "Peak memory, GB": f"{peak:.2f}",
    }


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        loader_speed(archive_of(Path(scratch, "speed"), 120))
    rows = []
    for events in (50, 500):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(memory(archive_of(Path(scratch, "in"), events), events))
    print_table(rows)


if __name__ == "__main__":
    main()
