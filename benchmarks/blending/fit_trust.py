"""Fit how far guidance is trusted, on guidance simulated from Slovenia's training days.

python -m benchmarks.blending.fit_trust
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from benchmarks.blending.days import Day, days
from benchmarks.blending.fitting import ROWS, Points, Samples, fit, joined, score
from benchmarks.blending.simulated import extrapolated, random_quality, simulate
from gustfront.core.times import MINUTE
from gustfront.core.windows import Window
from gustfront.models.drift.blending.advice import CorrectedRun
from gustfront.models.drift.blending.alignment import Radar
from gustfront.models.drift.blending.mapper import FLOOR, BlendingMapper
from gustfront.models.drift.blending.placing import PlacedRun
from gustfront.models.drift.blending.trust import WEIGHTS, WIDTHS, combine, trust
from gustfront.models.drift.long_range import background
from gustfront.models.drift.model import shipped_weights
from gustfront.models.drift.nowcast import past_of
from gustfront.models.drift.numpy_network import NumpyDrift
from gustfront.models.drift.signal import RAIN, fixed_thresholds

_RUNS = 7
"""For each start."""
_COST_OF_TRUST = 0.035
_LEADS = ((1, 6), (6, 15), (15, 30), (30, 50), (50, 73))
"""One is drawn from each of these ranges of steps."""


def with_a_gap(window: Window, rng: np.random.Generator) -> Window:
    """A part of the grid that no radar sees."""
    rows, columns = np.indices(window.grid.shape)
    hidden = np.hypot(rows - rng.uniform(0, 300), columns - rng.uniform(0, 400))
    mask = np.where(hidden < rng.uniform(60, 160), np.float32(np.nan), np.float32(1))
    earlier = window.earlier.assign(
        rain_rate=window.earlier["rain_rate"].copy(data=window.earlier["rain_rate"].values * mask)
    )
    return replace(window, frames=[frame * mask for frame in window.frames], earlier=earlier)


def of_one_start(day: Day, time: np.datetime64, rng: np.random.Generator) -> Iterator[Samples]:
    window = day.window(time)
    window = with_a_gap(window, rng) if rng.random() < 0.25 else window
    past, _ = past_of(window, True)
    mapper = BlendingMapper(window, NumpyDrift(shipped_weights()), past, np.float32([]))
    leads = (5 * int(rng.integers(*steps)) for steps in _LEADS)
    leads = {lead: i for lead in leads if (i := day.index(time + lead * MINUTE)) >= 0}
    maps = {lead: mapper.from_radar(lead / 60) for lead in leads}
    for _ in range(_RUNS):
        other = rng.choice([each for each in days("train") if each is not day])
        quality, radar = random_quality(rng), mapper.radar
        if rng.random() < 0.6:  # then one lead falls on a frame, as it does on the hour
            lead = rng.choice(list(leads) or [0])
            quality = replace(quality, age=quality.age + -(quality.age + lead) % quality.interval)
        run = simulate(quality, day, other, time, rng)
        if rng.random() < 0.07:
            run = extrapolated(day, time, int(rng.choice([5, 10, 20])))
        if not run.fields:
            continue
        if rng.random() < 0.12:  # users may give only the newest frames, or no past of the run
            ages = -5 * window.ages - 1e4 * (rng.random() < 0.4)
            radar = Radar(ages, window.frames.__getitem__, 5, mapper.ground.cells)
        corrected = CorrectedRun(PlacedRun(run, mapper.ground), radar, mapper.lattice)
        for lead, index in leads.items():
            if corrected.fade(lead) < 1:
                continue
            advice = mapper.advice(corrected, lead, maps[lead])
            points = Points(day.rain(index), advice.wider[1, 1], 70, rng)
            exact = [points.of(advice.reaching(row)) for row in range(ROWS.start, ROWS.stop)]
            yield points.outcome | {
                "features": points.of(advice.features),
                "parts": np.concatenate([[exact], points.of(advice.wider[:, ROWS])]),
                "radar": points.of(maps[lead].chances[ROWS]),
                "covered": points.of(advice.covered),
            }


def samples() -> list[Samples]:
    rng = np.random.default_rng(0)
    starts = [(day, time) for day in days("train") for time in day.starts(65, 2)]
    return [each for start in starts for each in of_one_start(*start, rng)]


def main(found: list[Samples]) -> None:
    torch.manual_seed(0)
    weights = {}
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(WIDTHS)):
        weights[f"{layer}.weight"] = 0.5 * torch.randn(outputs, inputs) / inputs**0.5
        weights[f"{layer}.bias"] = torch.zeros(outputs, 1)
    floor = torch.from_numpy(FLOOR * background(fixed_thresholds(RAIN)[ROWS, None]))

    def loss(batch: dict[str, torch.Tensor]) -> torch.Tensor:
        shares, terms = trust(torch, weights, batch["features"])
        guidance = (shares[:, None] * batch["parts"]).sum(0).clip(0, 1)
        taken = terms[0] * batch["covered"]
        chance = combine(torch, [taken, *terms[1:]], batch["radar"], guidance, floor)
        # Guidance that adds nothing is to be left out, not used to recalibrate the radar.
        return score(chance, batch) + _COST_OF_TRUST * (taken * batch["weight"]).mean()

    fit(weights, loss, joined(found), 2000, 0.015, WEIGHTS)


if __name__ == "__main__":
    main(samples())
