"""Generated images of distinct texture classes, for testing classifiers."""

import numpy as np

from descriptors.ssm import SsmParams
from indexer.classification.options import TrainingOptions
from tests.support.images import encode_image

TEXTURE_CLASSES = ("bars", "dots", "rings")
FAST_TRAINING_OPTIONS = TrainingOptions(
    ssm=SsmParams(side=64, scales=2, components=16, words=8), slots=4
)


def generate_texture(classes, seed, side=96):
    """Return (side, side, 3) RGB with one band per class, a random period and phase, and noise."""
    rng = np.random.default_rng([seed, *"".join(classes).encode()])
    y, x = (np.indices((side, side)) - rng.uniform(0, side, (2, 1, 1))) * rng.uniform(0.4, 0.6)
    patterns = {"bars": np.sin(x), "dots": np.sin(x) * np.sin(y), "rings": np.sin(np.hypot(x, y))}
    bands = zip(classes, np.array_split(np.arange(side), len(classes)), strict=True)
    gray = 128 + 80 * np.concatenate([patterns[name][rows] for name, rows in bands])
    return (gray[..., None] + rng.normal(0, 6, (side, side, 3))).clip(0, 255).astype(np.uint8)


def save_image(path, rgb):
    """Write `rgb` to `path` as PNG or JPEG, according to its suffix, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_image(rgb, "PNG" if path.suffix == ".png" else "JPEG"))
    return path
