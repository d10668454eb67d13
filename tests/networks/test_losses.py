import pytest
import torch

from gustfront.networks.losses import LOSSES, Scale

THRESHOLDS = Scale(torch.tensor([0.0]))


def test_worked_values():
    prediction, target = (
        torch.tensor([[[[1.0, 5.0, 0.0]]]]),
        torch.tensor([[[[2.0, torch.nan, 3.0]]]]),
    )
    assert LOSSES["mse"](prediction, target, THRESHOLDS) == 5
    assert LOSSES["mae"](prediction, target, THRESHOLDS) == 2


def test_a_confident_soft_csi_is_csi():
    prediction, target = torch.full((2, 1, 1, 12, 12), -9.0)
    prediction[..., :6], target[..., 3:9] = 9, 9
    assert LOSSES["soft_csi"](prediction, target, THRESHOLDS) == pytest.approx(1 - 1 / 3, abs=2e-3)


@pytest.mark.parametrize("name", LOSSES)
def test_unobserved_pixels_neither_count_nor_pull(name):
    prediction, target = torch.randn(2, 2, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    target[..., :6] = torch.nan
    loss = LOSSES[name](prediction.requires_grad_(), target, THRESHOLDS)
    loss.backward()
    assert not prediction.grad[..., :6].any()
    assert prediction.grad[..., 6:].any()
    assert loss == LOSSES[name](prediction + 7 * target.isnan(), target, THRESHOLDS)
    assert LOSSES[name](prediction, target * torch.nan, THRESHOLDS).isfinite()
