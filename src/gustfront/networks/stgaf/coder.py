"""The local-global unit (Eq. 1-8), which both encoders and the decoder are."""

from functools import partial, reduce
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from gustfront.networks.normalization import ChannelNorm
from gustfront.networks.stgaf.attention import CompressedAttention, Shrinking, depthwise, joined
from gustfront.networks.stgaf.pointwise import Pointwise, pointwise

_CPU_VALUES = 5 * 2**18
"""Values in a feature map at a time. More would leave the processor's cache."""
_GPU_VALUES = 2**25
_KEPT_VALUES = 2**23


class _Gelu(nn.GELU):
    def forward(self, x: Tensor) -> Tensor:
        # Seen as contiguous, channels-last data is spared a reordering.
        gelu = F.gelu if x.requires_grad else torch.ops.aten.gelu_
        return gelu(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Folding(nn.Sequential):
    """Outside training, a batch norm is a change to the weights of the convolution before it."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return reduce(lambda x, layer: layer(x), self, x)
        for layer, after in zip_longest(self, list(self)[1:]):
            if isinstance(layer, Pointwise) and isinstance(after, nn.BatchNorm2d):
                x = pointwise(x, *_folded(layer, after))
            elif isinstance(layer, nn.Conv2d) and isinstance(after, nn.BatchNorm2d):
                x = F.conv2d(x, *_folded(layer, after), padding=layer.padding, groups=layer.groups)
            elif not isinstance(layer, nn.BatchNorm2d):
                x = layer(x)
        return x


def _folded(conv: Any, norm: Any) -> tuple[Tensor, Tensor]:
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    bias = (conv.bias - norm.running_mean) * scale + norm.bias
    return conv.weight * scale[:, None, None, None], bias


class LocalGlobal(nn.Module):
    """`(frame, inputs, y, x)` to `(frame, outputs, y, x)`. Frames meet only in batch statistics."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int,
        heads: int,
        keys: tuple[int, int],
        shrinking: Shrinking,
        attention: bool,
    ) -> None:
        super().__init__()
        self.width = width

        def block(channels: int) -> list[nn.Module]:
            return [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(True)]

        self.stem = _Folding(*block(inputs))
        self.local = _Folding(
            depthwise(width),
            nn.BatchNorm2d(width),
            nn.ReLU(True),
            Pointwise(width, width),
            nn.BatchNorm2d(width),
        )
        self.attention = attention
        if attention:
            self.attend = nn.Sequential(
                ChannelNorm(width), CompressedAttention(width, heads, keys, shrinking)
            )
            self.mlp = nn.Sequential(
                ChannelNorm(width),
                Pointwise(width, 2 * width),
                _Gelu(),
                Pointwise(2 * width, width),
            )
        self.alpha = nn.Parameter(torch.full((1 + attention,), 0.5))
        self.out = _Folding(*block(width), nn.Conv2d(width, outputs, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return self._unit(x)
        return joined([self._unit(frames) for frames in self._few_at_a_time(x)])

    def _unit(self, x: Tensor) -> Tensor:
        stem = self.stem(x).contiguous(memory_format=torch.channels_last)
        local = self.local(stem).add_(stem)
        if not self.attention:
            return self.out(self.alpha[0] * local)
        fuse = self._fuse
        if stem.requires_grad and stem.numel() > _KEPT_VALUES:
            # The global branch is quick to work out again, and would treble the memory.
            fuse = partial(checkpoint, fuse, use_reentrant=False, preserve_rng_state=False)
        parts = self._few_at_a_time(stem), self._few_at_a_time(local)
        return self.out(joined(list(map(fuse, *parts))))

    def _fuse(self, stem: Tensor, local: Tensor) -> Tensor:
        attended = self.attend(stem).add_(stem)
        return (self.alpha[0] * local).addcmul_(self.mlp(attended).add_(attended), self.alpha[1])

    def _few_at_a_time(self, x: Tensor) -> tuple[Tensor, ...]:
        if torch.compiler.is_exporting():
            return (x,)
        values = _CPU_VALUES if x.is_cpu else _GPU_VALUES
        return x.split(max(values // (self.width * x.shape[2] * x.shape[3]), 1))
