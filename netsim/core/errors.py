"""The error that users see, and helpers that word it."""

import difflib
import importlib
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

# What each extra installs. A message names these and not netsim[extra], which pip might seek on PyPI.
EXTRAS = {"cluster": ["dask[distributed]>=2025.1"], "view": ["nicegui>=3.0"], "water": ["epyt>=2.3.5.3"]}


class InputError(ValueError):
    """Something that the user gave cannot be used. The message says where, what, and what to try."""


class RunError(RuntimeError):
    """A run could not go on, through no fault of its input: the disk is full, or the cluster has failed."""


class NoTheory(Exception):
    """Theory has no answer here. The message says why, as a clause."""


@contextmanager
def within(place: object) -> Iterator[None]:
    """Put `place`, a file or a key, in front of any InputError that does not start with it yet."""
    try:
        yield
    except InputError as error:
        if place is None or str(error).startswith(f"{place}:"):
            raise
        raise InputError(f"{place}: {error}") from None


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join the first few items for a message."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def suggest(word: object, choices: Iterable[object]) -> str:
    """Return a sentence that offers the choice nearest to `word`, or else lists the choices."""
    words = [str(choice) for choice in choices]
    by_case = {choice.lower(): choice for choice in words}
    nearest = difflib.get_close_matches(str(word).lower(), by_case, n=1)
    return f"Did you mean {by_case[nearest[0]]}?" if nearest else f"Choose from {listing(words, 16)}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except Exception as error:  # a build for another NumPy, for one, raises ValueError
        pip = [sys.executable, "-m", "pip", "install"]
        if isinstance(error, ModuleNotFoundError) and error.name == module.partition(".")[0]:
            command = shlex.join([*pip, *EXTRAS[extra]])
            raise InputError(f"this needs the '{extra}' extra. To install it, run: {command}") from None
        raise InputError(
            f"{module}, of the '{extra}' extra, is installed but cannot be imported: {type(error).__name__}: {error}. "
            f"To mend it, try: {shlex.join([*pip, '--upgrade', *EXTRAS[extra]])}"
        ) from error
