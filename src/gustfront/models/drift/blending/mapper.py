"""Maps of any lead in which the radar's chances and those of the guidance are blended."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gustfront.core import tiles
from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, log
from gustfront.core.grid import Grid
from gustfront.core.guidance import GuidanceRun
from gustfront.core.observations import times_of
from gustfront.core.tiles import Region, is_national
from gustfront.core.times import MINUTE, format_time
from gustfront.core.windows import Window, read_frame
from gustfront.models.drift.blending.advice import FADE_MINUTES, REGION_KM, Advice, CorrectedRun
from gustfront.models.drift.blending.alignment import Radar
from gustfront.models.drift.blending.detail import with_radar_detail
from gustfront.models.drift.blending.placing import CELL_KM, Ground, PlacedRun
from gustfront.models.drift.blending.trust import WEIGHTS, combine, trust
from gustfront.models.drift.long_range import LongRangeMapper, background, stored_weights
from gustfront.models.drift.maps import NETWORK_HOURS, CompactMaps, Maps
from gustfront.models.drift.numpy_network import NumpyDrift
from gustfront.models.drift.planes import Planes
from gustfront.models.drift.pyramid import local_mean, resize
from gustfront.models.drift.scene import Past
from gustfront.models.drift.signal import RAIN, SLACK, linear

MAX_LAGGED = 3
"""Runs of one model that are blended at a lead."""
FLOOR = 0.02
"""Of the background chance."""
_WORTH_DETAIL = 0.1
_BELIEVED = 0.2, 0.42
"""The weights from which guidance starts to shape the best estimate, and fully does."""
_TELLING_ROW = 2
"""The fixed threshold, 0.5 mm/h, at which forecasts are compared for how much they say."""


@dataclass(frozen=True)
class _Weighed:
    run: CorrectedRun
    advice: Advice
    shares: Field
    terms: Field
    """These two are from `trust`, on cells."""

    @property
    def weight(self) -> Field:
        """How much of the forecast is the run's, from 0 to 1."""
        taken, of_radar, of_guidance, _ = self.terms
        own = of_guidance * (1 - self.shares[-1])
        return taken * own / np.maximum(of_radar + of_guidance, 0.7)

    def blend(self, radar: Field, floors: Field, shape: Sequence[int]) -> Field:
        """`(level, y, x)` on a grid of `shape`, from the radar's chances.

        A member reaches a level at a pixel or it does not, so only that choice is made in detail.
        """
        coarse = radar.shape[1:]
        detail, *terms = (resize(plane, coarse) for plane in (self.shares[0], *self.terms))
        wider = np.einsum("pyx,plyx->lyx", self.shares[1:], self.advice.wider)
        chances = np.empty((len(floors), *shape), np.float32)
        for row, floor in enumerate(floors):
            guidance = resize(wider[row], coarse)
            missed = combine(np, terms, radar[row], guidance, floor)
            chances[row] = resize(missed, shape)
            if self.advice.levels[row] - SLACK <= self.advice.highest:
                gain = (
                    combine(np, terms, radar[row], (guidance + detail).clip(max=1), floor) - missed
                )
                chances[row] += resize(gain, shape) * resize(self.advice.reaching(row), shape)
        return chances


