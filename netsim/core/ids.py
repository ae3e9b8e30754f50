"""The order and spelling of the ids of agents and nodes."""

import re
import unicodedata
from collections.abc import Iterable

_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)


def in_order(ids: Iterable[object]) -> list[str]:
    """Return distinct ids as text: numbers first, by value, and then names."""
    texts = {str(name) for name in ids}
    return sorted(texts, key=lambda text: (0, float(text), text) if _NUMBER.fullmatch(text) else (1, 0, text))


def lookalikes(ids: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two ids that differ only in capitals, the width of letters or a final full stop."""
    spellings: dict[str, str] = {}
    for name in ids:
        if (twin := spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            return twin, name
    return None
