"""Animated GIFs. Matplotlib draws the figure once, and each frame is then painted in its colours.

A colour of the GIF is a class in one of several shades. Lines and text are grey, so they only set
the shade of the class that lies under them.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.image import AxesImage
from PIL import Image, ImageDraw, ImageFont

from gustfront.display.canvas import View
from gustfront.display.panels import Panel
from gustfront.display.wind import turn_arrows

_FRAME_MS, _LAST_FRAME_MS = 220, 1200
_WHITE = 1
"""The class of no rain."""
_MOST_SHADES = 16


class _Palette:
    def __init__(self, image: AxesImage) -> None:
        count = image.cmap.N
        shades = min(256 // count, _MOST_SHADES)
        entries = np.linspace(255, 0, shades)[:, None, None] * image.cmap(np.arange(count))[:, :3]
        self.image = Image.new("P", (1, 1))
        self.image.putpalette(entries.round().astype(np.uint8).tobytes())
        self._offsets = (np.linspace(shades - 1, 0, 256).round() * count).astype(np.uint8)

    def shaded(self, classes: np.ndarray | int, greys: np.ndarray) -> np.ndarray:
        return np.asarray(cv2.LUT(greys, self._offsets) + classes)


class _Map:
    """One panel's place in the frames, and its lines."""

    def __init__(self, image: AxesImage, marks: Sequence[Artist], greys: np.ndarray) -> None:
        self.axes, self.marks, height = image.axes, marks, len(greys)
        left, bottom, right, top = map(round, self.axes.bbox.extents)
        self.pixels = np.s_[height - top : height - bottom, left:right]
        self.lines = greys[self.pixels].copy()
        title = self.axes.title
        x, y = title.get_transform().transform(title.get_position())
        self.anchor = x, round(height - y)
        size = title.get_fontproperties().get_size_in_points() * self.axes.figure.dpi / 72
        self.font = ImageFont.truetype(findfont(title.get_fontproperties()), size)

    def paint(self, frame: np.ndarray, panel: Panel, view: View, palette: _Palette) -> None:
        picture, greys = panel.picture[view.rows, view.columns], self.lines
        classes = cv2.resize(picture, greys.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        if self.marks:
            grey, opacity = self._marks(panel)
            classes[grey * opacity > 100] = _WHITE  # the edges of the arrows
            greys = (greys * (1 - opacity) + grey * opacity).astype(np.uint8)
        frame[self.pixels] = palette.shaded(classes, greys)
        ink = Image.new("L", (frame.shape[1], self.anchor[1] + 1 + round(self.font.size / 3)))
        ImageDraw.Draw(ink).text(self.anchor, panel.title, 255, self.font, anchor="ms")
        left, top, right, bottom = ink.getbbox() or (0, 0, 1, 1)
        letters = np.asarray(ink.crop((left, top, right, bottom)))
        frame[top:bottom, left:right] = palette.shaded(_WHITE, ~letters)

    def _marks(self, panel: Panel) -> tuple[np.ndarray, np.ndarray]:
        """The grey value and the opacity of the panel's dots and arrows."""
        if panel.dots is not None:
            self.marks[0].set(offsets=panel.dots)
        if panel.arrows is not None:
            turn_arrows(self.axes, panel.arrows)
        canvas = self.axes.figure.canvas
        assert isinstance(canvas, FigureCanvasAgg)
        canvas.get_renderer().clear()
        for mark in self.marks:
            mark.set_visible(True)
            self.axes.draw_artist(mark)
        drawn = np.asarray(canvas.buffer_rgba())[self.pixels]
        return drawn[..., 1], drawn[..., 3] / np.float32(255)


def animate(
    figure: Figure, images: list[AxesImage], view: View, moments: list[list[Panel]], path: Path
) -> None:
    """The figure is left showing the last moment."""
    canvas, palette = FigureCanvasAgg(figure), _Palette(images[0])
    # Dots and arrows change with each moment, as the images and titles do.
    marks = [[c for c in i.axes.collections if not isinstance(c, LineCollection)] for i in images]
    for image, own in zip(images, marks, strict=True):
        image.axes.title.set_text("")
        for artist in (image, *own):
            artist.set_visible(False)
    canvas.draw()
    still = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    greys = np.asarray(still.getchannel("G"))
    background = np.asarray(still.quantize(palette=palette.image, dither=Image.Dither.NONE))
    maps = [_Map(image, own, greys) for image, own in zip(images, marks, strict=True)]
    frames = []
    for moment in moments:
        frame = background.copy()
        for each, panel in zip(maps, moment, strict=True):
            each.paint(frame, panel, view, palette)
        frames.append(Image.fromarray(frame))
        frames[-1].putpalette(palette.image.getpalette() or ())
    for image, panel in zip(images, moments[-1], strict=True):
        image.set(data=panel.picture[view.rows, view.columns], visible=True)
        image.axes.title.set_text(panel.title)
    durations = [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS]
    later = frames[1:]
    frames[0].save(
        path, "GIF", save_all=True, append_images=later, duration=durations, loop=0, optimize=False
    )
