"""Noise that moves and ages like rain. It is laid out over the whole grid, for any region of it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field, in_threads
from gustfront.core.tiles import Region

Ranks = NDArray[np.uint16]
"""Evenly spread from 0 to `TOP_RANK`."""
TOP_RANK = 65535

_FINEST_KM, _WIDEST_KM = 0.9, 300.0
_SLOPE, _TEXTURE_KM = 1.25, 20.0
"""Of the noise's amplitude against wavelength, on logarithmic axes. Shorter waves than that take
the slope of the last frame, since radars differ in how smooth their images are."""
_LIFETIME_MINUTES = 19.0
"""Of a wave 20 km long. It and the widest wave were set so that the spread of totals is right."""
_PERIOD_KM = 1024.0
"""After so far the noise repeats, which bounds its cost."""
_PLACES = [(i // 2 + 2 * (j // 2), i % 2 + 2 * (j % 2)) for i in (0, 3, 1, 2) for j in (0, 3, 1, 2)]
"""In quarters of the period. One field serves so many draws: parts so far apart are unrelated."""


@dataclass(frozen=True)
class Texture:
    """What the noise takes from the whole grid."""

    shape: tuple[int, ...]
    spacing: tuple[float, float]
    """A pixel's height and width in km."""
    slope: float

    @classmethod
    def of(cls, signal: Field, spacing: tuple[float, float]) -> "Texture":
        """The slope follows how differences grow with distance, so that members' grow alike."""
        rows, near = signal[:: -(-len(signal) // 256)], round(max(_FINEST_KM / min(spacing), 1))
        close, far = (np.square(rows[:, k:] - rows[:, :-k]).sum() + 1e-6 for k in (near, 4 * near))
        slope = np.clip(2.2 * np.log(far / close) / np.log(4) - 0.9, 1.15, 2.0)
        return cls(signal.shape, spacing, float(slope))


class Noise:
    """`count` draws for each pixel of a region."""

    def __init__(self, texture: Texture, region: Region, count: int, seed: int) -> None:
        self._shape, self._region, self._minutes = texture.shape, region, 0.0
        grain = np.array(texture.spacing) / _FINEST_KM
        self._grain = np.where(grain < 0.85, grain, 1)  # slight thinning would only cost time
        height, width = km = np.array(texture.spacing) / self._grain
        # A small grid needs only room for its draws to lie side by side.
        sides = np.minimum(4 * self._grain * self._shape, _PERIOD_KM / km).clip(64)
        self._size = [4 * cv2.getOptimalDFTSize(int(side / 4)) for side in sides]
        waves = np.hypot(
            np.fft.fftfreq(self._size[0], height)[:, None], np.fft.rfftfreq(self._size[1], width)
        )
        waves = waves.clip(1 / _WIDEST_KM).astype(np.float32)
        slope = np.where(waves * _TEXTURE_KM > 1, texture.slope, _SLOPE).astype(np.float32)
        self._amplitude = (waves * _TEXTURE_KM) ** -slope
        self._decay = (20 * waves) ** 0.8 / _LIFETIME_MINUTES
        self._generators = np.random.default_rng(seed).spawn(-(-count // len(_PLACES)))
        # From rest: the first errors are small in scale, and wide ones take time to grow.
        self._spectra = np.zeros((len(self._generators), *waves.shape), np.complex64)

    def advance(self, minutes: float, east: Field, south: Field) -> None:
        """To the next lead. Each pixel's weather comes from so many halves of the grid away."""
        memory = np.exp((self._minutes - minutes) * self._decay)
        fresh = self._amplitude * np.sqrt(1 - memory * memory)
        self._minutes = minutes

        def field(number: int) -> np.ndarray:
            spectrum = self._spectra[number]
            # Each pixel sums many waves, so uniform draws make it normal too, at far less cost.
            bits = self._generators[number].bit_generator.random_raw(-(-spectrum.size // 2))
            white = bits.view(np.int16)[: 2 * spectrum.size].astype(np.float32)
            spectrum *= memory
            spectrum += white.view(np.complex64).reshape(spectrum.shape) * fresh
            normal = np.asarray(np.fft.irfft2(spectrum, self._size), np.float32)
            # By its own spread: a few wide waves hold much of it, and many draws share the field.
            mean, spread = (np.float32(each.item()) for each in cv2.meanStdDev(normal))
            normal -= mean
            normal /= spread
            # Finer pixels are interpolated, which would distort the tails of ranks.
            return np.tile(_ranks(normal) if self._grain.min() == 1 else normal, (2, 2))

        self._fields = in_threads(field, range(len(self._spectra)))
        self._origins = self._origins_of(east, south)

    def draw(self, rows: slice, out: Ranks) -> None:
        """Fill `(draw, pixel)` for some rows of the region."""
        (height, width), origins = self._size, self._origins[rows]
        for number, draws in enumerate(out):
            down, across = _PLACES[number % len(_PLACES)]
            field = self._fields[number // len(_PLACES)]
            top, left = down * height // 4, across * width // 4
            if origins.ndim == 2:
                field.ravel()[top * 2 * width + left :].take(origins.ravel(), None, draws, "clip")
            else:
                part, edge = field[top : top + height, left : left + width], cv2.BORDER_WRAP
                normal = cv2.remap(part, origins, None, cv2.INTER_CUBIC, None, edge)
                draws[:] = _ranks(np.asarray(normal, np.float32)).ravel()

    def _origins_of(self, *offsets: Field) -> np.ndarray:
        """Where in a field each pixel's weather is: a flat index, or for finer pixels x and y."""
        places = []
        for axis, offset in zip((1, 0), offsets, strict=True):
            span, period, grain = self._region[axis], self._size[axis], self._grain[axis]
            own = (np.arange(span.start, span.stop) * grain % period).astype(np.float32)
            place = offset * np.float32(grain * self._shape[axis] / 2)
            place += own if axis else own[:, None]
            place = np.rint(place, out=place) if self._grain.min() == 1 else place
            place -= period * np.floor(place / period)
            places.append(place)
        east, south = places
        if self._grain.min() < 1:
            return np.dstack(places)
        return (south * (2 * self._size[1]) + east).astype(np.intp)


def _ranks(normal: Field) -> Ranks:
    """The normal distribution's function, to a ten-thousandth (Bowling et al. 2009)."""
    half_odds = normal * normal
    half_odds *= 0.070566 / 2
    half_odds += 1.5976 / 2
    half_odds *= normal
    ranks = np.tanh(half_odds, out=half_odds)
    ranks *= TOP_RANK / 2
    ranks += (TOP_RANK + 1) / 2
    return ranks.astype(np.uint16)
