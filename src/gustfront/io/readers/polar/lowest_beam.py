"""From one radar's sweeps to one clean field of Z by azimuth and distance over the ground."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.io.readers.polar.volumes import Sweep, beam

_ECHO, _RAIN = 1.0, 30.0  # Z of 0 and 15 dBZ
_POINT_GATES, _SPECKLE_GATES = 6, 5
_NEAR = 75_000.0
_SPOKE_SHARE, _SPOKE_CONTRAST = 0.3, 10.0
_CLUTTER_CONTRAST, _CLUTTER_HEIGHT = 100.0, 1500.0
_ROUGH_DB, _ROUGH_CONTRAST, _ROUGH_HEIGHT = 2.5, 10.0, 3500.0
_ROUGH_GATE, _ROUGH_WINDOW = 500.0, (11, 9)  # metres; gates and rays
_CLEAR_OF_GROUND = 1.15
"""Degrees above the lowest sweep, from which the main lobe no longer meets the same targets."""
_BLOCKED_CONTRAST, _BLOCKED_LENGTH, _BLOCKED_SHARE = 4.0, 20_000.0, 0.8


def lowest_good_beam(sweeps: Sequence[Sweep], gate: float) -> tuple[Field, Field]:
    """Z and the beam's height above the radar, by ray and by gates of `gate` metres.

    Rays run clockwise from north. The next sweep up stands in where one has no measurement, is
    blocked, or shows ground clutter.
    """
    rays = 720 if sweeps[0].shape[0] > 540 else 360
    ground = gate * (np.arange(math.ceil(max(each.reach for each in sweeps) / gate)) + 0.5)
    raw = _resampled(sweeps[0], rays, ground)
    z = _cleaned(raw.copy(), sweeps[0], ground)
    height = np.tile(beam(ground, sweeps[0].elevation)[1].astype(np.float32), (rays, 1))
    # One that overlaps the lowest by over half a beam's width cannot show what is wrong with it.
    above = [each for each in sweeps if each.elevation > sweeps[0].elevation + 0.45]
    cleaned = cache(lambda sweep: _cleaned(_resampled(sweep, rays, ground), sweep, ground))
    for sweep in above or sweeps[1:]:
        is_check = bool(above) and sweep is above[0]
        wrong = np.isnan(z)
        if not (is_check or wrong[:, ground < sweep.reach].any()):
            continue
        upper, level = cleaned(sweep), beam(ground, sweep.elevation)[1]
        if is_check:
            wrong |= _is_clutter(z, upper, level) | _is_blocked(z, upper, gate)[:, None]
        wrong &= ~np.isnan(upper)
        np.copyto(z, upper, where=wrong)
        np.copyto(height, level.astype(np.float32), where=wrong)
    if above:
        clear = (each for each in above if each.elevation > sweeps[0].elevation + _CLEAR_OF_GROUND)
        high = next(clear, above[-1])
        level = beam(ground, high.elevation)[1].astype(np.float32)
        if (gates := np.count_nonzero(level < _ROUGH_HEIGHT)) > _ROUGH_WINDOW[0]:
            near = z[:, :gates]
            if (rough := _is_rough(raw[:, :gates], gate) & (near > _ECHO)).any():
                upper = cleaned(high)[:, :gates]
                rough &= near > _ROUGH_CONTRAST * upper
                np.copyto(near, upper, where=rough)
                np.copyto(height[:, :gates], level[:gates], where=rough)
                _remove_speckle(z)
    return z, height


def _cleaned(z: Field, sweep: Sweep, ground: NDArray[np.float64]) -> Field:
    _remove_spokes(z[:, : np.searchsorted(ground, sweep.reach)])
    _remove_points(z, int(np.searchsorted(ground, _NEAR)))
    _remove_speckle(z)
    return z


def _resampled(sweep: Sweep, rays: int, ground: NDArray[np.float64]) -> Field:
    """The nearest ray, and the mean of the bins in each gate."""
    azimuths, z = sweep.load()
    gate = 2 * ground[0]
    count = max(round(gate / sweep.bin_size), 1)
    samples = ground + gate * ((np.arange(count) + 0.5) / count - 0.5)[:, None]
    bins = np.floor((beam(samples, sweep.elevation)[0] - sweep.first_edge) / sweep.bin_size)
    mean = sum(z.take(each, axis=1, mode="clip") for each in bins.astype(np.intp))
    nearest, is_seen = _nearest_rays(azimuths, rays)
    result: Field = np.asarray(mean)[nearest] / np.float32(count)
    result[:, (bins[0] < 0) | (ground > sweep.reach)] = np.nan
    result[~is_seen] = np.nan
    return result


def _nearest_rays(
    azimuths: NDArray[np.float64], rays: int
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    order = np.argsort(azimuths % 360)[: np.isfinite(azimuths).sum()]
    ordered = azimuths[order] % 360
    ring = np.concatenate([ordered[-1:] - 360, ordered, ordered[:1] + 360])
    wanted = (np.arange(rays) + 0.5) * 360 / rays
    position = np.searchsorted((ring[1:] + ring[:-1]) / 2, wanted)
    spacing = max(float(np.median(np.diff(ordered))), 360 / rays)
    return order[(position - 1) % len(order)], abs(ring[position] - wanted) <= 0.8 * spacing


def _remove_spokes(z: Field) -> None:
    """The sun and radio transmitters light up a ray or two along much of their length."""
    apart = len(z) // 180  # two degrees
    beside = np.fmax(np.roll(z, apart, axis=0), np.roll(z, -apart, axis=0))
    stands_out = z > np.maximum(_SPOKE_CONTRAST * beside, _ECHO)
    for ray in np.flatnonzero(stands_out.sum(axis=1) > _SPOKE_SHARE * z.shape[1]):
        np.minimum(z[ray], beside[ray], out=z[ray], where=z[ray] > 2 * beside[ray])


def _remove_points(z: Field, near: int) -> None:
    """Masts, wind turbines and ships stand 6 dB above nearly all of their 24 neighbours.

    This is the first step of the filter of Gabella and Notarpietro (2002). In the `near` gates,
    where clutter is common and a shower is many rays wide, 6 dB above their median is enough.
    """
    padded = cv2.copyMakeBorder(np.pad(z, ((2, 2), (0, 0)), "wrap"), 0, 0, 2, 2, cv2.BORDER_REFLECT)
    padded = cv2.patchNaNs(padded, 1e10)  # rain beside unmeasured gates is kept
    median = cv2.medianBlur(padded, 5)[2:-2, 2:-2]
    rays, gates = np.divmod(np.flatnonzero(z > np.maximum(4 * median, _ECHO)), z.shape[1])
    around = np.lib.stride_tricks.sliding_window_view(padded, (5, 5))[rays, gates]
    is_point = (4 * around >= z[rays, gates, None, None]).sum(axis=(1, 2)) <= _POINT_GATES
    is_point |= gates < near
    rays, gates = rays[is_point], gates[is_point]
    z[rays, gates] = median[rays, gates]


def _remove_speckle(z: Field) -> None:
    # Rays are repeated across north, so that an echo there is not taken for two small ones.
    echo = np.pad(z > _ECHO, ((_SPECKLE_GATES,) * 2, (0, 0)), "wrap").view(np.uint8)
    count, labels = cv2.connectedComponents(echo)
    is_small = np.bincount(labels[echo.view(bool)], minlength=count) <= _SPECKLE_GATES
    is_small[0] = False
    z[is_small.take(labels[_SPECKLE_GATES:-_SPECKLE_GATES].astype(np.intp))] = 0


def _is_clutter(z: Field, upper: Field, level: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Rain does not fade by 20 dB between two beams that are both near the ground."""
    return (level < _CLUTTER_HEIGHT) & (z > _CLUTTER_CONTRAST * np.maximum(upper, 0.1))


