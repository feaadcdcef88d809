"""JPEG encoding of previews."""

import cv2

from descriptors.decoding.geometry import Pixels, downscale_image

PREVIEW_SIDE = 512
_JPEG_QUALITY = 80


def encode_preview(rgb: Pixels) -> bytes:
    """Encode `rgb` as a JPEG without metadata, with a longer side of at most `PREVIEW_SIDE`."""
    bgr = cv2.cvtColor(downscale_image(rgb, PREVIEW_SIDE), cv2.COLOR_RGB2BGR)
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return encoded.tobytes()
