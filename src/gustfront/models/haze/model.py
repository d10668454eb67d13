"""The model `haze`."""

import math
from collections.abc import Iterator

import numpy as np

from gustfront.core.air import WIND_FIELDS
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.quantities import AOD
from gustfront.core.weather import RETRIEVAL_QUALITY
from gustfront.core.windows import Window
from gustfront.models.haze.nowcast import LOOKBACK, Nowcast
from gustfront.models.protocol import Needs, Request, ValidRange
from gustfront.models.wind_advection import wind_motion


class Haze:
    """AOD and its probabilities from the last two hours of scans, with no training."""

    name = "haze"
    version = "1"
    needs = Needs(
        history=1,
        min_history=1,
        horizon=np.timedelta64(6, "h"),
        valid=ValidRange((AOD.name,), reach=np.timedelta64(2, "h")),
        quantity=AOD.name,
        probabilistic=True,
        optional=(RETRIEVAL_QUALITY, *WIND_FIELDS),
        guidance=WIND_FIELDS,
        fills_gaps=True,
        lookback=LOOKBACK,
        margin=math.inf,  # it is fitted to all that it reads
    )

    def predict(self, window: Window, request: Request) -> Iterator[Lead]:
        if request.members:
            raise GustfrontError("haze gives probabilities but no members", "leave out --members")
        nowcast = Nowcast(window, wind_motion(window))
        return nowcast.leads(request.leads.tolist(), request.thresholds)
