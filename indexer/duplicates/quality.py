"""Choice of the image of a duplicate group to keep, by real detail and not by pixel count.

Each operation that derives a copy loses something measurable: frame area, color, energy at high
frequencies, or precision of DCT coefficients. `measure_quality` records these once for an image,
and `rank_by_quality` compares them in the group's frame.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cmp_to_key

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from indexer.matching.content.color import convert_to_gray, is_grayscale
from indexer.matching.content.geometry import compute_scale, get_corners, transform_points
from indexer.matching.content.models import Box, ContentImage, Homography, Pixels
from indexer.matching.content.palette import count_palette_colors
from indexer.matching.content.transparency import composite_image

_LINE_COUNT = 192
# Half-octave steps, as fractions of the Nyquist frequency.
_CUTOFFS = 2 ** (-0.5 * np.arange(1, 17))
_BLOCK_COUNT = 1500
_SAMPLED_BLOCK_COUNT = 64
_FREQUENCIES = ((0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2), (2, 1), (2, 2), (0, 3), (3, 0))
_STEPS = np.arange(2, 100)
_MIN_COEFFICIENT_COUNT = 30
_MIN_PERIODICITY = 0.45
_MIN_REQUANTIZED_FREQUENCY_COUNT = 2
_MAX_MARGIN_DEVIATION = 2
_MIN_EDGE_CONTRAST = 24
_MIN_BAR_EDGE_FRACTION = 0.3
_RINGING_WIDTH = 10

_RELATIVE_PLACEMENT_ERROR = 0.01
_MIN_OBLIQUE_SLOPE = 0.01
_MAX_EQUAL_AREA_RATIO = 1.03
_MAX_EQUAL_SCALE_RATIO = 1.02
_MIN_DETAIL_RATIO = 1.02
_IDENTICAL_DETAIL_TOLERANCE = 1e-4
_MAX_EQUAL_STEP_RATIO = 1.05
# A rotation or a mirroring alone changes the file size by a few percent.
_MAX_EQUAL_SIZE_RATIO = 1.08
_MIN_ROUNDED_FRACTION = 0.98
_MAX_HIDDEN_STEP_RATIO = 2.5
# About JPEG quality 65.
_MIN_COARSE_STEP = 9
# Cameras write HEIF, whereas WebP and AVIF are usually converted from another format.
_DELIVERY_TYPES = frozenset({"image/webp", "image/avif"})
_CAMERA_TYPES = frozenset({"image/heic", "image/heif"})


@dataclass(frozen=True, slots=True)
class ImageQuality:
    """Plain numbers, so that they can be stored with the image."""

    width: int
    height: int
    content_box: Box
    """The image without its uniform margins, in full-size pixels."""
    has_bars: bool
    """Whether a margin ends in a straight edge, as letterbox bars do."""
    has_filled_corners: bool
    """Whether all four corners have one color, as after a rotation by an oblique angle."""
    decoded_scale: float
    """Measured pixels per full-size pixel."""
    detail: tuple[float, ...]
    """Fraction of the content's luminance variance above each of `_CUTOFFS`."""
    quantization_steps: tuple[int, ...]
    """JPEG step of each of `_FREQUENCIES`, in any file format. 1 where none is detected."""
    is_requantized: bool
    """Whether a coarser quantization preceded the one that `quantization_steps` reports."""
    coefficients: tuple[int, ...]
    """`_FREQUENCIES` of evenly spaced blocks, to recognize a conversion to JPEG."""
    color_rank: int
    """0 for grayscale, 1 for a palette, 2 for full color."""
    has_alpha: bool
    media_type: str
    byte_count: int


@dataclass(frozen=True, slots=True)
class PlacedImage:
    quality: ImageQuality
    homography: Homography
    """From the member's full-size pixels to any frame that the whole group shares."""


def measure_quality(image: ContentImage, media_type: str, byte_count: int) -> ImageQuality:
    """Measure `image`, which should be decoded at full size.

    A reduced decode hides JPEG quantization and the detail above its own resolution.
    """
    pixels = composite_image(image, (128.0, 128.0, 128.0))
    gray = convert_to_gray(pixels)
    box, has_bars = _find_content_box(gray)
    scale = gray.shape[1] / image.width
    content = gray[box.y : box.y + box.height, box.x : box.x + box.width]
    steps, is_requantized = _estimate_quantization(gray)
    return ImageQuality(
        width=image.width,
        height=image.height,
        content_box=Box(*(round(value / scale) for value in box)),
        has_bars=has_bars,
        has_filled_corners=_has_filled_corners(gray),
        decoded_scale=scale,
        detail=_measure_detail(content),
        quantization_steps=steps,
        is_requantized=is_requantized,
        coefficients=_sample_coefficients(gray),
        color_rank=0 if is_grayscale(pixels) else 1 if count_palette_colors(pixels) else 2,
        has_alpha=image.alpha is not None,
        media_type=media_type,
        byte_count=byte_count,
    )


