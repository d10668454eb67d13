"""Draw docs/drift.png: an hour ahead on KNMI's radar, which `drift` did not learn from."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from benchmarks.common import THRESHOLDS, cases
from benchmarks.drift import theirs
from gustfront.display.canvas import classify
from gustfront.display.key import UNKNOWN, add_key, add_unknown, box_in, colours
from gustfront.models.drift.signal import RAIN
from gustfront.verification.metrics.contingency import count_events, mean_csi

LEVEL = 1.0


def main(out: Path) -> None:
    case = cases(storms=[])[-1]
    nowcast, truth = case.nowcast("drift").isel(lead_time=-1), case.truth[-1]
    fields = {
        "Observed an hour later": truth,
        "drift": nowcast["rain_rate"].values,
        "pysteps STEPS, mean of 20": theirs("STEPS", case).field[-1],
    }
    figure = Figure(figsize=(11, 3.45))
    *panels, last = figure.subplots(
        1,
        4,
        gridspec_kw={"left": 0.005, "right": 0.995, "top": 0.92, "bottom": 0.16, "wspace": 0.03},
    )
    palette, unobserved = colours(RAIN), np.isnan(truth)
    for axes, (title, field) in zip(panels, fields.items(), strict=True):
        classes = classify(np.where(unobserved, np.nan, field), RAIN)
        axes.imshow(palette(classes), interpolation="none")
        score = mean_csi(count_events(field, truth, THRESHOLDS))
        axes.set_title(title + ("" if field is truth else f": CSI {score:.2f}"), fontsize=10)
    chance = np.where(unobserved, np.nan, nowcast["probability"].sel(threshold=LEVEL))
    shades = colormaps["Blues"].with_extremes(bad=UNKNOWN)
    image = last.imshow(chance, shades, vmin=0, vmax=1, interpolation="none")
    last.contour(truth >= LEVEL, [0.5], colors="darkorange", linewidths=0.5)
    last.set_title(f"drift's chance of {LEVEL:g} mm/h", fontsize=10)
    for axes in (*panels, last):
        axes.set(xticks=[], yticks=[])
    add_key(figure, box_in(figure.transFigure, 0.12, 0.105, 0.36, 0.035), RAIN)
    add_unknown(figure, box_in(figure.transFigure, 0.5, 0.11, 0.02, 0.025))
    bar = figure.colorbar(image, figure.add_axes((0.775, 0.105, 0.2, 0.035)), location="bottom")
    bar.set_label("Orange outlines where it came", fontsize=9, labelpad=2)
    bar.ax.tick_params(labelsize=8, length=2)
    figure.savefig(out, dpi=110)
    print(out, "from", case.history["time"].values[-1])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "drift.png")
