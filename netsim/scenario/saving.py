"""Write a scenario to a new file, from which the files that it names can still be found."""

import os
from pathlib import Path

from netsim.core.disk import write_new
from netsim.scenario.files import change, dumps
from netsim.scenario.schema import Scenario

_PATHS = {"network": ("file", "coordinates"), "task": ("file", "files")}


def save(scenario: Scenario, file: Path) -> None:
    """Write the keys that were given. An existing file is never replaced."""

    def moved(name: str | list[str]) -> str | list[str]:
        if isinstance(name, list):
            return [str(moved(each)) for each in name]
        if Path(name).is_absolute():
            return name
        return Path(os.path.relpath(scenario.path("").resolve() / name, file.parent.resolve())).as_posix()

    names = {f"{part}.{key}": getattr(getattr(scenario, part), key, None) for part in _PATHS for key in _PATHS[part]}
    text = dumps(change(scenario, {key: moved(name) for key, name in names.items() if name}), resolved=False)
    write_new(file, text.encode())
