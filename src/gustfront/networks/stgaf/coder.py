"""The local-global unit (Eq. 1-8), which both encoders and the decoder are."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from gustfront.networks.stgaf.attention import CompressedAttention, Shrinking, depthwise

_CPU_VALUES = 2**19
"""Values in a feature map at a time. More would leave the processor's cache."""
_GPU_VALUES = 2**25
_KEPT_VALUES = 2**23


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Gelu(nn.GELU):
    def forward(self, x: Tensor) -> Tensor:
        # Seen as contiguous, channels-last data is spared a reordering.
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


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

        self.stem = nn.Sequential(*block(inputs))
        self.local = nn.Sequential(
            depthwise(width),
            nn.BatchNorm2d(width),
            nn.ReLU(True),
            nn.Conv2d(width, width, 1),
            nn.BatchNorm2d(width),
        )
        self.attention = attention
        if attention:
            self.attend = nn.Sequential(
                ChannelNorm(width), CompressedAttention(width, heads, keys, shrinking)
            )
            self.mlp = nn.Sequential(
                ChannelNorm(width),
                nn.Conv2d(width, 2 * width, 1),
                _Gelu(),
                nn.Conv2d(2 * width, width, 1),
            )
        self.alpha = nn.Parameter(torch.full((1 + attention,), 0.5))
        self.out = nn.Sequential(*block(width), nn.Conv2d(width, outputs, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return self._unit(x)
        return torch.cat([self._unit(frames) for frames in self._few_at_a_time(x)])

    def _unit(self, x: Tensor) -> Tensor:
        stem = self.stem(x).contiguous(memory_format=torch.channels_last)
        local = self.local(stem).add_(stem)
        if not self.attention:
            return self.out(self.alpha[0] * local)
        fuse = self._fuse
        if stem.requires_grad and stem.numel() > _KEPT_VALUES:
            policy = partial(create_selective_checkpoint_contexts, _keep_attention)
            fuse = partial(checkpoint, fuse, use_reentrant=False, context_fn=policy)
        fused = list(map(fuse, self._few_at_a_time(stem), self._few_at_a_time(local)))
        return self.out(fused[0] if len(fused) == 1 else torch.cat(fused))

    def _fuse(self, stem: Tensor, local: Tensor) -> Tensor:
        attended = self.attend(stem).add_(stem)
        return (self.alpha[0] * local).addcmul_(self.mlp(attended).add_(attended), self.alpha[1])

    def _few_at_a_time(self, x: Tensor) -> tuple[Tensor, ...]:
        if torch.compiler.is_exporting():
            return (x,)
        values = _CPU_VALUES if x.is_cpu else _GPU_VALUES
        return x.split(max(values // (self.width * x.shape[2] * x.shape[3]), 1))


def _keep_attention(_: object, operation: object, *arguments: object, **options: object) -> bool:
    """The rest of the global branch is quick to work out again, and would double the memory."""
    return "scaled_dot_product" in str(operation)
