"""The encoder-forecaster that holds STFFT's blocks together."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.padding import padded
from gustfront.networks.stfft.attention import Mhsffa, Pooling, Stmsa
from gustfront.networks.stfft.feedforward import Cafffn, Gstffn
from gustfront.networks.stfft.layers import pointwise

LEVELS = 3


class EncoderBlock(nn.Module):
    """STMSA on each frame, then GSTFFN across them, on `(batch * time, channel, y, x)`."""

    def __init__(
        self, channels: int, hidden: int, heads: int, frames: int, pooling: Pooling, shared: bool
    ) -> None:
        super().__init__()
        units = 1 if shared else frames
        self.attention = nn.ModuleList(Stmsa(channels, heads, pooling) for _ in range(units))
        self.feedforward = Gstffn(channels, hidden, frames)

    def forward(self, x: Tensor) -> Tensor:
        units = len(self.attention)
        if units == 1:
            x = self.attention[0](x)
        else:
            frames = [unit(x[t::units]) for t, unit in enumerate(self.attention)]
            x = torch.stack([f.permute(0, 2, 3, 1) for f in frames], 1).flatten(0, 1)
            x = x.permute(0, 3, 1, 2)
        return self.feedforward(x)


class Stfft(nn.Module):
    """The spatiotemporal feature fusion transformer for precipitation nowcasting.

    Maps `(batch, frames_in, channels, y, x)` to `(batch, frames_out, 1, y, x)` on any grid.

    Args:
        width: Channels per frame at the finest level. Width and heads double at each level.
        depths: Transformer blocks at each of the three levels, in encoder and forecaster alike.
        expansion: Hidden channels of the feed-forward modules, relative to their input.
        patch: Side of the pixel patch that becomes one position. The paper's is 1.
        pooling: "max" and "mean" are the paper's WM and WA variants.
        shared_attention: One STMSA for all frames, or one for each.
    """

    def __init__(
        self,
        frames_in: int = 6,
        frames_out: int = 18,
        channels: int = 1,
        *,
        width: int = 16,
        depths: Sequence[int] = (2, 2, 2),
        heads: int = 1,
        expansion: float = 2.0,
        patch: int = 1,
        pooling: Pooling = "both",
        shared_attention: bool = True,
    ) -> None:
        super().__init__()
        if len(depths) != LEVELS or width % heads:
            raise ValueError("STFFT needs three depths, and a width that its heads divide")
        self.frames_in, self.channels, self.patch = frames_in, channels, patch
        widths = [width * 2**level for level in range(LEVELS)]
        folded = [frames_in * w for w in widths]
        self.embed = nn.Conv2d(channels, width, patch + 2, stride=patch, padding=1)
        self.encoders, self.forecasters = nn.ModuleList(), nn.ModuleList()
        for level, (w, wide, depth) in enumerate(zip(widths, folded, depths, strict=True)):
            level_heads = heads * 2**level
            encoder, forecaster = nn.Sequential(), nn.Sequential()
            for _ in range(depth):
                hidden = max(round(w * expansion), 1)
                encoder.append(
                    EncoderBlock(w, hidden, level_heads, frames_in, pooling, shared_attention)
                )
                # CAFFFN concatenates its two branches, so each is half the hidden width.
                branch = max(round(wide * expansion / 2), 1)
                forecaster.append(nn.Sequential(Mhsffa(wide, level_heads), Cafffn(wide, branch)))
            self.encoders.append(encoder)
            self.forecasters.append(forecaster)
        self.down = nn.ModuleList(nn.Conv2d(w, 2 * w, 2, stride=2, bias=False) for w in widths[:-1])
        self.up = nn.ModuleList(pointwise(2 * wide, wide) for wide in folded[:-1])
        self.skip = nn.ModuleList(pointwise(wide, wide) for wide in folded[:-1])
        self.head = nn.Conv2d(folded[0], frames_out * patch**2, 1)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 5 or x.shape[1:3] != (self.frames_in, self.channels):
            raise ValueError(
                f"expected (batch, {self.frames_in}, {self.channels}, y, x), got {tuple(x.shape)}"
            )
        rows, columns = x.shape[-2:]
        x = padded(x.flatten(0, 1), self.patch * 2 ** (LEVELS - 1))
        x = self.embed(x.contiguous(memory_format=torch.channels_last))
        x = x.contiguous(memory_format=torch.channels_last)  # one channel leaves it ambiguous
        skips = []
        for level, encoder in enumerate(self.encoders):
            x = encoder(self.down[level - 1](x) if level else x)
            skips.append(self._fold_time(x))
        x = self.forecasters[-1](skips.pop())
        for level in reversed(range(LEVELS - 1)):
            # Projecting before enlarging gives the same result for a quarter of the work.
            coarse = F.interpolate(self.up[level](x), scale_factor=2.0, mode="bilinear")
            x = self.forecasters[level](self.skip[level](skips.pop()).add_(coarse))
        x = F.pixel_shuffle(self.head(x).contiguous(), self.patch)
        return x[:, :, None, :rows, :columns]

    def _fold_time(self, x: Tensor) -> Tensor:
        frames = x.unflatten(0, (-1, self.frames_in))
        return frames.permute(0, 3, 4, 1, 2).flatten(3).permute(0, 3, 1, 2)
