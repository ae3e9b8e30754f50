"""Read who met whom, when and on which layer: contact tables, static layer tables and multinet's .mpx files."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from netsim.core.errors import InputError, listing, suggest, within
from netsim.core.ids import in_order, lookalikes, spelt
from netsim.readers.edge_lists import END_NAMES, named_ends, refuse_zero_weights
from netsim.readers.rows import read_text
from netsim.readers.tables import Table, fold, read_table
from netsim.readers.values import is_number
from netsim.scenario.limits import refuse_above

MOST_SNAPSHOTS = 1_000_000

_NAMES = {
    "time": ("time", "t", "timestamp", "date", "datetime", "snapshot", "day", "year"),
    "node": ("node",),
    "layer": ("layer", "relation", "type"),
}
_ROLE = {name: role for role, names in _NAMES.items() for name in names}
_IDS = ("node", "id", "node id", "agent", "actor", "vertex", "person", "name", "label")
_GROUPS = ("group", "community", "class", "cluster", "block", "department", "modularity class", "truth")
_HEADINGS = ("VERSION", "LAYERS", "ACTORS", "VERTICES", "NODES", "EDGES")
_NAME_THEM = "Name each column with --columns, from time, node, layer and skip, as in time,node,node,skip."


@dataclass
class Contacts:
    """A sequence of snapshots, held as a list of edges. A file without times is one snapshot."""

    nodes: list[str]
    layers: list[str]
    times: np.ndarray  # when each snapshot starts
    edges: np.ndarray  # rows of (snapshot, node, node, layer), by snapshot; an undirected edge has two
    notes: list[str] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.times), len(self.nodes), len(self.nodes), len(self.layers)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield boolean snapshots (node, node, layer), one at a time."""
        for start, end in pairwise(np.searchsorted(self.edges[:, 0], np.arange(len(self.times) + 1))):
            snapshot = np.zeros(self.shape[1:], dtype=bool)
            snapshot[tuple(self.edges[start:end, 1:].T)] = True
            yield snapshot


def read_contacts(
    path: Path,
    *,
    width: float | None = None,
    columns: Sequence[str] | None = None,
    directed: bool = False,
    keep_empty: bool = False,
    sheet: str | None = None,
) -> Contacts:
    """Read a contact file. Any contact in a bin ⌊time / width⌋ is an edge; with no width, each time is a snapshot.

    `columns` gives each column's role: time, node, layer or skip. Bins with no contact go, unless `keep_empty`.
    """
    notes: list[str] = []
    with within(path):
        if path.suffix.lower() == ".mpx":
            rows, nodes = _mpx_edges(_mpx_sections(path), directed)
        else:
            table = read_table(path, [*_ROLE, *END_NAMES], sheet=sheet).without_totals()
            rows, nodes, notes = _table_edges(table, columns, directed), [], table.notes
        snapshot, times = _bins(rows, width, keep_empty, notes)
        nodes, layers = in_order({*nodes, *rows.source, *rows.target}), in_order(set(rows.layer))
        for names in (nodes, layers):
            if twins := lookalikes(names):
                notes.append(f"{twins[0]!r} and {twins[1]!r} are kept apart. If they are one, spell them alike.")
        i, j = (pd.Index(nodes).get_indexer(rows[end]) for end in ("source", "target"))
        edges = np.column_stack([snapshot, i, j, pd.Index(layers).get_indexer(rows.layer)])
        if (i == j).all():
            raise InputError(
                "no row links two different nodes. Check that the file is whole, and its columns in order."
            )
        if loops := (i == j).sum():
            notes.append(f"Dropped {loops:,} contacts of a node with itself.")
        edges = np.vstack([edges[i != j], edges[(i != j) & ~rows.directed.to_numpy()][:, [0, 2, 1, 3]]])
        return Contacts(nodes, layers, times, edges[edges[:, 0].argsort()], notes)


def read_groups(path: Path, sheet: str | None = None) -> dict[str, str]:
    """Return each node's group, from a table or from an .mpx file's actors."""
    with within(path):
        if path.suffix.lower() == ".mpx":
            sections = _mpx_sections(path)
            names = [fold(row[0]) for _, row in sections.get("ACTOR ATTRIBUTES", []) if len(row) < 3]
            group = next((names.index(fold(name)) for name in _GROUPS if fold(name) in names), 0)
            pairs = [[row[0], *row[1 + group : 2 + group]] for _, row in sections.get("ACTORS", [])]
        else:
            table = read_table(path, [*_IDS, *_GROUPS], sheet=sheet)
            node, group = _group_columns(table)
            pairs = np.column_stack([table.ids(node), table.cells[:, group]]).tolist()
        if not pairs or min(map(len, pairs)) < 2:
            raise InputError("expected a node and its group on each row.")
        groups: dict[str, str] = {}
        for name, own in pairs:
            if groups.setdefault(name, own) != own:
                raise InputError(f"node {name} is in both {groups[name]} and {own}. Give it one group.")
        return {name: own for name, own in groups.items() if own}


