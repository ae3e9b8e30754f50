"""Write files whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from netsim.core.errors import RunError


@contextmanager
def writing(place: Path) -> Iterator[None]:
    """Say plainly what could not be written, as when the disk is full."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{place} cannot be written: {error.strerror or error}. Make room, or mend that.") from None


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the file's place once it is complete."""
    draft = file.with_name(f"{file.name}.part")
    with writing(file):
        try:
            yield draft
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
