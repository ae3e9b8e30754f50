"""Keep users' text as text, in terminals and in spreadsheets."""

import re

# A spreadsheet would take a cell that starts so for a formula, unless it is a plain number.
_FORMULA = re.compile(r"(?![-+]?\d+\.?\d*(e[-+]\d+)?\Z)[=+\-@\t\r]")


def printable(text: object, most: int | None = None) -> str:
    """Spell out control characters, so that a name cannot steer a terminal, and cut the middle of a long one."""
    plain = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    return plain if most is None or len(plain) <= most else f"{plain[: most // 2]}…{plain[1 - (most + 1) // 2 :]}"


def printable_lines(text: object) -> str:
    """Spell out control characters, but for the ends of lines."""
    return "\n".join(map(printable, str(text).split("\n")))


def as_cell(label: object) -> object:
    """Return a value for a CSV file, with an apostrophe in front if it could pass for a formula."""
    return f"'{label}" if isinstance(label, str) and _FORMULA.match(label) else label
