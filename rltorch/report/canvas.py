"""Writing on images, and putting them together."""

from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
GAP = 14


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, found without the time that importing it takes. Pillow's own has no accents."""
    path = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(str(path), size - 1, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=4096)
def _stamp(words: str, size: int) -> Image.Image:
    """Text as a mask. Rendering is the slow part of a picture, so each letter is rendered only once."""
    letters = [_letter(letter, size) for letter in " ".join(words.split())]
    mask = Image.new("L", (sum(advance for _, advance in letters) + 2, size + 4))
    left = 0
    for letter, advance in letters:
        mask.paste(255, (left, 0), letter)
        left += advance
    return mask


@cache
def _letter(letter: str, size: int) -> tuple[Image.Image, int]:
    """Its mask, and how far on the next one stands."""
    advance = round(_font(size).getlength(letter))
    mask = Image.new("L", (advance + 2, size + 4))
    ImageDraw.Draw(mask).text((1, 0), letter, fill=255, font=_font(size))
    return mask, advance


def width(words: str, size: int) -> int:
    return _stamp(words, size).width


def write(image: Image.Image, x: float, y: float, words: str, size: int, ink: Colour = BLACK) -> None:
    """Centred on the point."""
    mask = _stamp(words, size)
    image.paste(ink, (int(x - mask.width / 2), int(y - mask.height / 2)), mask)


def line(words: str, size: int) -> Image.Image:
    image = Image.new("RGB", _stamp(words, size).size, WHITE)
    image.paste(BLACK, (0, 0), _stamp(words, size))
    return image


def titled(image: Image.Image, title: str, size: int) -> Image.Image:
    if not title:
        return image
    return tiled([*(line(words, size) for words in title.splitlines()), image], across=1, gap=4)


def tiled(images: list[Image.Image], across: int, gap: int = GAP, margin: int = 0) -> Image.Image:
    """In centred rows, each standing on one line."""
    rows = [images[first : first + across] for first in range(0, len(images), across)]
    widths = [sum(image.width + gap for image in row) - gap for row in rows]
    heights = [max(image.height for image in row) for row in rows]
    sheet = Image.new("RGB", (max(widths) + 2 * margin, sum(heights) + gap * (len(rows) - 1) + 2 * margin), WHITE)
    top = margin
    for row, row_width, height in zip(rows, widths, heights, strict=True):
        left = (sheet.width - row_width) // 2
        for image in row:
            sheet.paste(image, (left, top + height - image.height))
            left += image.width + gap
        top += height + gap
    return sheet
