"""What a forecast means for each site: a status, an expected start, a peak and a probability."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gustfront.alerts.assessment import Assessment, unassessed
from gustfront.alerts.chances.evidence import Evidence, field_evidence, total_evidence
from gustfront.alerts.records import number, to_datetime
from gustfront.alerts.sampling.sampler import SiteSampler
from gustfront.alerts.sites.site import SiteRule
from gustfront.core.arrays import Field
from gustfront.core.times import format_time
from gustfront.models.feed.screening import FAULT

NEAR = 0.8
"""A warning in force holds while the forecast stays over this share of its rule."""
_EVEN = 0.5
"""Where a rule has no probability, this chance gives a warning."""
_SMALL_INFLOW, _SMALL_UNDER_GAP = 0.25, 0.1
"""Chances under which a site is clear although its weather was not observed."""
_USUAL_DELAY = np.timedelta64(600, "s")
"""Files take some minutes to arrive. For this long, the newest observation is still the present."""
_VALUES_AT_A_TIME = 50_000


def assess(
    sampler: SiteSampler, observed: Mapping[np.datetime64, Field], now: np.datetime64 | None = None
) -> list[Assessment]:
    """Each of the sampler's rules. Only what lies after `now` counts.

    `observed` holds the sites' mean rain rate at past times, for totals.
    """
    if not sampler.rules:
        return []
    times = sampler.times
    now = times[0] if now is None else max(now, times[0])
    if now > times[-1] + (times[-1] - times[-2]):
        return unassessed(sampler.sites, sampler.stream.quantity, "the forecast has ended")
    found: dict[SiteRule, Assessment] = {}
    for rules, window, evidence in evidence_by_group(sampler, observed, now):
        decision = _Decision.of(sampler, rules, evidence, window)
        shown = _Times.of(times[window], now)
        for column, rule in enumerate(rules):
            found[rule] = _assessment(sampler, rule, decision, column, shown)
    return [found[rule] for rule in sampler.rules]


def evidence_by_group(
    sampler: SiteSampler, observed: Mapping[np.datetime64, Field], now: np.datetime64
) -> Iterator[tuple[list[SiteRule], slice, Evidence]]:
    """Rules of one kind and window together."""
    groups = defaultdict(list)
    for each in sampler.rules:
        groups[each.rule.period, each.rule.within, each.rule.has_direction].append(each)
    times, series = sampler.times, sampler.series
    # The latest time up to now stands for the present.
    current = int(np.searchsorted(times, now, "right")) - 1
    first = 0 if now - times[0] < _USUAL_DELAY else current
    size = _VALUES_AT_A_TIME // len(times)
    for (period, within, _), alike in groups.items():
        end = times[-1] if within is None else times[current] + within
        window = slice(first, int(np.searchsorted(times, end, "right")))
        for rules in (alike[start : start + size] for start in range(0, len(alike), size)):
            if period is None:
                yield rules, window, field_evidence(series, sampler.stations, rules, window)
            else:
                yield rules, window, total_evidence(series, observed, rules, window)


@dataclass(frozen=True)
class _Times:
    """Of the half steps: each time of the window, then the middle of the step that follows it."""

    values: np.ndarray
    shown: list[datetime]

    @classmethod
    def of(cls, times: np.ndarray, now: np.datetime64) -> "_Times":
        halves = np.repeat(times, 2)[:-1]
        halves[1::2] += np.diff(times) // 2
        return cls(halves, [to_datetime(time) for time in np.maximum(halves, now)])


@dataclass(frozen=True)
class _Decision:
    """Arrays by rule. Times are indices of half steps."""

    warning: np.ndarray
    clear: np.ndarray
    near: np.ndarray
    start: np.ndarray
    end: np.ndarray
    peak: np.ndarray
    peak_time: np.ndarray
    chance: np.ndarray
    first_unknown: np.ndarray
    """-1 if every time is known."""
    inflow: np.ndarray

    @classmethod
    def of(
        cls, sampler: SiteSampler, rules: Sequence[SiteRule], evidence: Evidence, window: slice
    ) -> "_Decision":
        sites = np.array([each.site for each in rules])
        levels = np.array([each.level for each in rules], np.float32)
        wanted = np.array([each.rule.probability or np.nan for each in rules], np.float32)
        is_total, has_gaps = rules[0].rule.period is not None, sampler.stream.quantity.has_gaps
        values = _by_half_step(evidence, levels)
        met, chances = values >= levels, evidence.chances.copy()
        has_chance = ~np.isnan(chances[-1])
        doubtful = sampler.doubtful[sites]
        if window.start == 0:
            chances[:, met[0] & ~doubtful & has_chance] = 1
        chance = chances[-1]

        by_chance = has_chance & (is_total | ~np.isnan(wanted))
        inflow = has_chance & (evidence.chance_known & ~evidence.known).any(axis=0)
        cutoff = np.nan_to_num(wanted, nan=_EVEN)
        by_field = ~by_chance & met.any(axis=0)
        # A best estimate is smooth, so it can stay under a level that is likely to be reached.
        warning = by_field | (chance >= cutoff)
        near = ~by_chance & (values >= levels - (1 - NEAR) * abs(levels)).any(axis=0)
        near |= chance >= NEAR * cutoff

        known = np.where(by_chance, evidence.chance_known, evidence.known | evidence.chance_known)
        clear = known.all(axis=0) & ~warning & (window.stop - window.start > 1)
        clear &= by_chance | ~(inflow & (chance >= _SMALL_INFLOW))
        if has_gaps:
            clear &= ~doubtful | by_chance | (chance < _SMALL_UNDER_GAP)
            near |= doubtful & clear
        else:
            clear &= ~doubtful

        # By chance, the start is the median time of the event's start, given that it happens.
        median = 2 * (chances >= chance / 2).argmax(axis=0)
        likely_by = 2 * (chances >= 0.9 * chance).argmax(axis=0)
        last_met = np.where(met.any(axis=0), len(met) - 1 - met[::-1].argmax(axis=0), 0)
        peak_time = np.nan_to_num(values, nan=-np.inf).argmax(axis=0)
        return cls(
            warning,
            clear,
            near,
            np.where(by_field, met.argmax(axis=0), median),
            np.where(by_field, last_met, np.maximum(likely_by, last_met)),
            np.fmax.reduce(values),
            peak_time,
            chance,
            np.where(known.all(axis=0), -1, 2 * known.argmin(axis=0)),
            inflow,
        )


def _by_half_step(evidence: Evidence, levels: Field) -> Field:
    """The path counts as a time of its own only where it tells more than the leads beside it."""
    at, between = evidence.values, evidence.between[1:]
    values = np.repeat(at, 2, axis=0)[:-1]
    beside = np.fmax(at[:-1], at[1:])
    values[1::2] = np.where((between > beside) & (beside < levels), between, np.nan)
    return values


def _assessment(
    sampler: SiteSampler, each: SiteRule, decision: _Decision, column: int, times: _Times
) -> Assessment:
    site, stations = each.site, sampler.stations
    unit, size = each.rule.shown_in(sampler.stream.quantity)
    peak, warning = number(decision.peak[column] / size), decision.warning[column]
    chance = float(decision.chance[column])
    assessment = Assessment(
        site=sampler.sites[site].name,
        rule=each.text,
        status="warning" if warning else "clear" if decision.clear[column] else "unknown",
        start=times.shown[decision.start[column]] if warning else None,
        end=times.shown[decision.end[column]] if warning else None,
        peak=peak,
        peak_time=None if peak is None else times.shown[decision.peak_time[column]],
        unit=unit,
        probability=None if np.isnan(chance) else round(chance, 3),
        basis="observed" if sampler.observed[site] else "estimated",
        age_minutes=None if stations is None else number(stations.ages[stations.nearest[site]]),
        near=bool(decision.near[column]),
    )
    if not sampler.observed[site] and peak is None and np.isnan(chance):
        assessment.basis = "unknown"
    if assessment.status == "unknown":
        assessment.note = _why_unknown(sampler, each, decision, column, times)
    else:
        assessment.note = _remark(sampler, each, decision, column)
    return assessment


def _why_unknown(
    sampler: SiteSampler, each: SiteRule, decision: _Decision, column: int, times: _Times
) -> str:
    site, missing = each.site, decision.first_unknown[column]
    if not sampler.is_placed(site):
        placed = sampler.stream.grid.crs or not sampler.sites[site].in_degrees
        return "the site is off the grid" if placed else "the grid has no lat and lon"
    if len(times.values) == 1:
        if times.values[0] == sampler.times[-1]:
            return "the forecast has ended"
        return "the first lead is later than `within`"
    if sampler.doubtful[site]:
        return _doubt(sampler, site)
    if (fault := sampler.stream.attributes.get(FAULT)) and not sampler.is_forecast(site):
        return str(fault)
    if missing < 0:
        return "the weather here will come from outside coverage, and may reach the rule"
    if each.rule.period is not None and sampler.is_forecast(site):
        return "the rain of the earlier part of the period was not observed"
    why = f"there is no forecast here for {format_time(times.values[missing])} UTC"
    if sampler.lacks_dry_pixels:
        why += ". If missing means no echo in your files, forecast with --missing=dry"
    return why


def _remark(sampler: SiteSampler, each: SiteRule, decision: _Decision, column: int) -> str | None:
    stations = sampler.stations
    if each.rule.probability is not None and np.isnan(decision.chance[column]):
        return "this model gives no probabilities, so its best estimate is used"
    if (
        each.rule.period is not None
        and sampler.stream.thresholds
        and np.isnan(decision.chance[column])
    ):
        return (
            "the forecast has too few thresholds for a total's chance, so its best estimate is used"
        )
    if sampler.doubtful[each.site]:
        return _doubt(sampler, each.site)
    if each.rule.has_direction and (
        stations is None or np.isnan(stations.directions[:, stations.nearest[each.site]]).any()
    ):
        return "the direction is variable or unknown, so the full wind speed is used"
    if decision.inflow[column]:
        return (
            "some of the weather here will come from outside coverage, so the probability is used"
        )
    return None


def _doubt(sampler: SiteSampler, site: int) -> str:
    if (stations := sampler.stations) is None:
        return "the newest scan has no valid value here"
    name, age = stations.names[stations.nearest[site]], stations.ages[stations.nearest[site]]
    if np.isnan(age):
        return f"the station {name} has no recent reading"
    return f"the last reading of the station {name} is {age:.0f} minutes old"