class BlendingMapper(LongRangeMapper):
    independent_leads = False

    def __init__(self, window: Window, network: NumpyDrift, past: Past, levels: Field) -> None:
        super().__init__(network, past, levels)
        self.window, self.ground = window, Ground(window.grid, past.spacing, window.time)
        self.radar = _radar_of(window, self.ground)
        if not is_national(past.shape):
            self.closest = math.sqrt(math.prod(past.shape) / tiles.NATIONAL_PIXELS)
        self.floors = FLOOR * background(self.levels)
        self.corrected: dict[GuidanceRun, CorrectedRun | None] = {}

    def draw(self, hours: float, region: Region | None = None) -> CompactMaps:
        """They also say how the guidance was corrected, and how far it was trusted."""
        radar = self.from_radar(hours)
        maps, weight = self._blend(hours, radar)
        blended = CompactMaps.of(maps)
        if hours <= NETWORK_HOURS and self.stride(hours) < self.closest:
            fine = self.from_network(hours, self.asked, region)
            taken = _taken(_believed(weight))
            blended = replace(
                blended,
                signal=with_radar_detail(
                    self.network, taken, maps.signal[None], radar.signal[None], fine.signal, np.inf
                ),
                chances=with_radar_detail(
                    self.network, weight, maps.chances, radar.chances[self.asked], fine.chances, 1
                ),
            )
        corrections = "; ".join(
            f"the run of {format_time(run.issued)} UTC {corrected.describe()}"
            for run, corrected in self.corrected.items()
            if corrected
        )
        return replace(
            blended,
            guidance_weight=Planes.of(weight[None]),
            about_guidance={"comment": corrections},
        )

    def _blend(self, hours: float, radar: Maps) -> tuple[Maps, Field]:
        """The maps, and the guidance's share of them on the lattice."""
        if not (weighed := self._weigh_runs(60 * hours, radar)):
            nothing = np.zeros(self.lattice, np.float32)
            return replace(radar, chances=radar.chances[self.asked]), nothing
        says = self._says(weighed, radar)
        chosen = [(each, say) for each, say in zip(weighed, says, strict=True) if say.any()]
        shape = self._shape_for([each for each, _ in chosen], radar)
        coarse = max(radar.signal.shape, self.ground.cells, key=math.prod)
        own = np.stack([resize(plane, coarse) for plane in radar.chances])
        chances = chosen[0][0].blend(own, self.floors, shape)
        if len(chosen) > 1:
            chances *= resize(chosen[0][1], shape)
        for each, say in chosen[1:]:
            chances += resize(say, shape) * each.blend(own, self.floors, shape)
        informed = np.sum([say * each.weight for each, say in chosen], axis=0)
        believed = _believed(informed)
        signal = resize(radar.signal, shape)
        if believed.any():
            basis = chances
            if believed.min() < 1:
                doubt = 1 - resize(believed, shape)
                basis = np.stack(
                    [a + doubt * (resize(b, shape) - a) for a, b in zip(chances, own, strict=True)]
                )
            blended = self._with_detail(self.best_estimate(basis, hours), *chosen[0])
            signal = signal + resize(_taken(believed), shape) * (blended - signal)
        # Only guidance that is believed may say that unseen weather is dry.
        regional = local_mean(informed, np.ones_like(informed), REGION_KM / CELL_KM)
        around = np.maximum(informed, np.minimum(regional, 4 * informed))
        unseen = radar.unseen * (resize(around, radar.unseen.shape) < _BELIEVED[0])
        maps = Maps(signal, chances[self.asked], radar.offsets, unseen)
        return maps, resize(informed, self.lattice)

    def _weigh_runs(self, minutes: float, radar: Maps) -> list[_Weighed]:
        """Of each model, the newest few that reach the lead."""
        weighed: list[_Weighed] = []
        grids: Counter[Grid] = Counter()
        for run in self.window.guidance:
            reach = (run.last_time([RAIN.name]) - self.window.time) / MINUTE + 2 * FADE_MINUTES
            if minutes >= reach or grids[run.grid] == MAX_LAGGED:
                continue
            try:
                if run not in self.corrected:
                    self.corrected[run] = self._correct(run)
                if (corrected := self.corrected[run]) and corrected.fade(minutes):
                    weighed.append(self._weigh(corrected, minutes, radar))
                    grids[run.grid] += 1
            except GustfrontError as error:  # a damaged file must not cost the radar's forecast
                log.warning("left out the run of %s UTC: %s", format_time(run.issued), error)
                self.corrected[run] = None
        return weighed

    def _correct(self, run: GuidanceRun) -> CorrectedRun | None:
        placed = PlacedRun(run, self.ground)
        useful = placed.covers(int(abs(placed.minutes).argmin()))
        return CorrectedRun(placed, self.radar, self.lattice) if useful else None

    def advice(self, run: CorrectedRun, minutes: float, radar: Maps) -> Advice:
        return run.advice(minutes, self.levels, radar, radar.chances[self.fixed[_TELLING_ROW]])

    def _weigh(self, run: CorrectedRun, minutes: float, radar: Maps) -> _Weighed:
        advice = self.advice(run, minutes, radar)
        found = trust(
            np, stored_weights(WEIGHTS), advice.features.reshape(len(advice.features), -1)
        )
        shares, terms = (
            np.stack([resize(plane.reshape(self.lattice), self.ground.cells) for plane in planes])
            for planes in found
        )
        terms[0] *= advice.covered
        return _Weighed(run, advice, shares, terms)

    def _says(self, weighed: list[_Weighed], radar: Maps) -> Field:
        """Each run's share on cells. `weighed` is sorted to match, the largest first.

        Calibrated chances gain as much Brier score as they differ from the radar's, squared.
        """
        cells, row = self.ground.cells, self.fixed[_TELLING_ROW]
        if len(weighed) == 1:
            return np.ones((1, *cells), np.float32)
        own, gains = resize(radar.chances[row], cells), []
        for each in weighed:
            parts = [resize(each.advice.reaching(row), cells), *each.advice.wider[:, row]]
            guidance = (each.shares * parts).sum(0).clip(max=1)
            change = combine(np, each.terms, own, guidance, self.floors[row]) - own
            gain = local_mean(change * change, np.ones_like(own), REGION_KM / CELL_KM)
            gains.append(np.square(1e3 * gain + 1e-3) * (each.advice.covered + 1e-6))
        says = np.stack(gains) / np.sum(gains, 0)
        order = np.argsort(-says.sum((1, 2)))
        weighed[:] = [weighed[index] for index in order]
        says = says[order] * (says[order].max((1, 2), keepdims=True) > 0.05)
        return (says / says.sum(0).clip(1e-9)).astype(np.float32)

    def _shape_for(self, weighed: list[_Weighed], radar: Maps) -> Sequence[int]:
        """No finer than the radar's forecast, or the part of a run that is believed."""
        detailed = (w for w in weighed if (w.shares[0] * w.terms[0]).max() > _WORTH_DETAIL)
        shapes = [radar.signal.shape, self.ground.cells, *(w.run.run.shape for w in detailed)]
        return max(shapes, key=math.prod)

    def _with_detail(self, signal: Field, best: _Weighed, say: Field) -> Field:
        """Between two fixed thresholds the chances say little, and a trusted run says more."""
        wet = np.flatnonzero(signal)
        weight = resize((2 * say * best.shares[0] * best.terms[0]).clip(0, 1), signal.shape)
        said = resize(best.advice.mean, signal.shape).ravel()[wet]
        own, edges = signal.ravel()[wet], self.thresholds
        above = np.searchsorted(edges, own, "right").clip(1, len(edges) - 1)
        within = best.run.record.corrected(said).clip(edges[above - 1], edges[above] - 10 * SLACK)
        signal.ravel()[wet] += weight.ravel()[wet] * (within - own)
        return signal


def _believed(weight: Field) -> Field:
    """A doubtful run may shade the chances, but should not move the rain of the best estimate."""
    return np.interp(weight, _BELIEVED, (0, 1)).astype(np.float32)


def _taken(believed: Field) -> Field:
    """The share of the best estimate that comes from blended chances."""
    return (5 * believed).clip(max=1)


def _radar_of(window: Window, ground: Ground) -> Radar:
    """The window's own frames, and before them the earlier ones if there are any."""
    step, earlier = float(window.step / MINUTE), window.earlier
    recent = -window.ages * step
    older = np.array([] if earlier is None else (times_of(earlier) - window.time) / MINUTE)
    older = older[older < recent[0] - 0.01]

    def load(index: int) -> Field:
        if earlier is not None and index < len(older):
            return linear(read_frame(earlier, index), window.quantity)
        return linear(window.frames[index - len(older)], window.quantity)

    return Radar(np.concatenate([older, recent]), load, step, ground.cells)
