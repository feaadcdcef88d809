"""Conversion of 16-bit, 32-bit and floating-point samples to 8 bits.

Files do not declare which part of their range they use: a 12-bit camera writes 16-bit files, and
floats may range to 1, to 255 or, in an elevation map, to thousands. The range is therefore
estimated from the samples.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from descriptors.decoding.geometry import Pixels

_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)
_NO_DATA_THRESHOLD = 1e30  # Maps mark missing samples with NaN or with the largest float.
_STRIP_COUNT = 64  # Converting in strips bounds the size of the float32 temporaries.

# OpenCV logs a line for each unknown TIFF tag. Failures are raised, so the log is not needed.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class SampleScale(NamedTuple):
    """The mapping of a sample to 8 bits: `floor((sample - black_level) * gain)`."""

    black_level: float
    gain: float

    def quantize_samples(self, samples: NDArray[Any]) -> Pixels:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (samples.astype(np.float32) - self.black_level) * self.gain
        return np.nan_to_num(scaled, copy=False).clip(0, 255).astype(np.uint8)


def estimate_sample_scale(strips: Iterable[NDArray[Any]]) -> SampleScale:
    """Return the scale of the standard range that contains the samples, or else of their own."""
    low, high = np.inf, -np.inf
    is_integral = is_expanded_8_bit = True
    for strip in strips:
        if strip.dtype.kind == "f":
            strip = strip[np.abs(strip) < np.float64(_NO_DATA_THRESHOLD)]
            is_integral = is_integral and not (strip % 1).any()
        if strip.size:
            low, high = min(low, float(strip.min())), max(high, float(strip.max()))
            # 8-bit samples expanded to 16 bits are multiples of 257, however dark the image is.
            is_expanded_8_bit = (
                is_expanded_8_bit and is_integral and not (strip % np.int32(257)).any()
            )
    if is_integral and low >= 0 and 1 < high < 1 << 16:
        min_bit_depth = next(bits for bits in _SENSOR_BIT_DEPTHS if high < 1 << bits)
        bit_depth = 16 if is_expanded_8_bit else min_bit_depth
        return SampleScale(0, 256 / (1 << bit_depth))
    for white_level in (1, 255):
        # The margins allow for overshoot from sharpening.
        if low >= -white_level / 4 and white_level / 8 <= high <= white_level * 1.25:
            return SampleScale(-white_level / 510, 255 / white_level)
    return SampleScale(low, 255.5 / (high - low)) if high > low else SampleScale(0, 1)


def decode_high_bit_depth(
    content: bytes | bytearray, scale: SampleScale | None = None, *, has_alpha: bool = True
) -> Image.Image:
    """Decode with OpenCV, which keeps all bits of a color sample; Pillow keeps the high byte."""
    samples = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise ValueError("the samples cannot be decoded")
    return convert_to_8_bit(np.atleast_3d(samples), scale, is_bgr=True, has_alpha=has_alpha)


def convert_to_8_bit(
    samples: NDArray[Any],
    scale: SampleScale | None = None,
    *,
    is_bgr: bool = False,
    has_alpha: bool = True,
) -> Image.Image:
    """Convert (H, W, C) samples of any bit depth, gray or color, with an optional extra channel.

    That channel is opacity if `has_alpha`, and is otherwise ignored.
    """
    channel_count = samples.shape[2]
    color = samples[..., : 3 if channel_count >= 3 else 1]
    strips = np.array_split(color[..., ::-1] if is_bgr else color, _STRIP_COUNT)
    scale = scale or estimate_sample_scale(strips)
    pixels = np.concatenate([scale.quantize_samples(strip) for strip in strips])
    image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    if has_alpha and channel_count in (2, 4):
        alpha = samples[..., -1]
        image.putalpha(Image.fromarray(estimate_sample_scale([alpha]).quantize_samples(alpha)))
    return image


def is_16_bit_color(image: Image.Image) -> bool:
    """Return whether `image`, which must not be loaded yet, stores 16 bits per color channel."""
    tiles = getattr(image, "tile", None)
    if not tiles or image.mode not in ("RGB", "RGBA"):
        return False
    # The first raw mode of a planar file is "R;16".
    return bool(re.search(r"\bR(GB[AX]?)?;16", str(tiles[0].args)))


def uses_at_most_14_bits(image: Image.Image) -> bool:
    """Return whether all high bytes of a 16-bit color image, as Pillow loads it, are below 64."""
    histogram = image.histogram()
    return not any(any(histogram[start + 64 : start + 256]) for start in (0, 256, 512))
