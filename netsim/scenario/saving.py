"""Write a scenario to a new file, from which the files that it names can still be found."""

import os
from pathlib import Path

from netsim.core.disk import write_new
from netsim.scenario.files import change, dumps
from netsim.scenario.schema import Scenario


def save(scenario: Scenario, file: Path) -> None:
    """Write the keys that were given. An existing file is never replaced."""

    def moved(name: str | list[str]) -> str | list[str]:
        if isinstance(name, list):
            return [str(moved(each)) for each in name]
        if Path(name).is_absolute():
            return name
        return Path(os.path.relpath(scenario.path("").resolve() / name, file.parent.resolve())).as_posix()

    changes = {key: moved(name) for key, name in scenario.named_files().items()}
    write_new(file, dumps(change(scenario, changes), resolved=False).encode())
