"""What `drift` knows of the weather around each cell, as planes of about unit size."""

from functools import reduce

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.models.drift.motion import Track
from gustfront.models.drift.pyramid import LATTICE, NODE, Pyramid, blur, resize, shifted, slopes

MEAN, PEAK, TREND = 0, 1, 3
"""Places in each level's list of `by_level`."""
_WET = 0.6
_STRENGTHS = (1.8, 3.15, 4.5)
"""The signals of about 1, 3.5 and 14 mm/h."""


def _pace(hours: float, power: float) -> np.float32:
    """What makes a change over that time comparable with one over ten minutes."""
    return np.float32((6 * hours) ** -power)


def by_level(track: Track) -> list[list[Field]]:
    """How much rain there is, how uneven, how it is changing, and how it slopes."""
    now, pyramid = track.moved[0], track.pyramids[0]
    squares, peaks = pyramid.means(now * now, 1), pyramid.means(np.exp(now))
    wet = pyramid.means((now / np.float32(_WET)).clip(0, 1), 1)
    strong = [pyramid.means((now * 1.5 + (0.5 - 1.5 * each)).clip(0, 1), 2) for each in _STRENGTHS]
    standing = Pyramid(np.square(now - track.unmoved[1]), 2).own

    def changes(index: int) -> tuple[dict[int, Field], dict[int, Field]]:
        change, hours = now - track.moved[index], track.hours[index]
        trend = Pyramid(change * _pace(hours, 0.5))
        return trend.own, trend.means(change * change * _pace(hours, 0.7), 1)

    trends, churns = zip(changes(1), changes(-1), strict=True)
    heading = track.flow / (np.hypot(*track.flow) + np.float32(4))
    tables = []
    for level, mean in pyramid.own.items():
        table = [mean, np.log(peaks[level].clip(min=1)) - mean, trends[0][level], trends[1][level]]
        if level:
            spread = np.sqrt((squares[level] - mean * mean).clip(min=0))
            recent, lasting = (np.sqrt(churn[level]) for churn in churns)
            (east, south), (u, v) = slopes(mean), (resize(part, mean.shape) for part in heading)
            table += [spread, wet[level], lasting, 2 * (east * u + south * v)]
            table += [pyramid.shares[level]]
        if level > 1:
            table += [recent / (spread + 0.1), recent / (np.sqrt(standing[level]) + 0.1)]
        if 1 < level < 5:
            table += [2 * np.sqrt(shares[level]) for shares in strong]
        tables.append(table)
    return tables


def shapes(track: Track) -> list[Field]:
    """On level 2: how banded the rain is, what lies along the band, and the strongest nearby."""
    finest, mean = (track.pyramids[0].own[level] for level in (0, 2))
    east, south = slopes(mean)
    tensor, planes = np.dstack([east * east, east * south, south * south]), []
    for sigma in (2, 5):
        a, b, d = np.moveaxis(blur(tensor, sigma), -1, 0)
        across = np.arctan2(2 * b, a - d) / 2
        along = np.dstack([-np.sin(across), np.cos(across)]) * sigma
        band = sum(shifted(mean, along * reach) for reach in (-1.6, -0.8, 0.8, 1.6)) / 4
        planes += [2 * np.hypot(a - d, 2 * b) / (a + d + 1e-3), band - mean]
    close = resize(np.asarray(cv2.dilate(finest, np.ones((9, 9), np.uint8))), mean.shape)
    further = cv2.dilate(close, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    return [np.asarray(plane, np.float32) for plane in (*planes, close - mean, further - close)]


def memory(track: Track) -> list[Field]:
    """On the lattice: how well each size of feature, and its growth, has lasted in the region.

    These tell one climate and one radar from another, so that the weights need not.
    """
    newest, previous, oldest = (track.pyramids[index] for index in (0, 1, -1))
    lattice, planes = track.flow.shape[1:], []

    def regional(level: int, *pairs: tuple[Field, Field | int]) -> Field:
        """The local mean of each pair's product."""
        weight = (newest.shares[level] * oldest.shares[level]) ** 2
        sums = np.dstack([resize(first * second * weight, lattice) for first, second in pairs])
        return np.moveaxis(blur(sums, 2.5) + 0.15 * blur(sums, 8), -1, 0)

    for level in range(4):
        a, b, c = (
            each.own[level] - resize(each.own[level + 1], each.own[level].shape)
            for each in (newest, previous, oldest)
        )
        power, before, rain = regional(level, (a, a), (c, c), (newest.own[level], 1))
        b -= a
        c -= a
        recent, lasting = regional(level, (b, b), (c, c))
        for lost, index in ((recent, 1), (lasting, -1)):
            share = lost / (power + before + 1e-5) + 0.01
            planes.append(np.log(share * _pace(track.hours[index], 1)) + 1)
        planes.append(np.log((power + 1e-5) / (rain + 1e-3)) / 2 + 2)
    for level in range(1, 5):
        late = newest.own[level] - previous.own[level]
        early = previous.own[level] - oldest.own[level]
        pairs = [(late, late), (early, early), (late, early)]
        if level in (2, 3):  # does growth travel with the rain, or stay over the same ground?
            way = np.dstack([resize(part, late.shape) for part in track.flow])
            pairs.append((late, shifted(early, way * track.hours[-1] / 2 ** (level + 1)) - early))
        first, second, *shared = regional(level, *pairs)
        planes += [3 * each / np.sqrt(first * second + 1e-10) for each in shared]
    return planes


def strain(track: Track) -> list[Field]:
    """On the lattice: the flow's divergence, spin and stretch."""
    (ux, uy), (vx, vy) = (slopes(part * (3 / NODE)) for part in track.flow)
    return [np.tanh(rate) for rate in (ux + vy, abs(vx - uy), np.hypot(ux - vy, vx + uy))]


def gradients(levels: list[list[Field]]) -> list[Field]:
    """Vectors `(2, y, x)` on the lattice toward more rain, its cores and its growth.

    A storm spreads to the side where new cells form, which no flow shows until they have.
    """
    lattice = levels[LATTICE][MEAN].shape
    picks = (3, MEAN), (4, MEAN), (5, MEAN), (3, PEAK), (4, PEAK), (4, TREND)
    return [
        np.stack([30 * blur(resize(part, lattice), 1) for part in slopes(levels[level][which])])
        for level, which in picks
    ]


def in_place(track: Track) -> tuple[list[Field], list[Field]]:
    """What has been happening over each piece of ground, on level 1 and on levels 2-3."""
    signals, means = track.unmoved, track.pyramids[0].own
    usual = Pyramid(reduce(np.add, signals) / np.float32(len(signals)), 1).own
    rise = Pyramid((signals[0] - signals[-1]) * _pace(track.hours[-1], 0.5), 2).own
    always = resize(np.fmax(reduce(np.fmin, signals), 0), means[1].shape)
    return [means[1], always, usual[1], means[3]], [usual[2], rise[2], rise[3]]
