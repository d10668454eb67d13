import datetime as dt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gustfront import GustfrontError
from gustfront.core.times import format_duration, infer_step, parse_duration, parse_time
from tests.weather import START


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("60min", 3600), ("2H", 7200), ("1.5 hours", 5400), ("1h30m", 5400), (" 45 s ", 45)],
)
def test_durations_as_people_type_them(text, seconds):
    assert parse_duration(text) == np.timedelta64(seconds, "s")


@pytest.mark.parametrize("text", ["60", 60, "", "-5min", "0min", "soon", "5 weeks", "1,5h"])
def test_a_duration_needs_a_size_and_a_unit(text):
    with pytest.raises(GustfrontError, match="lead"):
        parse_duration(text, "lead")


@given(st.integers(1, 999_999))
def test_durations_survive_printing(seconds):
    duration = np.timedelta64(seconds, "s")
    assert parse_duration(format_duration(duration)) == duration


@pytest.mark.parametrize(
    "value",
    [
        "2024-06-01T12:00",
        "2024-06-01 12:00:00",
        "2024-06-01t12:00z",
        "2024/06/01 12:00",
        "202406011200",
        "2024-06-01T14:00+02:00",
        dt.datetime(2024, 6, 1, 7, tzinfo=dt.timezone(dt.timedelta(hours=-5))),
        np.datetime64("2024-06-01T12:00:00.000000000"),
    ],
)
def test_times_end_up_in_utc(value):
    assert parse_time(value) == START


@pytest.mark.parametrize("value", ["01/06/2024 12:00", "12:00", "now", "2024-13-01", 5])
def test_ambiguous_times_are_refused(value):
    with pytest.raises(GustfrontError, match="not a time"):
        parse_time(value)


@pytest.mark.parametrize(
    ("seconds", "step"),
    [
        ([0, 600, 1200, 1500], 300),
        ([0, 300, 600, 86400, 86700], 300),
        ([2, 119, 243, 358], 120),
        ([0, 150, 300], 150),
        (sorted([*range(0, 6000, 300), 1320]), 300),
    ],
)
def test_step_through_gaps_jitter_and_strays(seconds, step):
    assert infer_step(START + np.array(seconds, "timedelta64[s]")) == np.timedelta64(step, "s")
