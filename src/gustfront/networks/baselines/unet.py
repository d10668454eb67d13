"""A U-Net over stacked frames: plain as in RainNet, or light with attention as in SmaAt-UNet."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gustfront.networks.padding import padded

Style = Literal["plain", "attention"]


def _block(style: Style, inputs: int, middle: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for i, o in ((inputs, middle), (middle, outputs)):
        if style == "plain":
            layers.append(nn.Conv2d(i, o, 3, padding=1))
        else:  # depthwise-separable, with two kernels for each channel
            depthwise = nn.Conv2d(i, 2 * i, 3, padding=1, groups=i)
            layers += [depthwise, nn.Conv2d(2 * i, o, 1), nn.BatchNorm2d(o)]
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


class Cbam(nn.Module):
    """Attention over channels and then over space (Woo et al. 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(channels // 16, 2)
        self.which = nn.Sequential(
            nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels)
        )
        self.where = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), nn.BatchNorm2d(1))

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.which(x.mean((2, 3))) + self.which(x.amax((2, 3)))).sigmoid()[..., None, None]
        return x * self.where(torch.stack([x.mean(1), x.amax(1)], 1)).sigmoid()


class UNet(nn.Module):
    """Maps `(batch, history, channels, y, x)` to `(batch, leads, 1, y, x)` on any grid.

    Args:
        width: Channels at full resolution. They double each time that the grid is halved.
        levels: How often it is halved.
        style: "attention" has separable convolutions, batch normalisation, bilinear enlarging,
            attention on every skip connection, and half the channels from the bottom up.
    """

    def __init__(
        self,
        history: int,
        leads: int,
        channels: int = 1,
        *,
        width: int = 64,
        levels: int = 4,
        style: Style = "plain",
    ) -> None:
        super().__init__()
        light = style == "attention"
        self.enlarging = "bilinear" if light else "nearest"
        widths = [width * 2**level for level in range(levels + 1)]
        # What each level hands to the finer one on the way up.
        handed = [width, *(w // 2 if light else w for w in widths[1:])]
        widths[-1] = handed[-1]
        self.down = nn.ModuleList(
            _block(style, i, o, o)
            for i, o in zip([history * channels, *widths[:-1]], widths, strict=True)
        )
        self.attention = nn.ModuleList(Cbam(w) if light else nn.Identity() for w in widths)
        self.up = nn.ModuleList(
            _block(style, widths[level] + handed[level + 1], widths[level], handed[level])
            for level in reversed(range(levels))
        )
        self.head = nn.Conv2d(width, leads, 1)

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = x.shape[-2:]
        maps, skips = padded(x.flatten(1, 2), 2 ** len(self.up)), []
        maps = maps.contiguous(memory_format=torch.channels_last)
        for level, (block, attend) in enumerate(zip(self.down, self.attention, strict=True)):
            maps = block(F.max_pool2d(maps, 2) if level else maps)
            skips.append(attend(maps))
        maps = skips.pop()
        for block in self.up:
            maps = F.interpolate(maps, scale_factor=2.0, mode=self.enlarging)
            maps = block(torch.cat([skips.pop(), maps], 1))
        return self.head(maps)[:, :, None, :rows, :columns]
