"""Runs with random weights, for checks that need no skill."""

from pathlib import Path

import torch
import xarray as xr

import gustfront
from gustfront.core.observations import default_target
from gustfront.models.learned.runs import Run, save_run
from gustfront.training.data import prepare
from gustfront.training.recipes import Overrides, load_recipe
from gustfront.training.train import manifest_of

NETWORKS = (
    *("stfft-paper", "stgaf-paper", "dustnet-paper"),
    *("stfft", "stgaf", "dustnet", "convlstm", "simvp", "unet"),
)


def hazard_of(name: str) -> str:
    """That of the paper in which a recipe's network appears."""
    if name.startswith(("stgaf", "predrnn", "mim", "earthfarseer", "mfwpn", "msf-phydrnn")):
        return "wind"
    return "dust" if name.startswith("dustnet") else "rain"


def simulated(name: str, seed: int) -> xr.Dataset:
    if hazard_of(name) == "wind":
        return gustfront.simulate_wind(frames=42, size=512 if "paper" in name else 96, seed=seed)
    if hazard_of(name) == "dust":
        return gustfront.simulate_dust(frames=16, seed=seed)
    return gustfront.simulate_rain(frames=25, size=128, seed=seed)


def shaken_run(
    name: str, folder: Path, make=simulated, overrides: Overrides = ()
) -> tuple[Run, xr.Dataset]:
    """A run, and an event for it. No weight is left at zero, where it would hide a fault."""
    event, other = make(name, 0), make(name, 1)
    recipe = load_recipe(name, overrides, quantity=default_target(event))
    data = prepare(recipe, event, other, None)
    torch.manual_seed(0)
    module = data.recipe.network.forecaster(data.recipe, data.scaling)
    module.calibrate([data.training.history(0)])
    for weight in module.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    save_run(folder, manifest_of(data, []), module.state_dict())
    return gustfront.load_model(folder, "cpu"), other
