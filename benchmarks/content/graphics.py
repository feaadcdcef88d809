"""Generated images, each as two variants that differ in content."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont

type Rng = np.random.Generator
type Variants = tuple[Image.Image, Image.Image]

_WORDS = [
    "total",
    "invoice",
    "account",
    "payment",
    "order",
    "balance",
    "service",
    "deposit",
    "client",
    "office",
    "rent",
]
_FONT_NAMES = ("DejaVuSans.ttf", "DejaVuSerif.ttf", "DejaVuSansMono.ttf")


@cache
def load_font(size: int, index: int = 0) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return Pillow's own font for `index` 0, or for a DejaVu font that is not installed."""
    try:
        return ImageFont.truetype(_FONT_NAMES[index - 1], size) if index else _load_default(size)
    except OSError:
        return _load_default(size)


def _load_default(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def sample_color(rng: Rng, low: int = 0, high: int = 256) -> tuple[int, ...]:
    return tuple(rng.integers(low, high, 3).tolist())


def sample_words(rng: Rng, count: int) -> str:
    return " ".join(rng.choice(_WORDS, count))


def create_texture(rng: Rng, size: tuple[int, int] = (400, 300)) -> Image.Image:
    """Return a dead-leaves image, which has the edges and the spectrum of a photograph."""
    width, height = 2 * size[0], 2 * size[1]
    pixels = np.full((height, width, 3), 128, np.uint8)
    for radius in np.sort(4 / rng.uniform(0.0005, 1, 2500) ** 0.6)[::-1]:
        color = np.clip(rng.integers(20, 236) + rng.integers(-35, 36, 3), 0, 255).tolist()
        cv2.circle(pixels, rng.integers(0, (width, height)).tolist(), int(radius), color, -1)
    return Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS)


def _draw_texts(
    image: Image.Image, position: tuple[int, int], texts: tuple[str, str], size: int, font: int
) -> Variants:
    variants = image.copy(), image.copy()
    color = "black" if np.asarray(image)[position[1], position[0]].mean() > 127 else "white"
    for variant, text in zip(variants, texts, strict=True):
        ImageDraw.Draw(variant).text(position, text, color, load_font(size, font))
    return variants


def _sample_amounts(rng: Rng) -> tuple[str, str]:
    """Return two amounts that differ in one digit."""
    prefix = f"{rng.integers(10, 999)}.{rng.integers(10)}"
    first, second = rng.choice(10, 2, replace=False)
    return f"{prefix}{first}", f"{prefix}{second}"


def _draw_rows(rng: Rng, size: int, font: int, seed: int) -> Image.Image:
    """Return a ruled page. `rng` determines the layout and `seed` the amounts."""
    amounts = np.random.default_rng(seed)
    image = Image.new("RGB", (620, 877), sample_color(rng, 246))
    draw = ImageDraw.Draw(image)
    draw.rectangle((40, 30, 580, 80), sample_color(rng, 30, 140))
    draw.text((55, 40), sample_words(rng, 2), "white", load_font(24, font))
    for y in range(110, int(rng.integers(300, 740)), 2 * size + 2):
        draw.text((45, y), sample_words(rng, 3), "black", load_font(size, font))
        draw.text((480, y), _sample_amounts(amounts)[0], "black", load_font(size, font))
        draw.line((40, y + size + 6, 580, y + size + 6), (190, 190, 190))
    return image


def create_forms(rng: Rng) -> Variants:
    size, font = int(rng.integers(12, 20)), int(rng.integers(4))
    page = _draw_rows(rng, size, font, int(rng.integers(2**31)))
    return _draw_texts(page, (480, 790), _sample_amounts(rng), size, font)


def create_scans(rng: Rng) -> Variants:
    """Return one noisy scan at A4 and 150 dpi, with one digit replaced."""
    noise = rng.normal(0, 3, (1754, 1240, 1)).astype(np.float32)
    first, second = (
        Image.fromarray(np.clip(0.9 * np.asarray(page) + 10 + noise, 0, 255).astype(np.uint8))
        for page in (form.resize((1240, 1754)) for form in create_forms(rng))
    )
    return first, second


def create_tables(rng: Rng) -> Variants:
    seed, size, font = rng.integers((0, 10, 0), (2**31, 16, 4)).tolist()
    first, second = (_draw_rows(np.random.default_rng(seed), size, font, seed + i) for i in (1, 2))
    return first, second


def create_text_pages(rng: Rng) -> Variants:
    size, font = int(rng.integers(11, 18)), int(rng.integers(4))
    image = Image.new("RGB", (600, 700), "white")
    for y in range(30, 620, size + 6):
        ImageDraw.Draw(image).text((30, y), sample_words(rng, 7), "black", load_font(size, font))
    first, second = rng.choice(_WORDS, 2, replace=False).tolist()
    return _draw_texts(image, (30, 645), (first, second), size, font)


