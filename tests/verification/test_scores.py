"""Every score against an independent implementation, and the rules about what counts."""

import numpy as np
import pytest
import scores as nci
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from pysteps.utils.spectral import rapsd
from pysteps.verification import detcatscores, ensscores, probscores, spatialscores
from scipy.signal import correlate
from scipy.stats import mannwhitneyu
from skimage.measure import block_reduce
from skimage.metrics import structural_similarity

import gustfront
from gustfront.verification.metrics import similarity
from gustfront.verification.metrics.fractions import Fractions
from gustfront.verification.metrics.masks import total as sum_of
from gustfront.verification.metrics.spectra import radial_spectrum
from tests.weather import START, observe, showers

SHAPE, THRESHOLDS = (61, 83), (0.5, 2.0, 6.0)
TRUTH = showers(SHAPE, range(3), (2, 1))
FORECAST = 1.2 * showers(SHAPE, range(3), (3, 0))
MEMBERS = np.stack([showers(SHAPE, range(3), (1 + k / 3, 1)) * (0.7 + k / 10) for k in range(7)])


def judge(truth, *forecasts, **options):
    """Scores of arrays against frames that start at the first lead, so with no persistence."""
    observations = observe(truth, first_time=START + np.timedelta64(5, "m"))
    wrapped = [
        f
        if isinstance(f, xr.Dataset)
        else gustfront.as_forecast(f, at=START, like=observations, model=name)
        for name, f in zip("abc", forecasts, strict=False)
    ]
    return gustfront.score(wrapped, observations, **{"thresholds": THRESHOLDS} | options)


def same(value):
    return pytest.approx(float(value), rel=1e-6, abs=1e-6)


@pytest.fixture(scope="module")
def plain():
    return judge(TRUTH, FORECAST, scales=(1, 5, 15, 31))


@pytest.fixture(scope="module")
def ensemble():
    return judge(TRUTH, MEMBERS, FORECAST)


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_contingency_scores_match_pysteps(plain, threshold):
    names = {
        "csi": "CSI",
        "pod": "POD",
        "far": "FAR",
        "frequency_bias": "BIAS",
        "hss": "HSS",
        "ets": "GSS",
    }
    for lead, frames in ((None, slice(None)), (10, 1)):
        theirs = detcatscores.det_cat_fct(FORECAST[frames], TRUTH[frames], threshold)
        for ours, name in names.items():
            assert plain.get("a", ours, threshold, lead)[0] == same(theirs[name])
    cells = [
        plain.get("a", n, threshold)[0]
        for n in ("hits", "misses", "false_alarms", "correct_negatives")
    ]
    assert sum(cells) == TRUTH.size
    assert plain.get("a", "base_rate", threshold)[0] == same((threshold <= TRUTH).mean())


@pytest.mark.parametrize("size", [4, 16])
def test_pooled_csi_matches_scikit_image(plain, size):
    pooled = (block_reduce(f, (1, size, size), np.max) for f in (FORECAST, TRUTH))
    assert plain.get("a", f"csi_pool{size}", 6)[0] == same(
        detcatscores.det_cat_fct(*pooled, 6)["CSI"]
    )


@pytest.mark.parametrize("scale", [1, 5, 15, 31])
@pytest.mark.parametrize("margin", [0, 37])
def test_fss_matches_pysteps(scale, margin):
    truth = TRUTH.copy()
    truth[:, :margin] = truth[:, :, :margin] = np.nan
    ours = judge(truth, FORECAST, scales=[scale])
    for threshold in THRESHOLDS:
        theirs = spatialscores.fss_init(threshold, scale)
        for forecast, observed in zip(
            np.where(np.isnan(truth), np.nan, FORECAST), truth, strict=True
        ):
            spatialscores.fss_accum(theirs, forecast, observed)
        assert ours.get("a", f"fss_{scale}", threshold)[0] == same(
            spatialscores.fss_compute(theirs)
        )


def test_continuous_scores_match_the_scores_package(plain):
    pair = [xr.DataArray(field.astype(float)) for field in (FORECAST, TRUTH)]
    theirs = {
        "bias": nci.continuous.additive_bias,
        "mae": nci.continuous.mae,
        "mse": nci.continuous.mse,
        "rmse": nci.continuous.rmse,
        "r": nci.continuous.correlation.pearsonr,
        "r2": nci.continuous.nse,
    }
    for name, function in theirs.items():
        assert plain.get("a", name)[0] == same(function(*pair))


