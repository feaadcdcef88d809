"""Images that share a template: an ornate frame, a logo or a form."""

import cv2
import numpy as np

from tests.support.images import generate_image

WIDTH, HEIGHT = 640, 480
_OPENING = np.s_[130:350, 180:460]


def generate_frame(content_seed=None):
    """Return a wide, textured frame. Without `content_seed`, its opening is white."""
    frame = generate_image(900, WIDTH, HEIGHT)
    frame[_OPENING] = 255 if content_seed is None else generate_image(content_seed, 280, 220)
    return frame


def generate_logo():
    return generate_image(901, 360, 300)


def generate_branded_image(seed):
    """Return an image in which the logo covers a third of the area, at a random position."""
    image = generate_image(seed, WIDTH, HEIGHT)
    x, y = np.random.default_rng(seed).integers(0, 150, 2)
    image[y : y + 300, x : x + 360] = generate_logo()
    return image


def generate_form(content_seed=None):
    """Return a form with printed captions. Without `content_seed`, its fields are blank."""
    form = np.full((HEIGHT, WIDTH, 3), 255, np.uint8)
    captions = ("Full name", "Street", "Postcode", "Account", "Amount due", "Signature")
    for row, caption in enumerate(captions):
        y = 60 + 72 * row
        cv2.putText(form, caption, (20, y), cv2.FONT_HERSHEY_TRIPLEX, 1.0, (0, 0, 0), 2)
        cv2.line(form, (270, y + 22), (620, y + 22), (0, 0, 0), 2)
        if content_seed is not None:
            letters = np.random.default_rng([content_seed, row]).integers(65, 91, 7)
            text = "".join(map(chr, letters))
            cv2.putText(form, text, (300, y), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (20, 20, 160), 2)
    return form
