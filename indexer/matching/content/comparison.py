"""The content comparison: align, equalize, and threshold the residual."""

import zlib
from dataclasses import replace

import cv2
import numpy as np

from indexer.matching.content.alignment import AlignedPair, align_images
from indexer.matching.content.blur import equalize_blur
from indexer.matching.content.color import (
    convert_to_gray,
    is_grayscale,
    is_single_color_object,
    match_gray_conversion,
)
from indexer.matching.content.featureless import has_independent_noise, is_featureless
from indexer.matching.content.geometry import compute_scale, create_scaling, get_size, is_bounded
from indexer.matching.content.models import (
    FULL_PASS,
    Box,
    ComparisonParams,
    ContentDifference,
    ContentImage,
    Homography,
    Pixels,
)
from indexer.matching.content.palette import equalize_palette
from indexer.matching.content.regions import find_regions, transform_box
from indexer.matching.content.residuals import compute_scores
from indexer.matching.content.tone import equalize_tone
from indexer.matching.content.transparency import composite_image, list_backgrounds

_MAX_EQUAL_SCALE = 1.03


def compare_content(
    query: ContentImage,
    stored: ContentImage,
    homography: Homography,
    *,
    inverted: bool = False,
    params: ComparisonParams = FULL_PASS,
) -> ContentDifference:
    """Find what differs inside the overlap, beyond resampling, compression and global tone.

    `homography` approximately maps full-size query pixels to full-size stored pixels. `inverted`
    says that one image is a negative. If the images cannot be compared, because the homography is
    degenerate or the overlap is under 8 pixels a side, the whole stored image is a difference.

    The relation is symmetric but not transitive: two invoices can both match one thumbnail.
    """
    homography = np.asarray(homography, np.float64)
    if homography.shape != (3, 3):
        raise ValueError(f"expected a (3, 3) homography, got {homography.shape}")
    incomparable = ContentDifference((Box(0, 0, *stored.size),), 1.0)
    if not _is_usable(homography, query, stored):
        return incomparable
    from_query = create_scaling(get_size(query.pixels), query.size)
    from_stored = create_scaling(get_size(stored.pixels), stored.size)
    decoded = np.linalg.inv(from_stored) @ homography @ from_query
    if _is_stored_reference(query, stored, decoded):
        reference, moving, to_stored = stored, query, from_stored
    else:
        reference, moving, to_stored = query, stored, homography @ from_query
        decoded = np.linalg.inv(decoded)
    if inverted:
        moving = _invert_image(moving)

    for background in list_backgrounds(reference, moving, decoded):
        composites = composite_image(reference, background), composite_image(moving, background)
        pair = align_images(*composites, decoded, params.max_pixel_count)
        if pair is None:
            return incomparable
        boxes, fraction = _compare_aligned(pair, params)
        if boxes:
            to_stored = to_stored @ pair.to_reference
            stored_boxes = tuple(transform_box(box, to_stored, stored.size) for box in boxes)
            return ContentDifference(stored_boxes, fraction)
    return ContentDifference((), 0.0)


def compile_kernels() -> None:
    """Compile or load every numba kernel, so that the first search does not."""
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 256, (8, 16, 3), dtype=np.uint8)
    sharp = cv2.resize(noise, (64, 64), interpolation=cv2.INTER_NEAREST)
    blurred = cv2.GaussianBlur(sharp, (0, 0), 1)
    # The blurred image runs the blur kernels, and the noisy one the palette kernels.
    noisy = cv2.add(sharp, rng.integers(0, 4, (64, 64, 3), dtype=np.uint8))
    for pixels in (blurred, noisy):
        compare_content(ContentImage(sharp, 64, 64), ContentImage(pixels, 64, 64), np.eye(3))


def _is_usable(homography: Homography, query: ContentImage, stored: ContentImage) -> bool:
    if not np.isfinite(homography).all() or np.linalg.det(homography) == 0:
        return False
    return (
        is_bounded(homography, query.size)
        and is_bounded(np.linalg.inv(homography), stored.size)
        and 1e-3 < compute_scale(homography, query.size) < 1e3
    )


def _is_stored_reference(query: ContentImage, stored: ContentImage, homography: Homography) -> bool:
    """Choose the coarser image as the reference, by a rule independent of argument order."""
    forward = compute_scale(homography, get_size(query.pixels))
    backward = compute_scale(np.linalg.inv(homography), get_size(stored.pixels))
    if max(forward / backward, backward / forward) > _MAX_EQUAL_SCALE**2:
        return forward < backward
    if stored.pixels.shape != query.pixels.shape:
        return (stored.pixels.size, stored.pixels.shape) < (query.pixels.size, query.pixels.shape)
    return zlib.crc32(stored.pixels[::4].tobytes()) <= zlib.crc32(query.pixels[::4].tobytes())


def _invert_image(image: ContentImage) -> ContentImage:
    # On black, the negative is alpha minus the color; on white, that is 255 minus the color.
    return replace(image, pixels=255 - composite_image(image, (0.0, 0.0, 0.0)))


def _compare_aligned(pair: AlignedPair, params: ComparisonParams) -> tuple[list[Box], float]:
    first, second, mask = pair.reference, pair.moving, pair.mask
    has_structure = not (is_featureless(first, mask) and is_featureless(second, mask))
    if has_independent_noise(first, second, mask, has_structure=has_structure):
        return [Box(*cv2.boundingRect(mask))], 1.0
    noise_gain, tone_shift = 1.0, 0.0
    if has_structure:
        first, second = _equalize_channels(first, second, mask)
        if first.ndim == 3:
            first, second = equalize_palette(first, second)
        first, second, noise_gain = equalize_blur(first, second, mask)
        first, second, tone_shift = equalize_tone(first, second, mask)
    elif first.ndim != second.ndim:
        first, second = _equalize_channels(first, second, mask)
    scores = compute_scores(first, second, mask, params.threshold_scale * noise_gain, tone_shift)
    return find_regions(scores, mask)


def _equalize_channels(first: Pixels, second: Pixels, mask: Pixels) -> tuple[Pixels, Pixels]:
    """Convert both images to gray if either has no color."""
    match is_grayscale(first), is_grayscale(second):
        case (True, False) | (False, True) if first.ndim == second.ndim and (
            is_single_color_object(first, mask) or is_single_color_object(second, mask)
        ):
            return first, second  # A black shirt is no grayscale conversion of a navy one.
        case True, True:
            return convert_to_gray(first), convert_to_gray(second)
        case True, False:
            gray = convert_to_gray(first)
            return gray, match_gray_conversion(second, gray, mask)
        case False, True:
            gray = convert_to_gray(second)
            return match_gray_conversion(first, gray, mask), gray
        case _:
            return first, second
