"""The commands `train`, `compare` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gustfront
from gustfront.cli.options import Device, Inputs, argument, numbers, output, text
from gustfront.cli.reading import reads_files

Split = Annotated[
    Path | None,
    text("A TOML file that lists the events or periods to validate and test on.", "FILE"),
]
Overrides = Annotated[
    list[str] | None, text("Change a key of the recipe. Repeat it for more.", "KEY=VALUE", "--set")
]


def _changes(overrides: list[str] | None, reading: dict[str, Any]) -> list[str]:
    chosen = [f"quantity={reading['quantity']}"] if "quantity" in reading else []
    return [*chosen, *(overrides or ())]


def _finish(result: object) -> None:
    """Under torchrun, only the main process prints."""
    from gustfront.training import distributed

    if distributed.is_main():
        typer.echo(result)


@reads_files
def train(
    recipe: Annotated[
        str,
        argument(
            "The name of a recipe, such as drift, stfft, stgaf, dustnet or unet. "
            "You can also give a TOML file, or the folder of a run to fine-tune.",
            "RECIPE",
        ),
    ],
    inputs: Inputs,
    out: Annotated[Path, output("The folder to save the run in.", "RUN")],
    validate: Annotated[
        list[str] | None,
        text(
            "The data to validate on. Repeat it for more. The default is the latest data.", "INPUT"
        ),
    ] = None,
    split: Split = None,
    max_time: Annotated[
        str | None, text("Finish within this time, such as 20min.", "DURATION")
    ] = None,
    overrides: Overrides = None,
    seed: Annotated[
        int | None, text("The seed of the random numbers. The default is 0.", "N")
    ] = None,
    device: Device = None,
    **reading: Any,
) -> None:
    """Train or fine-tune a network on your data.

    Repeat the command to resume an interrupted run.
    """
    run = gustfront.train(
        recipe,
        gustfront.open_archive(inputs, **reading),
        out=out,
        validate=gustfront.open_archive(validate, **reading) if validate else None,
        split=split,
        max_time=max_time,
        overrides=_changes(overrides, reading),
        seed=seed,
        device=device,
    )
    manifest = run.manifest
    scores = {"CSI": manifest.validation_csi, "RMSE": manifest.validation_rmse}
    defined = ", ".join(f"{name} {v:.4g}" for name, v in scores.items() if v is not None)
    _finish(f"{out}: validation {defined} at epoch {manifest.best_epoch}")


@reads_files
def compare(
    experiment: Annotated[
        str, argument("The name of an experiment, such as baselines, or a TOML file.", "EXPERIMENT")
    ],
    inputs: Inputs,
    out: Annotated[Path, output("The folder for the runs and the report.", "DIR")],
    test: Annotated[
        list[str] | None,
        text("The data to test on. Repeat it for more. The default is the latest data.", "INPUT"),
    ] = None,
    split: Split = None,
    model: Annotated[
        list[str] | None,
        text("Also score this model or run. Repeat it for more.", "MODEL", "--model"),
    ] = None,
    only: Annotated[
        list[str] | None, text("Train only this recipe. Repeat it for more.", "NAME")
    ] = None,
    seeds: Annotated[
        str | None,
        text("The seeds to train with, such as 0,1,2. The default is the experiment's.", "LIST"),
    ] = None,
    max_time: Annotated[
        str | None, text("Finish each run within this time, such as 10min.", "DURATION")
    ] = None,
    overrides: Overrides = None,
    device: Device = None,
    **reading: Any,
) -> None:
    """Train several networks and compare their skill.

    Repeat the command to resume an interrupted comparison.
    """
    comparison = gustfront.compare(
        experiment,
        gustfront.open_archive(inputs, **reading),
        out=out,
        test=gustfront.open_archive(test, **reading) if test else None,
        split=split,
        models=model or (),
        only=only or (),
        seeds=numbers(seeds, "--seeds", "0,1,2", any_count=True),
        max_time=max_time,
        overrides=_changes(overrides, reading),
        device=device,
    )
    _finish(f"{comparison}\n\n{out / 'report.html'}")


def export(
    run: Annotated[Path, argument("The folder of a trained run.", "RUN")],
    out: Annotated[Path, output("The file to write.", "MODEL.onnx")],
    shape: Annotated[
        str | None,
        text(
            "The size of the input, such as 384x384. The default is that of training.",
            "ROWSxCOLUMNS",
        ),
    ] = None,
) -> None:
    """Save the network of a trained run as an ONNX file."""
    sides = numbers(shape and shape.lower().replace("x", ","), "--shape", "384,384")
    typer.echo(gustfront.export(run, out, shape=sides))
