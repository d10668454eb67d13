"""`guidance=` as `forecast` and `verify` take it."""

from collections.abc import Collection

import numpy as np

from gustfront.core.errors import GustfrontError
from gustfront.core.guidance import GuidanceRun, known_at
from gustfront.core.times import DurationLike
from gustfront.io.guidance.opening import GuidanceLike, open_guidance
from gustfront.models.protocol import Model


def guidance_for(
    models: Collection[Model], guidance: GuidanceLike | None, delay: DurationLike | None
) -> tuple[GuidanceRun, ...]:
    """The runs, unless none of the models would read them."""
    if guidance is None:
        if delay is not None:
            raise GustfrontError("a delay is given, but no guidance", "give --guidance as well")
        return ()
    if not any(model.needs.guidance for model in models):
        names = " and ".join(model.name for model in models)
        raise GustfrontError(
            f"{names} {'takes' if len(models) == 1 else 'take'} no guidance",
            "leave out --guidance, or choose another --model",
        )
    return open_guidance(guidance, delay=delay)


def note_unguided(
    runs: Collection[GuidanceRun], models: Collection[Model], times: Collection[np.datetime64]
) -> list[str]:
    """What the scores must say of cases that no run had arrived for."""
    names = [name for model in models for name in model.needs.guidance]
    unguided = sum(not known_at(runs, time, names) for time in times) if runs else 0
    if unguided and unguided == len(times):
        raise GustfrontError(
            "no case has guidance: at each case's time, no run with the needed fields had arrived "
            "or all had ended",
            "check the times of the runs, or give --guidance-delay",
        )
    return [f"{unguided} of the {len(times)} cases had no guidance."] if unguided else []
