"""`drift`'s network on NumPy and OpenCV, so that a forecast does not wait for torch to load."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.networks.drift.arithmetic import Arithmetic

_GROUP = 96
"""Points in one matrix product. For more, OpenBLAS would start threads that compete with ours."""
_GROUPS = 24
"""Groups at a time, so that the activations stay in cache."""


@dataclass(frozen=True)
class _Unread:
    table: Field
    points: Field

    def __len__(self) -> int:
        return self.table.shape[-1]


class NumpyDrift(Arithmetic):
    """It takes a batch of one scene, and fewer than 32767 points a row, as OpenCV does."""

    xp = np

    def __init__(self, weights: Mapping[str, Field]) -> None:
        """`weights` is the state of a `Drift`."""
        self._weights, self._perceptrons = weights, dict[str, _Perceptron]()

    def look_up(self, table: Field, points: Field) -> Field:
        found = _interpolate(table, *_in_cells(table, points)).reshape(-1, table.shape[-1])
        found = found if table.shape[-1] == 1 else np.asarray(cv2.transpose(found))
        return found.reshape(-1, *points.shape[1:])

    def feature(self, table: Field, points: Field) -> _Unread:
        return _Unread(table, points)

    def perceptron(self, name: str, features: list[Any]) -> Field:
        (unread,) = (each for each in features if isinstance(each, _Unread))
        if name not in self._perceptrons or self._perceptrons[name].source is not unread.table:
            own = np.repeat([each is unread for each in features], list(map(len, features)))
            self._perceptrons[name] = _Perceptron(self._weights, name, unread.table, own)
        return self._perceptrons[name]([each for each in features if each is not unread], unread)


class _Perceptron:
    """Its first layer is applied to the cells of a wide table, and only then interpolated."""

    def __init__(
        self, state: Mapping[str, Field], name: str, table: Field, own: np.ndarray
    ) -> None:
        """`own` marks the inputs that are the table's channels."""
        count = sum(key.startswith(name) for key in state) // 2
        # SiLU is h * (1 + tanh(h)) of half its input.
        scales = [0.5] * (count - 1) + [1.0]
        first, *weights = (s * state[f"{name}.{n}.weight"].T.copy() for n, s in enumerate(scales))
        bias, *biases = (s * state[f"{name}.{n}.bias"] for n, s in enumerate(scales))
        cells = table.reshape(-1, table.shape[-1])
        grouped = np.pad(cells, ((0, -len(cells) % _GROUP), (0, 0))).reshape(-1, _GROUP, own.sum())
        applied = (grouped @ first[own] + bias).reshape(-1, len(bias))[: len(cells)]
        self.source, self._table = table, applied.reshape(*table.shape[:-1], -1)
        self._first = first[~own]
        self._layers = [(w, np.tile(b, (_GROUP, 1))) for w, b in zip(weights, biases, strict=True)]

    def __call__(self, features: list[Field], unread: _Unread) -> Field:
        count = unread.points.shape[-1]
        given = np.empty((len(self._first) + 2, 1, count + -count % _GROUP), np.float32)
        np.concat([*features, _in_cells(self._table, unread.points)], out=given[..., :count])
        given[..., count:] = 0
        groups = given.reshape(len(given), -1, _GROUP)
        inputs, (x, y) = groups[:-2].transpose(1, 2, 0), groups[-2:]
        result = np.empty((len(inputs), *self._layers[-1][1].shape), np.float32)
        for first in range(0, len(inputs), _GROUPS):
            some = slice(first, first + _GROUPS)
            values = inputs[some] @ self._first
            values += _interpolate(self._table, x[some], y[some])
            for weight, bias in self._layers:
                gate = np.tanh(values)
                gate += 1
                gate *= values
                values = gate @ weight
                values += bias
            result[some] = values
        outputs = cv2.transpose(result.reshape(-1, result.shape[-1])[:count])
        return np.asarray(outputs, np.float32)[:, None]


def _in_cells(table: Field, points: Field) -> Field:
    """From -1 to 1 across the grid, to the table's columns and rows."""
    scale, middle = _scale_and_middle(table.shape[1:3])
    places = points * scale
    places += middle
    return places


@lru_cache(64)
def _scale_and_middle(shape: tuple[int, ...]) -> tuple[Any, Any]:
    sides = np.array(shape[::-1], np.float32)[:, None, None]
    return sides / 2, (sides - 1) / 2


def _interpolate(table: Field, x: Field, y: Field) -> Field:
    """`(row, point, channel)`."""
    found = cv2.remap(table[0], x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(found, np.float32).reshape(*x.shape, -1)
