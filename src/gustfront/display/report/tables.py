"""The report's tables of scores, with the best marked, and of paired differences."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from gustfront.core.times import MINUTE
from gustfront.verification.metrics.meanings import WARNING_MEANINGS, is_count, meaning_of
from gustfront.verification.ranking import Lookup, advantage, winner
from gustfront.verification.results import Scores
from gustfront.verification.warnings.scores import ALL, DIGITS, LABELS, WarningScores
from gustfront.verification.wording import counted, with_interval

_MOST_LEADS = 12
_COMPARED = ("csi_mean", "csi", "brier", "crps", "mae", "rmse")
_OUTCOMES = {1: "better", -1: "worse", 0: ""}


@dataclass(frozen=True)
class Cell:
    text: str
    mark: str = ""
    """Among models: "best" or "ahead". Of a difference: "better" or "worse"."""


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[Cell]
    aside: str = ""


@dataclass(frozen=True)
class RowGroup:
    rows: list[Row]
    name: str = ""
    explanation: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    """The first is that of the rows' labels."""
    groups: list[RowGroup] = field(default_factory=list)
    note: str = ""


def _ranked(get: Lookup, models: list[str], ideal: float | None, digits: int | None) -> list[Cell]:
    best = winner(get, models, ideal)
    mark = "best" if best.real else "ahead"
    return [Cell(with_interval(*get(m), digits=digits), mark * (m in best.models)) for m in models]


def _defined(get: Lookup, models: Iterable[str]) -> bool:
    return not all(math.isnan(get(model)[0]) for model in models)


def score_table(scores: Scores, title: str, names: Iterable[str], levels: Sequence[float]) -> Table:
    """Over all leads, with a column for each model and the best one first."""
    models, groups = scores.ranking, []
    for name in filter(scores.labels.__contains__, dict.fromkeys(names)):
        meaning, rows = meaning_of(name), []
        for level in scores.levels_of(name, levels):
            get = partial(scores.get, score=name, threshold=level)
            if _defined(get, models):
                cells = _ranked(get, models, meaning.ideal, 0 if is_count(meaning) else None)
                label = scores.labels[name] if level is None else scores.amount(level)
                rows.append(Row(label, cells, _how_common(scores, level) if name == "csi" else ""))
        if rows:
            groups.append(RowGroup(rows, scores.labels[name], scores.explain(name)))
    return Table(title, ["Score", *models], groups)


def _how_common(scores: Scores, level: float | None) -> str:
    rate, events = (scores.get(scores.models[0], n, level)[0] for n in ("base_rate", "events"))
    return f"{100 * rate:.2g}%, {counted(int(events), 'event')}".replace("1e+02", "100")


def difference_tables(scores: Scores) -> Iterator[Table]:
    """The best model minus each other one, by lead and threshold."""
    (best, *others), minutes = scores.ranking, (scores.job.lead_times / MINUTE).tolist()
    every = math.ceil(len(minutes) / _MOST_LEADS)
    shown = minutes[::-every][::-1] if len(minutes) > 1 else []
    leads: list[float | None] = [None, *shown]
    columns = ["Score", "All leads", *(f"+{lead:g} min" for lead in shown)]
    for other in others:
        groups = []
        for name in filter(scores.labels.__contains__, _COMPARED):
            rows = [
                Row(
                    scores.labels[name] if level is None else scores.amount(level),
                    [_difference(scores, best, other, name, level, lead) for lead in leads],
                )
                for level in scores.levels_of(name, scores.observed_thresholds)
                if not math.isnan(scores.get(best, name, level, minus=other)[0])
            ]
            if rows:
                groups.append(RowGroup(rows, scores.labels[name], scores.explain(name)))
        cells = [cell for group in groups for row in group.rows for cell in row.cells]
        note = _tally(cells, best)
        if every > 1:
            note += f" The table shows {len(shown)} of the {len(minutes)} leads."
            note += " differences.csv has all of them."
        yield Table(f"{best} minus {other}", columns, groups, note)


def _difference(
    scores: Scores, model: str, other: str, name: str, level: float | None, lead: float | None
) -> Cell:
    get = partial(scores.get, score=name, threshold=level, lead_minutes=lead)
    ideal = meaning_of(name).ideal
    assert ideal is not None
    text = with_interval(*get(model, minus=other), sign="+")
    return Cell(text, _OUTCOMES[advantage(get, model, other, ideal)])


def _tally(cells: Sequence[Cell], model: str) -> str:
    if not any("[" in cell.text for cell in cells):
        return "There are too few events to tell whether any of these differences is real."
    better, worse = (sum(cell.mark == mark for cell in cells) for mark in ("better", "worse"))
    return (
        f"{model} is really better in {better} of the {counted(len(cells), 'cell')}, "
        f"and really worse in {worse}."
    )


def rule_title(sites: str, rule: str) -> str:
    return "All rules" if sites == ALL else f"{sites.capitalize()}: {rule}"


def warning_tables(warnings: WarningScores, models: list[str]) -> Iterator[Table]:
    for sites, rule in warnings.kinds:
        groups = []
        for name, meaning in WARNING_MEANINGS.items():
            get = partial(warnings.get, score=name, sites=sites, rule=rule)
            if _defined(get, models):
                row = Row(LABELS[name], _ranked(get, models, meaning.ideal, DIGITS.get(name, 0)))
                groups.append(RowGroup([row], LABELS[name], meaning.line("")))
        yield Table(rule_title(sites, rule), ["Score", *models], groups)


def breakdown_table(scores: Scores, title: str, by: str, score: str, most: int) -> Table | None:
    """None if there is only one group, which would repeat the scores of all."""
    table = scores.breakdowns
    table = table[(table["by"] == by) & (table["score"] == score)].dropna(subset="value")
    rows = []
    for (group, cases), own in table.groupby(["group", "cases"], sort=False):
        values = own.set_index("model").reindex(scores.ranking)[["value", "low", "high"]]
        cells = [Cell(with_interval(*each)) for each in values.to_numpy()]
        rows.append(Row(str(group), cells, counted(int(str(cases)), "case")))
    if len(rows) < 2:
        return None
    note = f"These are the first {most} of {len(rows)}. breakdowns.csv has all of them."
    columns = [by.capitalize(), *scores.ranking]
    return Table(title, columns, [RowGroup(rows[:most])], note * (len(rows) > most))


def plain_table(title: str, frame: pd.DataFrame) -> Table:
    def text(cell: object) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return "" if np.isnan(cell) else f"{cell:z.3f}"

    rows = [
        Row(text(label), [Cell(text(cell)) for cell in cells])
        for label, *cells in frame.to_numpy(object)
    ]
    return Table(title, [str(name) for name in frame.columns], [RowGroup(rows)])
