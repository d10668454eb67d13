"""Every setting of the service is used or refused."""

import threading

import numpy as np
import pytest

import gustfront
from gustfront import GustfrontError
from gustfront.service.config import Config, Settings, load_config
from tests.service.live import RAIN, Live
from tests.weather import lonlat_dataset

SITE = '[[sites]]\nname = "A"\nlat = 52\nlon = 5\n'


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {"speed": 10}, "only a replay has a speed; give replay= too"),
        ("", {"start": "2024-06-01"}, "only a replay has a start"),
        ("", {"threshold": 4}, "a rule for warnings, but no sites"),
        ("[warn]\ntotal = 4", {}, "a rule for warnings, but no sites"),
        ("clear_after = '5min'", {}, "there are no sites"),
        ("", {"webhook": "http://127.0.0.1:1/"}, "there are no sites"),
        ("", {"members": 4, "model": "persistence"}, "gives no members"),
        ("", {"thresholds": [1], "model": "persistence"}, "gives no probabilities"),
        ("", {"scheduler": "127.0.0.1:1", "model": "persistence"}, "leave out scheduler="),
        ("scheduler = 'tcp://127.0.0.1'", {}, "not the address of a Dask scheduler"),
        ("", {"device": "cuda"}, "leave out device="),
        ("", {"zr": (300, 1.4)}, "nothing is converted"),
        ("", {"lead": "25min", "step": "10min"}, "not a multiple"),
        ("", {"unit": "dBZ"}, "unit applies only to inputs that are named with it"),
        ("", {"leed": "1h"}, "did you mean 'lead'"),
        ("[[sources]]\npath = 'a.nc'\nwait = '1min'", {}, "there is only one"),
        ("[[sources]]\npath = 'a.nc'\nquality = 'high'", {}, "uses the quality option"),
        ("lead = '1h'\nLead = '2h'", {}, r"a\.toml: 'lead' and 'Lead' are one key"),
        ("max-size = '1GB'\nmax_size = '2GB'", {}, "are one key"),
        ("[[sources]]\npath = 'a.nc'\nPath = 'b.nc'", {}, "are one key"),
        (f"[warn]\ntotal = 4\nTotal = 5\n{SITE}", {}, "are one key"),
        (f"{SITE}total = 4\nTotal = 5", {}, "are one key"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(tmp_path, text, options, cause):
    lonlat_dataset(RAIN[:2]).to_netcdf(tmp_path / "a.nc")
    source = "" if "[[sources]]" in text else "sources = ['a.nc']\n"
    (config := tmp_path / "a.toml").write_text(source + text)
    (stop := threading.Event()).set()
    with pytest.raises(GustfrontError, match=cause):
        gustfront.serve((), tmp_path / "out", config=config, port=0, stop=stop, **options)


def test_a_reader_option_that_is_used_is_not_refused(tmp_path):
    live = Live(tmp_path, variable="precip", unit="cm/h", model="persistence")
    live.feed(0)
    assert live.cycle.latest.plane(0) == pytest.approx(10 * RAIN[0])


def test_every_key_of_the_config_is_a_typed_keyword_and_a_flag(cli):
    keys = Config.model_fields.keys() - {"sources", "sites", "quantity"}
    assert keys <= Settings.__annotations__.keys()
    usage = cli("serve", "--help")[1]
    assert [key for key in keys if f"--{key.replace('_', '-')}" not in usage] == []


def test_the_configs_rule_reaches_sites_in_another_toml_file(tmp_path):
    (tmp_path / "a.toml").write_text("[warn]\nthreshold = 7")
    (tmp_path / "sites.toml").write_text(SITE)
    (site,) = load_config(tmp_path / "a.toml", sites=tmp_path / "sites.toml").sites
    assert site.rules[0].level == 7


def test_a_skipped_files_hint_is_kept_apart_from_its_cause(tmp_path):
    live = Live(tmp_path)
    data = lonlat_dataset(RAIN[:1])
    del data["precip"].attrs["units"]
    data.to_netcdf(live.radar / "a.nc")
    live.settle()
    (problem,) = live.cycle.unused_files(at_once=True)
    assert problem.cause.startswith("a.nc: ")
    assert "--unit" in problem.for_command_line()
    assert "--unit" not in str(problem)


@pytest.mark.parametrize(("given", "hours"), [({}, 6), ({"lead": "8h"}, 8), ({"keep": "1h"}, 1)])
def test_forecasts_are_kept_until_their_last_lead_can_be_scored(given, hours):
    assert load_config(None, **given).keep == np.timedelta64(hours, "h")
