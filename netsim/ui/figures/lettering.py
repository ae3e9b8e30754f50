"""Users' names in figures: as plain text, in a font that has their letters, and broken into lines that fit."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.textpath import text_to_path

from netsim.core.text import printable

LINE = 1.25 / 72  # inches from one line to the next, for each point of the font's size


def legible(text: object) -> str:
    """Spell out what no installed font can draw, so that names stay distinct where they would be rows of boxes."""
    return "".join(c if _family_of(c) is not None else c.encode("unicode_escape").decode() for c in printable(text))


def font(*texts: str) -> dict[str, Any]:
    """Return the properties of a Text that holds any of these: the user's fonts, and then others that it needs."""
    further = dict.fromkeys(filter(None, (_family_of(c) for text in texts for c in text)))
    return {"fontfamily": [*mpl.rcParams["font.family"], *further], "parse_math": False, "usetex": False}


def width(text: str, size: float) -> float:
    """Return the width in inches of a text's longest line. On screen, hinting can make it a little wider."""
    style = font_manager.FontProperties(family=font(text)["fontfamily"], size=size)
    return max(text_to_path.get_text_width_height_descent(line, style, False)[0] for line in text.split("\n")) / 69


def wrapped(text: object, inches: float, size: float) -> str:
    """Return a text whole, in lines of at most this width. It is broken between words where that is possible."""
    if width(text := legible(text), size) <= inches:
        return text
    lines = [""]
    for word in re.findall(r"(?:[^\s_-]+[_-]*|[_-]+) *", text):
        for part in [word] if width(word, size) <= inches else word:
            if lines[-1] and width((lines[-1] + part).rstrip(), size) > inches:
                lines.append("")
            lines[-1] += part
    return "\n".join(line.rstrip() for line in lines)


def _family_of(letter: str) -> str | None:
    """Return the name of a font that has a letter: none if the user's own has it, and None if no font does."""
    if letter.isascii():
        return ""
    own = (font_manager.findfont(font_manager.FontProperties(family=[name])) for name in mpl.rcParams["font.family"])
    if any(_has(file, letter) for file in own):
        return ""
    return next((name for name, file in _installed() if _has(file, letter)), None)


@cache
def _has(file: str, letter: str) -> bool:
    try:
        return bool(font_manager.get_font(file).get_char_index(ord(letter)))
    except (OSError, RuntimeError):  # it has been removed since Matplotlib listed it
        return False


@cache
def _installed() -> list[tuple[str, str]]:
    """Return the name and file of each regular font, sans-serif ones first."""
    manager = font_manager.fontManager
    for file in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # Matplotlib lists fonts only once, and cannot read all of them
            manager.addfont(file)
    plain = [own for own in manager.ttflist if (own.style, own.weight) == ("normal", 400)]
    found = {(own.name, own.fname) for own in plain if not own.name.replace(" ", "").startswith(("LastResort", "cm"))}
    return sorted(found, key=lambda own: ("Sans" not in own[0], "Mono" in own[0], own))