def rank_by_quality(members: Sequence[PlacedImage]) -> list[int]:
    """Return the indices of `members`, the one to keep first. Ties keep their order."""

    def compare_indices(first: int, second: int) -> int:
        return _compare_members(members[second], members[first])

    return sorted(range(len(members)), key=cmp_to_key(compare_indices))


def _compare_members(first: PlacedImage, second: PlacedImage) -> int:
    """Return 1 if `first` is better, -1 if `second` is, and 0 for a tie."""
    a, b = first.quality, second.quality
    # The length of a pixel of `first` in pixels of `second`.
    homography = np.linalg.inv(second.homography) @ first.homography
    scale = compute_scale(homography, (a.width, a.height))
    axis_components = np.abs(homography[0, :2])
    is_oblique = axis_components.min() > _MIN_OBLIQUE_SLOPE * axis_components.max()
    if is_oblique and (order := b.has_filled_corners - a.has_filled_corners):
        return order
    frame_ratio = scale**2 * a.width * a.height / (b.width * b.height)
    frame_order = _compare_ratio(frame_ratio, _MAX_EQUAL_AREA_RATIO)
    if frame_order and not _is_padded(*(first, second)[::frame_order]):
        return frame_order
    if order := (a.color_rank > 0) - (b.color_rank > 0) or a.has_alpha - b.has_alpha:
        return order
    scale_order = _compare_ratio(scale, _MAX_EQUAL_SCALE_RATIO)
    # A padded image loses, unless its content has the higher resolution.
    if frame_order and scale_order != -frame_order:
        return -frame_order
    if scale_order:
        return _compare_resolutions(a, b, scale)
    return _compare_encodings(a, b)


def _is_padded(larger: PlacedImage, smaller: PlacedImage) -> bool:
    """Return whether `larger` is `smaller` with padding, as opposed to `smaller` being a crop."""
    quality, size = larger.quality, np.array([smaller.quality.width, smaller.quality.height])
    homography = np.linalg.inv(smaller.homography) @ larger.homography
    box = quality.content_box
    corners = get_corners((box.width, box.height)) + np.array([box.x, box.y])
    content = transform_points(homography, corners)
    tolerance = 3 + _RELATIVE_PLACEMENT_ERROR * size
    if (content < -tolerance).any() or (content > size + tolerance).any():
        return False
    # White padding of a white margin has no edge. Padding usually extends one axis only.
    outline = transform_points(homography, get_corners((quality.width, quality.height)))
    return quality.has_bars or bool((np.ptp(outline, axis=0) < size + tolerance).any())


def _compare_resolutions(first: ImageQuality, second: ImageQuality, scale: float) -> int:
    """Prefer the finer image only if it has more energy in and above the coarser one's top octave.

    Resampling in either direction attenuates that band, and an enlargement adds nothing above it.
    """
    if scale > 1:
        return -_compare_resolutions(second, first, 1 / scale)
    decoded_scale = scale * second.decoded_scale / first.decoded_scale
    if decoded_scale > 1 / _MAX_EQUAL_SCALE_RATIO:
        # Both were decoded at one reduced size, so the difference was not measured.
        return 1
    cutoff = _CUTOFFS[1] * decoded_scale
    log_detail = np.interp(-np.log(cutoff), -np.log(_CUTOFFS), np.log(first.detail))
    return 1 if math.exp(log_detail) > _MIN_DETAIL_RATIO * second.detail[1] else -1


