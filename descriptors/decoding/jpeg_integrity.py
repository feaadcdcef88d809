"""Detects truncated and overwritten JPEG data, which decoders accept without an error.

libjpeg only warns when entropy-coded data ends too early or too late, and neither Pillow nor
OpenCV exposes that. Both conditions show in whether the pixels depend on the bytes at the end.
"""

import io
import re

from PIL.JpegImagePlugin import JpegImageFile

_END_MARKER = b"\xff\xd9"
_HUFFMAN_MARKER_CODE = 0xC4
_SCAN_MARKER_CODE = 0xDA
_MARKER = re.compile(rb"\xff[^\x00\xff]")
_SCAN_HEADER = re.compile(rb"\xff\xda\x00[\x08\x0a\x0c\x0e]([\x01-\x04])")
_ZERO_RUN = bytes(256)
_MIN_PADDING_BYTES = 64
_TAIL_BYTES = 32
_FILLER = bytes(range(0x55, 0xFF, 7)) * 4
# Restart markers let the filler reach a decoder that is between two restart intervals.
_FILLER_WITH_RESTARTS = _FILLER + b"".join(
    bytes([0xFF, marker]) + _FILLER for marker in range(0xD0, 0xD8)
)


def terminate_jpeg(content: bytes, scan_start: int, *, is_progressive: bool) -> bytes:
    """Append a missing end marker. Raises ValueError if pixel data is missing too."""
    if content.find(_END_MARKER, scan_start) >= 0:
        return content
    # An incomplete download is padded to its full size, and padding would decode as pixels.
    unpadded = content.rstrip(b"\0")
    if len(content) - len(unpadded) >= _MIN_PADDING_BYTES:
        content = content[: len(unpadded) + 2]
    content = content.rstrip(b"\xff")
    if (is_progressive and not _has_final_scans(content)) or _depends_on_suffix(
        content, b"", _END_MARKER, filler=_FILLER_WITH_RESTARTS, reduction=1
    ):
        raise ValueError("the end of the pixel data is missing")
    return content + _END_MARKER


def has_zeroed_data(content: bytes, scan_start: int, *, is_progressive: bool) -> bool:
    """Detect a block of zeros, as a failing disk or an interrupted transfer leaves behind.

    A plain area can also encode as zeros, but then the data ends exactly at the next marker.
    """
    run_start = content.find(_ZERO_RUN, scan_start, content.find(_END_MARKER, scan_start))
    marker = _MARKER.search(content, run_start) if run_start >= 0 else None
    if marker is None:
        return False
    data, rest = content[: marker.start()], content[marker.start() :]
    if not _depends_on_suffix(data[:-_TAIL_BYTES], data[-_TAIL_BYTES:], rest):
        # Unused bytes are harmless only if they are padding after complete data.
        is_padding = not data[run_start:].strip(b"\0")
        return not is_padding or _depends_on_suffix(data[: run_start + 2], b"", rest)
    if not is_progressive and not _encodes_plain_blocks_as_zeros(content):
        return True
    return _depends_on_suffix(data, b"", rest)


def _depends_on_suffix(
    prefix: bytes, suffix: bytes, rest: bytes, *, filler: bytes = _FILLER, reduction: int = 8
) -> bool:
    """Return whether replacing `suffix` by `filler` changes the pixels, or makes decoding fail."""
    try:
        original_pixels = _decode_pixels(prefix + suffix + rest, reduction)
        return original_pixels != _decode_pixels(prefix + filler + rest, reduction)
    except OSError:
        return True


def _decode_pixels(content: bytes, reduction: int) -> bytes:
    image = JpegImageFile(io.BytesIO(content))
    image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
    return image.tobytes()


def _encodes_plain_blocks_as_zeros(content: bytes) -> bool:
    """Return whether the all-zero code of each Huffman table means "no change"."""
    offset = 2
    while content[offset] == 0xFF and content[offset + 1] != _SCAN_MARKER_CODE:
        end = offset + 2 + int.from_bytes(content[offset + 2 : offset + 4])
        tables = content[offset + 4 : end] if content[offset + 1] == _HUFFMAN_MARKER_CODE else b""
        # A table is one id byte, 16 counts of code lengths, and the symbols in code order.
        while len(tables) > 17:
            if tables[17] != 0:
                return False
            tables = tables[17 + sum(tables[1:17]) :]
        offset = end
    return True


def _has_final_scans(content: bytes) -> bool:
    """Return whether each component's last coefficient was refined to its last bit."""
    components: set[int] = set()
    refined_components: set[int] = set()
    for header in _SCAN_HEADER.finditer(content):
        end = header.end() + 2 * header[1][0]
        scan_components = content[header.end() : end : 2]
        _, last_coefficient, bit_positions = content[end : end + 3].ljust(3, b"\0")
        components.update(scan_components)
        if last_coefficient == 63 and bit_positions & 0x0F == 0:
            refined_components.update(scan_components)
    return refined_components == components
