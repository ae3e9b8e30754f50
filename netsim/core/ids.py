"""The order of agents and nodes."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)


def in_order(ids: Iterable[object]) -> list[str]:
    """Return distinct ids as text: numbers first, by value, and then names."""
    texts = {str(name) for name in ids}
    return sorted(texts, key=lambda text: (0, float(text), text) if _NUMBER.fullmatch(text) else (1, 0, text))
