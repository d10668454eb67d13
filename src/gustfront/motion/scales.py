"""The motion of features of one size.

Cells ride the wind, while the system that they belong to moves where new cells form. Given frames
already aligned by a first guess, what motion is left at each scale is small enough for one
weighted least-squares step (Lucas and Kanade 1981).
"""

from collections.abc import Sequence

import cv2
import numpy as np

from gustfront.core.arrays import Field

_ISOTROPY = 0.08
"""Along a straight edge motion cannot be seen. This much of the first guess settles it."""


def mismatch(images: Sequence[Field], seen: Sequence[Field], ages: Sequence[float]) -> Field:
    """The normal equations `(5, y, x)` of the motion left between aligned images, newest first.

    The motion that solves them is in image pixels per unit of age.
    """
    sums = np.zeros((5, *images[0].shape), np.float32)
    for newer in range(len(images) - 1):
        older = newer + 1
        mean, change = images[newer] + images[older], images[older] - images[newer]
        scale = (ages[older] - ages[newer]) / 16
        east, south = (cv2.Sobel(mean, -1, *order, scale=scale) for order in ((1, 0), (0, 1)))
        weight = cv2.erode(seen[newer] * seen[older], None) ** 2 * np.float32(0.85**newer)  # type: ignore[call-overload]
        a, b = weight * east, weight * south
        pairs = (a, east), (a, south), (b, south), (a, change), (b, change)
        for total, (first, second) in zip(sums, pairs, strict=True):
            total += first * second
    return sums


def refine(guess: Field, equations: Field, window: float) -> tuple[Field, Field]:
    """The velocity `(2, y, x)` that fits best over a Gaussian window, and the evidence for it.

    `equations` come from `mismatch`, on the lattice of `guess` and in its units.
    """
    a, b, d, p, q = equations
    u, v = guess
    floor = np.float32(_ISOTROPY) * (a + d) + np.float32(1e-4) * (a + d).mean() + np.float32(1e-6)
    a, d = a + floor, d + floor
    # In terms of the whole velocity, so that the guess is smoothed by the evidence too.
    sums = np.dstack([a, b, d, p + a * u + b * v, q + b * u + d * v])
    near, far = (
        cv2.GaussianBlur(sums, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
        for sigma in (window, 3 * window)
    )
    a, b, d, p, q = np.moveaxis(near + np.float32(0.1) * far, -1, 0)
    return np.stack([d * p - b * q, a * q - b * p]) / (a * d - b * b), a + d
