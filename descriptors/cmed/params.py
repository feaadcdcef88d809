"""CMED's parameters and presets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import not_
from typing import ClassVar, Literal

VERSION = 1
INPUT_SIDE = 384
"""The longer side at which a page is decoded, and the upper limit of `CmedParams.side`."""

MAP_BIN_COUNTS = (72, 6, 10)
"""The number of quantization bins of the color, orientation and intensity maps."""
EDGE_BIN_COUNT = 14

StructureTypes = Literal[7, 9, 28, 30]
StructureSource = Literal["microstructure", "correlation"]

_OMIT_IF_FALSE = frozendict(exclude_if=not_)
"""Field metadata for pydantic, so that settings without the option keep their stored JSON."""


@dataclass(frozen=True, slots=True)
class CmedParams:
    """The defaults are the `tuned` preset."""

    ID_KEYS: ClassVar[Mapping[str, str]] = frozendict(
        structure_types="structure_types",
        structure_source="structure_source",
        depth="depth",
        side="side",
        centred_hues="centred_hues",
        root="root",
        coherence="coherence",
        edges="edges",
    )

    structure_types: StructureTypes = 9
    """9 by element count or 30 by shape; 7 and 28 exclude the empty and the full block."""
    structure_source: StructureSource = "microstructure"
    depth: int = 1
    """The number of pyramid levels, each half the size of the previous one."""
    side: int = 256
    """Larger images are downscaled to this longer side, so that they match their thumbnails."""
    centred_hues: bool = True
    """Center a hue bin on red, where the paper's bin boundary splits skin and brick colors."""
    root: bool = True
    """Take square roots of the histograms, so that a large uniform area does not dominate."""
    coherence: float = 0.75
    """The weight of 88 extra values that measure the smoothness of each bin's area. 0 for none."""
    edges: bool = True
    """Append a histogram of gradient magnitudes, which the paper's orientation map ignores."""
    coherence_histograms: bool = field(default=False, metadata=_OMIT_IF_FALSE)
    """Measure each map value by its mean fraction of equal neighbors, as CMSD does, not by area."""
    concatenate_levels: bool = field(default=False, metadata=_OMIT_IF_FALSE)
    """Concatenate the pyramid levels' vectors instead of averaging them."""

    def __post_init__(self) -> None:
        if self.structure_types not in (7, 9, 28, 30):
            raise ValueError(f"structure_types must be 7, 9, 28 or 30, not {self.structure_types}")
        if self.structure_source not in ("microstructure", "correlation"):
            raise ValueError(
                "structure_source must be 'microstructure' or 'correlation', "
                f"not {self.structure_source!r}"
            )
        if not 1 <= self.depth <= 8:
            raise ValueError(f"depth must be from 1 to 8, not {self.depth}")
        if not 32 <= self.side <= INPUT_SIDE:
            raise ValueError(f"side must be from 32 to {INPUT_SIDE}, not {self.side}")
        if not 0 <= self.coherence <= 1:
            raise ValueError(f"coherence must be from 0 to 1, not {self.coherence}")

    @property
    def dimensions(self) -> int:
        structure_length = len(MAP_BIN_COUNTS) * self.structure_types
        histogram_length = sum(MAP_BIN_COUNTS)
        coherence_length = histogram_length if self.coherence else 0
        edge_length = EDGE_BIN_COUNT if self.edges else 0
        level_count = self.depth if self.concatenate_levels else 1
        return level_count * (structure_length + histogram_length + coherence_length) + edge_length


_PAPER = CmedParams(side=384, centred_hues=False, root=False, coherence=0.0, edges=False)

PRESETS = frozendict(
    tuned=CmedParams(),
    paper=_PAPER,
    paper_pyramid=replace(
        _PAPER, structure_types=30, depth=4, coherence_histograms=True, concatenate_levels=True
    ),
)
