"""Print how often a derived copy outranks its original.

python -m benchmarks.content.quality DIRECTORY ... [--photographs N]
"""

import argparse
import io
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from benchmarks.content.graphics import Rng
from benchmarks.content.pairs import list_photographs
from indexer.duplicates.quality import PlacedImage, measure_quality, rank_by_quality
from indexer.matching.content import ContentImage
from indexer.matching.content.geometry import create_scaling, create_translation
from indexer.matching.content.models import Homography


def encode_image(image: Image.Image, image_format: str = "JPEG", quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, quality=quality)
    return buffer.getvalue()


def create_member(data: bytes, homography: Homography) -> PlacedImage:
    file = Image.open(io.BytesIO(data))
    image = ContentImage(np.array(file.convert("RGB")), *file.size)
    return PlacedImage(measure_quality(image, Image.MIME[file.format or ""], len(data)), homography)


def generate_copies(data: bytes, rng: Rng) -> Iterator[tuple[str, bytes, Homography]]:
    """Yield the kind, the bytes and the homography to the original of each derived copy."""
    image, identity = Image.open(io.BytesIO(data)).convert("RGB"), np.eye(3)
    quality = int(rng.integers(60, 96))
    for kind, low, high in (("enlargement", 1.1, 2.5), ("reduction", 0.3, 0.9)):
        resample = (Image.Resampling.LANCZOS, Image.Resampling.BICUBIC)[rng.integers(2)]
        resized = ImageOps.scale(image, rng.uniform(low, high), resample)
        yield kind, encode_image(resized, quality=quality), create_scaling(resized.size, image.size)
    x, y = (rng.integers(10, 80, 2) * rng.permutation([1, int(rng.integers(2))])).tolist()
    padded = ImageOps.expand(image, (x, y), "black" if rng.random() < 0.5 else "white")
    yield "padding", encode_image(padded, quality=quality), create_translation(-x, -y)
    margin = int(min(image.size) * rng.uniform(0.03, 0.15))
    cropped = ImageOps.crop(image, margin)
    yield "crop", encode_image(cropped, quality=quality), create_translation(margin, margin)
    angle, center = rng.uniform(3, 20), (np.array(image.size) - 1) / 2
    rotated = image.rotate(angle, Image.Resampling.BICUBIC)
    rotation = np.vstack([cv2.getRotationMatrix2D(center.tolist(), -angle, 1), [0, 0, 1]])
    yield "rotation", encode_image(rotated, quality=quality), rotation.astype(np.float64)
    yield "grayscale", encode_image(image.convert("L"), quality=quality), identity
    yield "jpeg_20_70", encode_image(image, quality=int(rng.integers(20, 71))), identity
    yield "jpeg_71_94", encode_image(image, quality=int(rng.integers(71, 95))), identity
    yield "jpeg_95_100", encode_image(image, quality=int(rng.integers(95, 101))), identity
    yield "webp", encode_image(image, "WEBP", quality), identity
    yield "png", encode_image(image, "PNG"), identity
    yield "gif", encode_image(image, "GIF"), identity


def is_conversion_preferred(data: bytes, rng: Rng) -> bool:
    """Rank a WebP original against its JPEG conversion. Resizing removes the JPEG lattice."""
    image = ImageOps.scale(Image.open(io.BytesIO(data)).convert("RGB"), 0.8)
    webp = encode_image(image, "WEBP", int(rng.integers(70, 96)))
    jpeg = encode_image(Image.open(io.BytesIO(webp)), quality=int(rng.integers(70, 96)))
    return rank_by_quality([create_member(file, np.eye(3)) for file in (jpeg, webp)])[0] == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--photographs", type=int, default=50, help="number for each directory")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    errors, durations = defaultdict(list), []
    for paths in map(list_photographs, args.directories):
        for index in rng.permutation(len(paths))[: args.photographs]:
            data = paths[index].read_bytes()
            start = time.thread_time()
            original = create_member(data, np.eye(3))
            durations.append(1000 * (time.thread_time() - start))
            for kind, copy, homography in generate_copies(data, rng):
                ranking = rank_by_quality([create_member(copy, homography), original])
                errors[kind].append(ranking[0] == 0)
            errors["webp_to_jpeg"].append(is_conversion_preferred(data, rng))
    for kind, values in errors.items():
        print(f"{kind:14}{f'{sum(values)}/{len(values)}':>9}{np.mean(values):8.1%}")
    print(f"median time to decode and measure: {np.median(durations):.1f} ms")


if __name__ == "__main__":
    main()
