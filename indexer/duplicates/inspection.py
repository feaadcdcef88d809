"""Measures one member of a group. `inspect_file` runs in a pool process."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from indexer.duplicates.quality import ImageQuality, measure_quality
from indexer.extraction.decoding import open_budgeted_image
from indexer.matching.content import Box
from indexer.matching.content.pages import PageSource, read_content_image

_MAX_MEASURED_SIDE = 8192


@dataclass(frozen=True, slots=True)
class Inspection:
    quality: ImageQuality
    has_unread_frames: bool
    """True for an animation, whose first frame says nothing about the others."""

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        fields = value["quality"]
        sequences: dict[str, Any] = {
            "content_box": Box(*fields["content_box"]),
            "coefficients": tuple(fields["coefficients"]),
            "detail": tuple(fields["detail"]),
            "quantization_steps": tuple(fields["quantization_steps"]),
        }
        return cls(ImageQuality(**fields | sequences), value["has_unread_frames"])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def inspect_file(source: PageSource, byte_count: int) -> Inspection:
    with open_budgeted_image(source.content) as reader:
        image = read_content_image(reader, source, _MAX_MEASURED_SIDE)
        quality = measure_quality(image, reader.media_type, byte_count)
        return Inspection(quality, reader.has_unread_frames)
