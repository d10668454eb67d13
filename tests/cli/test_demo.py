from PIL import Image


def test_the_demo_shows_three_hazards_and_a_report(cli, tmp_path):
    status, out, _ = cli("demo", "-o", tmp_path)
    assert status == 0
    assert "simulated" in out
    assert Image.open(tmp_path / "forecast.gif").n_frames == 24
    assert all(Image.open(tmp_path / f"{name}.png").width > 500 for name in ("wind", "dust"))
    assert (tmp_path / "wind.csv").read_text().startswith("time (UTC),station,lat,lon,wind speed")
    assert "Simulated" in (tmp_path / "report.html").read_text()
