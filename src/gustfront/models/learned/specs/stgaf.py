"""STGAF-Net's settings, and forecasting with it so that each frame is encoded once."""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from gustfront.core.errors import GustfrontError, log
from gustfront.core.quantities import Quantity
from gustfront.models.learned.scaling import Scaling
from gustfront.models.learned.tiles import Tile
from gustfront.models.learned.trainable import Architecture
from gustfront.models.learned.wrapper import WrappedModel, WrappedSpec
from gustfront.networks import StgafNet
from gustfront.networks.stgaf.attention import Shrinking
from gustfront.networks.stgaf.network import Evolution

_RADAR = ("reflectivity",)
_KEPT_HISTORIES = 4
"""Hindcasts run a few stretches of an event side by side."""
_Side = Annotated[int, Field(ge=1, le=32)]


class StgafSpec(WrappedSpec):
    """See `gustfront.networks.StgafNet`. With `radar` unset, the training data decides."""

    name: Literal["stgaf"] = "stgaf"
    width: int = Field(32, ge=2, le=256)
    latent: int = Field(1, ge=1, le=16)
    heads: int = Field(2, ge=1)
    keys: tuple[_Side, _Side] = (12, 14)
    units: int = Field(8, ge=1, le=32)
    shrinking: Shrinking = "bilinear"
    patch: int = Field(1, ge=1, le=8)
    radar: bool | None = None
    attention: bool = True
    spatial_fusion: bool = True
    temporal_fusion: bool = True
    evolution: Evolution = "units"

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide the width {self.width}")
        if self.inputs and (self.inputs != _RADAR or self.radar is False):
            raise ValueError("its only companion is reflectivity, and only if radar is not false")
        return self

    def unused_keys(self, architecture: Architecture, quantity: Quantity) -> dict[str, str]:
        unused = super().unused_keys(architecture, quantity)
        for absent, keys, reason in (
            (not self.attention, ("heads", "keys", "shrinking"), "attention is off"),
            (self.evolution != "units", ("units",), "a ConvLSTM takes the place of the units"),
            (self._wants_radar is False, ("spatial_fusion", "temporal_fusion"), "radar is off"),
        ):
            unused |= {f"network.{key}": reason for key in keys if absent}
        return unused

    @property
    def _wants_radar(self) -> bool | None:
        return self.radar if self.inputs is None else bool(self.inputs)

    def resolve(self, quantity: Quantity, companions: Sequence[str]) -> Self:
        present = set(_RADAR) <= set(companions)
        if self._wants_radar and not present:
            raise GustfrontError(
                f"the recipe needs radar beside {quantity.name} in every event",
                "add its files, or --set network.radar=false",
            )
        if self._wants_radar is None and not present:
            lacking = "not every event has radar"
            log.warning(
                "%s, so this trains the variant that reads %s alone", lacking, quantity.name
            )
        radar = present and self._wants_radar is not False
        return self.model_copy(update={"radar": radar, "inputs": _RADAR if radar else ()})

    def build(self, history: int, leads: int) -> StgafNet:
        settings = self.model_dump(exclude={"name", "inputs", "radar"})
        return StgafNet(history, leads, radar=bool(self.inputs), **settings)

    def forecaster(self, architecture: Architecture, scaling: Scaling) -> "StgafModel":
        return StgafModel(
            architecture, scaling, self.build(architecture.history, architecture.leads)
        )


class StgafModel(WrappedModel):
    """Encoders work frame by frame, and successive forecasts share all frames but the newest."""

    network: StgafNet

    def __init__(self, architecture: Architecture, scaling: Scaling, network: StgafNet) -> None:
        super().__init__(architecture, scaling, network)
        self._encoded: dict[bytes, Tensor] = {}
        self._tiles = 1

    def network_input(self, x: Tensor) -> Tensor:
        x = super().network_input(x)
        return torch.cat([x[:, :, 2:], x[:, :, :1]], dim=2)

    def run_network(self, x: Tensor) -> Tensor:
        # A GPU encodes all the frames together in less time than it takes to recognise them.
        if self.training or not (x.is_cpu and torch.is_inference_mode_enabled()):
            return self.network(x)
        # By content, so that a late or corrected frame is never mistaken for the old one.
        weights = sum(weight._version for weight in self.network.state_dict().values())
        about = f"{x.shape[2:]} {weights}".encode()
        frames = x.flatten(0, 1)
        keys = [hashlib.sha256(about + frame.tobytes()).digest() for frame in frames.numpy()]
        found = [self._encoded.pop(key, None) for key in keys]
        # One by one, so that a frame's result does not depend on which others were new.
        features = [
            self.network.encode(frame[None]) if cached is None else cached
            for frame, cached in zip(frames, found, strict=True)
        ]
        self._encoded.update(zip(keys, features, strict=True))
        for key in list(self._encoded)[: -_KEPT_HISTORIES * self._tiles * len(keys)]:
            self._encoded.pop(key, None)
        encoded = torch.cat(features).unflatten(0, x.shape[:2])
        return self.network.decode(encoded)[..., : x.shape[3], : x.shape[4]]

    def tiles(self, shape: Sequence[int]) -> list[Tile]:
        tiles = super().tiles(shape)
        self._tiles = len(tiles)
        return tiles
