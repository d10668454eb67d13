"""The loss curve of a training run."""

import pandas as pd
from matplotlib.figure import Figure


def plot_loss_curve(history: pd.DataFrame, best_epoch: int, monitor: str) -> Figure:
    figure = Figure(figsize=(9, 3.4), dpi=110)
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.15, top=0.9, wspace=0.22)
    loss, skill = figure.subplots(1, 2, sharex=True)
    steps, scores = history["step"], history[f"validation_{monitor}"]
    for term in history.filter(regex="^(?!validation_|epoch$|step$|seconds$)"):
        loss.plot(steps, history[term], marker=".", label="total" if term == "loss" else term)
    loss.set(title="Training loss", xlabel="Step")
    skill.axhline(scores[0], color="0.5", linestyle="--", label="untrained")
    skill.plot(steps, scores, marker=".")
    skill.plot(steps[best_epoch], scores[best_epoch], "k*", markersize=11, label="saved")
    skill.set(title=f"Validation {monitor.upper()}", xlabel="Step")
    for axes in (loss, skill):
        axes.legend(frameon=False)
        axes.grid(alpha=0.3)
    return figure
