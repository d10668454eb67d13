import numpy as np
import torch
from scipy import stats

from gustfront.networks.drift.mixture import chances, crossing, log_odds

LEVELS = torch.linspace(0, 6, 13)


def test_chances_are_a_mixture_of_logistics():
    shares, centres, widths = [0.2, 0.5, 0.3], [-1.0, 2.0, 3.5], np.array([1.0, 0.3, 0.6])
    mixture = torch.tensor([*shares, *centres, *1 / widths], dtype=torch.float32)[:, None]
    expected = stats.logistic.sf(LEVELS[:, None], centres, widths) @ shares
    np.testing.assert_allclose(chances(mixture, LEVELS)[:, 0], expected, atol=1e-6)


def test_crossing_inverts_a_logistic_and_stays_on_the_ladder():
    wanted = np.array([0.9999, 0.9, 0.5, 0.03, 1e-5], np.float32)
    odds = log_odds(torch.tensor(stats.logistic.sf(LEVELS[:, None], 2.2, 0.5), dtype=torch.float32))
    found = crossing(odds - log_odds(torch.from_numpy(wanted)), LEVELS)
    np.testing.assert_allclose(found, stats.logistic.isf(wanted, 2.2, 0.5).clip(0, 6), atol=1e-3)
