import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gustfront
from gustfront import GustfrontError
from gustfront.core.forecasts import Lead
from gustfront.core.provenance import record_event
from gustfront.models.baselines import Extrapolation, Persistence
from gustfront.verification import evaluation
from gustfront.verification.metrics.contingency import count_events, csi
from tests.io.test_forecast_files import Dice
from tests.weather import START, STEP, TINY, season, storm

EVENTS = season(5)


@pytest.fixture(scope="module")
def whole():
    return gustfront.verify(EVENTS, "extrapolation", lead="10min")


def counts_by_hand():
    """`(event, case, lead, 3)` of extrapolation at 2 mm/h, through the public forecast."""
    return np.array(
        [
            [
                [
                    count_events(field, event["rain_rate"].values[last + 1 + lead], [2])[0]
                    for lead, field in enumerate(nowcast["rain_rate"].values)
                ]
                for last in (3, 4, 5)
                for nowcast in [
                    gustfront.forecast(
                        event, "extrapolation", at=event["time"].values[last], lead="10min"
                    )
                ]
            ]
            for event in EVENTS
        ]
    )


@pytest.mark.parametrize(
    ("average", "pooled_axes"),
    [("pooled", (0, 1, 2)), ("event", (1, 2)), ("lead", (0, 1)), ("sample", (2,))],
)
def test_what_is_verified_is_what_is_served_under_each_average(average, pooled_axes):
    result = gustfront.verify(EVENTS, "extrapolation", lead="10min", average=average)
    expected = csi(counts_by_hand().sum(axis=pooled_axes)).mean()
    assert result.get("extrapolation", "csi", 2)[0] == pytest.approx(expected, rel=1e-12)


def test_persistence_is_always_there_and_the_verdict_says_who_won(whole):
    assert (whole.models, whole.cases, whole.resampled) == (
        ["persistence", "extrapolation"],
        15,
        "5 events",
    )
    assert whole.verdict()[0].startswith("extrapolation has the best CSI-M")
    assert "a real difference" in whole.verdict()[1]
    gap, low, high = whole.get("extrapolation", minus="persistence")
    assert 0 < low < gap < high
    assert whole.get("persistence", minus="extrapolation") == (-gap, -high, -low)
    assert whole.get("persistence", "events", 2)[0] == 5


def test_too_few_events_is_said_plainly():
    result = gustfront.verify(EVENTS[:3], lead="10min")
    assert "too few events" in result.verdict()[1]
    assert result.table[["low", "high"]].isna().all(axis=None)


def test_one_day_is_never_cut_into_blocks():
    result = gustfront.verify(
        storm(60, (24, 24), (0.1, 0), step="15min"), lead="30min", every="30min"
    )
    assert (result.cases, result.resampled) == (28, "1 event")
    assert result.differences["low"].isna().all()


def test_a_long_event_is_resampled_by_the_day():
    event = storm(96, (24, 24), (0.1, 0), step="1h")
    result = gustfront.verify(event, "persistence", lead="1h", every="2h")
    assert result.resampled == "4 independent periods"
    assert np.isfinite(result.get("persistence")).all()


@pytest.mark.parametrize("average", ["pooled", "event"])
def test_a_storm_with_gaps_is_one_event(average):
    pieces = storm(60, (24, 24), (0.1, 0)).isel(time=[i for i in range(60) if i % 12 < 7])
    result = gustfront.verify(pieces, "extrapolation", lead="5min", average=average)
    by_event = result.breakdowns.query("by == 'event' and score == 'mae'")
    assert by_event["group"].nunique() == 5
    assert result.resampled == "1 independent event"
    assert result.table["low"].isna().all()
    if average == "event":
        expected = by_event.query("model == 'persistence'")["value"].mean()
        assert result.get("persistence", "mae")[0] == pytest.approx(expected)


@settings(max_examples=5)
@given(st.permutations(EVENTS), st.integers(1, 3))
def test_chunking_and_order_change_nothing(whole, events, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation, "_LONGEST_BATCH", chunk)
        result = gustfront.verify(events, "extrapolation", lead="10min")
    pd.testing.assert_frame_equal(result.table, whole.table, rtol=1e-9)
    np.testing.assert_allclose(result.diagnostics["maps"], whole.diagnostics["maps"], atol=1e-4)


def test_breakdowns(whole):
    rows = whole.breakdowns.query("score == 'csi' and threshold == 2 and model == 'extrapolation'")
    assert rows.groupby("by")["cases"].sum().to_dict() == dict.fromkeys(
        ("coverage", "event", "intensity", "season"), 15
    )
    assert rows.query("by == 'season'")["group"].tolist() == ["Jun-Aug", "Sep-Nov"]
    by_event = rows.query("by == 'event'")["value"]
    np.testing.assert_allclose(by_event, csi(counts_by_hand().sum(axis=(1, 2))))
    nominal = gustfront.verify(storm(first_time=None), lead="10min")
    assert "season" not in set(nominal.breakdowns["by"])


def test_start_end_every_and_absent_frames():
    event = storm(20, (24, 24)).isel(time=[*range(9), *range(10, 20)])
    assert gustfront.verify(event, lead="10min").cases == 14
    assert (
        gustfront.verify(event, lead="10min", start=START + 10 * STEP, end=START + 12 * STEP).cases
        == 3
    )
    assert gustfront.verify(event, lead="10min", every="30min", end="2024-06-01").cases == 3


