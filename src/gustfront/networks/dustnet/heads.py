"""The structured heads. Each turns features into one part of the next AOD, in AOD's own units."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.dustnet.layers import Readout, blur, enlarge, head, increment
from gustfront.networks.dustnet.physics import Physics
from gustfront.networks.dustnet.quality import Quality


class Background(nn.Module):
    """The smooth, lasting part of the field."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.readout = Readout(hidden, 1)

    def forward(self, context: Tensor, quality: Quality) -> Tensor:
        smooth = blur(quality.latest)
        return smooth + increment(smooth) * enlarge(self.readout(context), smooth)


class Memory(nn.Module):
    """The detail of the latest observations, corrected by the earlier ones."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.readout = Readout(width, 2)

    def forward(self, features: Tensor, quality: Quality) -> Tensor:
        keep, recall = self.readout(features).tanh().chunk(2, 1)
        detail = quality.latest - blur(quality.latest)
        return (1 + keep) * detail + recall * (quality.mean - quality.latest)


class SourceStream(nn.Module):
    """New dust: never negative, and with physics a multiple of what the encoder emits."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = head(width, width, 2)

    def forward(self, features: Tensor, physics: Physics | None) -> Tensor:
        steady, sudden = self.head(features).chunk(2, 1)
        if physics is None:
            return 0.2 * F.softplus(3 * steady - 3) * torch.sigmoid(sudden)
        steady, sudden = (torch.exp(3 * torch.tanh(gain)) for gain in (steady, sudden))
        return steady * physics.emission + sudden * (physics.event_flux - physics.emission)


class TransportStream(nn.Module):
    """The change as dust moves: it chooses, pixel by pixel, among the frames carried downwind."""

    def __init__(self, hidden: int, width: int, frames: int, windy: bool) -> None:
        super().__init__()
        self.steering = Readout(hidden, 2)
        self.head = head(width, width, frames + 2)
        self.gain_and_veer = nn.Parameter(torch.zeros(2)) if windy else None
        self.log_fading = nn.Parameter(torch.tensor(0.5))

    def aloft(self, east: Tensor, north: Tensor) -> tuple[Tensor, Tensor]:
        """Dust rides higher than the wind that is given, where it is faster and has turned."""
        assert self.gain_and_veer is not None
        gain, veer = self.gain_and_veer
        return (1 + gain) * east + veer * north, (1 + gain) * north - veer * east

    def steer(self, context: Tensor, like: Tensor) -> Tensor:
        """Pixels per step to add to the wind's. With no wind, it is all the motion there is."""
        return enlarge(self.steering(context), like)

    def blend(
        self, moved: Tensor, share: Tensor, latest: Tensor, preference: Tensor | float
    ) -> Tensor:
        """The mean of the moved frames, newest first. Where none arrives, `latest` stays."""
        ages = torch.arange(moved.shape[1] - 1, -1, -1, device=moved.device)[:, None, None]
        weights = share**2 * torch.exp(preference - self.log_fading.exp() * ages.clamp(max=4))
        total = (weights * moved).sum(1, keepdim=True) + 1e-5 * latest
        return total / (weights.sum(1, keepdim=True) + 1e-5)

    def forward(self, features: Tensor, moved: Tensor, share: Tensor, latest: Tensor) -> Tensor:
        preference, gain, extra = self.head(features).split([moved.shape[1], 1, 1], 1)
        arriving = self.blend(moved, share, latest, 4 * preference.tanh())
        return (1 + gain.tanh()) * (arriving - latest) + increment(latest) * extra


class PersistenceBlend(nn.Module):
    """Falls back on the latest observation, as far as that is trusted."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.readout = Readout(width, 1)

    def forward(self, features: Tensor, aod: Tensor, quality: Quality) -> Tensor:
        share = torch.sigmoid(self.readout(features) - 4) * quality.confidence
        return aod + share * (quality.latest - aod)