def _group_columns(table: Table) -> tuple[int, int]:
    """Return the columns of the node and of its group: by name, or else the first and the only one that can be."""
    named = [i for i, name in enumerate(table.names) if fold(name) in map(fold, _GROUPS)]
    others = [i for i in range(table.width) if i not in named and (not table.names or table.names[i])] or [0]
    node = table.find(*_IDS[:-1])
    node = others[0] if node is None else node
    found = [i for i in named if fold(table.names[i]) == "group"] or named or [i for i in others if i != node]
    if len(found) > 1:  # a column of names tells every node apart
        found = [i for i in found if len(set(table.cells[:, i])) < len(table.cells)]
    if len(found) != 1 and (table.names or found[:1] != [1]):
        raise InputError("cannot tell which columns hold a node and its group. Head them node and group.")
    return node, found[0]


def _table_edges(table: Table, columns: Sequence[str] | None, directed: bool) -> pd.DataFrame:
    roles = list(columns or (_named_roles(table) if table.names else _usual_roles(table)))
    for role in roles:
        if role not in (*_NAMES, "skip"):
            raise InputError(f"--columns has {role!r}. {suggest(role, [*_NAMES, 'skip'])}")
    times, ends, layers = ([k for k, own in enumerate(roles) if own == role] for role in _NAMES)
    if len(times) == 2 and len(roles) == table.width and ":" in (clocks := table.cells[:, times[1]])[0][:3]:
        table.cells[:, times[0]] += " " + clocks  # a date, and a time of day
        del times[1]
    if len(roles) != table.width or len(ends) != 2 or max(len(times), len(layers)) > 1:
        raise InputError(
            f"the columns are {listing(roles if columns else table.names or roles)}; expected two of the table's "
            f"{table.width} to be nodes, and at most one each a time and a layer. {_NAME_THEM}"
        )
    named = named_ends(table) or ()
    source, target = map(table.ids, named if set(named) == set(ends) else ends)
    rows = pd.DataFrame({"source": source, "target": target, "directed": directed}).astype({"directed": bool})
    rows["layer"] = table.ids(layers[0]) if layers else "0"
    cure = "Write times as numbers or like 2024-03-31 14:05. For a table with no times, use --columns node,node,layer."
    if times and is_number(table.cells[0, times[0]]):
        rows["time"] = table.numbers(times[0], cure=cure)
        if table.names and rows.time.between(25_569, 73_051).all():  # 1970 to 2100
            table.notes.append("Times are taken as plain numbers. If they are a spreadsheet's dates, --bin is in days.")
    elif times:
        rows["time"] = table.dates(times[0], cure)
        table.notes.append("Dates are counted in seconds since 1970, UTC.")
    return rows


def _named_roles(table: Table) -> list[str]:
    refuse_zero_weights(table)
    ends = named_ends(table) or ()
    roles = ["node" if i in ends else _ROLE.get(fold(name), "") for i, name in enumerate(table.names)]
    # Nodes go by many names. Any other unknown column could be a weight, which must not pass for a layer.
    if roles.count("") + roles.count("node") == 2 and table.find("weight", "count", "duration") is None:
        return [role or "node" for role in roles]
    if unknown := [name for name, role in zip(table.names, roles, strict=True) if not role]:
        table.notes.append(f"Skipped the columns {listing(map(repr, unknown))}. --columns can give them a role.")
    return [role or "skip" for role in roles]


def _usual_roles(table: Table) -> list[str]:
    """Take a table with no header for time, node, node, layer, unless its values speak for another order."""
    if table.width < 3:
        return ["node"] * table.width
    cells, values = table.cells, [set(column) for column in table.cells.T]

    def shared(a: int, b: int) -> float:
        return len(values[a] & values[b]) / len(values[a] | values[b]) if b < table.width else 0

    def loops(a: int, b: int) -> int:
        return int((cells[:, a] == cells[:, b]).sum())

    # The two columns of nodes have most values in common, and seldom the same one in a row.
    if shared(0, 1) > 1.5 * shared(1, 2) or (loops(1, 2) > max(2, len(cells) / 50) and not loops(0, 1)):
        other = "node,node,layer or node,node,time"
    elif not shared(1, 2) and _like_times(values[2]) and not _like_times(values[1]) and not _like_times(values[0]):
        other = "node,node,time"
    elif max(shared(0, 2), shared(1, 3), shared(2, 3)) > max(2 * shared(1, 2), 0.4):
        other = "another order"
    elif table.width == 4 and all(map(is_number, values[3])) and _may_be_weights(values[0], values[3]):
        other = "layer,node,node,skip or time,node,node,skip, with a weight last"
    elif (
        table.width == 5
        and len({*zip(cells[:, 1:3].flat, cells[:, 3:].flat, strict=True)}) == len(values[1] | values[2]) > 2
    ):
        table.notes.append("Skipped the last two columns, which give each node's class.")
        return ["time", "node", "node", "skip", "skip"]
    else:
        roles = ["time", "node", "node", "layer"][: table.width]
        if all(map(is_number, values[-1])) and (table.width > 3 or shared(0, 1) >= shared(1, 2)):
            table.notes.insert(
                0, f"The columns were read as {','.join(roles)}. A header or --columns can say otherwise."
            )
        return roles
    raise InputError(f"from line {table.lines[0]}, the columns could be time,node,node, or {other}. {_NAME_THEM}")


