"""Networks start from a baseline: they predict a change to the last frame, at first none.

With the moving wrapper they do so in the frame that moves with the weather. History is carried
forward to the reference time, so the network sees growth and decay and no motion; its output is
then carried on to each lead. Training carries the targets back instead, so a crop needs no
margin and no gradient passes through a warp.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.core.arrays import Field
from gustfront.core.quantities import QUANTITIES
from gustfront.models.scaling import Scaling
from gustfront.models.specs import Architecture
from gustfront.motion import Motion
from gustfront.motion.advection import Region

_BLURS = (3, 5, 9, 15)
"""Widths of the box filters, each applied on top of those before."""


class Wrapped(nn.Module):
    """`(batch, history, 2, y, x)` to `(batch, leads, y, x)`, both scaled."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        leads = architecture.leads
        self.network = architecture.network.build(architecture.history, leads)
        # Each lead's change mixes the network's outputs and the smoothings. Starting the mix at
        # zero silences any network, whatever its last layer is.
        wrapped = architecture.wrapper != "none"
        self.gain = nn.Parameter(torch.zeros(leads, leads + len(_BLURS))) if wrapped else None

    def forward(self, x: Tensor) -> Tensor:
        output = self.network(x)[:, :, 0]
        if self.gain is None:
            return output
        last = x[:, -1:, 0]
        changes = torch.cat([output, *_smoothings(last)], dim=1)
        return last + (self.gain @ changes.flatten(2)).view(output.shape)


def _smoothings(last: Tensor) -> Iterator[Tensor]:
    """What blurring would change, at growing scales.

    Small features are the first to go, and a network is slow to learn to cancel them exactly.
    """
    blurred = last
    for k in _BLURS:
        padded = F.pad(blurred, (k // 2,) * 4, "replicate")
        taps = last.new_full((1, 1, k, 1), 1 / k)
        blurred = F.conv2d(F.conv2d(padded, taps), taps.mT)
        yield 3 * (blurred - last)  # scaled to the size of a network's outputs


def align(
    frames: Sequence[Field],
    offsets: Sequence[float] | NDArray[np.float64],
    motion: Motion | None,
    region: Region,
    *,
    nearest: bool = False,
) -> Field:
    """A region of frames from `offsets` steps after the reference time, moved to that time.

    Offsets run away from 0, all on one side of it. With no motion, nothing moves.
    """
    if motion is None:
        return np.stack([frame[region] for frame in frames])
    traced = zip(frames, motion.trace(offsets), strict=True)
    return np.stack([path.fetch(frame, region, nearest=nearest) for frame, path in traced])


def network_input(
    newest_first: Field, ages: NDArray[np.float64], history: int, scaling: Scaling
) -> Field:
    """`(history, 2, y, x)`, oldest first, from aligned frames whose ages may have holes."""
    values = scaling.apply(newest_first)
    observed = ~np.isnan(values)
    fallback = scaling.apply(np.array(QUANTITIES[scaling.quantity].nothing, np.float32))
    for frame, seen in zip(values, observed, strict=True):
        # What was not seen then is best taken to have been as it was next seen.
        np.copyto(frame, fallback, where=~seen)
        fallback = frame
    stacked = np.stack([values, observed], axis=1, dtype=np.float32)
    if not np.array_equal(ages, np.arange(history)):
        position = np.interp(np.arange(history), ages, np.arange(len(ages)))
        below = position.astype(int)
        share = (position - below).astype(np.float32)[:, None, None, None]
        stacked = (1 - share) * stacked[below] + share * stacked[np.ceil(position).astype(int)]
    return np.ascontiguousarray(stacked[::-1])
