"""The bundled scenarios: list them, or copy one with its own files."""

import textwrap
from pathlib import Path

from netsim.core.disk import write_new
from netsim.core.errors import InputError, listing, suggest


def bundled() -> dict[str, Path]:
    """Return the scenarios by name. A wheel has them inside the package, and a source tree beside it."""
    package = Path(__file__).parents[1]
    folder = package / "bundled" if (package / "bundled").is_dir() else package.parent / "scenarios"
    return {file.stem: file for file in sorted(folder.glob("*.toml"), key=lambda file: file.stem)}


def describe() -> str:
    """Return each scenario's name, with the comment on its first line."""
    scenarios = bundled()
    width = max(map(len, scenarios)) + 2
    firsts = {
        name: file.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ") for name, file in scenarios.items()
    }
    lines = [
        textwrap.fill(f"{name:{width}}{first}", 80, subsequent_indent=" " * width) for name, first in firsts.items()
    ]
    return "\n".join([*lines, "", "Copy one here with: netsim new NAME"])


def copy(name: str, folder: Path) -> str:
    """Write a scenario and its own files, NAME.py and NAME-*, into a folder, and say how to run it."""
    scenarios, name = bundled(), name.removesuffix(".toml")
    if name not in scenarios:
        raise InputError(f'there is no example "{name}". {suggest(name, scenarios)}')
    source = scenarios[name]
    others = [*source.parent.glob(f"{name}.py"), *sorted(source.parent.glob(f"{name}-*"))]
    files = [source, *(file for file in others if file.suffix != ".toml")]
    if taken := [file.name for file in files if (folder / file.name).exists()]:
        raise InputError(f"{listing(taken)} is here already, and is never overwritten; move it, or use another folder.")
    for file in files:
        write_new(folder / file.name, file.read_bytes())
    plugin = "".join(f" --plugin {file.name}" for file in files if file.suffix == ".py")
    return f"Wrote {listing(file.name for file in files)}. Next: netsim run {source.name}{plugin}"
