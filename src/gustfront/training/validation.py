"""Validation scores, from sums that add across windows and processes."""

from collections.abc import Iterable

import numpy as np

from gustfront.core.arrays import in_threads
from gustfront.models.learned.trainable import TrainableModel
from gustfront.models.protocol import Request
from gustfront.training import distributed
from gustfront.training.recipes import Recipe
from gustfront.training.windows import Windows
from gustfront.verification.metrics.fields import Sums
from gustfront.verification.metrics.sums import add_into, score_from, score_sums


def validate(model: TrainableModel, windows: Windows, recipe: Recipe) -> dict[str, float]:
    """Through the model, on whole grids: what is validated is what will be served.

    Each window goes to exactly one process.
    """
    if distributed.size() > 1:  # batch statistics differ, and the main process's are saved
        buffers = distributed.on_main(lambda: [buffer.cpu() for buffer in model.buffers()])
        for own, main in zip(model.buffers(), buffers, strict=True):
            own.copy_(main)
    thresholds = recipe.thresholds or ()
    request = Request(np.arange(1.0, recipe.leads + 1), thresholds)

    def sums_of(index: int) -> Sums:
        answers = model.predict(windows.history(index), request)
        return _added(
            score_sums([answer], observed, windows.quantity, thresholds)
            for answer, observed in zip(answers, windows.future(index), strict=True)
        )

    share = windows.spread(recipe.validation_windows)[distributed.rank() :: distributed.size()]
    # On a CPU the network fills the cores. Apple's MPS can crash when several threads call it.
    each = in_threads(sums_of, share) if model.device.type == "cuda" else map(sums_of, share)
    sums = _added(distributed.gather(_added(each)))
    names = {"csi": "csi_mean", "rmse": "rmse"} | ({"brier": "brier"} if "brier" in sums else {})
    return {key: float(score_from(name, sums).mean()) for key, name in names.items()}


def _added(parts: Iterable[Sums]) -> Sums:
    total: Sums = {}
    for part in parts:
        add_into(total, part)
    return total
