"""The three quantized feature maps of an image: color, edge orientation, intensity (Eqs. 1-19).

The loops have no branches or library calls and use only 32-bit values, so that they vectorize.
"""

from math import factorial, pi

import cv2
import numpy as np
from numba import njit
from numpy import float32 as f32
from numpy.typing import NDArray

# Keeps Eqs. 9 and 14 defined in uniform areas: 1e-4 for channels in 0..1, rescaled to 0..255.
_EPSILON = f32(1e-4 * 255**2)
_SINE_COEFFICIENTS = tuple(f32((-1) ** n / factorial(2 * n + 1)) for n in reversed(range(6)))


def compute_feature_maps(rgb: NDArray[np.uint8], *, center_hue_bins: bool) -> NDArray[np.uint8]:
    """Quantize (H, W, 3) RGB. Returns (3, H, W): 72 colors, 6 orientations and 10 intensities."""
    red, green, blue = cv2.split(cv2.copyMakeBorder(rgb, 1, 1, 1, 1, cv2.BORDER_REPLICATE))
    maps = np.empty((3, *red.shape), np.uint8)
    _fill_maps(red, green, blue, f32(0.5 if center_hue_bins else 0), maps)
    return np.ascontiguousarray(maps[:, 1:-1, 1:-1])


@njit(nogil=True, cache=True, error_model="numpy")
def _fill_maps(
    red: NDArray[np.uint8],
    green: NDArray[np.uint8],
    blue: NDArray[np.uint8],
    hue_offset: f32,
    maps: NDArray[np.uint8],
) -> None:
    # A ring buffer of the last three rows in Cartesian HSV, small enough to stay in the CPU cache.
    hsv = np.empty((3, 3, red.shape[1]), f32)
    for y in range(len(red)):
        _fill_color_row(red[y], green[y], blue[y], hue_offset, maps[0, y], maps[2, y], hsv[y % 3])
        if y >= 2:
            _fill_orientation_row(hsv[(y - 2) % 3], hsv[(y - 1) % 3], hsv[y % 3], maps[1, y - 1])


@njit(error_model="numpy")
def _fill_color_row(
    red: NDArray[np.uint8],
    green: NDArray[np.uint8],
    blue: NDArray[np.uint8],
    hue_offset: f32,
    colors: NDArray[np.uint8],
    intensities: NDArray[np.uint8],
    cartesian_hsv: NDArray[f32],
) -> None:
    for x in range(len(red)):
        r, g, b = f32(red[x]), f32(green[x]), f32(blue[x])
        value = max(r, max(g, b))
        chroma = value - min(r, min(g, b))
        # The hue is numerator / denominator. Both are integers, so bin boundaries are exact.
        denominator = f32(6) * max(chroma, f32(1))
        numerator = f32(2) * chroma + b - r if g == value else f32(4) * chroma + r - g
        numerator = g - b if r == value else numerator
        numerator = numerator + denominator if numerator < f32(0) else numerator
        hue_bin = np.floor((f32(8) * numerator + hue_offset * denominator) / denominator)
        hue_bin = f32(0) if hue_bin == f32(8) else hue_bin
        saturation = chroma / max(value, f32(1))
        saturation_bin = _quantize_to_thirds(saturation)
        value_bin = _quantize_to_thirds(value / f32(255))
        colors[x] = np.int32(f32(9) * hue_bin + f32(3) * saturation_bin + value_bin)
        intensities[x] = np.int32(min(value / f32(25.5), f32(9)))

        half_angle = f32(pi) * (numerator / denominator - f32(0.5))
        sine = _approximate_sine(half_angle)
        cosine = _approximate_sine(f32(pi / 2) - abs(half_angle))
        cartesian_hsv[0, x] = f32(255) * saturation * (sine * sine - cosine * cosine)
        cartesian_hsv[1, x] = f32(-510) * saturation * sine * cosine
        cartesian_hsv[2, x] = value


@njit(inline="always")
def _quantize_to_thirds(fraction: f32) -> f32:
    return f32(2) if fraction >= f32(2 / 3) else f32(1) if fraction >= f32(1 / 3) else f32(0)


@njit(inline="always")
def _approximate_sine(angle: f32) -> f32:
    """Evaluate the Taylor series, which has float32 precision for `angle` from -pi/2 to pi/2."""
    a, b, c, d, e, f = _SINE_COEFFICIENTS
    square = angle * angle
    return angle * (((((a * square + b) * square + c) * square + d) * square + e) * square + f)


@njit(error_model="numpy")
def _fill_orientation_row(
    above: NDArray[f32], middle: NDArray[f32], below: NDArray[f32], orientations: NDArray[np.uint8]
) -> None:
    for x in range(len(orientations) - 2):
        h0, v0, p0, q0 = _apply_sobel(above, middle, below, 0, x)
        h1, v1, p1, q1 = _apply_sobel(above, middle, below, 1, x)
        h2, v2, p2, q2 = _apply_sobel(above, middle, below, 2, x)
        axial = _compute_cosine(h0, h1, h2, v0, v1, v2)
        diagonal = _compute_cosine(p0, p1, p2, q0, q1, q2)
        # Eq. 19 quantizes the sum of two angles in steps of 60°. The sum's cosine and its
        # half-plane give the same bin without an arccos.
        squared_sines = (f32(1) - axial * axial) * (f32(1) - diagonal * diagonal)
        cosine = axial * diagonal - np.sqrt(max(squared_sines, f32(0)))
        sector = f32(0) if cosine > f32(0.5) else f32(1) if cosine > f32(-0.5) else f32(2)
        orientations[x + 1] = np.int32(sector if axial + diagonal > f32(0) else f32(5) - sector)


@njit
def _apply_sobel(
    above: NDArray[f32], middle: NDArray[f32], below: NDArray[f32], channel: int, x: int
) -> tuple[f32, f32, f32, f32]:
    """Return the responses at 0°, 90°, 45° and 135° of the 3x3 block whose left column is `x`."""
    dx = middle[channel, x + 2] - middle[channel, x]
    dy = below[channel, x + 1] - above[channel, x + 1]
    diagonal = below[channel, x + 2] - above[channel, x]
    antidiagonal = above[channel, x + 2] - below[channel, x]
    return (
        dx + dx + diagonal + antidiagonal,
        dy + dy + diagonal - antidiagonal,
        antidiagonal + antidiagonal + dx - dy,
        diagonal + diagonal + dx + dy,
    )


@njit(error_model="numpy")
def _compute_cosine(a0: f32, a1: f32, a2: f32, b0: f32, b1: f32, b2: f32) -> f32:
    norm_product = np.sqrt((a0 * a0 + a1 * a1 + a2 * a2) * (b0 * b0 + b1 * b1 + b2 * b2))
    return (a0 * b0 + a1 * b1 + a2 * b2) / (norm_product + _EPSILON)
