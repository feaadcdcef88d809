"""The keypoints of one page, and their serialized format."""

import math
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from descriptors.decoding import Page
from descriptors.keypoints.thumbnail import (
    COLOR_GRID_SHAPE,
    compute_pixel_limit,
    compute_thumbnail_and_color_grid,
)

PACKED_FRAME = np.dtype([("x", "<u2"), ("y", "<u2"), ("scale", "u1"), ("angle", "u1")])
"""A keypoint frame quantized to six bytes, relative to the image's longer side."""

_POSITION_STEPS = 65535
_SCALE_STEPS_PER_OCTAVE = 8
"""With 8, the top bit of `scale` stays unused."""
_ANGLE_STEPS = 256

_HEADER = struct.Struct("<IIIHHBBBx")


@dataclass(frozen=True, slots=True)
class Keypoints:
    """All that matching needs of one page. Any prefix of the keypoints is a well-spread sample."""

    width: int
    height: int
    frames: NDArray[np.float32]
    """(n, 4): x, y and scale in full-size pixels, with pixel centers at integer coordinates, and
    the angle in radians from the x axis toward the y axis."""
    vectors: NDArray[np.float32]
    """(n, d) descriptors, compared by Euclidean distance."""
    odd_count: int
    """Mirroring the image negates the last `odd_count` components of each vector. If it is 0,
    mirrored copies are not searched for."""
    thumbnail: NDArray[np.uint8]
    """(h, w) grayscale, for photometric verification."""
    color_grid: NDArray[np.uint8]
    """(4, 4, 3) mean RGB, to look up copies of an image that has few keypoints."""

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def longer_side(self) -> int:
        return max(self.width, self.height)

    @classmethod
    def from_page(
        cls,
        page: Page,
        frames: NDArray[np.floating],
        vectors: NDArray[np.floating],
        *,
        is_query: bool,
        odd_count: int = 0,
    ) -> Self:
        """Assemble the keypoints detected on `page`. `frames` are in the pixels of `page.rgb`."""
        rows, columns = page.rgb.shape[:2]
        scale = np.array([page.width / columns, page.height / rows])
        full_size_frames = np.array(frames, np.float32)
        full_size_frames[:, :2] = (frames[:, :2] + 0.5) * scale - 0.5
        full_size_frames[:, 2] *= math.sqrt(scale.prod())
        pixel_limit = compute_pixel_limit(len(frames), is_query=is_query)
        thumbnail, color_grid = compute_thumbnail_and_color_grid(page.rgb, pixel_limit)
        return cls(
            page.width,
            page.height,
            full_size_frames,
            np.ascontiguousarray(vectors, np.float32),
            odd_count,
            thumbnail,
            color_grid,
        )

    def pack_frames(self) -> NDArray[np.void]:
        x, y, scale, angle = self.frames.T
        steps_per_pixel = _POSITION_STEPS / self.longer_side
        octaves = np.log2(self.longer_side / scale)
        angle_steps = np.rint(angle * (_ANGLE_STEPS / math.tau))
        packed = np.empty(len(self), PACKED_FRAME)
        packed["x"] = np.rint((x + 0.5) * steps_per_pixel).clip(0, _POSITION_STEPS)
        packed["y"] = np.rint((y + 0.5) * steps_per_pixel).clip(0, _POSITION_STEPS)
        packed["scale"] = np.rint(octaves * _SCALE_STEPS_PER_OCTAVE).clip(0, 127)
        packed["angle"] = angle_steps.astype(np.int32) % _ANGLE_STEPS
        return packed

    def to_bytes(self) -> bytes:
        """Serialize. Vectors are stored as int8 if that is lossless, and as float32 otherwise."""
        int8_vectors = self.vectors.clip(-128, 127).astype(np.int8)
        is_lossless = np.array_equal(int8_vectors, self.vectors)
        vectors = int8_vectors if is_lossless else self.vectors.astype("<f4")
        header = _HEADER.pack(
            self.width,
            self.height,
            len(self),
            *self.thumbnail.shape,
            vectors.shape[1],
            vectors.itemsize,
            self.odd_count,
        )
        arrays = self.color_grid, vectors, self.pack_frames(), self.thumbnail
        return b"".join([header, *(array.tobytes() for array in arrays)])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        packed = PackedKeypoints.from_bytes(data)
        frames = unpack_frames(packed.frames)
        frames[:, :3] *= max(packed.width, packed.height)
        frames[:, :2] -= 0.5
        return cls(
            packed.width,
            packed.height,
            frames,
            packed.vectors.astype(np.float32),
            packed.odd_count,
            packed.thumbnail.copy(),
            packed.color_grid.copy(),
        )


class PackedKeypoints(NamedTuple):
    """The fields of `Keypoints` in their stored types, as read-only views of the bytes."""

    width: int
    height: int
    frames: NDArray[np.void]
    vectors: NDArray[Any]
    odd_count: int
    thumbnail: NDArray[np.uint8]
    color_grid: NDArray[np.uint8]

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header = _HEADER.unpack_from(data)
        width, height, keypoint_count, rows, columns, dimensions, itemsize, odd_count = header
        body = np.frombuffer(data, np.uint8, offset=_HEADER.size)
        vectors_start = math.prod(COLOR_GRID_SHAPE)
        frames_start = vectors_start + keypoint_count * dimensions * itemsize
        thumbnail_start = frames_start + keypoint_count * PACKED_FRAME.itemsize
        vectors = body[vectors_start:frames_start].view(np.int8 if itemsize == 1 else "<f4")
        return cls(
            width,
            height,
            body[frames_start:thumbnail_start].view(PACKED_FRAME),
            vectors.reshape(keypoint_count, dimensions),
            odd_count,
            body[thumbnail_start:].reshape(rows, columns),
            body[:vectors_start].reshape(COLOR_GRID_SHAPE),
        )


def unpack_frames(packed: NDArray[np.void]) -> NDArray[np.float32]:
    """Return frames in units of the image's longer side, with the origin at its corner."""
    frames = np.empty((*packed.shape, 4), np.float32)
    frames[..., 0] = packed["x"] * np.float32(1 / _POSITION_STEPS)
    frames[..., 1] = packed["y"] * np.float32(1 / _POSITION_STEPS)
    frames[..., 2] = np.exp2(packed["scale"] * np.float32(-1 / _SCALE_STEPS_PER_OCTAVE))
    frames[..., 3] = packed["angle"] * np.float32(math.tau / _ANGLE_STEPS)
    return frames
