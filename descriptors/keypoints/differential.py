"""The paper's keypoint descriptor: differential invariants at Harris corners, at several scales.

The paper defines no match criterion. We compress the invariants' long tails with asinh and whiten
them by the covariance of true pairs' differences, so that a match is a short Euclidean distance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import ClassVar, Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from descriptors.decoding import Page
from descriptors.keypoints import jets
from descriptors.keypoints.jets import InvariantCount
from descriptors.keypoints.keypoint_set import Keypoints

SCALE_STEP = 2 ** (1 / 4)
"""The invariants tolerate a scale change of about 10%, which is half of this step."""
NOISE_SIGMA = 6.0
"""The standard deviation of a vector component between two views of one keypoint."""

_DERIVATIVE_SIGMA = 1.5
_WINDOW_SIGMA = 2.0
_HARRIS_K = 0.06
_MIN_RESPONSE = 1e-4
"""The Harris response of a corner with a contrast of about three gray levels."""
_SUPPRESSION_WINDOW = np.ones((5, 5), np.uint8)


@dataclass(frozen=True, slots=True)
class DifferentialParams:
    ID_KEYS: ClassVar[Mapping[str, str]] = frozendict(
        kind="kind", invariants="invariants", scales="scales", side="side", spacing="spacing"
    )

    kind: Literal["differential"] = "differential"
    invariants: InvariantCount = 7
    """9 are invariant to rotation, 8 also to a brightness offset, and 7 also to a gain."""
    scales: int = 5
    """The number of scales. Five span a factor of two."""
    side: int = 512
    """Larger images are downscaled to this longer side."""
    spacing: int = 22
    """Each scale keeps one keypoint per `spacing` x `spacing` of its pixels, so that a crop has
    about the same keypoints as that region of the full image."""

    def __post_init__(self) -> None:
        if self.invariants not in (9, 8, 7):
            raise ValueError(f"invariants must be 9, 8 or 7, got {self.invariants}")
        for name, minimum, maximum in ("scales", 1, 12), ("side", 64, 1024), ("spacing", 12, 64):
            value = getattr(self, name)
            if not minimum <= value <= maximum:
                raise ValueError(f"{name} must be from {minimum} to {maximum}, got {value}")

    @property
    def dimensions(self) -> int:
        return self.invariants


class WhiteningTransform(NamedTuple):
    """Maps invariants to descriptor vectors. scripts/learn_differential.py learns it."""

    knees: NDArray[np.float64]
    """For each invariant, the value at which asinh changes from linear to logarithmic."""
    whitening: NDArray[np.float64]
    """The matrix. The two components that mirroring negates come last."""

    def compute_vectors(self, invariants: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.arcsinh(invariants / self.knees) @ self.whitening


@cache
def load_whitening_transform(invariant_count: InvariantCount) -> WhiteningTransform:
    with (resources.files(__package__) / "differential.npz").open("rb") as file:
        arrays = np.load(file)
        return WhiteningTransform(
            arrays[f"knees_{invariant_count}"], arrays[f"whitening_{invariant_count}"]
        )


def compute_input_side(width: int, height: int, params: DifferentialParams) -> int:
    return min(max(width, height), params.side)


def extract_keypoints(page: Page, params: DifferentialParams, *, is_query: bool) -> Keypoints:
    frames, invariants = extract_invariants(page.rgb, params)
    vectors = load_whitening_transform(params.invariants).compute_vectors(invariants)
    odd_count = len(jets.ODD_INVARIANTS)
    return Keypoints.from_page(page, frames, vectors, is_query=is_query, odd_count=odd_count)


def extract_invariants(
    rgb: NDArray[np.uint8], params: DifferentialParams
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return (n, 4) frames in the pixels of `rgb` and their invariants, strongest first."""
    gray = np.asarray(cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2GRAY), np.float32)
    size = np.array(gray.shape[::-1])
    frames = [np.empty((0, 4))]
    invariants = [np.empty((0, params.invariants))]
    for reduction in SCALE_STEP ** np.arange(params.scales):
        level_size = np.rint(size / reduction).astype(int)
        if level_size.min() <= 2 * jets.MARGIN:
            break
        resized = cv2.resize(gray, level_size.tolist(), interpolation=cv2.INTER_AREA)
        level = np.asarray(resized, np.float32)
        interior_area = (level_size - 2 * jets.MARGIN).prod()
        corners = detect_harris_corners(level, interior_area // params.spacing**2 + 1)
        jet = jets.compute_jet(level, corners)
        positions = (corners + 0.5) * size / level_size - 0.5
        scales = np.full(len(corners), jets.SIGMA * reduction)
        angles = np.arctan2(jet.first[:, 1], jet.first[:, 0])
        frames.append(np.column_stack([positions, scales, angles]))
        invariants.append(jets.compute_invariants(jet, params.invariants))
    # Interleave the levels by each keypoint's relative rank within its level.
    ranks = np.concatenate([np.linspace(0, 1, len(level_frames)) for level_frames in frames])
    order = np.argsort(ranks, kind="stable")
    return np.concatenate(frames)[order], np.concatenate(invariants)[order]


def detect_harris_corners(gray: NDArray[np.float32], max_count: int) -> NDArray[np.float64]:
    """Return sub-pixel (x, y) of corners at least jets.MARGIN from the border, strongest first."""
    smoothed = cv2.GaussianBlur(gray, (0, 0), _DERIVATIVE_SIGMA)
    dx = cv2.Scharr(smoothed, cv2.CV_32F, 1, 0, scale=1 / 32)
    dy = cv2.Scharr(smoothed, cv2.CV_32F, 0, 1, scale=1 / 32)
    products = dx * dx, dx * dy, dy * dy
    xx, xy, yy = (cv2.GaussianBlur(product, (0, 0), _WINDOW_SIGMA) for product in products)
    response = xx * yy - xy * xy - _HARRIS_K * (xx + yy) ** 2

    is_peak = (response >= cv2.dilate(response, _SUPPRESSION_WINDOW)) & (response > _MIN_RESPONSE)
    interior = slice(jets.MARGIN, -jets.MARGIN)
    y, x = np.array(np.nonzero(is_peak[interior, interior])) + jets.MARGIN
    strongest = np.argsort(-response[y, x], kind="stable")[:max_count]
    y, x = y[strongest], x[strongest]

    before = np.column_stack([response[y, x - 1], response[y - 1, x]])
    after = np.column_stack([response[y, x + 1], response[y + 1, x]])
    curvature = np.maximum(2 * response[y, x, None] - before - after, _MIN_RESPONSE**2)
    return np.column_stack([x, y]) + (0.5 * (after - before) / curvature).clip(-0.49, 0.49)
