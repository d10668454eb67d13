import numpy as np
import pandas as pd
import pytest
from pysteps.io import exporters, importers

import gustfront
from gustfront import GustfrontError
from tests.io.test_forecast_files import Dice
from tests.weather import START, STEP, lonlat_dataset, observe, season, showers, storm

EVENT = storm()
AT = START + 3 * STEP
FUTURE = EVENT["rain_rate"].values[4:6]


def export(folder, name, fields, metadata, start, **options):
    members = len(fields) if fields.ndim == 4 else 1
    exporter = exporters.initialize_forecast_exporter_netcdf(
        str(folder),
        name,
        start.item(),
        5,
        fields.shape[-3],
        fields.shape[-2:],
        metadata,
        members,
        **options,
    )
    exporters.export_forecast_dataset(fields, exporter)
    exporters.close_forecast_files(exporter)
    return folder / f"{name}.nc"


def metadata(**changes):
    corners = {"x1": 0.0, "x2": 64.0, "y1": 0.0, "y2": 48.0, "cartesian_unit": "km"}
    projection = "+proj=stere +lat_0=90 +lon_0=0 +lat_ts=60 +x_0=0 +y_0=0 +ellps=WGS84"
    return {**corners, "unit": "mm/h", "yorigin": "upper", "projection": projection} | changes


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_scoring_our_files_equals_verifying(tmp_path, suffix):
    events = season(4)
    for number, event in enumerate(events):
        for last in (3, 4, 5):
            out = tmp_path / f"{number}-{last}{suffix}"
            gustfront.forecast(
                event, Dice(), at=event["time"].values[last], lead="10min", members=3, out=out
            )
    (tmp_path / "notes.txt").write_text("not a forecast")
    scored = gustfront.score(tmp_path, events)
    assert scored.cases == 12
    verified = gustfront.verify(
        [e.isel(time=slice(3, None)) for e in events], Dice(), lead="10min", members=3
    )
    pd.testing.assert_frame_equal(scored.table, verified.table, rtol=1e-9)


@pytest.mark.parametrize(
    ("fields", "changes"),
    [
        (FUTURE, {}),
        (FUTURE[:, ::-1], {"yorigin": "lower"}),
        (FUTURE / 12, {"unit": "mm"}),
        (np.stack([FUTURE * 0.5, FUTURE * 1.5]), {}),
    ],
)
def test_pysteps_exports(tmp_path, fields, changes):
    result = gustfront.score(export(tmp_path, "a", fields, metadata(**changes), AT), EVENT)
    assert result.models == ["persistence", "pysteps"]
    assert result.get("pysteps", "rmse")[0] == pytest.approx(0, abs=1e-6)
    assert ("crps" in result.labels) == (fields.ndim == 4)


def test_a_pysteps_export_of_real_knmi_radar(data, tmp_path):
    path = data / "rain/knmi-2010/RAD_NL25_RAP_5min_201008260400.h5"
    field, _, described = importers.import_knmi_hdf5(str(path))
    exported = export(tmp_path, "a", field[None], described, np.datetime64("2010-08-26T03:55:00"))
    result = gustfront.score(exported, gustfront.open(path.parent))
    assert result.get("pysteps", "rmse")[0] == pytest.approx(0, abs=1e-5)


def test_files_of_one_name_and_time_are_told_apart(tmp_path):
    for name in ("steps", "anvil"):
        export(tmp_path, name, FUTURE, metadata(), AT)
    assert gustfront.score(tmp_path, EVENT).models == ["persistence", "anvil", "steps"]
    assert gustfront.score({"mine": tmp_path / "anvil.nc"}, EVENT).models == ["persistence", "mine"]


def test_models_are_scored_on_the_cases_and_leads_they_share():
    forecasts = [
        gustfront.forecast(EVENT, model, at=START + last * STEP, lead=lead)
        for model, lead, lasts in (
            ("persistence", "10min", (3, 4, 7)),
            ("extrapolation", "15min", (4, 5, 7)),
        )
        for last in lasts
    ]
    result = gustfront.score(forecasts, EVENT)
    assert (result.cases, len(result.job.lead_times), len(result.notes)) == (1, 2, 3)


def test_a_forecast_of_a_box_from_reflectivity_by_its_own_relation(tmp_path):
    dbz = 20 + showers((40, 50), [0] * 6) * 2
    dbz[::2] += 1e-5  # exactly equal frames would be a frozen feed
    observations = gustfront.as_observations(lonlat_dataset(dbz, units="dBZ"))
    options = {"at": AT, "lead": "10min", "zr": (300, 1.4), "bbox": (5.2, 52.4, 5.7, 52.8)}
    gustfront.forecast(observations, "extrapolation", out=tmp_path / "a.nc", **options)
    assert gustfront.score(tmp_path / "a.nc", observations).get("extrapolation", "mae")[0] < 1e-5


def test_sparse_observations_meet_only_their_own_lead():
    event = storm(25, (16, 16), (0.2, 0))
    perfect = gustfront.as_forecast(event["rain_rate"].values[1:13], at=START, like=event)
    result = gustfront.score(perfect, event.isel(time=slice(None, None, 12)))
    assert (
        result.get("forecast", "mae")[0] == result.get("forecast", "mae", lead_minutes=60)[0] == 0
    )
    assert np.isnan(result.get("forecast", "mae", lead_minutes=55)[0])


def wrap(array=FUTURE, **options):
    return gustfront.as_forecast(array, **{"at": AT, "like": EVENT} | options)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: wrap(at=AT + np.timedelta64(1, "D")), "mismatched times"),
        (lambda: wrap(at=AT + np.timedelta64(60, "s")), "mismatched times"),
        (lambda: [wrap(), wrap(at=START, model="b")], "share no reference time"),
        (lambda: wrap(quantity="reflectivity"), "mismatched units"),
        (lambda: [wrap(), wrap(quantity="aod", model="b")], "mismatched units"),
        (lambda: wrap(unit="furlongs"), "unknown unit"),
        (lambda: wrap(FUTURE[:, 1:]), "mismatched grids"),
        (lambda: wrap(FUTURE[:, 1:], like=None, quantity="rain", step="5min"), "mismatched grids"),
        (lambda: wrap(like=observe(FUTURE, resolution=2000)), "mismatched grids"),
        (lambda: wrap().assign_coords(x=lambda d: d.x + 500), "mismatched grids"),
        (lambda: wrap(probability=FUTURE[None], thresholds=[1]), "between 0 and 1"),
        (lambda: [wrap(), wrap()], "its own model name"),
        (lambda: FUTURE, "as_forecast"),
        (lambda: EVENT, "is not a forecast"),
    ],
)
def test_mismatches_are_named(make, cause):
    with pytest.raises(GustfrontError, match=cause):
        gustfront.score(make(), EVENT)
