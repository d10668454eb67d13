"""`drift`'s network on NumPy and OpenCV, so that a forecast does not wait for torch to load."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from gustfront.core.arrays import Field
from gustfront.networks.drift.arithmetic import Arithmetic

_BLOCK = 2016
"""Points at a time, so that the activations stay in cache."""
_SMALL_PRODUCT = 2**19 - 1
"""OpenBLAS takes a second thread for more multiplications than this."""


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
        self._layers: dict[str, list[tuple[Field, Field]]] = {}
        for name in {key.partition(".")[0] for key in weights}:
            count = sum(key.startswith(name) for key in weights) // 2
            # SiLU is h * (1 + tanh(h)) of half its input.
            scales = [0.5] * (count - 1) + [1.0]
            self._layers[name] = [
                (scale * weights[f"{name}.{index}.weight"], scale * weights[f"{name}.{index}.bias"])
                for index, scale in enumerate(scales)
            ]
        self._first_layers: dict[str, tuple[Field, Field, Field]] = {}

    def look_up(self, table: Field, points: Field) -> Field:
        found = _interpolate(table, points).reshape(-1, table.shape[-1])
        found = found if table.shape[-1] == 1 else np.asarray(cv2.transpose(found))
        return found.reshape(-1, *points.shape[1:])

    def feature(self, table: Field, points: Field) -> _Unread:
        return _Unread(table, points)

    def perceptron(self, name: str, features: list[Any]) -> Field:
        """The first layer is applied to the table of its `feature`, not to each point."""
        (unread,) = (each for each in features if isinstance(each, _Unread))
        if name not in self._first_layers or self._first_layers[name][0] is not unread.table:
            self._first_layers[name] = unread.table, *self._split_first_layer(name, features)
        _, table, weight = self._first_layers[name]
        given = np.concat([each for each in features if each is not unread])[:, 0]
        later = self._layers[name][1:]
        result = np.empty((len(later[-1][1]), given.shape[1]), np.float32)
        for first in range(0, given.shape[1], _BLOCK):
            block = slice(first, first + _BLOCK)
            values = _product(weight, given[:, block], "F")
            values += _interpolate(table, unread.points[..., block])[0].T
            for weights, bias in later:
                gate = np.tanh(values)
                gate += 1
                gate *= values
                values = _product(weights, gate)
                values += bias[:, None]
            result[:, block] = values
        return result[:, None]

    def _split_first_layer(self, name: str, features: list[Any]) -> tuple[Field, Field]:
        """The unread table's share of the layer with the bias, and the weights of the rest."""
        weight, bias = self._layers[name][0]
        is_unread = [isinstance(each, _Unread) for each in features]
        own = np.repeat(is_unread, list(map(len, features)))
        table = features[is_unread.index(True)].table
        applied = _product(weight[:, own], table.reshape(-1, table.shape[-1]).T, "F").T + bias
        return applied.reshape(*table.shape[:-1], -1), np.ascontiguousarray(weight[:, ~own])


def _interpolate(table: Field, points: Field) -> Field:
    """`(row, point, channel)`."""
    _, rows, columns, channels = table.shape
    x, y = points[0] * (columns / 2), points[1] * (rows / 2)
    x += (columns - 1) / 2
    y += (rows - 1) / 2
    found = cv2.remap(table[0], x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(found, np.float32).reshape(*x.shape, channels)


def _product(weight: Field, values: Field, order: Literal["C", "F"] = "C") -> Field:
    """`weight @ values`, as many products that are too small for BLAS to start its own threads.

    Those gain nothing at this size, and would take the cores from ours.
    """
    result = np.empty((len(weight), values.shape[1]), np.float32, order)
    size = max(_SMALL_PRODUCT // weight.size // 16, 1) * 16
    most = values.shape[1] // size * size
    left, out = (each[:, :most].reshape(len(each), -1, size) for each in (values, result))
    np.matmul(weight, left.swapaxes(0, 1), out=out.swapaxes(0, 1))
    result[:, most:] = weight @ values[:, most:]
    return result