def test_events_with_other_steps_and_grids_share_their_leads():
    other = storm(9, (30, 30), step="10min", first_time=START - np.timedelta64(9, "D"))
    result = gustfront.verify([storm(9), other], lead="20min")
    assert result.table["lead_minutes"].dropna().unique().tolist() == [10, 20]
    assert result.cases == 2 + 4


def test_cases_that_a_run_has_seen_are_left_out(tmp_path):
    run = gustfront.train(
        "stfft", EVENTS[:2], validate=EVENTS[2], out=tmp_path / "run", overrides=TINY
    )
    relabelled = storm(first_time=None, seed=0, velocity=(2, 1))
    result = gustfront.verify([*EVENTS, relabelled], [run])
    assert result.notes == ["Left out 16 cases that run saw in training or tuning."]
    assert set(result.breakdowns.query("by == 'event'")["group"]) == {"case-3", "case-4"}
    same_hours = storm(seed=99)
    with pytest.raises(GustfrontError, match="seen by run in training"):
        gustfront.verify(same_hours, run.path)


def test_a_probabilistic_model_gets_its_scores():
    result = gustfront.verify(EVENTS[0], Dice(), lead="10min", members=4)
    assert result.get("dice", "brier", 2)[0] == pytest.approx(1 / 3, abs=0.02)
    assert result.get("dice", "roc_area", 2)[0] == pytest.approx(0.5, abs=0.03)
    assert "ranks/1/4" in result.diagnostics


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lead": "2h"}, "no case to verify"),
        ({"start": "2030-01-01"}, "in the period"),
        ({"step": "2min"}, "multiple of 5min"),
        ({"average": "events"}, "did you mean 'event'"),
        ({"scales": [4]}, "odd"),
        ({"skip": ["sim"]}, "did you mean 'ssim'"),
        ({"thresholds": [np.nan]}, "finite thresholds"),
        ({"quantity": "aod"}, "holds rain_rate"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(GustfrontError, match=cause):
        gustfront.verify(EVENTS, **{"lead": "10min"} | options)


def test_an_alias_gets_its_quantitys_default_model():
    gusts = storm(quantity="wind_gust")
    assert gustfront.verify(gusts, lead="10min", quantity="gust").models[1:] == ["breeze"]
    assert gustfront.forecast(gusts, quantity="gust").attrs["model"] == "breeze"


def test_models_that_tie_share_the_verdict():
    class Twin(Extrapolation):
        name = "twin"

    verdict = gustfront.verify(EVENTS[:1], ["extrapolation", Twin()], lead="5min").verdict()
    assert verdict[0].startswith("extrapolation and twin share the best CSI-M")
    assert len(verdict) == 2 and verdict[1].startswith("Against persistence")


class Watched(Extrapolation):
    """It says what it is told to of itself, and notes the threads that call it."""

    name = "watched"

    def __init__(self, **needs):
        self.told, self.threads = needs, set()

    @property
    def needs(self):
        return replace(Extrapolation().needs, **self.told)

    def predict(self, window, request):
        for lead in Extrapolation().predict(window, request):
            self.threads.add(threading.get_ident())
            yield lead


@pytest.mark.parametrize("device", ["cpu", "mps", "cuda:1"])
def test_only_a_model_on_mps_is_called_from_one_thread(whole, device):
    model = Watched(weights=lambda: [SimpleNamespace(device=device)])
    result = gustfront.verify(EVENTS, model, lead="10min")
    assert (model.threads == {threading.get_ident()}) == (device == "mps")
    assert result.get("watched") == whole.get("extrapolation")


def test_left_out_cases_are_counted_after_thinning():
    model = Watched(seen=lambda: [record_event(EVENTS[0])])
    result = gustfront.verify(EVENTS[:2], model, lead="10min", every="1h")
    assert result.cases == 1
    assert result.notes == ["Left out 1 case that watched saw in training or tuning."]


class Fading:
    """It writes every lead into the same array."""

    name, version, needs = "fading", "1", Persistence.needs

    def predict(self, window, request):
        field = window.frames[-1].copy()
        for _ in request.leads:
            field *= 0.8
            yield Lead(field)


def test_leads_that_are_scored_in_threads_keep_their_values(monkeypatch):
    monkeypatch.setattr(evaluation, "THREADS", 4)
    event = storm(7)
    result = gustfront.verify(event, Fading(), lead="30min")
    first, *later = event["rain_rate"].values
    for lead, frame in enumerate(later, start=1):
        expected = np.mean(first * 0.8**lead - frame)
        assert result.get("fading", "bias", None, 5 * lead)[0] == pytest.approx(expected, abs=1e-5)
    (example,) = result.examples
    assert example.lead == 3 * STEP
    np.testing.assert_allclose(example.fields["fading"], first * 0.8**3, rtol=1e-5, atol=1e-30)


def test_the_days_that_drift_and_the_chances_were_fitted_on_are_left_out(tmp_path):
    sites = tmp_path / "sites.csv"
    sites.write_text("name,lon,lat,threshold\nA,5.2,52.2,1\n")
    seen, unseen = (storm(6, first_time=f"2026-08-{day}T12:00") for day in ("05", "16"))
    assert gustfront.verify(unseen, "drift", lead="10min").cases == 1
    with pytest.raises(GustfrontError, match="drift"):
        gustfront.verify(seen, "drift", lead="10min")
    assert gustfront.verify(seen, Dice(), lead="10min").cases
    with pytest.raises(GustfrontError, match="chances of warnings"):
        gustfront.verify(seen, Dice(), lead="10min", sites=sites)
