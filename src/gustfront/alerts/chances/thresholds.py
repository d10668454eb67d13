"""Which probabilities a forecast must hold for the rules of some sites."""

from collections.abc import Iterable, Sequence

from gustfront.alerts.chances.totals import RATES, has_distribution
from gustfront.alerts.sampling.levels import is_radar, supports
from gustfront.alerts.sites.site import Site, rules_of
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import ForecastStream
from gustfront.core.quantities import MAX_THRESHOLDS, Quantity


def thresholds_for(
    sites: Sequence[Site], quantity: Quantity, given: Iterable[float] | None
) -> list[float]:
    """The user's or the usual thresholds, and as many of the rules' own as there is room for."""
    rules = rules_of(sites, quantity)
    levels = dict.fromkeys(quantity.forecast_thresholds(given))
    if rules and is_radar(quantity):
        levels = dict.fromkeys(quantity.forecast_thresholds(None)) | levels
    own = sorted((e for e in rules if e.rule.period is None), key=lambda e: not e.rule.probability)
    for level in dict.fromkeys(each.level for each in own):
        if not supports(list(levels), level, quantity):
            levels = {level: None} | levels
        levels[level] = None
    return list(levels)[:MAX_THRESHOLDS]


def check_thresholds(sites: Sequence[Site], stream: ForecastStream) -> None:
    """A rule with a probability is refused if the forecast cannot give that probability.

    The best estimate is smooth, so to use it instead could give a false `clear`.
    """
    held, quantity = stream.thresholds, stream.quantity
    distinct = {each.rule: each for each in rules_of(sites, quantity)}
    for index, rule, _, level in distinct.values() if held else ():
        if rule.period is not None and not has_distribution(held):
            what, needed = "probabilities from light to heavy rain for its total", RATES
        elif rule.period is None and rule.probability and not supports(held, level, quantity):
            what, needed = f"the probability of {level:g} {quantity.unit_label}".strip(), (level,)  # type: ignore[assignment]
        else:
            continue
        if rule.probability is not None:
            listed = ",".join(f"{each:g}" for each in sorted({*held, *needed}))
            raise GustfrontError(
                f"site {sites[index].name!r} needs {what}, which the forecast lacks",
                f"forecast again with --thresholds={listed}",
            )
