"""The photographs that ship with the demo, and their credits."""

from importlib.resources import files
from typing import NamedTuple

from PIL import Image

_DIRECTORY = files(__name__)


class Credit(NamedTuple):
    subject: str
    author: str
    license: str


def load_photograph(name: str) -> Image.Image:
    with (_DIRECTORY / f"{name}.webp").open("rb") as file:
        return Image.open(file).convert("RGB")


def read_credit(name: str) -> Credit:
    """Return the photograph's row of `CREDITS.md`."""
    lines = (_DIRECTORY / "CREDITS.md").read_text(encoding="utf-8").splitlines()
    (row,) = (line for line in lines if line.startswith(f"| {name}.webp |"))
    return Credit(*row.strip("| ").split(" | ")[1:])
