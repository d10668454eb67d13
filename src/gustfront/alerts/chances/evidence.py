"""What a forecast says of a group of rules, as arrays by `(time, rule)` over their window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gustfront.alerts.chances import totals
from gustfront.alerts.chances.directions import DIRECTION_ERRORS, counted_share
from gustfront.alerts.chances.maps import aod_chances, wind_chances
from gustfront.alerts.chances.rates import rate_chances
from gustfront.alerts.sampling.levels import is_radar, supports
from gustfront.alerts.sampling.series import SiteSeries
from gustfront.alerts.sampling.stations import StationSeries
from gustfront.alerts.sites.pixels import Indices
from gustfront.alerts.sites.site import SiteRule
from gustfront.core.arrays import Field
from gustfront.core.station_forecasts import chance_in_window

_NAN = np.float32(np.nan)


@dataclass(frozen=True)
class Evidence:
    values: Field
    between: Field
    """The highest value on the way from the time before."""
    known: NDArray[np.bool_]
    """Whether the value is known for the whole site."""
    chances: Field
    """Of the event by each time, or NaN. It never falls."""
    chance_known: NDArray[np.bool_]
    """Whether that time's part in the chance is known for the whole site."""


def field_evidence(
    series: SiteSeries, stations: StationSeries | None, rules: Sequence[SiteRule], window: slice
) -> Evidence:
    """Of rules with a threshold."""
    sites, levels = _sites_and_levels(rules)
    field, leads = series.field, slice(max(window.start, 1), window.stop)
    directions = None if stations is None else stations.directions[:, stations.nearest[sites]]
    shape = len(series.times), len(rules)
    chances, chance_known = np.full(shape, _NAN), np.zeros(shape, bool)
    if leads.stop > leads.start:
        errors = DIRECTION_ERRORS if any(each.rule.has_direction for each in rules) else (0.0,)
        shares = (counted_share(rules, directions, shape, error)[leads] for error in errors)
        found = [
            _level_chances(series, stations, sites, levels / share.clip(np.float32(1e-3)), leads)
            for share in shares
        ]
        chances[leads], chance_known[leads] = np.mean([c for c, _ in found], axis=0), found[0][1]
    share = counted_share(rules, directions, shape)
    values, between = field.highest[:, sites] * share, field.between[:, sites] * share
    between[window.start] = np.nan
    known = ~np.isnan(field.mean[:, sites])
    # The forecast for the first lead covers a present that was not observed.
    known[0] = chance_known[0] = True
    return Evidence(*(a[window] for a in (values, between, known, chances, chance_known)))  # type: ignore[arg-type]


def _level_chances(
    series: SiteSeries, stations: StationSeries | None, sites: Indices, levels: Field, leads: slice
) -> tuple[Field, NDArray[np.bool_]]:
    """`levels` are by `(lead, rule)`."""
    chances, known = np.full(levels.shape, _NAN), np.zeros(levels.shape, bool)
    quantity, probability, members = series.quantity, series.probability, series.members
    if members is not None:
        reached = members.highest[leads][..., sites] >= levels[:, None]
        chances = np.logical_or.accumulate(reached).mean(axis=1, dtype=np.float32)
        known[:] = ~np.isnan(members.mean[leads][..., sites]).all(axis=1)
    if probability is not None:
        lowest, inverse = np.unique(levels.min(axis=0), return_inverse=True)
        usable = np.array([supports(series.thresholds, each, quantity) for each in lowest])[inverse]
        if is_radar(quantity):
            given = rate_chances(series, sites, levels[0], leads)
        elif quantity.hazard == "wind":
            given = wind_chances(series, sites, levels, leads, from_stations=stations is not None)
        else:
            given = aod_chances(series, sites, levels, leads)
        seen = ~np.isnan(probability.mean[leads, 0][:, sites])
        given[:, np.isnan(probability.highest[leads, 0][:, sites]).all(axis=0)] = np.nan
        chances, known = np.where(usable, given, chances), np.where(usable, seen, known)
    if stations is not None:
        own = stations.at_station[sites]
        if stations.distribution is not None:
            rules, chosen = stations.pairs(sites)
            distribution = stations.distribution[:, leads.start - 1 : leads.stop - 1][..., chosen]
            given = chance_in_window(distribution, series.minutes[leads], levels[:, rules])
            chances[:, own] = np.nan
            # Neighbouring stations share little of their errors, so each adds its own chance.
            spared = np.ones_like(chances)
            np.multiply.at(spared.T, rules, np.nan_to_num(1 - given.T, nan=1))
            has_own = np.zeros(len(sites), bool)
            has_own[rules[~np.isnan(given).all(axis=0)]] = True
            chances = np.fmax(chances, np.where(has_own, 1 - spared, _NAN))
            known[:, rules[own[rules]]] = ~np.isnan(given[:, own[rules]])
    return np.fmax.accumulate(chances), known


def total_evidence(
    series: SiteSeries,
    observed: Mapping[np.datetime64, Field],
    rules: Sequence[SiteRule],
    window: slice,
) -> Evidence:
    """Of rules with a total over one period. `observed` holds the sites' past mean rates."""
    (sites, levels), period = _sites_and_levels(rules), rules[0].rule.period
    assert period is not None
    past = {time: rates[sites] for time, rates in observed.items()}
    before, whole = totals.fallen(past, series.times, period, len(sites))
    hours, leads = (
        totals.future_hours(series.times, period),
        slice(max(window.start, 1), window.stop),
    )
    rates, chances = series.field.mean[1:, sites], np.full(before.shape, _NAN)
    if series.probability is not None and totals.has_distribution(series.thresholds):
        rates = totals.expected_rates(totals.rate_distribution(series, sites))
        if leads.stop > leads.start:
            needed = levels - before[leads]
            chances[leads] = totals.total_chances(series, sites, needed, period, leads)
    elif series.members is not None:
        members = np.nan_to_num(series.members.mean[1:][..., sites])
        reached = (np.tensordot(hours, members, 1) + before[:, None] >= levels)[window]
        chances[window] = np.logical_or.accumulate(reached).mean(axis=1)
    chances[:, np.isnan(rates).all(axis=0)] = np.nan
    known = whole & (hours @ np.isnan(rates) == 0)
    known[0] = True  # what fell before the first lead's period can only add a warning
    values = before + hours @ np.nan_to_num(rates)
    values[(before == 0) & (hours @ ~np.isnan(rates) == 0)] = np.nan
    return Evidence(
        values[window],
        np.full_like(values[window], np.nan),
        known[window],
        np.fmax.accumulate(chances[window]),
        known[window],
    )


def _sites_and_levels(rules: Sequence[SiteRule]) -> tuple[Indices, Field]:
    sites, levels = [each.site for each in rules], [each.level for each in rules]
    return np.array(sites, np.intp), np.array(levels, np.float32)
