"""Semi-Lagrangian advection along a steady motion field.

Motion is smooth, so trajectories are traced on a coarse lattice and only the last step, one
interpolation of the original field, happens at full resolution. Nothing is interpolated twice,
so the field does not blur with lead.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.core.tiles import Region, shape_of, whole

_BAND_PIXELS = 1 << 20
_UNKNOWN = (math.nan,) * 4


@dataclass(frozen=True)
class Displacement:
    """For each pixel, the way to where its air was (or will be) at another time."""

    offsets: Field
    """`(rows, columns, 2)` on the lattice: pixels east, pixels south."""
    stride: int

    def dense(self, region: Region) -> Field:
        """The offsets of every pixel of a region."""
        (rows, columns), k = region, self.stride
        top, left = max(rows.start // k - 1, 0), max(columns.start // k - 1, 0)
        nodes = self.offsets[top : rows.stop // k + 2, left : columns.stop // k + 2]
        fine = cv2.resize(nodes, None, fx=k, fy=k, interpolation=cv2.INTER_LINEAR)
        return np.asarray(fine, np.float32)[
            rows.start - top * k : rows.stop - top * k,
            columns.start - left * k : columns.stop - left * k,
        ]

    def fetch(self, field: Field, region: Region | None = None, *, nearest: bool = False) -> Field:
        """The field's value at the end of each offset; NaN off the grid and where unobserved."""
        rows, columns = region or whole(field.shape)
        result = np.empty(shape_of((rows, columns)), np.float32)
        # Bands keep the coordinate maps of a continental grid small and in cache.
        band = max(_BAND_PIXELS // result.shape[1], 1)
        for top in range(rows.start, rows.stop, band):
            bottom = min(top + band, rows.stop)
            offsets = self.dense((slice(top, bottom), columns))
            if top or columns.start:
                offsets = np.asarray(cv2.add(offsets, np.array([columns.start, top, 0.0, 0.0])))
            out = result[top - rows.start : bottom - rows.start]
            _remap(field, offsets, cv2.INTER_NEAREST, out)
            if not nearest:
                # Beside a NaN the nearest pixel stays, so that coverage does not erode.
                smooth = _remap(field, offsets, cv2.INTER_LINEAR, np.empty_like(out))
                np.copyto(out, smooth, where=~np.isnan(smooth))
        return result

    def leading_to(self, region: Region, shape: tuple[int, ...]) -> Region:
        """The pixels of a grid whose offsets can end in a region. There may be none."""
        spans = []
        for span, side, way in zip(region, shape, self.offsets.T[::-1], strict=True):
            start = min(max(span.start - math.ceil(way.max()) - 1, 0), side)
            spans.append(slice(start, min(max(span.stop - math.floor(way.min()) + 1, start), side)))
        return spans[0], spans[1]


def _remap(field: Field, offsets: Field, interpolation: int, out: Field) -> Field:
    flags = interpolation | cv2.WARP_RELATIVE_MAP
    cv2.remap(field, offsets, None, flags, out, cv2.BORDER_CONSTANT, _UNKNOWN)
    return out


@dataclass(frozen=True)
class Motion:
    """A velocity field on a lattice whose nodes each stand for `stride` x `stride` pixels."""

    velocity: Field
    """`(rows, columns, 2)`: pixels east and pixels south per step."""
    stride: int

    def dense(self, shape: tuple[int, int]) -> Field:
        """The velocity of every pixel, `(y, x, 2)`."""
        return Displacement(self.velocity, self.stride).dense(whole(shape))

    def trace(self, durations: Iterable[float]) -> Iterator[Displacement]:
        """Where each pixel's air is after each duration, in steps; negative ones look back.

        One trajectory runs through all the durations, so give them in order of size.
        """
        offsets = np.zeros_like(self.velocity)
        elapsed = 0.0
        for duration in durations:
            count = math.ceil(abs(duration - elapsed) - 1e-6)
            for _ in range(count):
                dt = np.float32((duration - elapsed) / count)
                midpoint = offsets + dt / 2 * self._velocity_at(offsets)
                offsets = offsets + dt * self._velocity_at(midpoint)
            elapsed = duration
            yield Displacement(offsets, self.stride)

    def advect(self, field: Field, leads: Iterable[float]) -> Iterator[Field]:
        """The field carried forward to each lead, in steps."""
        for displacement in self.trace(-lead for lead in leads):
            yield displacement.fetch(field)

    def _velocity_at(self, offsets: Field) -> Field:
        flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
        nodes = offsets / np.float32(self.stride)
        return np.asarray(
            cv2.remap(self.velocity, nodes, None, flags, borderMode=cv2.BORDER_REPLICATE)
        )
