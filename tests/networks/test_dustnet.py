import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from gustfront.networks.dustnet import surface
from gustfront.networks.dustnet.backbone import TcnBranch
from gustfront.networks.dustnet.losses import dust_losses
from gustfront.networks.dustnet.network import PARTS, DustNet
from gustfront.networks.dustnet.observation import PartialConv
from gustfront.networks.dustnet.physics import PhysicsEncoder
from gustfront.networks.dustnet.quality import assess
from gustfront.networks.dustnet.transport import cell_metric

DESERT = {"u10": 9.0, "v10": 0.0, "t2m": 300.0, "skt": 300.0, "swvl1": 0.0, "blh": 1500.0}
SMALL = {"hidden": 8, "width": 8, "lstm": 4, "tcn": (4, 4, 4), "d_model": 4, "layers": 1}
THRESHOLDS = torch.tensor([0.8, 1.5])


def small(fields=(*DESERT,), **settings):
    torch.manual_seed(0)
    return DustNet(8, 2, fields, **SMALL, attention_heads=1, dropout=0.0, **settings)


def weather(shape=(14, 18), **changes):
    values = torch.tensor(list((DESERT | changes).values()))
    return values[:, None, None].expand(1, 8, -1, *shape)


def history(shape=(14, 18)):
    aod = 3 * torch.rand(1, 8, *shape, generator=torch.Generator().manual_seed(1))
    aod[:, 3:, 2:7, 3:9] = math.nan
    return aod


def physics(land=0, **changes):
    fields = {name: torch.full((1, 8, 1, 1), v) for name, v in (DESERT | changes).items()}
    with torch.no_grad():
        return PhysicsEncoder()(fields, torch.full((1, 1, 1), land), torch.tensor(900.0))


def backward(network, aod, *inputs):
    steps = list(network.steps(aod, None, *inputs))
    terms = dust_losses(network, steps, history()[:, 4:6] + 0.5, THRESHOLDS)
    sum(terms.values()).backward()
    return terms


def test_the_default_has_the_papers_sizes():
    network = DustNet()
    lstm, tcn, transformer = network.backbone.branches.values()
    assert (lstm.lstm.input_size, lstm.lstm.hidden_size) == (192, 128)
    assert [layer.out_features for layer in tcn.layers] == [64, 128, 256]
    assert transformer.embed.out_features == 16
    assert [layer.heads for layer in transformer.layers] == [4, 4, 4]
    assert (network.mix.out_channels, network.backbone.dropout.p) == (64, 0.15)
    assert network.physics.land["roughness"]().tolist() == pytest.approx(
        [0.01, 0.05, 0.1, 0.05, 0.001], rel=1e-4
    )


def test_the_formulas_give_values_worked_out_by_hand():
    t = torch.tensor
    assert surface.friction_velocity(t(8.0), t(0.0), t(0.01)) == pytest.approx(0.46325, rel=1e-4)
    assert surface.friction_velocity(t(8.0), t(0.2), t(0.01)) == pytest.approx(0.40467, rel=1e-4)
    assert surface.friction_velocity(t(8.0), t(-1.0), t(0.01)) == pytest.approx(0.55253, rel=1e-4)
    assert surface.stability(t(5.0), t(300.0), t(310.0), t(0.01)) == pytest.approx(-0.9035, 1e-3)
    assert surface.stability(t(5.0), t(300.0), t(295.0), t(0.01)) == pytest.approx(0.6713, 1e-3)
    assert surface.moisture_factor(t(0.15), 5.0) == pytest.approx(2.5374, rel=1e-3)
    assert surface.drag_partition(t(0.01)) == pytest.approx(0.47986, rel=1e-4)
    assert surface.saltation(t(0.6), t(0.3), 1.2) == pytest.approx(0.077582, rel=1e-4)


def test_nothing_is_emitted_below_the_threshold_and_a_desert_wind_opens_the_gate():
    breeze, gale = physics(u10=3.0), physics(u10=8.0)
    assert breeze.threshold_margin < 0 and breeze.emission == 0
    assert gale.emission_gate > 0.95 and gale.emission > 0


def test_emission_grows_with_wind_and_falls_with_soil_water():
    by_wind = torch.cat([physics(u10=u).emission for u in (5.0, 8.0, 12.0, 20.0)])
    by_water = torch.cat([physics(swvl1=w).emission for w in (0.0, 0.05, 0.1, 0.4)])
    assert (by_wind.diff(dim=0) > 0).all() and (by_water.diff(dim=0) < 0).all()


@pytest.mark.parametrize(
    ("plain", "changed"),
    [
        ({"u100": 9.0, "v100": 0.0}, {"u100": 16.0, "v100": 0.0}),
        ({"shear": 0.0}, {"shear": 0.08}),
        ({"shear": 0.05, "richardson": 2.0}, {"shear": 0.05, "richardson": 0.0}),
    ],
)
def test_wind_aloft_adds_to_the_event_flux(plain, changed):
    assert physics(**changed).event_flux > physics(**plain).event_flux


def test_water_emits_nothing_in_any_wind():
    land = torch.zeros(1, 14, 18)
    land[..., 9:] = 4
    (step, _) = small().steps(history(), None, weather(u10=30.0), land)
    source = step.parts[:, PARTS.index("source")]
    assert (source[..., 9:] == 0).all() and (source[..., :9] > 0).all()


