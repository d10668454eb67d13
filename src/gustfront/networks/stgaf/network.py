"""The whole network: encoders, two gated fusions around the time units, and the decoder."""

from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.padding import padded
from gustfront.networks.stgaf.attention import Shrinking
from gustfront.networks.stgaf.coder import LocalGlobal
from gustfront.networks.stgaf.evolution import Recurrent, TimeUnits

Evolution = Literal["units", "convlstm"]


class StgafNet(nn.Module):
    """`(batch, history, 2, y, x)` of radar and then wind, to `(batch, leads, 1, y, x)` of wind.

    The defaults are the paper's network. It takes grids of any size.

    Args:
        latent: Channels for each frame between the encoders and the decoder.
        keys: Rows and columns of the grid that attention looks at.
        shrinking: How keys and values get there. Bilinear reads few of the pixels.
        patch: Work on squares of this many pixels a side, at that much less cost squared.
        radar: Without it, only the last channel is read, and nothing is fused.
        attention, spatial_fusion, temporal_fusion, evolution: The paper's ablations.
    """

    def __init__(
        self,
        history: int = 20,
        leads: int = 20,
        *,
        width: int = 32,
        latent: int = 1,
        heads: int = 2,
        keys: tuple[int, int] = (12, 14),
        units: int = 8,
        shrinking: Shrinking = "bilinear",
        patch: int = 1,
        radar: bool = True,
        attention: bool = True,
        spatial_fusion: bool = True,
        temporal_fusion: bool = True,
        evolution: Evolution = "units",
    ) -> None:
        super().__init__()
        self.patch, self.latent = patch, latent
        coder = partial(
            LocalGlobal,
            width=width,
            heads=heads,
            keys=keys,
            shrinking=shrinking,
            attention=attention,
        )
        spatial_fusion, temporal_fusion = spatial_fusion and radar, temporal_fusion and radar
        self.radar = coder(patch**2, latent) if spatial_fusion or temporal_fusion else None
        self.wind, self.decoder = coder(patch**2, latent), coder(latent, patch**2)
        self.spatial_gate = nn.Conv2d(2, 1, 7, padding=3) if spatial_fusion else None
        self.evolve = (
            TimeUnits(history, latent, units) if evolution == "units" else Recurrent(latent, width)
        )
        channels = history * latent
        narrow = max(channels // 4, 1)
        gate = nn.Sequential(nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels))
        self.channel_gate = gate if temporal_fusion else None
        self.to_leads = nn.Conv2d(channels, leads * latent, 1) if leads != history else None

    def forward(self, x: Tensor, intervals: Tensor | None = None) -> Tensor:
        """`intervals` is `(batch, history)`: steps since the frame before, where not always 1."""
        encoded = self.encode(x.flatten(0, 1)).unflatten(0, x.shape[:2])
        return self.decode(encoded, intervals)[..., : x.shape[3], : x.shape[4]]

    def encode(self, frames: Tensor) -> Tensor:
        """`(frame, channel, y, x)` to wind features, and then any radar ones to fuse later."""
        frames = padded(frames, self.patch)
        wind = self.wind(F.pixel_unshuffle(frames[:, -1:], self.patch))
        if self.radar is None:
            return wind
        radar = self.radar(F.pixel_unshuffle(frames[:, :1], self.patch))
        if self.spatial_gate is not None:
            pooled = torch.cat([radar.amax(1, keepdim=True), radar.mean(1, keepdim=True)], dim=1)
            wind = _fuse(self.spatial_gate(pooled), wind, radar)
        return wind if self.channel_gate is None else torch.cat([wind, radar], dim=1)

    def decode(self, encoded: Tensor, intervals: Tensor | None = None) -> Tensor:
        """From `(batch, history, ...)` of what `encode` gives, to the forecast in whole patches."""
        wind, *radar = (
            self.evolve(part, intervals).flatten(1, 2) for part in encoded.split(self.latent, dim=2)
        )
        if self.channel_gate is not None:
            gate = self.channel_gate(radar[0].mean((2, 3))) + self.channel_gate(
                radar[0].amax((2, 3))
            )
            wind = _fuse(gate[..., None, None], wind, radar[0])
        if self.to_leads is not None:
            wind = self.to_leads(wind)
        frames = self.decoder(wind.contiguous().view(-1, self.latent, *wind.shape[2:]))
        return F.pixel_shuffle(frames, self.patch).unflatten(0, (encoded.shape[0], -1))


def _fuse(gate: Tensor, wind: Tensor, radar: Tensor) -> Tensor:
    """Eq. 10 and 16: one gate both keeps the wind's features and lets the radar's in."""
    return gate.sigmoid() * (wind + radar.tanh())
