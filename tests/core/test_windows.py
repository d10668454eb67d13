import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gustfront.core.quantities import QUANTITIES
from gustfront.core.windows import complete_windows, history_indices, remove_spikes
from tests.weather import START, STEP

RAIN = QUANTITIES["rain_rate"]


@pytest.mark.parametrize(
    ("slots", "chosen"),
    [
        ([0, 1, 2, 3, 4, 5], [2, 3, 4, 5]),
        ([0, 1, 2, 3, 5], [2, 3, 5]),
        ([0, 1, 3, 4, 5], [1, 3, 4, 5]),
        ([0, 1, 5, 6], [5, 6]),
        ([0, 4], [4]),
    ],
)
def test_history_skips_absent_frames_and_stops_at_an_event_gap(slots, chosen):
    indices = history_indices(START + STEP * np.array(slots), len(slots) - 1, STEP, 4)
    assert [slots[index] for index in indices] == chosen


@given(st.sets(st.integers(0, 30), min_size=1), st.integers(1, 3), st.integers(1, 3))
def test_windows_are_exactly_the_unbroken_runs(present, history, leads):
    slots = np.array(sorted(present))
    windows = complete_windows(START + STEP * slots, STEP, history, leads)
    runs = [list(range(first, first + history + leads)) for first in slots]
    assert slots[windows].tolist() == [run for run in runs if present.issuperset(run)]


def test_spikes_take_their_neighbours_value():
    field = np.zeros((20, 20), np.float32)
    field[10:, :] = 3
    expected = field.copy()
    field[0, 0], field[4, 4], field[15, 15], field[13:15, 3:5] = 5000, 250, 1205, 9999
    np.testing.assert_equal(remove_spikes(field, RAIN), expected)
    assert field[0, 0] == 5000


def test_a_real_core_is_no_spike():
    field = np.zeros((9, 9), np.float32)
    field[3:6, 3:6], field[4, 4], field[0, 8] = 30, 250, 100
    np.testing.assert_equal(remove_spikes(field, RAIN), field)
