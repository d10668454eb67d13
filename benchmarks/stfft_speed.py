"""STFFT's inference beside the plain, equation-by-equation version, with the same weights."""

from functools import partial

import torch

from benchmarks.common import print_table, race
from gustfront.training.recipes import load_recipe
from tests.networks.plain_stfft import plain_stfft


@torch.inference_mode()
def main() -> None:
    rows = []
    for name, side, rounds in (("stfft", 512, 15), ("stfft", 200, 15), ("stfft-paper", 384, 2)):
        recipe = load_recipe(name)
        network = recipe.network.build(recipe.history, recipe.leads).eval()
        x = torch.randn(1, recipe.history, recipe.network.channels, side, side)
        plain = partial(plain_stfft, x, network.state_dict(), **recipe.network.model_dump())
        seconds = race({"plain": plain, "fast": partial(network, x)}, rounds)
        rows.append(
            {
                "Recipe": name,
                "Grid": f"{side} x {side}",
                "Plain, ms": f"{1e3 * seconds['plain']:.0f}",
                "Ours, ms": f"{1e3 * seconds['fast']:.0f}",
                "Ratio": f"{seconds['plain'] / seconds['fast']:.2f}",
                "Largest difference": f"{(network(x) - plain()).abs().max():.0e}",
            }
        )
    print_table(rows)


if __name__ == "__main__":
    main()