def test_ssim_matches_scikit_image_and_skips_windows_that_touch_a_hole(plain):
    pairs = list(zip(FORECAST.astype(float), TRUTH.astype(float), strict=True))
    whole = [structural_similarity(f, o, data_range=64) for f, o in pairs]
    assert plain.get("a", "ssim")[0] == same(np.mean(whole))
    holed = TRUTH.copy()
    holed[:, 40:] = np.nan
    upper = [structural_similarity(f[:40], o[:40], data_range=64) for f, o in pairs]
    assert judge(holed, FORECAST).get("a", "ssim")[0] == same(np.mean(upper))


def test_top_fifth_overlap(plain):
    said, seen = (f >= np.quantile(f, 0.8, axis=(1, 2), keepdims=True) for f in (FORECAST, TRUTH))
    assert plain.get("a", "top_jaccard")[0] == same((said & seen).sum() / (said | seen).sum())
    assert plain.get("a", "top_hit_ratio")[0] == same((said & seen).sum() / seen.sum())
    sparse = np.zeros((2, 1, 10, 10), np.float32)
    sparse[0, 0, 0, :4], sparse[1, 0, 0, 3:5] = 1, 1  # dry pixels are in nobody's top fifth
    assert judge(*sparse).get("a", "top_precision")[0] == 0.5


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_probability_scores(ensemble, threshold):
    chance, happened = (threshold <= MEMBERS).mean(axis=0), threshold <= TRUTH
    brier = nci.probability.brier_score(xr.DataArray(chance), xr.DataArray(happened * 1.0))
    assert ensemble.get("a", "brier", threshold)[0] == same(brier)
    area = mannwhitneyu(chance[happened], chance[~happened])[0] / happened.sum() / (~happened).sum()
    assert ensemble.get("a", "roc_area", threshold)[0] == same(area)
    diagram = probscores.reldiag_init(threshold, min_count=1)
    probscores.reldiag_accum(diagram, chance, TRUTH)
    expected = np.stack([diagram[key] for key in ("num_idx", "Y_sum", "X_sum")], axis=1)
    bins = ensemble.diagnostics["reliability"][0, THRESHOLDS.index(threshold)]
    np.testing.assert_allclose(bins, expected, rtol=1e-6)
    pixels, events, summed = expected[expected[:, 0] > 0].T
    term = np.average((summed / pixels - events / pixels) ** 2, weights=pixels)
    assert ensemble.get("a", "reliability", threshold)[0] == same(term)
    wrong = (threshold <= FORECAST) != happened
    assert ensemble.get("b", "brier", threshold)[0] == same(wrong.mean())


def test_given_probabilities_are_used_in_any_order():
    chances = np.random.default_rng(0).random((3, *TRUTH.shape))
    forecast = gustfront.as_forecast(
        FORECAST,
        at=START,
        quantity="rain_rate",
        step="5min",
        probability=chances,
        thresholds=[6, 0.5, 2],
    )
    expected = np.mean((chances[0] - (TRUTH >= 6)) ** 2)
    assert judge(TRUTH, forecast).get("forecast", "brier", 6)[0] == same(expected)


def test_crps_matches_the_scores_package(ensemble):
    members = xr.DataArray(MEMBERS.astype(float), dims=list("mtyx"))
    theirs = nci.probability.crps_for_ensemble(members, xr.DataArray(TRUTH, dims=list("tyx")), "m")
    assert ensemble.get("a", "crps")[0] == same(theirs)
    assert ensemble.get("b", "crps")[0] == ensemble.get("b", "mae")[0]


def test_rank_histogram_matches_pysteps_and_shares_ties():
    members, truth = MEMBERS[:, :1] + 1, TRUTH[:1] + 1
    members += np.random.default_rng(0).uniform(-0.1, 0.1, members.shape).astype(np.float32)
    ranks = judge(truth, members).diagnostics["ranks/0/7"]
    np.testing.assert_allclose(
        ranks / ranks.sum(), ensscores.rankhist(members[:, 0], truth[0]), atol=1e-6
    )
    tied = np.zeros((4, 1, 2, 2), np.float32)
    tied[3, 0, 0, 0] = 5  # the observation ties with two dry members, under one wet one
    np.testing.assert_allclose(
        judge(tied[0], tied[1:]).diagnostics["ranks/0/3"], [1 / 3] * 3 + [0], atol=1e-12
    )


@pytest.mark.parametrize("side", [60, 61])
def test_spectra_match_pysteps(side):
    field = TRUTH[0, :side, :side]
    np.testing.assert_allclose(
        radial_spectrum(field), rapsd(field.astype(float), np.fft), rtol=1e-4
    )
    np.testing.assert_allclose(
        radial_spectrum(field.astype(float)), rapsd(field.astype(float), np.fft), rtol=1e-6
    )


def test_an_event_is_at_or_over_the_threshold():
    field = np.full((1, 8, 8), 0.1)
    assert judge(field, field, thresholds=[0.1]).get("a", "hits", 0.1)[0] == 64


