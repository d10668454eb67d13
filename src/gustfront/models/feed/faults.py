"""A fault of a feed, and the changes between two radar frames that reveal one.

The areas are well above the largest that real rain gave in the training events.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gustfront.core.quantities import Quantity
from gustfront.core.times import MINUTE, format_time
from gustfront.models.feed.blocks import Blocks, Mask, Summary, joined_to, patches

Kind = Literal["frozen", "zeroed", "nodata"]

_RADAR_RANGE_KM = 150.0
"""How far from the evidence a failed radar is taken to reach, where nothing shows otherwise."""
FROZEN_AFTER = {True: 10 * MINUTE, False: 15 * MINUTE}
"""For the whole feed, and for a part. Some feeds repeat a frame when a scan is late, and some
radars scan every 10 minutes."""
TRACED_BACK = 30 * MINUTE
"""How far back the start of a run of faulty frames is searched for."""
RADAR_CORE_KM = 70.0
_FASTEST_KM_PER_MINUTE = 2.5
_LONGEST_COMPARISON_MINUTES = 30
# In km² for each 5 minutes between the frames: of rain, and of any echo.
_VANISHED_WHOLE = 50.0, 500.0
_VANISHED_PART = 200.0, 4000.0
_LOST_COVERAGE = 5000.0
# In km² of echo.
_FROZEN_WHOLE, _FROZEN_PART = 60.0, 600.0
_WORDS = {
    "frozen": "is frozen (it repeats the same values)",
    "zeroed": "is zeroed (its values fell to zero at once)",
    "nodata": "holds no data",
}


@dataclass(frozen=True)
class FeedFault:
    kind: Kind
    whole: bool
    """Whether all of the grid is affected, and not only one radar's part."""
    since: np.datetime64
    until: np.datetime64
    """The first and the last frame that are known to be faulty."""
    last_good: np.datetime64 | None
    """None if no earlier frame was found to be sound."""
    core: Mask
    """The blocks that revealed the fault."""
    region: Mask
    """The blocks that cannot be trusted."""
    ended: bool = False

    def covers(self, time: np.datetime64) -> bool:
        return bool(self.since <= time <= self.until)

    def describe(self, blocks: Blocks, quantity: Quantity) -> str:
        what = "the radar feed" if quantity.hazard == "rain" else f"the feed of {quantity.name}"
        what = what if self.whole else f"part of {what} ({self._place(blocks)})"
        since = f"{format_time(self.since)} UTC{' or earlier' * (self.last_good is None)}"
        if not self.ended:
            return f"{what} {_WORDS[self.kind]} since {since}"
        words = _WORDS[self.kind].partition(" (")[0].replace("is ", "was ").replace("holds", "held")
        if self.since == self.until:
            return f"{what} {words} at {format_time(self.since)} UTC"
        return f"{what} {words} from {since} to {format_time(self.until)} UTC"

    def _place(self, blocks: Blocks) -> str:
        grid = blocks.grid
        row, column = (np.argwhere(self.core).mean(axis=0) + 0.5) * blocks.side
        x, y = grid.west + column * grid.dx, grid.north - row * grid.dy
        near = (
            "lon {:.1f}, lat {:.1f}".format(*grid.lonlat(x, y)) if grid.crs else f"x {x:g}, y {y:g}"
        )
        return f"{round(self.region.sum() * blocks.km**2, -2):,.0f} km2 near {near}"


def vanished(
    blocks: Blocks, before: Summary, after: Summary, gap: np.timedelta64, strictness: float = 1.0
) -> Mask:
    """Where more rain is gone than can die out in `gap`, with no echo that it could have become."""
    minutes = float(gap / MINUTE)
    if minutes > _LONGEST_COMPARISON_MINUTES:
        return np.zeros(blocks.shape, bool)
    reach = _FASTEST_KM_PER_MINUTE * max(minutes, 5)
    gone = ~blocks.widen(after.has_echo | ~after.seen, reach, from_edge=True)
    scale = strictness * max(minutes / 5, 1)
    rain, echo = before.rain * gone, before.echo * gone
    if after.has_echo.any():
        evidence = np.maximum(
            *(
                blocks.total_within(area, RADAR_CORE_KM) / np.float32(least)
                for area, least in zip((rain, echo), _VANISHED_PART, strict=True)
            )
        )
        return (echo > 0) & (evidence >= scale)
    enough = rain.sum() >= scale * _VANISHED_WHOLE[0] or echo.sum() >= scale * _VANISHED_WHOLE[1]
    return (echo > 0) & enough


def lost_coverage(blocks: Blocks, before: Summary, after: Summary, gap: np.timedelta64) -> Mask:
    """The margin keeps moving rain from counting, where a provider stores dry pixels as unknown."""
    minutes = max(float(gap / MINUTE), 5)
    lost = before.seen & ~blocks.widen(after.seen, _FASTEST_KM_PER_MINUTE * minutes)
    return patches(lost * np.float32(blocks.km**2), _LOST_COVERAGE * minutes / 5)


def unchanged(before: Summary, after: Summary) -> Mask:
    return np.asarray((before.mean == after.mean) & (before.echo == after.echo))


def frozen(summary: Summary, same: Mask) -> Mask:
    """The echoes among the `same` blocks, if they are too many for ground clutter or chance."""
    # An even field stays equal to itself when it moves.
    uneven = summary.mean != np.pad(summary.mean, ((0, 0), (1, 0)), "edge")[:, :-1]
    echo = summary.echo * (same & uneven)
    if same.all():
        return (echo > 0) & (echo.sum() >= _FROZEN_WHOLE)
    return patches(echo, _FROZEN_PART)


def region_around(blocks: Blocks, core: Mask, silent: Mask) -> Mask:
    """A failed radar also covers places that were dry. They lie among the `silent` blocks."""
    inner = joined_to(core, silent & blocks.widen(core, _RADAR_RANGE_KM))
    return blocks.widen(inner, blocks.km)  # the blocks on its rim are partly its own
