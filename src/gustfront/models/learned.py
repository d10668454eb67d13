"""A trained network as a model."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.windows import Window
from gustfront.models.classical import motion_of
from gustfront.models.protocol import Needs, Request
from gustfront.models.scaling import Scaling
from gustfront.models.specs import Architecture
from gustfront.models.wrapper import Wrapped, align, network_input

TILE = 512
"""Larger grids go through the network in tiles, which bounds its memory."""
_OVERLAP = 64


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or else CUDA, MPS or the CPU, whichever is present first."""
    present = {
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    if name in (None, "auto"):
        return torch.device(next(kind for kind, count in present.items() if count))
    kind, _, index = str(name).lower().partition(":")
    if not (index or "0").isdigit() or int(index or 0) >= present.get(kind, 0):
        usable = ", ".join(kind for kind, count in present.items() if count)
        raise GustfrontError(f"there is no device {name!r} here; choose from {usable}")
    return torch.device(str(name).lower())


@dataclass
class LearnedModel:
    name: str
    version: str
    module: Wrapped
    architecture: Architecture
    scaling: Scaling
    step: np.timedelta64
    resolution: float | None

    @property
    def needs(self) -> Needs:
        return needs_of(self.architecture, self.scaling.quantity, self.step, self.resolution)

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        history = self.architecture.history
        motion = motion_of(window) if self.architecture.wrapper == "moving" else None
        last = window.frames[-1]
        everything = slice(0, last.shape[0]), slice(0, last.shape[1])
        ages = window.ages[::-1]
        aligned = align(window.frames[::-1], -ages, motion, everything)
        wanted = np.rint(request.leads).astype(int) - 1
        quantity = window.quantity

        output = np.zeros((len(wanted), *last.shape), np.float32)
        for (rows, row_share), (columns, column_share) in itertools.product(
            *map(_tiles, last.shape)
        ):
            frames = aligned[:, rows, columns]
            x = network_input(frames, ages, history, self.scaling)
            # Nothing comes of nothing, and most of a continent is dry.
            empty = motion is not None and not (frames > quantity.nothing).any()
            tile = x[-1, 0] if empty else self._run(x)[wanted]
            output[:, rows, columns] += tile * (row_share[:, None] * column_share)

        paths = motion.trace(-request.leads) if motion else itertools.repeat(None)
        unobserved, clear = np.isnan(last), last == quantity.nothing
        for scaled, path in zip(output, paths, strict=False):
            field = self.scaling.invert(scaled)
            field[clear & (field < quantity.levels[0])] = quantity.nothing  # no haze on dry land
            field[unobserved] = np.nan
            yield Lead(path.fetch(field) if path else field)

    def _run(self, x: Field) -> Field:
        device = next(self.module.parameters()).device
        with torch.inference_mode():
            return np.asarray(self.module(torch.from_numpy(x)[None].to(device))[0].float().cpu())


def needs_of(
    architecture: Architecture, quantity: str, step: np.timedelta64, resolution: float | None
) -> Needs:
    history = architecture.history
    return Needs(history, history, step * architecture.leads, quantity, step, resolution)


def _tiles(length: int) -> list[tuple[slice, Field]]:
    """Overlapping spans along an axis, with weights that fade across each seam and sum to 1."""
    if length <= TILE:
        return [(slice(0, length), np.ones(length, np.float32))]
    count = -(-(length - _OVERLAP) // (TILE - _OVERLAP))
    size = -(-(length + _OVERLAP * (count - 1)) // count)
    spans = [slice(s, s + size) for s in np.linspace(0, length - size, count).round().astype(int)]
    ramp = np.minimum(np.arange(size), np.arange(size)[::-1]).clip(max=_OVERLAP) + 0.5
    total = np.zeros(length)
    for span in spans:
        total[span] += ramp**2
    return [(span, (ramp**2 / total[span]).astype(np.float32)) for span in spans]