def test_abstaining_never_pays_and_continuous_scores_share_their_pixels():
    truth = TRUTH.copy()
    truth[:, :10], truth[:, 10, 0] = np.nan, 9999
    shy, silent = FORECAST.copy(), FORECAST.copy()
    shy[..., 40:], silent[..., 40:] = np.nan, 0
    result = judge(truth, shy, silent, FORECAST)
    for name in ("csi", "hss", "fss_5", "csi_pool4"):
        assert (
            result.get("a", name, 2)[0] == result.get("b", name, 2)[0] < result.get("c", name, 2)[0]
        )
    counted = (truth < 400)[..., :40]
    for model in "abc":
        assert result.get(model, "mae")[0] == same(
            np.abs(FORECAST - truth)[..., :40][counted].mean()
        )
    assert result.get("a", "coverage")[0] == same(counted.sum() / (truth < 400).sum())
    assert result.get("c", "coverage")[0] == 1


def test_undefined_is_nan_and_not_zero():
    result = judge(np.zeros((1, 20, 20)), np.zeros((1, 20, 20)))
    for name in ("csi", "pod", "far", "frequency_bias", "hss", "ets", "fss_5"):
        assert np.isnan(result.get("a", name, 2)[0])
    assert np.isnan(
        [result.get("a", name)[0] for name in ("csi_mean", "r", "r2", "top_jaccard")]
    ).all()
    assert np.isnan(judge(np.full((1, 20, 20), 3.3), FORECAST[:1, :20, :20]).get("a", "r")[0])
    assert (result.headline, result.get("a", "mae")[0]) == ("mae", 0)


fields = st.builds(
    lambda seed, rows, columns: showers((rows, columns), range(2), (2, 0), seed=seed) + 0.3,
    st.integers(0, 999),
    st.integers(24, 40),
    st.integers(24, 40),
)


@settings(max_examples=15)
@given(fields)
def test_a_perfect_forecast_is_perfect(field):
    table = judge(field, np.stack([field] * 2), thresholds=[1]).table.set_index("score")["value"]
    ones = [
        "csi",
        "pod",
        "frequency_bias",
        "hss",
        "ets",
        "fss_15",
        "r",
        "r2",
        "ssim",
        "top_jaccard",
        "roc_area",
    ]
    np.testing.assert_allclose(table[ones], 1, atol=1e-9)
    np.testing.assert_allclose(
        table[["far", "bias", "rmse", "brier", "reliability", "crps"]], 0, atol=1e-9
    )


@settings(max_examples=15)
@given(fields)
def test_swapping_forecast_and_truth_swaps_pod_and_success_ratio(field):
    other = field[::-1, ::-1] * 1.3
    there, back = judge(field, other, thresholds=[1]), judge(other, field, thresholds=[1])
    assert there.get("a", "pod", 1)[0] == same(1 - back.get("a", "far", 1)[0])
    assert there.get("a", "csi", 1)[0] == back.get("a", "csi", 1)[0]
    assert there.get("a", "bias")[0] == same(-back.get("a", "bias")[0])


def test_totals_do_not_depend_on_where_an_array_lies_in_memory():
    values = (np.random.default_rng(0).standard_normal(64 * 80) ** 9).astype(np.float32)
    shifted = (np.r_[np.zeros(n, np.float32), values][n:].reshape(64, 80) for n in range(16))
    (total,) = set(map(sum_of, shifted))
    assert total == pytest.approx(sum(values.tolist()), rel=1e-12)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sets(st.sampled_from([1, 3, 5, 9, 15, 21, 45]), min_size=1))
def test_neighbourhood_counts_equal_those_of_a_filter(seed, scales):
    rng = np.random.default_rng(seed)
    events = rng.random((3, *rng.integers(1, 30, 2))) < rng.random()
    fractions = Fractions(events, sorted(scales))
    for scale in scales:
        expected = correlate(events * 1, np.ones((1, scale, scale), int), "same")
        for (counts, squares), own in zip(fractions.counts[scale], expected, strict=True):
            np.testing.assert_array_equal(counts[: own.shape[0], : own.shape[1]], own)
            assert squares == same(np.square(own).sum())


def test_ssim_is_the_same_in_bands_and_with_dry_surroundings(monkeypatch):
    monkeypatch.setattr(similarity, "_BAND_PIXELS", 1)
    truth, forecast = (np.pad(each[:1], ((0, 0), (80, 70), (20, 9))) for each in (TRUTH, FORECAST))
    expected = structural_similarity(truth[0] * np.float64(1), forecast[0], data_range=64)
    assert judge(truth, forecast).get("a", "ssim")[0] == same(expected)