@pytest.mark.parametrize(("east", "north", "moves"), [(20, 0, (0, 3)), (0, 20, (-2, 0))])
def test_the_wind_moves_a_plume_by_the_right_distance_on_oblong_cells(east, north, moves):
    aod = torch.full((1, 8, 24, 24), math.nan)
    aod[:, -1] = 0
    aod[:, -1, 11:14, 9:12] = 2
    wind, lake = weather((24, 24), u10=east, v10=north), torch.full((1, 24, 24), 4)
    forecast = small()(aod, None, wind, lake, cell_metric(9000, 6000))[0, :, 0]
    for lead, field in enumerate(forecast, start=1):
        field = field * (field > 0.2)
        centre = [
            (field.sum(1 - axis) @ torch.arange(24.0) / field.sum()).item() for axis in (0, 1)
        ]
        assert centre == pytest.approx([12 + lead * moves[0], 10 + lead * moves[1]], abs=0.1)


def test_dust_that_leaves_does_not_come_back_on_the_other_side():
    aod = torch.zeros(1, 8, 14, 18)
    aod[..., -3:] = 4
    forecast = small()(aod, None, weather(u10=50.0), torch.full((1, 14, 18), 4))
    assert forecast[..., :12].max() < 0.02 and forecast[0, 0, 0, :, -3].max() < 0.2


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(-1e4, 1e4))
def test_learned_parameters_stay_in_bounds(shift):
    for values in PhysicsEncoder().land.values():
        values.shift.data.fill_(shift)
        assert ((values.low <= values()) & (values() <= values.high)).all()


@pytest.mark.parametrize("aod", [history(), torch.full((1, 8, 14, 18), math.nan)])
@pytest.mark.parametrize("skin", [270.0, 300.0, 330.0])
def test_calm_air_and_an_all_missing_history_give_finite_gradients(aod, skin):
    network = small()
    backward(network, aod, weather(u10=0.0, skt=skin, blh=0.0))
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("filler", [0.0, -999.0, 65535.0, math.inf, math.nan])
def test_values_under_the_mask_change_nothing(filler):
    network, aod = small(), history()
    filled = aod.nan_to_num(filler)
    assert torch.equal(network(filled, ~aod.isnan(), weather()), network(aod, None, weather()))


def test_every_parameter_gets_a_gradient_and_every_loss_term_is_at_work():
    network = small()
    land = torch.arange(18).remainder(5).expand(1, 14, 18)
    gusty = weather(u10=7.0, skt=310.0).clone()
    gusty[:, 0, 0], gusty[:, 0, -1] = 2.0, 300.0
    network.physics.land["threshold"].shift.data.fill_(0.1)
    terms = backward(network, history(), gusty, land)
    assert [name for name, p in network.named_parameters() if not p.grad.abs().sum() > 0] == []
    assert len(terms) == 12 and all(term.requires_grad for term in terms.values())
    assert [name for name, term in terms.items() if not term > 0] in ([], ["persistence_floor"])


@pytest.mark.parametrize(
    "part", ["physics", "source", "transport", "tail_refiner", "missing_refiner"]
)
def test_a_variant_lacks_its_part_and_still_trains(part):
    network = small(**{part: False})
    backward(network, history(), weather())
    gone = set(small().state_dict()) - set(network.state_dict())
    gone -= {"transport.gain_and_veer"}  # it corrects the wind, which the encoder supplies
    assert gone and all(part.removesuffix("_refiner") in name for name in gone)
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_the_parts_add_up_on_aod_alone_and_on_a_grid_of_several_windows():
    for step in small(fields=()).steps(history((53, 70))):
        assert step.aod.shape == (1, 1, 53, 70) and step.physics is None
        assert torch.allclose(step.parts.sum(1, keepdim=True), step.aod, atol=1e-5)


def test_quality_features_of_a_known_mask():
    aod = torch.tensor([[1.0, 2, 0, 0], [0, 0, 0, 3], [0, 0, 0, 0]]).T[None, :, None]
    quality = assess(aod, (aod > 0).float(), torch.tensor(0.3))
    assert quality.latest.flatten()[:2].tolist() == [2, 3]
    assert quality.latest.flatten()[2] == pytest.approx(3, abs=0.1)
    assert quality.age.flatten().tolist() == [0.5, 0, 1]
    assert quality.fraction.flatten().tolist() == [0.5, 0.25, 0]
    assert quality.confidence.flatten().argsort().tolist() == [2, 0, 1]
    assert quality.pressure.flatten().argsort().tolist() == [1, 0, 2]


def test_a_partial_convolution_sees_a_constant_field_through_its_holes():
    layer = PartialConv(1, 1, 3)
    torch.nn.init.ones_(layer.convolution.weight)
    valid = (torch.arange(36).reshape(1, 1, 6, 6) % 4 > 0).float()
    assert torch.allclose(layer(torch.full_like(valid, 2), valid)[0], torch.tensor(18.0))


@pytest.mark.parametrize("frames", [8, 11])
def test_the_tcn_equals_a_stack_of_dilated_causal_convolutions(frames):
    branch, cells = TcnBranch(3, (4, 5, 6)), torch.randn(2, frames, 1, 1, 3)
    x = cells[:, :, 0, 0].transpose(1, 2)
    for level, layer in enumerate(branch.layers):
        taps = layer.weight.unflatten(1, (2, -1)).transpose(1, 2)
        x = F.conv1d(F.pad(x, (2**level, 0)), taps, layer.bias, dilation=2**level).relu()
    assert torch.allclose(branch(cells)[:, 0, 0], branch.project(x[..., -1]), atol=1e-6)