def create_stamped_pages(rng: Rng) -> Variants:
    """Return a text page without and with a light gray watermark, which a tone curve could clip."""
    page = create_text_pages(rng)[0]
    stamp = Image.new("RGB", page.size, "white")
    level, font = int(rng.integers(215, 240)), load_font(int(rng.integers(40, 150)))
    ImageDraw.Draw(stamp).text((80, 280), "DRAFT", (level,) * 3, font)
    return page, ImageChops.darker(page, stamp)


def create_screenshots(rng: Rng) -> Variants:
    is_dark, font = rng.random() < 0.5, int(rng.integers(4))
    background = sample_color(rng, 10, 40) if is_dark else sample_color(rng, 235)
    image = Image.new("RGB", (420, 860), background)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 420, 70), sample_color(rng))
    for y in range(100, 700, 75):
        draw.ellipse((20, y, 64, y + 44), sample_color(rng))
        color = sample_color(rng, 130) if is_dark else sample_color(rng, 0, 150)
        draw.text((80, y + 10), sample_words(rng, 3), color, load_font(17, font))
    draw.rounded_rectangle((30, 790, 390, 840), 14, sample_color(rng))
    return _draw_texts(image, (80, 735), _sample_amounts(rng), int(rng.integers(14, 26)), font)


def _draw_product(seed: int, color: tuple[int, ...], text: str) -> Image.Image:
    rng = np.random.default_rng(seed)
    outline = [(150, 70), (350, 70), (470, 160), (420, 220), (370, 190), (370, 450)]
    outline += [(130, 450), (130, 190), (80, 220), (30, 160)]
    mask = Image.new("L", (500, 500))
    if rng.random() < 0.5:
        ImageDraw.Draw(mask).polygon(outline, 255)
    else:
        ImageDraw.Draw(mask).rounded_rectangle((130, 120, 370, 400), 25, 255)
        ImageDraw.Draw(mask).ellipse((320, 180, 450, 330), outline=255, width=22)
    shading = cv2.resize(rng.uniform(0.8, 1, (8, 14)), (500, 500), interpolation=cv2.INTER_CUBIC)
    material = Image.fromarray(np.clip(shading[..., None] * color, 0, 255).astype(np.uint8))
    image = Image.composite(material, Image.new("RGB", (500, 500), sample_color(rng, 240)), mask)
    ImageDraw.Draw(image).text((170, 220), text, "white", load_font(int(rng.integers(18, 40))))
    return image


def create_product_prints(rng: Rng) -> Variants:
    seed, color = int(rng.integers(2**31)), sample_color(rng, 0, 200)
    first, second = rng.choice(_WORDS, 2, replace=False).tolist()
    return _draw_product(seed, color, first), _draw_product(seed, color, second)


def create_product_colors(rng: Rng) -> Variants:
    """Return one product in two colors that differ by at least 40 levels in some channel."""
    seed, text = int(rng.integers(2**31)), sample_words(rng, 1)
    first = second = sample_color(rng, 10, 220)
    while np.abs(np.subtract(first, second)).max() < 40:
        second = sample_color(rng, 10, 220)
    return _draw_product(seed, first, text), _draw_product(seed, second, text)


def create_product_shades(rng: Rng) -> Variants:
    """Return one product in two shades of one hue, which a tone curve could equate."""
    seed, text = int(rng.integers(2**31)), sample_words(rng, 1)
    light = (
        sample_color(rng, 120, 220) if rng.random() < 0.5 else (int(rng.integers(120, 220)),) * 3
    )
    factor = rng.uniform(0.3, 0.65)
    dark = tuple(round(factor * level) for level in light)
    return _draw_product(seed, light, text), _draw_product(seed, dark, text)


def create_wallpapers(rng: Rng) -> Variants:
    """Return two gradients with the same direction and start color."""
    angle, start = rng.uniform(0, np.pi), sample_color(rng)
    ramp = np.cos(angle) * np.arange(640) + np.sin(angle) * np.arange(360)[:, None]
    ramp = ((ramp - ramp.min()) / np.ptp(ramp))[..., None]
    end = np.array(sample_color(rng, 60, 196))
    first, second = (
        Image.fromarray(np.rint(start + ramp * (color - start)).astype(np.uint8))
        for color in (end, end + rng.choice((-1, 1), 3) * rng.integers(20, 60, 3))
    )
    return first, second


def create_dark_frames(rng: Rng) -> Variants:
    level, deviation = rng.uniform(4, 20), rng.uniform(2, 7)
    noise = rng.normal(level, deviation, (2, 360, 480, 3))
    first, second = np.clip(noise, 0, 255).astype(np.uint8)
    return Image.fromarray(first), Image.fromarray(second)


GRAPHICS: dict[str, Callable[[Rng], Variants]] = {
    "form_digit": create_forms,
    "scan_digit": create_scans,
    "table": create_tables,
    "page_word": create_text_pages,
    "page_watermark": create_stamped_pages,
    "screenshot_digit": create_screenshots,
    "product_print": create_product_prints,
    "product_color": create_product_colors,
    "product_shade": create_product_shades,
    "wallpaper": create_wallpapers,
    "dark_frame": create_dark_frames,
}