def _is_rough(z: Field, gate: float) -> NDArray[np.bool_]:
    """Ground echoes jump from gate to gate. Rain does not, even at the edge of a small shower."""
    stride = max(round(_ROUGH_GATE / gate), 1)
    margin = _ROUGH_WINDOW[1]
    dbz = 10 * np.log10(np.fmax(np.pad(z[:, ::stride], ((margin,) * 2, (0, 0)), "wrap"), _ECHO))
    jumps = cv2.blur(abs(dbz - cv2.medianBlur(dbz, 3)), _ROUGH_WINDOW)
    echo = cv2.blur((dbz > 0).astype(np.float32), _ROUGH_WINDOW)
    rough = jumps > _ROUGH_DB * np.maximum(echo, 1e-3)
    return np.asarray(rough[margin:-margin].repeat(stride, axis=1)[:, : z.shape[1]])


def _is_blocked(z: Field, upper: Field, gate: float) -> NDArray[np.bool_]:
    """Rays that are 6 dB weaker than those above them in nearly all the rain that either sees.

    Rain that evaporates as it falls is weaker below too, but seldom along a whole ray.
    """
    rain = ((upper > _RAIN) | (z > _RAIN)) & ~np.isnan(upper)
    weaker = (rain & (_BLOCKED_CONTRAST * z < upper)).sum(axis=1)
    return (weaker * gate >= _BLOCKED_LENGTH) & (weaker > _BLOCKED_SHARE * rain.sum(axis=1))
