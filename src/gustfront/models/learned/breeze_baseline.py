"""`breeze` as the baseline that a network adds to."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from gustfront.core.arrays import Field
from gustfront.core.grid import Grid
from gustfront.core.tiles import Region
from gustfront.core.times import MINUTE
from gustfront.core.windows import Window
from gustfront.models.breeze.model import shipped_weights
from gustfront.models.breeze.nowcast import GridNowcast, StationNowcast, nowcast_of


class BreezeBaseline(nn.Module):
    """A run keeps its own copy of the weights, so a later `breeze` does not change it."""

    def __init__(self) -> None:
        super().__init__()
        for name, weight in shipped_weights().items():
            self.register_buffer(name, torch.tensor(weight))
        # Samples are made in other processes, which must not touch a GPU.
        self._arrays = dict(shipped_weights())
        self.register_load_state_dict_post_hook(_copy_arrays)  # type: ignore[no-untyped-call]

    def nowcast(self, window: Window, reach: float) -> StationNowcast | GridNowcast:
        return nowcast_of(self._arrays, window, reach)

    def change(self, window: Window, region: Region, leads: int, stride: int) -> Field:
        """`(lead, y, x)` in a region: breeze's forecast minus the last frame.

        Gridded wind costs time for each pixel, so all but every `stride`th are left NaN there.
        """
        minutes = np.arange(1.0, leads + 1) * (window.step / MINUTE)
        if window.earlier is None:
            return self.nowcast(window, leads).change(minutes)[:, *region]
        change = np.full((leads, *window.frames[-1][region].shape), np.nan, np.float32)
        y, x = (slice(each.start, each.stop, stride) for each in region)
        earlier, frames = window.earlier.isel(y=y, x=x), [window.frames[-1][y, x]]
        part = replace(window, frames=frames, grid=Grid.of(earlier), earlier=earlier)
        change[:, ::stride, ::stride] = self.nowcast(part, leads).change(minutes)
        return change


def _copy_arrays(module: BreezeBaseline, _: object) -> None:
    module._arrays = {name: weight.cpu().numpy().copy() for name, weight in module.named_buffers()}