def _compare_encodings(first: ImageQuality, second: ImageQuality) -> int:
    """Compare two images of equal frame and resolution.

    Detail does not order them, because compression adds about as much energy as it removes.
    """
    if first.color_rank != second.color_rank:
        return 1 if first.color_rank > second.color_rank else -1
    # With equal information, the extra bytes come from saving the image again.
    size_ratio = max(1, second.byte_count) / max(1, first.byte_count)
    size_order = _compare_ratio(size_ratio, _MAX_EQUAL_SIZE_RATIO)
    if np.allclose(first.detail, second.detail, rtol=_IDENTICAL_DETAIL_TOLERANCE, atol=0):
        return size_order
    if order := _is_jpeg_conversion(second, first) - _is_jpeg_conversion(first, second):
        return order
    if order := _rank_format(first) - _rank_format(second):
        return 1 if order > 0 else -1
    if first.media_type in _CAMERA_TYPES | _DELIVERY_TYPES:
        # These codecs leave no lattice, and the higher bit rate is the only evidence.
        return -size_order
    step_ratio = float(np.median(np.divide(second.quantization_steps, first.quantization_steps)))
    # A step of over twice the later one is reported itself, so only a closer one can be hidden.
    order = second.is_requantized - first.is_requantized
    if order and not _compare_ratio(step_ratio, _MAX_HIDDEN_STEP_RATIO):
        return order
    if order := _compare_ratio(step_ratio, _MAX_EQUAL_STEP_RATIO):
        return order
    if np.median(first.quantization_steps) == 1:
        return (second.media_type == "image/jpeg") - (
            first.media_type == "image/jpeg"
        ) or size_order
    return size_order


def _is_jpeg_conversion(converted: ImageQuality, source: ImageQuality) -> bool:
    """Return whether `converted` is `source`, a WebP or AVIF, with its coefficients rounded.

    In the opposite direction, the codec's error exceeds half a JPEG step for many coefficients.
    """
    if converted.media_type != "image/jpeg" or source.media_type not in _DELIVERY_TYPES:
        return False
    if not source.coefficients or len(source.coefficients) != len(converted.coefficients):
        return False
    errors = np.abs(np.subtract(converted.coefficients, source.coefficients))
    limits = np.divide(converted.quantization_steps, 2) + 1
    is_rounded = errors.reshape(-1, len(_FREQUENCIES)) <= limits
    return bool(is_rounded.mean() >= _MIN_ROUNDED_FRACTION)


def _rank_format(quality: ImageQuality) -> int:
    """Order formats by how likely they are to hold the original."""
    if quality.media_type in _CAMERA_TYPES:
        return 3
    if quality.media_type in _DELIVERY_TYPES:
        return 1
    return 2 if np.mean(quality.quantization_steps) < _MIN_COARSE_STEP else 0


def _compare_ratio(ratio: float, tolerance: float) -> int:
    return int(ratio > tolerance) - int(ratio < 1 / tolerance)


def _has_filled_corners(gray: Pixels) -> bool:
    corners = gray[:: max(1, gray.shape[0] - 1), :: max(1, gray.shape[1] - 1)]
    return bool(np.ptp(corners) < _MIN_EDGE_CONTRAST)


def _find_content_box(gray: Pixels) -> tuple[Box, bool]:
    """Return the box inside the uniform margins, and whether any margin is a bar."""
    margins = [_measure_margin(view) for view in (gray, gray[::-1], gray.T, gray.T[::-1])]
    (top, bottom, left, right), is_bar = zip(*margins, strict=True)
    width, height = gray.shape[1] - left - right, gray.shape[0] - top - bottom
    if min(width, height) < 1:
        return Box(0, 0, gray.shape[1], gray.shape[0]), False
    return Box(left, top, width, height), any(is_bar)


