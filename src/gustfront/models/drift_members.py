"""Members: noise that moves and ages like rain picks each pixel's value from its distribution.

So members agree with the probabilities by construction, and the noise only lends them structure.
"""

import cv2
import numpy as np
import torch
from scipy import fft

from gustfront.core.arrays import Field
from gustfront.models.drift_maps import Maps
from gustfront.models.drift_scene import resize
from gustfront.networks.drift.mixture import crossing, log_odds

_FINEST_KM, _WIDEST_KM = 0.9, 150.0
SLOPE = [1.25, 25.0]
_PERIOD = 2048
"""Pixels after which the noise repeats, which bounds its memory."""
_CHUNK = 1 << 15


class Ensemble:
    """Each pair of members shares a noise with opposite signs, so a few span the distribution."""

    def __init__(
        self, count: int, seed: int, shape: tuple[int, ...], spacing: tuple[float, float]
    ) -> None:
        self.count, self.shape, self.minutes = count, shape, 0.0
        self.grain = np.minimum(np.array(spacing) / _FINEST_KM, 1)
        self.size = [
            fft.next_fast_len(int(n), True) for n in (self.grain * shape).clip(64, _PERIOD)
        ]
        height, width = np.array(spacing) / self.grain
        waves = np.hypot(
            fft.fftfreq(self.size[0], height)[:, None], fft.rfftfreq(self.size[1], width)
        ).clip(1 / _WIDEST_KM)
        self.amplitude = (waves ** -SLOPE[0]).astype(np.float32)
        self.lifetime = (SLOPE[1] * (20 * waves) ** -0.8).astype(np.float32)
        self.generators = np.random.default_rng(seed).spawn(-(-count // 2))
        # From rest: the first errors are small in scale, and wide ones take time to grow.
        self.spectra = np.zeros((len(self.generators), *waves.shape), np.complex64)

    def advance(self, minutes: float, maps: Maps, ladder: Field) -> Field:
        """Signals `(member, y, x)` at the next lead. `maps` starts with the ladder's chances."""
        memory = np.exp(np.float32(self.minutes - minutes) / self.lifetime)
        self.minutes = minutes
        fresh = self.amplitude * np.sqrt(1 - memory**2)
        scale = 1 / self._spread(self.amplitude**2 * -np.expm1(-2 * minutes / self.lifetime))
        origins = self._origins(maps.offsets)
        planes = [resize(plane, self.shape).ravel() for plane in maps.chances[: len(ladder)]]
        odds = log_odds(torch.from_numpy(np.stack(planes, axis=1)))
        faintest = torch.special.ndtri(torch.from_numpy(planes[0]).clamp(0, 1)).numpy()
        rungs = torch.from_numpy(ladder)
        members = np.zeros((self.count, *self.shape), np.float32)
        for pair, (spectrum, rng) in enumerate(zip(self.spectra, self.generators, strict=True)):
            # Each pixel sums many waves, so uniform draws make it normal too, at a third the cost.
            white = rng.random((*spectrum.shape, 2), np.float32) - np.float32(0.5)
            spectrum *= memory
            spectrum += white.view(np.complex64)[..., 0] * fresh
            still = fft.irfft2(spectrum, self.size, norm="forward") * np.float32(scale)
            method = cv2.INTER_NEAREST if self.grain.min() == 1 else cv2.INTER_CUBIC
            noise = cv2.remap(still, origins, None, method, borderMode=cv2.BORDER_WRAP).ravel()
            for member, draws in zip(
                members[2 * pair : 2 * pair + 2], (noise, -noise), strict=False
            ):
                wet = torch.from_numpy(np.flatnonzero(draws < faintest))
                for index in wet.split(_CHUNK):
                    drawn = log_odds(torch.special.ndtr(torch.from_numpy(draws)[index]))
                    margins = (odds.index_select(0, index) - drawn[:, None]).T.contiguous()
                    torch.from_numpy(member).view(-1)[index] = crossing(margins, rungs)
        return members

    def _spread(self, power: Field) -> float:
        """The noise's standard deviation. Most columns of a real spectrum stand for two."""
        halves = power[:, 0].sum() + (0 if self.size[1] % 2 else power[:, -1].sum())
        return float(np.sqrt((4 * power.sum() - 3 * halves) / 12))

    def _origins(self, offsets: Field) -> Field:
        """Where in the noise each pixel's weather is, `(y, x, 2)`."""
        rows, columns = self.shape
        east = resize(offsets[0], self.shape) * (columns / 2) + np.arange(columns)
        south = resize(offsets[1], self.shape) * (rows / 2) + np.arange(rows)[:, None]
        return np.dstack([east * self.grain[1], south * self.grain[0]]).astype(np.float32)
