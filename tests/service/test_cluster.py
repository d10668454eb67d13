import distributed
import xarray as xr

import gustfront
from gustfront.service import forecaster
from tests.service.live import Live, at_pixel, site_file

LOCAL = {"host": "127.0.0.1", "protocol": "tcp", "processes": False, "dashboard_address": None}


def test_tiles_run_on_the_cluster_and_warnings_go_on_without_it(tmp_path, monkeypatch):
    monkeypatch.setattr(forecaster, "_CLUSTER_PAUSE", 0)
    sites = site_file(tmp_path, {"name": "A", "threshold": 0.5, "radius": "20km", **at_pixel(9, 9)})

    def notes():
        expected = gustfront.forecast(gustfront.open(live.radar), lead="10min")
        xr.testing.assert_equal(xr.load_dataset(live.out / "latest.nc"), expected)
        status = live.get("/api/status")
        assert (status["status"], status["forecast"]["model"]) == ("ok", "drift")
        assert live.get("/api/warnings")["sites"][0]["status"] == "warning"
        assert live.get("/health")["problems"] == status["forecast"]["notes"]
        return " ".join(status["problems"])

    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **LOCAL) as cluster:
        options = {"lead": "10min", "keep": "1min", "scheduler": cluster.scheduler_address}
        live = Live(tmp_path, model=None, sites=sites, **options)
        live.feed(0, 1, 2, 3)
        assert notes() == ""
        assert cluster.workers[0].state.executed_count > 0
    live.feed(4)
    assert "the Dask cluster is not available" in notes()
    assert "127.0.0.1" not in notes()
