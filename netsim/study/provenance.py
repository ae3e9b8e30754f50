"""All that a study's figures depend on, in a form that shows what has changed since."""

import hashlib
import json
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from netsim.agents.agent import PROTOCOLS
from netsim.attacks.attack import ATTACKS
from netsim.core.errors import listing
from netsim.scenario.explain import show
from netsim.scenario.files import dumps
from netsim.scenario.schema import Scenario
from netsim.study.points import combinations


def source_digest(package: Path) -> str:
    """Return a digest of netsim's source, but for its user interface and the examples that a wheel carries."""
    names = sorted(file.relative_to(package).as_posix() for file in package.rglob("*.py"))
    texts = [(package / name).read_text(encoding="utf-8") for name in names if not name.startswith(("ui/", "bundled/"))]
    return hashlib.sha256("".join(texts).encode()).hexdigest()


SOURCE_DIGEST = source_digest(Path(__file__).parents[1])  # now, as the files may change under a running process


def plugin_classes(agent: type) -> list[type]:
    """Return the user's own classes among the class of an agent or a task, and its bases."""
    return [
        base for base in agent.__mro__ if base.__module__.partition(".")[0] not in ("netsim", "pydantic", "builtins")
    ]


def provenance(scenario: Scenario) -> dict[str, Any]:
    """Return the scenario's values by key, and digests of its data files, its plugins and netsim itself."""
    given = tomllib.loads(dumps(scenario))
    given.pop("goal", None)  # it only chooses among the figures
    keys = dict(_flattened(given, ""))
    files: dict[str, Path] = {}
    agents = set()
    for _, point in combinations(scenario):
        files |= dict(_data_files(point))
        agents |= {PROTOCOLS.classes[name] for own in point.experiment for name in (own.protocol, *own.rogue.values())}
        agents |= {
            kind for name, kind in ATTACKS.classes.items() if any(one.attack == name for one in point.eavesdropper)
        }
        agents |= {type(point.task)}
    digests = {f"the data file {name}": _digest(file) for name, file in files.items()}
    digests |= dict(_plugin(base) for agent in agents for base in plugin_classes(agent))
    digests["netsim itself"] = SOURCE_DIGEST
    return {"title": scenario.file and scenario.file.stem, "runs": keys.pop("runs"), "keys": keys, "digests": digests}


def differences(old: dict[str, Any], new: dict[str, Any]) -> str:
    """Say what has changed from one provenance to another, other than runs that are no fewer."""
    found = [f"runs was {old['runs']} and is now only {new['runs']}"] if new["runs"] < old["runs"] else []
    for key in old["keys"] | new["keys"]:
        if old["keys"].get(key) != new["keys"].get(key):
            was, now = (show(keys[key]) if key in keys else "not set" for keys in (old["keys"], new["keys"]))
            found.append(f"{key} was {was} and is now {now}")
    names = old["digests"] | new["digests"]
    return listing(
        found + [f"{name} has changed" for name in names if old["digests"].get(name) != new["digests"].get(name)]
    )


def _flattened(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if key == "sweep":  # the order of its keys is the order of the points
        yield from (
            (f'sweep."{name}"', json.loads(json.dumps(_listed(own), default=str))) for name, own in value.items()
        )
        yield "the order of the sweep", list(value)
    elif isinstance(value, dict) or (value and isinstance(value, list) and isinstance(value[0], dict)):
        for name, own in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flattened(own, f"{key}.{name}" if key else str(name))
    else:
        yield key, json.loads(json.dumps(value), parse_constant=str)  # NaN would differ from itself


def _listed(values: list[Any] | dict[str, Any]) -> list[Any]:
    """Return a swept key's values, with any names, in a form in which their order counts."""
    return list(values.items()) if isinstance(values, dict) else values


def _data_files(scenario: Scenario) -> Iterator[tuple[str, Path]]:
    for names in scenario.named_files().values():
        for name in [names] if isinstance(names, str) else names:
            yield from ((match, scenario.path(match)) for match in scenario.matches(name))


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _plugin(agent: type) -> tuple[str, str]:
    """Digest a class's file. A script or notebook also says how many runs to make, so there take just the class."""
    file = getattr(sys.modules.get(agent.__module__), "__file__", None)
    if file and agent.__module__ != "__main__":
        return f"the plugin {Path(file).name}", _digest(Path(file))
    members = {name: _essence(member) for name, member in vars(agent).items() if name == "__init__" or name[:2] != "__"}
    return f"the plugin {agent.__name__}", hashlib.sha256(repr(sorted(members.items())).encode()).hexdigest()


def _essence(member: Any) -> Any:
    """Return what a method does or what a constant is, without line numbers and addresses."""
    code = getattr(member, "__code__", member)
    if not isinstance(code, CodeType):
        return member if isinstance(member, int | float | str | tuple | None) else type(member).__name__
    used = getattr(member, "__globals__", {})
    numbers = [(name, used[name]) for name in code.co_names if isinstance(used.get(name), int | float)]
    return code.co_code, code.co_names, numbers, [_essence(constant) for constant in code.co_consts]
