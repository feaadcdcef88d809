"""Image decoding and feature extraction, without a database, settings or shared state."""

import os
import sys

MAX_PIXELS = 250_000_000
"""The default limit on the pixel count of a decoded page."""

# Set by name, because importing numba here would slow down commands that run no kernel.
os.environ.setdefault(
    "NUMBA_CACHE_LOCATOR_CLASSES",
    ",".join(
        [
            "descriptors.kernel_cache.UserProvidedLocator",
            "descriptors.kernel_cache.InTreeLocator",
            "descriptors.kernel_cache.UserWideLocator",
            "IPythonCacheLocator",
            "ZipCacheLocator",
        ]
    ),
)
if numba_config := sys.modules.get("numba.core.config"):
    numba_config.reload_config()
