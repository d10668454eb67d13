import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gustfront
from gustfront.networks.stfft import layers
from tests.networks.plain_stfft import plain_stfft

SMALL = {"width": 4, "depths": (1, 2, 1), "heads": 2}


def build(frames_in=3, frames_out=5, channels=1, **options):
    torch.manual_seed(0)
    network = gustfront.networks.Stfft(frames_in, frames_out, channels, **options).double()
    with torch.no_grad():  # norms and beta start at 1, which would hide their misuse
        for weight in network.parameters():
            weight *= 1 + 0.3 * torch.rand_like(weight)
    return network


@pytest.mark.parametrize(
    "variant",
    [{}, {"pooling": "max"}, {"pooling": "mean"}, {"shared_attention": False}, {"patch": 2}],
    ids=str,
)
def test_outputs_and_gradients_match_the_equations(variant):
    network = build(channels=2, **SMALL, **variant)
    weights = dict(network.named_parameters())
    x = torch.randn(2, 3, 2, 18, 27, dtype=torch.float64, requires_grad=True)
    fast, plain = network(x), plain_stfft(x, weights, **SMALL, **variant)
    torch.testing.assert_close(fast, plain)
    probe, leaves = torch.randn_like(fast), [x, *weights.values()]
    gradients = torch.autograd.grad(fast, leaves, probe)
    torch.testing.assert_close(gradients, torch.autograd.grad(plain, leaves, probe))
    assert all(gradient.abs().max() > 0 for gradient in gradients)


@settings(max_examples=12)
@given(st.integers(1, 4), st.integers(1, 4), st.integers(1, 40), st.integers(1, 40))
def test_any_grid_and_any_number_of_frames(frames_in, frames_out, rows, columns):
    network = build(frames_in, frames_out, **SMALL).float()
    x = torch.randn(1, frames_in, 1, rows, columns)
    with torch.inference_mode():
        output = network(x)
        expected = plain_stfft(x, dict(network.named_parameters()), **SMALL)
    assert output.shape == (1, frames_out, 1, rows, columns)
    torch.testing.assert_close(output, expected, atol=1e-4, rtol=1e-4)


def test_one_frame_trains():
    network = build(1, 2, **SMALL)
    x = torch.randn(2, 1, 1, 8, 8, dtype=torch.float64)
    weights = dict(network.named_parameters())
    losses = network(x).square().sum(), plain_stfft(x, weights, **SMALL).square().sum()
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights.values()) for loss in losses))


def test_defaults_follow_the_paper_and_a_dry_input_stays_finite():
    with torch.inference_mode():
        output = gustfront.networks.Stfft()(torch.zeros(1, 6, 1, 16, 16))
    assert output.shape == (1, 18, 1, 16, 16)
    assert output.isfinite().all()


def test_samples_of_a_batch_are_independent():
    network = build(**SMALL)
    x = torch.randn(3, 3, 1, 12, 12, dtype=torch.float64)
    torch.testing.assert_close(network(x)[1:2], network(x[1:2]))


def test_bands_leave_no_seams(monkeypatch):
    monkeypatch.setattr(layers, "_BAND_VALUES", 1)
    network, x = build(**SMALL), torch.randn(2, 3, 1, 100, 8, dtype=torch.float64)
    with torch.inference_mode():
        torch.testing.assert_close(network(x), plain_stfft(x, network.state_dict(), **SMALL))
