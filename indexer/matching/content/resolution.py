"""The resolution at which two images are decoded for comparison."""

import math

from indexer.matching.content.geometry import compute_scale
from indexer.matching.content.models import FULL_PASS, Homography, Size

# Bounds memory when the overlap is a small part of a large image.
_MAX_DECODED_PIXEL_COUNT = 4 * FULL_PASS.max_pixel_count


def compute_decode_sides(
    query_size: Size, stored_size: Size, homography: Homography | None = None
) -> tuple[int, int]:
    """Return the longer side at which to decode the query and the stored image.

    Both get the pixel density of the coarser one. Without `homography` (query to stored), they
    are assumed to show the same frame. A side never exceeds the full size.
    """
    query_area, stored_area = math.prod(query_size), math.prod(stored_size)
    if homography is None:
        scale = math.sqrt(stored_area / query_area)
    else:
        scale = compute_scale(homography, query_size)
    # An estimated scale near 1 is 1, and resampling by 0.999 only loses detail.
    if abs(math.log(scale)) < 0.02:
        scale = 1.0
    query_factor, stored_factor = min(1.0, scale), min(1.0, 1 / scale)
    areas = query_area * query_factor**2, stored_area * stored_factor**2
    limit = math.sqrt(
        min(1.0, FULL_PASS.max_pixel_count / min(areas), _MAX_DECODED_PIXEL_COUNT / max(areas))
    )
    return (
        max(1, round(max(query_size) * query_factor * limit)),
        max(1, round(max(stored_size) * stored_factor * limit)),
    )
