"""Photometric verification: warps one thumbnail onto the other and correlates them block by block.

Keypoints show that two images share some content. This measures whether the rest of the overlap
agrees too, which separates a true match from a shared watermark, and confirms a match that has
few keypoints.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from descriptors.keypoints import Keypoints
from indexer.matching.correspondences import invert_homography

_BLUR_SIGMA = 0.7
"""Blurring both thumbnails equally removes most of the dependence on their sampling grids."""
_BLOCK_SIDE = 6
_MIN_TEXTURED_GRADIENT = 1.5
"""Below this RMS gradient, in gray levels, a block's correlation is uninformative."""
_MIN_AGREEING_NCC = 0.6
_MAX_BRIGHTNESS_ERROR = 8.0
"""How far, in gray levels, a flat block may deviate from the fitted illumination model."""
_BORDER_WEIGHT = 0.15
"""The weight of a block at the border, where watermarks and captions are. The center's is 1."""

# The columns of the block statistics. _AREA is the fraction of a full block that is valid.
_AREA, _MEAN_A, _MEAN_B, _GRADIENT_A, _GRADIENT_B, _NCC, _POSITION_WEIGHT = range(7)


class PhotometricAgreement(NamedTuple):
    agreeing_fraction: float
    """The fraction of the informative blocks that agree."""
    coverage: float
    """The fraction of all blocks that agree by correlation."""
    mean_ncc: float
    """The mean normalized cross-correlation of the agreeing blocks."""
    evidence: float
    """The log-likelihood ratio of the blocks' correlations, against unrelated images."""


class ThumbnailPair(NamedTuple):
    """Two thumbnails on the pixel grid of the coarser one, equally blurred."""

    reference: NDArray[np.float32]
    warped: NDArray[np.float32]
    """NaN outside the overlap."""
    is_query_reference: bool


def measure_agreement(
    query: Keypoints, candidate: Keypoints, homography: NDArray[np.float64], scale: float
) -> PhotometricAgreement:
    """Compare the thumbnails where they overlap. `scale` is candidate pixels per query pixel."""
    return compare_blocks(align_thumbnails(query, candidate, homography, scale))


def align_thumbnails(
    query: Keypoints, candidate: Keypoints, homography: NDArray[np.float64], scale: float
) -> ThumbnailPair:
    pixel_ratio = scale * _compute_pixel_pitch(query) / _compute_pixel_pitch(candidate)
    if pixel_ratio > 1:
        return ThumbnailPair(*_resample_finer(query, candidate, homography, pixel_ratio), True)
    backward = invert_homography(homography)
    return ThumbnailPair(*_resample_finer(candidate, query, backward, 1 / pixel_ratio), False)


def compare_blocks(pair: ThumbnailPair) -> PhotometricAgreement:
    return PhotometricAgreement(*_score_blocks(_measure_blocks(pair.reference, pair.warped)))


def blur_image(gray: NDArray[np.uint8], sigma: float) -> NDArray[np.float32]:
    taps = 2 * math.ceil(2 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(gray.astype(np.float32), (taps, taps), sigma), np.float32)


def create_resize_homography(scale_x: float, scale_y: float) -> NDArray[np.float64]:
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])


def _compute_pixel_pitch(keypoints: Keypoints) -> float:
    """Return the side of a thumbnail pixel, in full-size pixels."""
    return math.sqrt(keypoints.width * keypoints.height / keypoints.thumbnail.size)


