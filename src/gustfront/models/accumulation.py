"""From a model's rain rates to totals, integrated along the motion.

Adding up snapshots would leave a fast shower as a row of spots with dry gaps between them. So each
snapshot is carried along the motion for half a step each way. The motion is steady, which lets a
whole period's snapshots be added up first and carried once.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field, in_threads
from gustfront.core.forecasts import Lead, first_of
from gustfront.core.tiles import Region, whole
from gustfront.core.times import HOUR
from gustfront.core.totals import Depth, Periods, TotalsLayout
from gustfront.core.windows import Window
from gustfront.models.baselines import motion_of
from gustfront.models.protocol import Model, Request, checked_leads
from gustfront.models.tiling import Drawing, TiledLeads, then
from gustfront.motion import Motion

MEMBERS_FOR_TOTALS = 24
"""The fewest that the distribution of a total is taken from."""
_SAMPLE_PIXELS = 1.25
"""How far apart a path is sampled."""
_MOST_SAMPLES = 12
_CHANNELS = 4
"""OpenCV interpolates so many members as fast as one."""


@dataclass(frozen=True)
class Integration:
    """The snapshots that a model is asked for, which may lie closer than the forecast's leads."""

    interval: np.timedelta64
    count: int
    per_lead: int
    per_period: int

    @classmethod
    def plan(
        cls, lead_times: NDArray[np.timedelta64], period: np.timedelta64, longest: np.timedelta64
    ) -> "Integration":
        """With at most `longest` between snapshots, and one at each lead and each period's end."""
        step, length, most = (
            int(each / np.timedelta64(1, "s")) for each in (lead_times[0], period, longest)
        )
        common = math.gcd(step, length)
        interval = next(
            common // n for n in range(-(-common // most), common + 1) if not common % n
        )
        per_lead = step // interval
        return cls(
            np.timedelta64(interval, "s"), per_lead * len(lead_times), per_lead, length // interval
        )

    @property
    def lead_times(self) -> NDArray[np.timedelta64]:
        return self.interval * np.arange(1, self.count + 1)


def predict_with_totals(
    model: Model,
    window: Window,
    request: Request,
    lead_times: NDArray[np.timedelta64],
    periods: Periods | None,
) -> tuple[Iterator[Lead], TotalsLayout]:
    """The leads with their `depths`. With no `periods`, there is one up to the last lead."""
    plan = Integration.plan(lead_times, periods.length if periods else lead_times[-1], window.step)
    drawn = request.members
    if periods and model.needs.probabilistic:
        drawn = max(drawn, MEMBERS_FOR_TOTALS)
    motion, margin, grid = None, 0, window.grid.shape
    if len(window.frames) > 1 and not model.needs.stationary:
        steady = motion_of(window)
        motion = Motion(steady.velocity * np.float32(plan.interval / window.step), steady.stride)
        margin = math.ceil(abs(motion.velocity).max() / 2) + 1
    finer = replace(request, leads=plan.lead_times / window.step, members=drawn)
    snapshots, has_members = checked_leads(model, window, finer), bool(drawn)
    if isinstance(snapshots, TiledLeads):
        snapshots = replace(snapshots, sequential=True)
    else:
        first, snapshots = first_of(snapshots)
        has_members &= first.members is not None

    present, shown = window.frames[-1], request.members

    def adding_up(tile: Region) -> Drawing:
        return partial(
            with_depths, plan=plan, present=present[tile], motion=motion, members=shown, region=tile
        )

    leads = then(snapshots, adding_up, grid, margin)
    return leads, TotalsLayout(lead_times[-1], periods, has_members, request.members * has_members)


def with_depths(
    snapshots: Iterable[Lead],
    plan: Integration,
    present: Field,
    motion: Motion | None,
    members: int,
    region: Region | None = None,
) -> Iterator[Lead]:
    """The forecast's own leads, each with the periods that have ended since the one before.

    `motion` is in pixels for each interval. Only `members` of the model's members are passed on.
    The arrays cover `region` of the motion's grid, and by default all of it.
    """
    # Rain that a snapshot shows upstream of a pixel passes it later; that downstream has passed.
    paths = [_half_interval(motion, region or whole(present.shape), sign) for sign in (-1, 1)]
    hours = np.float32(plan.interval / HOUR)
    start = between = None
    ended: list[Depth] = []
    for number, lead in enumerate(snapshots, start=1):
        rates = lead.field[None] if lead.members is None else lead.members
        if start is None:  # outside coverage, the first snapshot stands for the present
            unseen = np.isnan(present)
            start = np.where(unseen, rates, present) if unseen.any() else present[None]
        if number % plan.per_period:
            between = rates.copy() if between is None else np.add(between, rates, out=between)
        else:
            depths = _integrate(start, between, rates, *paths)
            depths *= hours
            ended.append(Depth(depths.mean(axis=0), None if lead.members is None else depths))
            start, between = rates, None
        if not number % plan.per_lead:
            shown = lead.members[:members] if members and lead.members is not None else None
            yield replace(lead, members=shown, depths=tuple(ended))
            ended = []


def _integrate(
    start: Field, between: Field | None, end: Field, upstream: list[Field], downstream: list[Field]
) -> Field:
    """`(member, y, x)` in rate times intervals: the trapezoidal rule, along the motion."""
    depths = np.empty(end.shape, np.float32)

    def integrate(first: int) -> None:
        some = slice(first, first + _CHANNELS)
        inner = np.float32(0) if between is None else between[some]
        before = np.broadcast_to(start, end.shape)[some]
        total = _along(cv2.merge(list(before + inner)), upstream)
        total += _along(cv2.merge(list(end[some] + inner)), downstream)
        for depth, plane in zip(depths[some], cv2.split(total), strict=True):
            np.multiply(plane, np.float32(0.5), out=depth)

    in_threads(integrate, range(0, len(end), _CHANNELS))
    return depths


def _half_interval(motion: Motion | None, region: Region, sign: int) -> list[Field]:
    """Offsets to evenly spaced points on each pixel's path. Slow rain needs none."""
    if motion is None:
        return []
    reach = float(np.percentile(np.linalg.norm(motion.velocity, axis=-1), 98)) / 2
    count = min(math.ceil(reach / _SAMPLE_PIXELS), _MOST_SAMPLES) if reach > 0.25 else 0
    durations = (sign * (sample + 0.5) / (2 * count) for sample in range(count))
    return [np.ascontiguousarray(each.dense(region)) for each in motion.trace(durations)]


def _along(field: np.ndarray, offsets: list[Field]) -> Field:
    """The mean along each pixel's path. Unknown pixels stay unknown, and do not spread."""
    if not offsets:
        return field
    total, gaps = np.zeros_like(field), bool(np.isnan(field.sum()))
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    for each in offsets:
        moved = np.asarray(cv2.remap(field, each, None, flags, borderMode=cv2.BORDER_REPLICATE))
        if gaps:
            np.copyto(moved, field, where=np.isnan(moved))
        total += moved
    total /= len(offsets)
    return total + 0 * field if gaps else total
