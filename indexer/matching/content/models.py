"""Value types of the content comparison."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs erase the dtype, so the aliases document it without enforcing it.
type Pixels = NDArray[Any]
"""uint8 (H, W, 3) RGB, or (H, W) gray levels or mask."""
type Plane = NDArray[Any]
"""float32 (H, W), in 8-bit levels."""
type Homography = NDArray[np.float64]
"""(3, 3), with pixel centers at integer coordinates."""
type Size = tuple[int, int]
"""Width and height."""


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, slots=True)
class ContentImage:
    """Decoded pixels, possibly reduced, and the full size of the image that they show.

    With transparency, `pixels` is composited on white and `alpha` is the (H, W) opacity.
    """

    pixels: Pixels
    width: int
    height: int
    alpha: Pixels | None = None

    def __post_init__(self) -> None:
        shape, dtype = self.pixels.shape, self.pixels.dtype
        if dtype != np.uint8 or len(shape) < 2 or shape[2:] not in ((), (3,)) or 0 in shape:
            raise ValueError(f"expected uint8 pixels of (H, W) or (H, W, 3), got {dtype} {shape}")
        if min(self.size) < 1:
            raise ValueError(f"expected a positive width and height, got {self.size}")
        alpha = self.alpha
        if alpha is not None and (alpha.dtype != np.uint8 or alpha.shape != shape[:2]):
            raise ValueError(f"expected uint8 alpha {shape[:2]}, got {alpha.dtype} {alpha.shape}")

    @property
    def size(self) -> Size:
        return self.width, self.height


@dataclass(frozen=True, slots=True)
class ContentDifference:
    boxes: tuple[Box, ...]
    """In the stored image's full-size pixels, largest first."""
    changed_fraction: float
    """The fraction of the overlap that differs."""

    @property
    def is_same(self) -> bool:
        return not self.boxes


@dataclass(frozen=True, slots=True)
class ComparisonParams:
    max_pixel_count: int
    """A larger overlap is reduced to this area."""
    threshold_scale: float
    """Multiplies every residual threshold."""


FULL_PASS = ComparisonParams(max_pixel_count=4_000_000, threshold_scale=1.0)
"""Supports a claim of `copy`. An A4 page is compared at 200 dpi."""
COARSE_PASS = ComparisonParams(max_pixel_count=160 * 160, threshold_scale=1.25)
"""Locates large differences on thumbnails or previews. It cannot see a changed digit."""
