import re

import numpy as np
import pandas as pd

import gustfront
from gustfront.io.writers import write_observations
from tests.weather import START, STEP, season, storm


def test_verify_and_score_from_the_command_line(cli, tmp_path):
    for event in season(4):
        write_observations(event, tmp_path / "in" / f"{event.attrs['id']}.nc")
    options = ("--model", "extrapolation", "--lead", "10min", "--thresholds", "1,4")
    status, printed, _ = cli("verify", tmp_path / "in", *options, "-o", tmp_path / "a")
    assert status == 0
    assert printed.startswith("extrapolation has the best CSI-M")
    table = pd.read_csv(tmp_path / "a" / "scores.csv")
    assert list(table.columns) == [
        "model",
        "score",
        "threshold",
        "lead_minutes",
        "value",
        "low",
        "high",
    ]
    assert not table.duplicated(["model", "score", "threshold", "lead_minutes"]).any()
    assert len(table.query("score == 'csi'").dropna(subset=["low", "high"])) == 2 * 2 * 3
    page = (tmp_path / "a" / "report.html").read_text(encoding="utf-8")
    assert (
        page.index("has the best CSI-M")
        < page.index("Skill by lead")
        < page.index("Best and worst")
    )
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}

    first = tmp_path / "in" / "case-0.nc"
    assert cli("forecast", first, "--at", "2024-06-01T12:15", "-o", tmp_path / "f.nc")[0] == 0
    status, printed, _ = cli(
        "score", f"mine={tmp_path / 'f.nc'}", "--observed", first, "-o", tmp_path / "b"
    )
    assert (status, printed.split()[0]) == (0, "mine")
    assert "too few events" in (tmp_path / "b" / "report.html").read_text(encoding="utf-8")


def test_names_stay_text(tmp_path):
    event, name = storm().assign_attrs(id="@event<i>"), '=1+1 <script>"$x^$'
    members = np.stack([event["rain_rate"].values[4:6] * k for k in (0.8, 1, 1.3)])
    forecast = gustfront.as_forecast(members, at=START + 3 * STEP, like=event, model=name)
    page = gustfront.report(gustfront.score(forecast, event), tmp_path).read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "<i>" not in page
    assert "&lt;script&gt;" in page
    assert "Rank histograms" in page
    assert set(pd.read_csv(tmp_path / "scores.csv")["model"]) == {"persistence", f"'{name}"}
    assert "'@event<i>" in set(pd.read_csv(tmp_path / "breakdowns.csv")["group"])


def test_a_dry_archive_still_gives_a_report(tmp_path):
    scores = gustfront.verify(storm().assign(rain_rate=lambda d: d["rain_rate"] * 0), lead="10min")
    assert "No model is ahead on MAE" in gustfront.report(scores, tmp_path).read_text(
        encoding="utf-8"
    )