def _resample_finer(
    coarse: Keypoints, fine: Keypoints, coarse_to_fine: NDArray[np.float64], pixel_ratio: float
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Resample the finer thumbnail onto the coarser, whose pixels are `pixel_ratio` times wider."""
    reference = blur_image(coarse.thumbnail, _BLUR_SIGMA)
    source = fine.thumbnail
    while pixel_ratio > 2.5 and min(source.shape) >= 4:
        half_size = source.shape[1] // 2, source.shape[0] // 2
        source = np.asarray(cv2.resize(source, half_size), np.uint8)
        pixel_ratio /= 2
    # Area sampling and interpolation already blur by about half a pixel.
    sigma = math.sqrt((_BLUR_SIGMA**2 + 1 / 12) * min(pixel_ratio, 2.5) ** 2 - 1 / 4)
    rows, columns = reference.shape
    reference_to_source = (
        create_resize_homography(source.shape[1] / fine.width, source.shape[0] / fine.height)
        @ coarse_to_fine
        @ create_resize_homography(coarse.width / columns, coarse.height / rows)
    )
    warped = cv2.warpPerspective(
        blur_image(source, sigma),
        reference_to_source,
        (columns, rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=[math.nan],
    )
    return reference, np.asarray(warped, np.float32)


@njit(nogil=True, cache=True, error_model="numpy")
def _measure_blocks(
    image_a: NDArray[np.float32], image_b: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Return a row of statistics for each block of the overlap, where `image_b` is not NaN."""
    top, left, bottom, right = image_a.shape[0], image_a.shape[1], 0, 0
    for y in range(image_a.shape[0]):
        for x in range(image_a.shape[1]):
            if not math.isnan(image_b[y, x]):
                top, left, bottom, right = min(top, y), min(left, x), max(bottom, y), max(right, x)
    height, width = max(bottom - top, 0), max(right - left, 0)
    grid_rows = (height + _BLOCK_SIDE // 2) // _BLOCK_SIDE
    grid_columns = (width + _BLOCK_SIDE // 2) // _BLOCK_SIDE
    blocks = np.empty((grid_rows * grid_columns, 7))
    block_count = 0
    for i in range(grid_rows):
        y_range = top + height * i // grid_rows, top + height * (i + 1) // grid_rows
        y_centrality = math.sin(math.pi * (i + 0.5) / grid_rows)
        for j in range(grid_columns):
            x_range = left + width * j // grid_columns, left + width * (j + 1) // grid_columns
            block = blocks[block_count]
            _measure_block(image_a, image_b, y_range, x_range, block)
            centrality = y_centrality * math.sin(math.pi * (j + 0.5) / grid_columns)
            block[_POSITION_WEIGHT] = _BORDER_WEIGHT + (1 - _BORDER_WEIGHT) * centrality
            block_count += block[_AREA] > 0.4
    return blocks[:block_count]


@njit(nogil=True, cache=True, error_model="numpy", inline="always")
def _measure_block(
    image_a: NDArray[np.float32],
    image_b: NDArray[np.float32],
    y_range: tuple[int, int],
    x_range: tuple[int, int],
    out: NDArray[np.float64],
) -> None:
    """Write one block's statistics to `out`.

    The correlation is that of the mean-subtracted gradients, so it ignores a linear illumination
    gradient.
    """
    count = sum_a = sum_b = aa = bb = ab = ax = ay = bx = by = 0.0
    for y in range(y_range[0], y_range[1]):
        for x in range(x_range[0], x_range[1]):
            a, b = image_a[y, x], image_b[y, x]
            b_dx, b_dy = image_b[y, x + 1] - b, image_b[y + 1, x] - b
            if math.isnan(b_dx + b_dy):
                continue
            a_dx, a_dy = image_a[y, x + 1] - a, image_a[y + 1, x] - a
            count, sum_a, sum_b = count + 1, sum_a + a, sum_b + b
            ax, ay, bx, by = ax + a_dx, ay + a_dy, bx + b_dx, by + b_dy
            aa += a_dx * a_dx + a_dy * a_dy
            bb += b_dx * b_dx + b_dy * b_dy
            ab += a_dx * b_dx + a_dy * b_dy
    n = max(count, 1.0)
    aa = max(aa - (ax * ax + ay * ay) / n, 1e-6)
    bb = max(bb - (bx * bx + by * by) / n, 1e-6)
    out[_AREA] = min(count / _BLOCK_SIDE**2, 1.0)
    out[_MEAN_A], out[_MEAN_B] = sum_a / n, sum_b / n
    out[_GRADIENT_A], out[_GRADIENT_B] = math.sqrt(aa / n), math.sqrt(bb / n)
    out[_NCC] = (ab - (ax * bx + ay * by) / n) / math.sqrt(aa * bb)


@njit(nogil=True, cache=True, error_model="numpy", inline="always")
def _fit_illumination(blocks: NDArray[np.float64]) -> tuple[float, float, float]:
    """Return each image's mean brightness over the agreeing blocks, and the gain from a to b."""
    sum_a = sum_b = 0.0
    total_weight = gradient_a = gradient_b = 1e-9
    for block in blocks:
        if block[_NCC] > _MIN_AGREEING_NCC:
            weight = min(block[_GRADIENT_A], block[_GRADIENT_B])
            sum_a += weight * block[_MEAN_A]
            sum_b += weight * block[_MEAN_B]
            gradient_a += block[_GRADIENT_A]
            gradient_b += block[_GRADIENT_B]
            total_weight += weight
    return sum_a / total_weight, sum_b / total_weight, gradient_b / gradient_a


@njit(nogil=True, cache=True, error_model="numpy")
def _score_blocks(blocks: NDArray[np.float64]) -> tuple[float, float, float, float]:
    """Return the fields of `PhotometricAgreement`."""
    mean_a, mean_b, gain = _fit_illumination(blocks)
    agreeing_weight = ncc_sum = evidence = 0.0
    informative_weight = total_weight = 1e-9
    for block in blocks:
        weight = block[_AREA] * block[_POSITION_WEIGHT]
        ncc = max(block[_NCC], 0.0)
        gradient = max(block[_GRADIENT_A], block[_GRADIENT_B])
        texture = min(gradient / _MIN_TEXTURED_GRADIENT, 1.0) ** 2
        total_weight += weight
        informative_weight += weight * texture
        if ncc > _MIN_AGREEING_NCC:
            agreeing_weight += weight * texture
            ncc_sum += weight * texture * ncc
        else:
            expected = gain * (block[_MEAN_A] - mean_a)
            if abs(block[_MEAN_B] - mean_b - expected) > _MAX_BRIGHTNESS_ERROR + abs(expected) / 2:
                informative_weight += weight * (1 - texture)
        log_likelihood = -1.5 * math.log(1.03 - ncc**2)
        evidence += block[_AREA] * max(texture, 0.3) * (log_likelihood - 0.7)
    mean_ncc = ncc_sum / max(agreeing_weight, 1e-9)
    return agreeing_weight / informative_weight, agreeing_weight / total_weight, mean_ncc, evidence
