"""A service that tests turn by hand, with a clock that they set."""

import json
import time
from dataclasses import replace

import numpy as np
from fastapi.testclient import TestClient

from gustfront.core.forecasts import Lead
from gustfront.models.baselines import Persistence
from gustfront.service.clocks import Clock
from gustfront.service.config import load_config
from gustfront.service.cycle import Cycle, Supervision
from gustfront.service.state import ServiceState
from gustfront.service.web.routes import make_app
from tests.weather import START, STEP, lonlat_dataset, showers

RAIN = showers((32, 40), range(16), (1, 0))


class SetClock(Clock):
    time = START

    def now(self):
        return self.time


class Chancy(Persistence):
    """Persistence, with a probability of rate / (rate + threshold)."""

    name = "chancy"
    needs = replace(Persistence.needs, probabilistic=True)

    def predict(self, window, request):
        field = window.frames[-1]
        chances = np.stack([field / (field + level) for level in request.thresholds])
        return (Lead(field, chances) for _ in request.leads)


class Live:
    def __init__(self, folder, **settings):
        self.radar, self.out, self.clock = folder / "radar", folder / "out", SetClock()
        self.radar.mkdir(exist_ok=True)
        self.settings = {"inputs": [self.radar], "model": "extrapolation", "lead": "20min"}
        self.restart(**settings)

    def restart(self, **settings):
        self.settings |= settings
        given = dict(self.settings)
        config = load_config(given.pop("config", None), **given)
        self.state = ServiceState(config, self.out, self.clock)
        supervision = Supervision(self.state.update, self.state.take_lead)
        self.cycle = Cycle(config, self.out, self.clock, supervision)
        self.cycle.report()
        self.client = TestClient(make_app(self.state))

    def put(self, index, values=None, name=None):
        """The frame that is `index` steps after the start arrives, and the clock keeps up."""
        path = self.radar / (name or f"frame-{index}.nc")
        values = RAIN[index] if values is None else values
        scratch = self.radar / ".arriving"
        lonlat_dataset(values[None], START + index * STEP).to_netcdf(scratch)
        scratch.replace(path)
        self.clock.time = max(self.clock.time, START + index * STEP)
        return path

    def settle(self):
        self.cycle.poll()
        for _ in range(200):
            if not self.cycle.step():
                return
        raise AssertionError("the cycle never comes to rest")

    def feed(self, *indices):
        for index in indices:
            self.put(index)
        self.settle()

    def get(self, path, **query):
        response = self.client.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def events(self):
        return [json.loads(line) for line in (self.out / "warnings.jsonl").read_text().splitlines()]

    def kept(self, series="forecasts"):
        """As steps after the start."""
        items = getattr(self.cycle.outputs, series).items
        assert {item.path for item in items.values()} <= set((self.out / series).iterdir())
        return [int((time - START) / STEP) for time in items]


def site_file(folder, *entries, name="sites.toml"):
    tables = (
        "[[sites]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in entry.items())
        for entry in entries
    )
    (folder / name).write_text("\n".join(tables))
    return folder / name


def at_pixel(row, column):
    return {"lat": round(53 - 0.02 * row, 4), "lon": round(5 + 0.02 * column, 4)}


def even(value):
    return np.full(RAIN.shape[1:], value, np.float32)


def eventually(ask):
    for _ in range(3000):
        if answer := ask():
            return answer
        time.sleep(0.02)
    raise AssertionError("it never happened")
