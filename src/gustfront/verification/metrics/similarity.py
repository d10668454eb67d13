"""The structural similarity (SSIM) of Wang et al. (2004)."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.verification.metrics.masks import Mask, around, masked, total

WINDOW = 7
_HALF = WINDOW // 2
_TAPS = np.full(WINDOW, 1 / WINDOW, np.float32)
_BAND_PIXELS = 2**18
"""Large maps are worked through in bands, so that the arrays stay in the processor's cache."""


def ssim_sums(
    forecasts: Sequence[Field], errors: Sequence[Field], observed: Field, mask: Mask, span: float
) -> NDArray[np.float64]:
    """`(model, 2)`: the sum over the windows that lie wholly on the mask, and their number.

    The fields are 0 outside the mask, and `span` is their data range.
    """
    square = np.ones((WINDOW, WINDOW), np.uint8)
    eroded = cv2.erode(mask, square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    whole = np.asarray(eroded, np.uint8)
    sums = np.full((len(forecasts), 2), np.count_nonzero(whole), np.float64)
    height = max(_BAND_PIXELS // mask.shape[1], 8 * WINDOW)
    for top in range(0, len(mask) - 2 * _HALF, height):
        band = slice(top, top + height + 2 * _HALF)
        # A window with no error scores 1, so dry areas need no work.
        wrong = np.logical_or.reduce([error[band] != 0 for error in errors])
        part = around(wrong.view(np.uint8), 2 * _HALF)
        inner = np.s_[_HALF:-_HALF, _HALF:-_HALF]
        counted = whole[band][part][inner]
        if not (count := np.count_nonzero(counted)):
            continue
        truth = observed[band][part]
        mean = _window_mean(truth)
        for own, forecast, error in zip(sums, forecasts, errors, strict=True):
            scores = _ssim(forecast[band][part], error[band][part], truth, mean, span)
            own[0] += total(masked(scores[inner], counted)) - count
    return sums


def _ssim(
    forecast: Field, error: Field, observed: Field, observed_mean: Field, span: float
) -> Field:
    """Each factor is agreement / (agreement + difference), which is exactly 1 with no error."""
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2 * (1 - WINDOW**-2)  # for sample variances
    mean = _window_mean(forecast)
    product = mean * observed_mean
    mean -= observed_mean
    squared_bias = np.square(mean, out=mean)
    covariance = _window_mean(forecast * observed, c2 / 2)
    covariance -= product
    error_variance = _window_mean(np.square(error))
    error_variance -= squared_bias
    product += np.float32(c1 / 2)
    cv2.scaleAdd(error_variance, 0.5, covariance, error_variance)
    cv2.scaleAdd(squared_bias, 0.5, product, squared_bias)
    product *= covariance
    error_variance *= squared_bias
    return np.divide(product, error_variance, out=product)


def _window_mean(field: Field, plus: float = 0) -> Field:
    return np.asarray(cv2.sepFilter2D(field, -1, _TAPS, _TAPS, delta=plus), np.float32)
