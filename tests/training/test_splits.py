import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gustfront
from gustfront import GustfrontError
from gustfront.training.data import prepare
from gustfront.training.recipes import load_recipe
from tests.weather import START, STEP, TINY, lonlat_dataset, observe, showers, storm

DAY = np.timedelta64(1, "D")


def split(data, validate=None, file=None, **overrides):
    return prepare(load_recipe("stfft", TINY | overrides), data, validate, file)


def ids(records):
    return [record.id for record in records]


def days(count):
    return [
        storm(6, (16, 16), seed=day, first_time=START + day * DAY).assign_attrs(id=f"day-{day}")
        for day in range(count)
    ]


def frames_used(windows):
    """Steps since START of every frame in any window."""
    last = [(windows.history(index).time - START) // STEP for index in range(len(windows))]
    return {int(step) + offset for step in last for offset in range(-2, 3)}


@settings(max_examples=15)
@given(st.sets(st.integers(6, 48), max_size=4), st.integers(0, 5), st.floats(0.05, 0.5))
def test_a_time_split_keeps_a_buffer_and_no_window_holds_a_gap(absent, buffer, fraction):
    present = [step for step in range(56) if step not in absent]
    observations = storm(56, (16, 16), (0.1, 0)).isel(time=present)
    data = split(observations, split_by="time", buffer=buffer, validation_fraction=fraction)
    training, validation = frames_used(data.training), frames_used(data.validation)
    assert min(validation) - max(training) > buffer
    assert not (training | validation) & absent


def test_the_latest_event_is_held_out():
    data = split(days(4)[::-1])
    assert ids(data.training_events) == ["day-0", "day-1", "day-2"]
    assert ids(data.validation_events) == ["day-3"]


@settings(max_examples=10)
@given(st.lists(st.integers(1, 4), min_size=3, max_size=6))
def test_gaps_do_not_put_one_storm_on_both_sides(pieces):
    """Each day's storm is cut into events by gaps of 90 minutes, which the buffer does not span."""
    frames = storm(6, (16, 16))["rain_rate"].values
    events = [
        observe(
            frames * (1 + day + piece / 8), first_time=START + day * DAY + 24 * piece * STEP
        ).assign_attrs(id=f"{day}/{piece}")
        for day, count in enumerate(pieces)
        for piece in range(count)
    ]
    held = ids(split(events).validation_events)
    assert held == [f"{len(pieces) - 1}/{piece}" for piece in range(pieces[-1])]


def test_a_long_last_episode_is_not_held_out_whole():
    data = split([*days(2), storm(60, (16, 16), (0.1, 0), 7, first_time=START + 5 * DAY)])
    assert len(data.training) > 3 * len(data.validation)


def test_validation_data_that_is_also_input_leaves_training():
    events = days(3)
    assert ids(split(events, events[1]).training_events) == ["day-0", "day-2"]


def test_a_copy_under_nominal_times_is_found_by_its_frames():
    events = [storm(6, seed=s, first_time=None).assign_attrs(id=f"case-{s}") for s in range(3)]
    copy = storm(6, seed=1, first_time=START)
    assert ids(split(events, copy).training_events) == ["case-0", "case-2"]


def test_the_same_hour_leaks_only_where_footprints_overlap():
    def radar(name, east, seed):
        data = lonlat_dataset(showers((16, 16), range(6), seed=seed)).assign_coords(
            lon=lambda d: d.lon + east
        )
        return gustfront.as_observations(data).assign_attrs(id=name)

    data = split([radar("near", 0.1, 1), radar("far", 20, 2)], radar("held", 0, 3))
    assert ids(data.training_events) == ["far"]


def test_a_split_file_of_ids_and_periods(tmp_path):
    path = tmp_path / "split.toml"
    path.write_text('Validation = "2024-06-02/2024-06-03"\ntest = ["day-[45]"]\n')
    data = split(days(6), file=path)
    assert ids(data.training_events) == ["day-0", "day-3"]
    assert ids(data.validation_events) == ["day-1", "day-2"]
    with pytest.raises(GustfrontError, match="did you mean 'day-1'"):
        split(days(2), file={"validate": ["day1"]})


def test_scaling_sees_training_data_only():
    training = storm(8)
    calm, wild = (
        observe(showers((48, 64), range(6), seed=5) * k, first_time=START + DAY) for k in (1, 9)
    )
    scaling = split(training, calm).scaling
    assert scaling == split(training, wild).scaling
    assert scaling.mean == pytest.approx(
        np.arcsinh(training["rain_rate"].values[2:6] / 0.3).mean(), 1e-4
    )


def test_finer_events_are_brought_to_the_coarsest_step_and_grid():
    fine = storm(12, (64, 64), quantity="reflectivity")
    coarse = [
        storm(6, seed=d, step="10min", resolution=2000, first_time=START + d * DAY) for d in (1, 2)
    ]
    data = split([fine, coarse[0]], coarse[1])
    assert (data.step, data.resolution, data.scaling.quantity) == (2 * STEP, 2000, "rain_rate")
    assert data.training.history(0).frames[0].shape == (32, 32)
    assert len(data.training) == 4 + 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (storm(4), "no 5 frames in a row"),
        (storm(8), "training set"),
        (observe(np.zeros((40, 8, 8))), "hold no rain_rate"),
    ],
)
def test_data_that_cannot_train(data, cause):
    with pytest.raises(GustfrontError, match=cause):
        split(data)


def test_days_open_periods_and_a_split_that_only_names_the_test():
    data = split(days(6), file={"val": "2024-06-01", "test": ["2024-06-05/"]})
    assert ids(data.training_events) == ["day-1", "day-2", "day-3"]
    data = split(days(6), file={"test": ["/2024-06-02"]})
    assert ids([*data.training_events, *data.validation_events]) == ids_of(2, 3, 4, 5)
    with pytest.raises(GustfrontError, match="the input runs from 2024-06-01T12:00"):
        split(days(2), file={"validate": ["2023-01-01/2023-02-01"]})


def ids_of(*numbers):
    return [f"day-{number}" for number in numbers]