def _like_times(values: set[str]) -> bool:
    """Say whether some values are seconds since 1970, or have decimals."""
    return any(is_number(text) and (len(text) > 8 or "." in text) for text in values)


def _may_be_weights(first: set[str], last: set[str]) -> bool:
    """Layers are whole numbers, often from 0. Before a weight, the first column would number a few layers."""
    few = all(text.isdecimal() and int(text) < 1000 for text in first)
    return not all(map(str.isdecimal, last)) or ("0" not in last and (few or len(last) == 1))


def _bins(rows: pd.DataFrame, width: float | None, keep_empty: bool, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's snapshot, and the time at which each snapshot starts."""
    if "time" not in rows:
        if width is not None:
            raise InputError("there are no times to bin. Leave out --bin, or name the time with --columns.")
        return np.zeros(len(rows), dtype=int), np.zeros(1)
    if width is None and not keep_empty:
        times, snapshot = np.unique(rows.time, return_inverse=True)
        if len(times) > 2 and np.ptp(np.diff(times)) > 1e-6 * np.diff(times).min():
            notes.append(f"Each of {len(times):,} unevenly spaced times is one snapshot. --bin sets a fixed width.")
        return snapshot, times
    if width is None or not 0 < width < np.inf:
        raise InputError(f"--bin is {width or 'not set'}; expected a width above 0, in the units of the time column.")
    refuse_above(2**53, float(rows.time.abs().max()) / width, "bins", "Use a wider --bin.")
    ratios = rows.time.to_numpy() / width
    whole = np.isclose(ratios, ratios.round(), rtol=4e-16, atol=5e-10)  # or 0.3 would fall in bin 2 of width 0.1
    bins = np.where(whole, ratios.round(), np.floor(ratios))
    kept, span = np.unique(bins), int(np.ptp(bins)) + 1
    if keep_empty:
        refuse_above(MOST_SNAPSHOTS, span, "snapshots", "Use a wider --bin.")
        kept = kept[0] + np.arange(span)
    elif span > len(kept):
        notes.append(f"Dropped {span - len(kept):,} bins with no contact; --keep-empty keeps them.")
    return np.searchsorted(kept, bins), kept * width


Sections = dict[str, list[tuple[int, list[str]]]]


def _mpx_sections(path: Path) -> Sections:
    """Return the numbered rows under each #HEADING. Rows before any heading are edges."""
    sections: Sections = {}
    rows = sections.setdefault("EDGES", [])
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if line.startswith("#"):
            heading = line[1:].strip(" ,").upper()
            if heading.startswith("TYPE"):  # its value can follow on the same line
                heading, rest = "TYPE", heading[4:].split()
                sections[heading] = [(number, rest)] if rest else []
            elif heading not in _HEADINGS and not heading.endswith(" ATTRIBUTES"):
                raise InputError(f"line {number}: {line!r:.60} is not a section. Start a comment with --.")
            rows = sections.setdefault(heading, [])
        elif line.strip(", ") and not line.startswith("--"):
            try:
                rows.append((number, [spelt(cell.strip()) for cell in next(csv.reader([line], skipinitialspace=True))]))
            except csv.Error as error:
                raise InputError(f"line {number} cannot be split into values ({error}).") from None
    return sections


def _mpx_edges(sections: Sections, directed: bool) -> tuple[pd.DataFrame, list[str]]:
    """Return the edges, and the actors that are listed whether or not they have any."""
    declared = [row for _, row in sections.get("LAYERS", [])]
    layers, edges = {row[0] for row in declared}, []
    kind = " ".join(row[0].lower() for _, row in sections.get("TYPE", []))
    # The full form of an edge is actor,layer,actor,layer. The short form may end in attributes.
    fits = all(len(r) > 3 and (r[1] == r[3] or {r[1], r[3]} <= layers) for _, r in sections["EDGES"])
    full = kind == "multilayer" or (not kind and fits)
    for number, row in sections["EDGES"]:
        if full and row[1:2] != row[3:4]:
            raise InputError(f"line {number}: {','.join(row)!r:.60} joins two layers; expected multiplex edges.")
        edges.append([row[0], *row[2:4]] if full else row[:3])
        if len(edges[-1]) < 3 or not all(edges[-1]) or (len(row) > 3 and not full and row[1] == row[3] in layers):
            raise InputError(f"line {number}: the edge is {','.join(row)!r:.60}; expected actor,actor,layer.")
    one_way = {
        row[0]
        for row in declared
        if "DIRECTED" in map(str.upper, row[1:]) and (not full or row[1] in (row[0], row[-1]))
    }
    rows = pd.DataFrame(edges, columns=["source", "target", "layer"])
    rows["directed"] = rows.layer.isin(one_way) | directed
    return rows, [row[0] for name in ("ACTORS", "VERTICES", "NODES") for _, row in sections.get(name, [])]
