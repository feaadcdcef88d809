"""The parameters and presets of Semantic-Spatial Matching."""

from dataclasses import dataclass
from typing import Literal

VERSION = 1
INPUT_SIDE = 384
"""The longer side at which a page is decoded, and the upper limit of `SsmParams.side`."""

PYRAMID_LEVELS = 3
"""The depth of the paper's spatial pyramid: 1 + 4 + 16 regions."""

_MAX_DIMENSIONS = 200_000

Representation = Literal["bovw", "reordered", "spm", "ssm"]


def count_regions(levels: int) -> int:
    """Return the number of regions in the first `levels` levels of the spatial pyramid."""
    return (4**levels - 1) // 3


@dataclass(frozen=True, slots=True)
class SsmParams:
    """How an image is encoded as a spatial pyramid. The defaults are the `tuned` preset."""

    side: int = 272
    """Every image is resampled to the area of a square with this side."""
    scales: int = 4
    """Patches are 16 px wide at the first scale, and sqrt(2) times wider at each further one."""
    step: int = 1
    """The stride between patches, in quarters of a patch."""
    rooted: bool = True
    """Use RootSIFT (Arandjelović and Zisserman, 2012) instead of Lowe's clipping."""
    mirror: bool = True
    """Make features invariant to mirroring. Disable it if labels distinguish left from right."""
    components: int = 64
    """The dimensions of a patch after PCA. 128 keeps the SIFT descriptor unchanged."""
    place_weight: float = 0.8
    """Above 0, two of the components are the patch's position, with this relative weight."""
    words: int = 96
    """The size of the codebook."""
    coding: Literal["counts", "fisher"] = "fisher"
    """What spatial matching compares: word histograms or Fisher vectors."""
    levels: int = 2
    """The pyramid levels that spatial matching uses. Semantic matching uses all three."""

    def __post_init__(self) -> None:
        limits = {
            "side": (64, INPUT_SIDE),
            "scales": (1, 6),
            "step": (1, 4),
            "components": (8, 128),
            "place_weight": (0, 4),
            "words": (2, 1024),
            "levels": (1, PYRAMID_LEVELS),
        }
        for name, (low, high) in limits.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise ValueError(f"{name} must be from {low} to {high}, not {value}")
        if self.coding not in ("counts", "fisher"):
            raise ValueError(f"coding must be 'counts' or 'fisher', not {self.coding!r}")
        dimensions = count_regions(self.levels) * self.code_length
        if dimensions > _MAX_DIMENSIONS:
            raise ValueError(
                f"these parameters give {dimensions:,} dimensions per image and the limit is "
                f"{_MAX_DIMENSIONS:,}: use fewer words, components or levels"
            )

    @property
    def code_length(self) -> int:
        """The dimensions of one region's code."""
        return self.words * (2 * self.components if self.coding == "fisher" else 1)


PRESETS = frozendict(
    tuned=SsmParams(),
    paper=SsmParams(
        scales=1,
        step=2,
        rooted=False,
        mirror=False,
        components=128,
        place_weight=0,
        words=400,
        coding="counts",
        levels=PYRAMID_LEVELS,
    ),
)
