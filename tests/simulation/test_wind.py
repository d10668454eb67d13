import numpy as np
import xarray as xr

import gustfront


def test_a_seed_repeats_its_storms():
    first, again, other = (gustfront.simulate_wind(frames=3, size=32, seed=s) for s in (1, 1, 2))
    xr.testing.assert_identical(first, again)
    assert not first.equals(other)
    assert first.attrs["simulated"] == "true"


def test_strong_wind_follows_strong_echoes_after_a_delay():
    events = [gustfront.simulate_wind(size=64, seed=seed) for seed in range(4)]
    echo, wind = (
        np.array([(event[name] > level).mean(("y", "x")) for event in events])
        for name, level in (("reflectivity", 40), ("wind_speed", 10.8))
    )
    lags = np.arange(-10, 16)
    match = [np.corrcoef(echo[:, 10:45].flat, wind[:, 10 + n : 45 + n].flat)[0, 1] for n in lags]
    assert 24 <= 6 * lags[np.argmax(match)] <= 72
    assert max(match) > 0.4


def test_the_terrain_is_the_same_in_every_event():
    calm = [gustfront.simulate_wind(size=48, seed=s)["wind_speed"].median("time") for s in (0, 1)]
    assert xr.corr(*calm) > 0.5
