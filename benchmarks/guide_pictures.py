"""Draws the README's and guides' pictures: `python -m benchmarks.guide_pictures [NAME ...]`."""

import io
import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import gustfront
from benchmarks.common import DATA

FOLDER = Path(__file__).parents[1] / "docs" / "images"
WIDTH, HEIGHT = 1000, 500


def rain() -> Figure:
    radar = gustfront.open(DATA / "rain/germany-2017")
    nowcast = gustfront.forecast(
        radar, at=radar.time[5].values, lead="30min", step="10min", bbox=(7, 49, 11.5, 51.6)
    )
    return gustfront.plot(nowcast, observed=radar)


def totals() -> Figure:
    radar = gustfront.open(sorted((DATA / "rain/knmi-2010").glob("*.h5"))[52:56])
    nowcast = gustfront.forecast(radar, totals="1h", step="1h", bbox=(4.2, 51.6, 6.4, 52.9))
    return gustfront.plot(nowcast, variable="accumulation_quantile")


def wind() -> Figure:
    airports = gustfront.open(DATA / "rain/boston/asos.csv")
    levels = [knots * 1852 / 3600 for knots in (10, 15, 20)]
    nowcast = gustfront.forecast(airports, at="2017-11-03T21:55", lead="2h", thresholds=levels)
    return gustfront.plot(nowcast, site="BOS", observed=airports, speed_unit="knots")


def smoke() -> Figure:
    scans = gustfront.open(DATA / "aod/goes16-camp-fire")
    nowcast = gustfront.forecast(scans, at="2018-11-15T20:00", step="20min")
    return gustfront.plot(nowcast, observed=scans)


def members() -> Figure:
    storm = gustfront.simulate_rain(frames=4, size=160, seed=7)
    return gustfront.plot(gustfront.forecast(storm, lead="30min", members=3), variable="members")


def hazards() -> Image.Image:
    """One forecast of each, side by side."""
    radar = gustfront.open(DATA / "rain/germany-2017")
    scans = gustfront.open(DATA / "aod/goes16-camp-fire")
    maps = (
        gustfront.forecast(radar, lead="30min", step="30min", bbox=(7.5, 48.8, 11.7, 51.8)),
        gustfront.forecast(scans, at="2018-11-15T20:00", step="60min"),
    )
    figures = [gustfront.plot(maps[0]), wind(), gustfront.plot(maps[1])]
    parts = [drawn(figure, HEIGHT / figure.get_figheight()) for figure in figures]
    strip = Image.new("RGB", (sum(part.width for part in parts), HEIGHT), "white")
    for index, part in enumerate(parts):
        strip.paste(part, (sum(each.width for each in parts[:index]), 0))
    return strip


def drawn(figure: Figure, dpi: float) -> Image.Image:
    figure.savefig(buffer := io.BytesIO(), dpi=dpi, format="png")
    return Image.open(buffer).convert("RGB")


def save(picture: Figure | Image.Image, path: Path) -> None:
    """With a palette of colours, to keep the file small."""
    if isinstance(picture, Figure):
        picture = drawn(picture, WIDTH / picture.get_figwidth())
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(path)


if __name__ == "__main__":
    for draw in (rain, totals, wind, smoke, members, hazards):
        if draw.__name__ in sys.argv[1:] or not sys.argv[1:]:
            save(draw(), FOLDER / f"{draw.__name__}.png")
