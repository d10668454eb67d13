from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import gustfront
from gustfront import GustfrontError
from gustfront.core.weather import TAKLIMAKAN
from tests.dust_files import MINUTE, START, aeronet_text, plume


def product(values, minutes, grid=TAKLIMAKAN, **winds):
    shape = len(minutes), *grid.shape
    fields = {"aod": values} | winds
    return gustfront.as_observations(
        xr.Dataset(
            {name: (("time", "y", "x"), np.broadcast_to(v, shape)) for name, v in fields.items()},
            {"time": START + np.array(minutes) * MINUTE, **grid.coords()},
        ).assign({name: lambda d, n=name: d[n].assign_attrs(units="m s-1") for name in winds})
    )


@pytest.fixture(scope="module")
def nowcast():
    return gustfront.forecast(
        product(plume(*np.meshgrid(TAKLIMAKAN.x, TAKLIMAKAN.y)), [-15, 0]), "persistence"
    )


def test_the_diagnostics_agree_with_numpy():
    aod = np.random.default_rng(0).gamma(2, 0.5, (2, *TAKLIMAKAN.shape)).astype(np.float32)
    scores = gustfront.verify(product(aod, [0, 15], u10=-3.0, v10=4.0), "persistence", lead="15min")
    tables, residual = scores.dust(), aod[0] - aod[1]
    for row, values in zip(tables["quantiles"].to_numpy(), aod[::-1], strict=True):
        assert row[1:4] == pytest.approx(np.quantile(values, [0.5, 0.9, 0.95]), abs=0.01)
    assert tables["intensity"]["under 0.8"].item() == pytest.approx((aod[1] < 0.8).mean())
    assert tables["residuals"]["bias"].iloc[-1] == pytest.approx(residual[aod[1] >= 3].mean())
    (by_wind,) = tables["wind_directions"].to_numpy()
    assert by_wind[:3].tolist() == ["E/SE", "persistence", 1]
    expected = [5, residual.mean(), abs(residual).mean(), np.quantile(abs(residual), 0.9)]
    assert by_wind[3:] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(("shift", "low", "high"), [(0, 0.93, 1), (5, 0.1, 0.35)])
def test_another_product_is_compared_by_footprint(nowcast, shift, low, high):
    grid = replace(TAKLIMAKAN, shape=(100, 200), west=73, north=43, dx=0.1, dy=0.1)
    lon, lat = np.meshgrid(grid.x, grid.y)
    scores = gustfront.score(nowcast, product(0.3 * plume(lon + shift, lat), [34], grid))
    assert low <= scores.get("persistence", "top_jaccard", lead_minutes=30)[0] <= high
    assert np.isnan(scores.get("persistence", "top_jaccard", lead_minutes=45)[0])
    assert "overlap with a Jaccard index" in repr(scores)


def test_tiles_of_another_product_are_put_together(nowcast):
    halves = [
        replace(TAKLIMAKAN, shape=(70, 75), west=w, north=41.95, dx=0.1, dy=0.1)
        for w in (75.05, 82.55)
    ]
    scores = gustfront.score(nowcast, [product(1.0, [30], half) for half in halves])
    expected = nowcast["aod"][1].mean().item() - 1
    assert scores.get("persistence", "bias")[0] == pytest.approx(expected, abs=1e-5)


def test_a_hindcast_leaves_out_the_cases_that_have_no_wind():
    outage = np.array([5, np.nan, 5, 5])[:, None, None]
    day = product(1.0, [0, 15, 30, 45], u10=outage, v10=0.0)
    scores = gustfront.verify(day, "wind-advection", lead="15min", skip=["maps", "spectra"])
    assert scores.cases == 2 and "Left out 1 case " in repr(scores)
    with pytest.raises(GustfrontError, match="u100 and v100, or u10 and v10"):
        gustfront.verify(day[["aod"]], "wind-advection", lead="15min")


def test_aeronet_scores_at_points(nowcast, tmp_path, cli):
    rows = [(START + m * MINUTE, 1.1 * aod, -999, 1) for m, aod in ((12, 1), (19, 2), (80, 9))]
    pixel = nowcast["aod"][0, 20, 34]
    (tmp_path / "site.lev15").write_text(aeronet_text(rows, pixel["x"].item(), pixel["y"].item()))
    scores = gustfront.score(nowcast, tmp_path / "site.lev15")
    assert scores.get("persistence", "bias")[0] == pytest.approx(pixel.item() - 1.5, abs=1e-5)
    nowcast.to_netcdf(tmp_path / "dust.nc")
    arguments = tmp_path / "dust.nc", "--observed", tmp_path / "site.lev15", "-o", tmp_path / "out"
    status, out, _ = cli("score", *arguments)
    assert status == 0 and "sun photometers" in out


@pytest.mark.parametrize(
    ("minutes", "lon", "message"), [(15, 10, "no site .Tarim. lies in"), (600, 83, "within 450s")]
)
def test_sites_that_miss_the_forecast_are_refused(nowcast, tmp_path, minutes, lon, message):
    (tmp_path / "site.txt").write_text(aeronet_text([(START + minutes * MINUTE, 1, 1, 1)], lon))
    with pytest.raises(GustfrontError, match=message):
        gustfront.score(nowcast, gustfront.open_stations(tmp_path / "site.txt"))
