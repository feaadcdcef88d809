"""The errors that decoding raises for an invalid file, page or region."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class ImageError(Exception):
    """Base class. `code` is the API's error code; the message gives the cause and the remedy."""

    code = "picture_error"


class UnsupportedFormatError(ImageError):
    """The file is empty or not in a supported image format."""

    code = "not_a_picture"


class DamagedImageError(ImageError):
    """The file has the signature of a supported format but cannot be decoded."""

    code = "damaged_picture"


class ImageTooLargeError(ImageError):
    """The image exceeds a limit on pixels or pages."""

    code = "picture_too_large"


class InvalidRegionError(ImageError):
    """The requested page or region is outside the image."""

    code = "bad_region"


@contextmanager
def translate_decoder_errors(format_name: str) -> Iterator[None]:
    """Convert a decoder's exception, which can be of any type, to an ImageError."""
    try:
        yield
    except ImageError:
        raise
    except MemoryError as error:
        raise ImageTooLargeError(
            "There is not enough memory to decode the image. Downscale it."
        ) from error
    except Exception as error:
        # I/O errors do not indicate a damaged file, except EINVAL: a seek to an invalid offset.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise DamagedImageError(
            f"The {format_name} file is damaged, truncated or uses an unsupported encoding "
            f"({cause}). Copy it again from its source, or re-encode it."
        ) from error