def _measure_margin(gray: Pixels) -> tuple[int, bool]:
    """Return the number of leading uniform rows, and whether they end in a straight edge."""
    samples = gray[:, :: 1 + gray.shape[1] // 512].astype(np.int16)
    deviations = np.abs(samples - np.int16(np.median(samples[0])))
    edge_fractions = (deviations > _MIN_EDGE_CONTRAST).mean(axis=1)
    is_uniform = (deviations.mean(axis=1) < _MAX_MARGIN_DEVIATION) & (edge_fractions == 0)
    start = int(is_uniform.argmin())
    if start == 0:
        return 0, False
    # JPEG ringing precedes the edge of a bar.
    is_edge = edge_fractions[start : start + _RINGING_WIDTH] > _MIN_BAR_EDGE_FRACTION
    return start + int(is_edge.argmax()), bool(is_edge.any())


def _measure_detail(gray: Pixels) -> tuple[float, ...]:
    """Sum the power spectra of evenly spaced rows and columns above each cutoff."""
    energies = np.full(len(_CUTOFFS), 1e-6)
    for plane in (gray, gray.T):
        count = min(len(plane), _LINE_COUNT)
        lines = plane[((np.arange(count) + 0.5) * len(plane) / count).astype(int)]
        length = lines.shape[1]
        power = (fft.dct(lines.astype(np.float32), norm="ortho") ** 2).mean(axis=0) / length
        tails = np.cumsum(power[::-1], dtype=np.float64)[::-1]
        energies += np.interp(np.maximum(1, _CUTOFFS * length), np.arange(length), tails)
    # Division by the variance keeps a copy with more contrast from having more detail.
    variance = float(cv2.meanStdDev(gray)[1][0, 0]) ** 2 + 1
    return tuple((energies / (2 * variance)).tolist())


def _estimate_quantization(gray: Pixels) -> tuple[tuple[int, ...], bool]:
    """Find the lattice that a JPEG encoder left in the coefficients of 8 x 8 blocks.

    After Fan and de Queiroz (2003), with the periodicity of the coefficients in place of their
    likelihood. The largest periodic step survives a later save at a higher quality.
    """
    row_count, column_count = gray.shape[0] // 8, gray.shape[1] // 8
    estimates = []
    # After an EXIF rotation, the grid starts at another corner.
    for top in {0, gray.shape[0] % 8}:
        for left in {0, gray.shape[1] % 8}:
            grid = gray[top : top + 8 * row_count, left : left + 8 * column_count]
            indices = np.arange(0, row_count * column_count, 1 + grid.size // (64 * _BLOCK_COUNT))
            rows, columns = np.divmod(indices, max(1, column_count))
            blocks = grid.reshape(row_count, 8, column_count, 8)[rows, :, columns]
            # Clipping moves coefficients off the lattice.
            blocks = blocks[((blocks > 0) & (blocks < 255)).all(axis=(1, 2))]
            coefficients = fft.dctn(blocks.astype(np.float32), axes=(1, 2), norm="ortho")
            samples = [coefficients[:, u, v] for u, v in _FREQUENCIES]
            steps = tuple(_find_period(sample) for sample in samples)
            gap_count = sum(map(_has_histogram_gap, samples, steps, strict=True))
            estimates.append((steps, gap_count >= _MIN_REQUANTIZED_FREQUENCY_COUNT))
    return max(estimates, key=lambda estimate: sum(estimate[0]))


def _sample_coefficients(gray: Pixels) -> tuple[int, ...]:
    row_count, column_count = gray.shape[0] // 8, gray.shape[1] // 8
    if not row_count * column_count:
        return ()
    indices = np.linspace(0, row_count * column_count - 1, _SAMPLED_BLOCK_COUNT).astype(int)
    rows, columns = np.divmod(indices, column_count)
    grid = gray[: 8 * row_count, : 8 * column_count].reshape(row_count, 8, column_count, 8)
    coefficients = fft.dctn(grid[rows, :, columns].astype(np.float32), axes=(1, 2), norm="ortho")
    samples = np.stack([coefficients[:, u, v] for u, v in _FREQUENCIES], axis=1)
    return tuple(np.rint(samples).astype(int).ravel().tolist())


def _has_histogram_gap(coefficients: NDArray[np.float32], step: int) -> bool:
    """Detect double quantization (Lukas and Fridrich, 2003): natural histograms only decrease."""
    counts = np.bincount(np.rint(np.abs(coefficients) / step).astype(int), minlength=3)[1:12]
    return bool((np.diff(counts) > 3 * np.sqrt(counts[1:] + counts[:-1])).any())


def _find_period(coefficients: NDArray[np.float32]) -> int:
    """Return the largest step whose nonzero multiples the coefficients cluster at, or 1."""
    values, counts = np.unique(np.rint(2 * np.abs(coefficients)) / 2, return_counts=True)
    phases = values / _STEPS[:, None]
    weights = counts * (phases > 0.5)
    totals = weights.sum(axis=1)
    periodicity = (weights * np.cos(2 * np.pi * phases)).sum(axis=1) / np.maximum(1, totals)
    # The mean of N random cosines has a deviation of 0.7 / sqrt(N).
    threshold = np.maximum(_MIN_PERIODICITY, 3.5 / np.sqrt(np.maximum(1, totals)))
    is_periodic = (periodicity > threshold) & (totals >= _MIN_COEFFICIENT_COUNT)
    if not is_periodic.any():
        return 1
    # A step next to the true one also passes when most coefficients are one multiple.
    is_near_largest = is_periodic & (0.75 * _STEPS[is_periodic][-1] < _STEPS)
    return int(_STEPS[np.argmax(periodicity * is_near_largest)])
