"""Write the reference and the JSON Schema from the scenario's schema: python docs/reference.py"""

import json
from pathlib import Path

from netsim.scenario import limits
from netsim.scenario.schema import Scenario

INTRODUCTION = """# Reference

Every key of a scenario file. `docs/reference.py` writes this page from the schema.

A scenario is data only: reading one runs and imports nothing, and calls nothing but one of networkx's graph generators.
Paths are relative to the file. An agent's id is matched by its text, so `3` and `"3"` are one agent. A value *per
agent* is one value for all, a list in agent order (numbers by value, then names), or a table by id.

`--set KEY=VALUE` replaces a value. The value is read as TOML, or else as text. An entry of a list goes by its name or
its position from 1, and `*` is every entry that sets the key: `--set experiment.private.privacy=0.3`.

For completion and checks in an editor, point it to [scenario.schema.json](scenario.schema.json). With the Even Better
TOML extension or Taplo, that is a first line `#:schema path/to/scenario.schema.json`.
"""

LIMITS = {
    "Agents": limits.AGENTS,
    "Links": limits.LINKS,
    "Dimension of a regression task": limits.DIMENSION,
    "Runs": limits.RUNS,
    "Recorded times": limits.RECORDS,
    "Ticks of one agent in one run": limits.TICKS,
    "Messages that wait in queues in one run": limits.BACKLOG,
    "Points of a sweep": limits.SWEEP_POINTS,
    "Bytes of a scenario file": limits.SCENARIO_BYTES,
}
BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
WORDS = {"integer": "whole number", "boolean": "true or false", "string": "text", "object": "table"}


def schema():
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Scenario.model_json_schema()


def options(field):
    """Return the alternatives that a field allows."""
    nested = field.get("anyOf") or field.get("oneOf")
    return [own for part in nested for own in options(part)] if nested else [field] * (field.get("type") != "null")


def kind(field):
    parts = options(field)
    if len(parts) == 3 and parts[2].get("additionalProperties") == parts[0]:
        return f"{kind(parts[0])}, per agent"
    if [part.get("type") for part in parts] == ["integer", "string"]:
        return "id"
    if len(parts) != 1:
        return " or ".join(dict.fromkeys(map(kind, parts)))
    (field,) = parts
    if choices := field.get("enum") or [field[key] for key in field if key == "const"]:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in choices)
    if field.get("type") == "array":
        inner = kind(field["items"])
        names = {"number": "vector", "vector": "matrix", "": "list"}
        return "pair of ids" if inner == "id" and field.get("maxItems") == 2 else names.get(inner, f"list ({inner})")
    given = {sign: field[key] for key, sign in BOUNDS.items() if abs(field.get(key, 1e30)) < 1e30}
    low = max((sign for sign in ">≥" if sign in given), key=given.get, default=None)
    high = min((sign for sign in "<≤" if sign in given), key=given.get, default=None)
    bounds = [f"{sign} {given[sign]:,.12g}" for sign in (low, high) if sign]
    word = WORDS.get(field.get("type"), field.get("type", "table" if "$ref" in field else ""))
    return f"{word} {', '.join(bounds)}".strip()


def section(title, table, definitions, path="", outer=()):
    """Yield the lines for one table, and then for the tables inside it. `outer` has the keys of the one around it."""
    yield from (f"## {title}", "", " ".join(table.get("description", "").split()), "")
    yield from ("| Key | Value | Default | Meaning |", "|---|---|---|---|")
    inner = []
    if same := [key for key, field in table["properties"].items() if (key, field) in outer]:
        yield f"| {', '.join(f'`{key}`' for key in same)} | | | As above. |"
    for key, field in table["properties"].items():
        if key in same:
            continue
        if "description" in field:
            default = field.get("default")
            shown = "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"
            shown = "required" if key in table.get("required", []) else shown
            yield f"| `{key}` | {kind(field)} | {shown} | {' '.join(field['description'].split())} |"
            continue
        for part in options(field):
            if name := part.get("items", part).get("$ref", "").rpartition("/")[2]:
                own, heading = definitions[name], f"[[{path}{key}]]" if "items" in part else f"[{path}{key}]"
                named = own["properties"].get("kind", {}).get("const")
                inner.append((f"`{heading}`" + (f' with `kind = "{named}"`' if named else ""), own, f"{path}{key}."))
    yield ""
    for heading, own, prefix in inner:
        yield from section(heading, own, definitions, prefix, table["properties"].items())


def files():
    """Return the text of each generated file, by name."""
    top = schema()
    lines = [INTRODUCTION, *section("Top level", top, top["$defs"]), "## Limits", ""]
    lines += ["Past these, a scenario is refused before anything is built. [Files](files.md), [theory](theory.md) and"]
    lines += ["[eavesdroppers](eavesdroppers.md) state their own.", "", "| What | At most |", "|---|---|"]
    lines += [f"| {what} | {most:,} |" for what, most in LIMITS.items()]
    return {"reference.md": "\n".join(lines) + "\n", "scenario.schema.json": json.dumps(top, indent=1) + "\n"}


if __name__ == "__main__":
    for name, text in files().items():
        (Path(__file__).parent / name).write_text(text, encoding="utf-8")
