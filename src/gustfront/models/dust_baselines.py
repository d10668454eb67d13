"""What a dust forecast has to beat. Clouds hide much of each frame, so both look further back."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from gustfront.core.air import WINDS, pixels_per_metre, steering_wind
from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Extra, Lead
from gustfront.core.observations import times_of
from gustfront.core.times import format_time
from gustfront.core.windows import Window
from gustfront.models.protocol import Needs, Request
from gustfront.motion import Motion

CLOUDY_HISTORY = 8


def low_confidence(filled: np.ndarray) -> dict[str, Extra]:
    label = "Low confidence: filled in where the latest frame had no retrieval"
    return {"low_confidence": Extra(filled.astype(np.float32), label)}


def latest_valid(newest_first: Iterable[Field]) -> Lead:
    """Each pixel from the first of the frames that has it."""
    frames = iter(newest_first)
    field = next(frames).copy()
    hidden = np.isnan(field)
    for frame in frames:
        np.copyto(field, frame, where=np.isnan(field))
    return Lead(field, extras=low_confidence(hidden & ~np.isnan(field)))


def refuse_night(observations: xr.Dataset, time: np.datetime64) -> None:
    """Of a forecast that was asked for outright. In a hindcast, an unknown one will do."""
    recent = np.flatnonzero(times_of(observations) <= time)[::-1][:CLOUDY_HISTORY]
    if all(np.isnan(observations.variables["aod"][index].values).all() for index in recent):
        raise GustfrontError(
            f"no AOD was retrieved up to {format_time(time)} UTC: it is all night or cloud; "
            "give a daytime --at"
        )


class WindAdvection:
    """Each latest valid value moves with the wind, from the time when it was seen."""

    name = "wind-advection"
    version = "1"
    needs = Needs(
        history=1,
        min_history=1,
        horizon=np.timedelta64(6, "h"),
        quantity="aod",
        optional=(*WINDS[0], *WINDS[1]),
        cloudy_history=CLOUDY_HISTORY,
    )

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        wind = steering_wind({name: frames[-1] for name, frames in window.others.items()})
        if wind is None:
            raise GustfrontError(
                "wind-advection needs u100 and v100, or u10 and v10, and the input has neither at "
                f"{format_time(window.time)}; add weather files, or use persistence"
            )
        seconds = np.float32(window.step / np.timedelta64(1, "s"))
        velocity = np.einsum("ijyx,jyx->yxi", pixels_per_metre(window.grid), np.nan_to_num(wind))
        motion = Motion(np.ascontiguousarray(velocity * seconds), 1)
        unknown = (wind[0] + wind[1]) * 0  # NaN where no wind is given
        journeys = [
            motion.advect(frame + unknown, request.leads + age)
            for frame, age in zip(window.frames[::-1], window.ages[::-1], strict=True)
        ]
        return map(latest_valid, zip(*journeys, strict=True))
