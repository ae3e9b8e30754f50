"""Edge lists, and telling them from the other tables that get saved as .txt or .csv."""

import re
from pathlib import Path

import networkx as nx
import numpy as np

from netsim.core.errors import InputError, listing
from netsim.readers.rows import WORKBOOKS, read_text, text_rows
from netsim.readers.tables import Table, fold, read_table
from netsim.readers.values import is_number, readings

# The two ends of a link, as whole column names or as the part in which two names differ (from_bus, to_bus).
_ENDS = [("source", "target"), ("from", "to"), ("src", "dst"), ("source", "destination"), ("start", "end")]
_ENDS += [("origin", "destination"), ("sender", "receiver"), ("u", "v"), ("i", "j"), ("1", "2"), ("a", "b")]
END_NAMES = [name for pair in _ENDS[:-2] for name in pair] + ["node1", "node2", "id1", "id2"]
_OTHER_FORMATS = {
    "Pajek": r"\*(vertices|network|edges|arcs)\b",
    "Matrix Market": r"%%MatrixMarket",
    "DIMACS": r"p \w+ \d+ \d+$",
    "UCINET": r"dl[ ,]+n ?=",
    "GML or DOT": r"(strict )?(di)?graph\b.*\s*[\[{]|\S+ (--|->) ",
    "XML or JSON": r"<\?xml|<graphml|<gexf|[\[{]\s*[\[{\"\d]",
}


def read_edge_list(path: Path, sheet: str | None = None, directed: bool = False) -> nx.MultiGraph:
    """Read one link from each row."""
    top = "" if path.suffix.lower() in WORKBOOKS else read_text(path)[:4096]
    if path.suffix.lower() == ".adjlist" or re.match(r"#.*\n# GMT .*\n#", top):  # how networkx heads them
        return _read_neighbour_lists(read_text(path), directed)
    for name, mark in _OTHER_FORMATS.items():
        if re.search(rf"(?im)^\s*(?:{mark})", top):
            raise InputError(f"this looks like {name}, not an edge list.")
    table = read_table(path, END_NAMES, sheet=sheet).without_totals()
    source, target = (table.ids(column) for column in (named_ends(table) or _first_two(table, "{" in top)))
    refuse_zero_weights(table)
    graph = (nx.MultiDiGraph if directed else nx.MultiGraph)(notes=table.notes)
    graph.add_edges_from(zip(source, target, strict=True))
    return graph


def refuse_zero_weights(table: Table) -> None:
    """Refuse a 0 in the column called weight, as weights are otherwise ignored."""
    if (weight := table.find("weight")) is not None:
        for row, text in enumerate(table.cells[:, weight]):
            if 0 in readings(text).values():
                raise table.error(row, weight, "may mean no link, but every row is one. Delete the row or the column.")


def _read_neighbour_lists(text: str, directed: bool) -> nx.MultiGraph:
    """Read a node and its neighbours from each line, or a node and their number, with the neighbours below."""
    body = re.sub(r"(?m)^#.*|\{.*|\([-\d, ]*\)", "", text)
    rows = text_rows(text, next((mark for mark in "\t;,|:" if mark in body), " "))[0]
    graph, node = nx.MultiDiGraph() if directed else nx.MultiGraph(), ""
    for first, *others in rows.values():
        if "{" in text and not any(others):
            graph.add_edge(node, first)
        else:
            graph.add_node(node := first)
            graph.add_edges_from((node, other) for other in others if other and "{" not in text)
    return graph


def named_ends(table: Table) -> tuple[int, int] | None:
    """Return the two columns whose names say that they are the ends of a link: first the source."""
    names = [fold(name) for name in table.names]
    if names[:3] == ["", "0", "1"] and len(names) < 5 and not _is_matrix(table):  # pandas' index and header
        return 1, 2
    pairs = []
    for one, other in _ENDS:
        partners = {name: other.join(name.rsplit(one, 1)) for name in names if one in name}
        found = [name for name, partner in partners.items() if partner in names]
        found = [name for name in found if re.fullmatch(f"(node|id|nodeid)?{one}(node|id|nodeid)?", name)] or found
        # Single letters pair up by chance: a and b may head a matrix, x1 and x2 measurements.
        if len(found) == 1 and (len(one) > 1 or not _is_matrix(table)):
            pairs.append((table.column(found[0]), table.column(partners[found[0]])))
    # start and end may as well be the times of a link.
    return min(pairs, key=lambda pair: bool(re.search("start|time|date", names[pair[0]])), default=None)


def _is_matrix(table: Table) -> bool:
    """Say whether the table ends in a square of numbers, after at most one row and one column of labels."""
    rows, width = table.cells.shape
    for size in {rows, rows - 1} & {width, width - 1} - {0, 1}:
        block = table.cells[-size:, -size:]
        if (size > 2 or rows == width or table.names) and all(map(is_number, block.flat)):
            values = np.reshape([min(readings(text).values()) for text in block.flat], block.shape)
            if not values.diagonal().any() or np.isin(values, [0, 1]).all():
                return True
    return False


def _first_two(table: Table, by_networkx: bool) -> tuple[int, int]:
    """Take the first two columns for the ends, unless the table could as well be something else."""
    source, target, last = table.cells[:, 0], table.cells[:, min(1, table.width - 1)], table.cells[:, -1]
    linked = not set(source).isdisjoint(target)
    if _is_matrix(table):
        doubt = "it looks like an adjacency matrix"
    elif table.width < 2 or (table.width > 2 and (table.names or not (table.width == 3 or linked))):
        doubt = f"it has {table.width} column(s), and none are known as the ends of a link"
    elif table.width > 2 and not all(map(is_number, set(table.cells[:, 2]))) and not _only_first_two(table):
        doubt = "its third column is not a weight"
    elif table.width > 3 and not _only_first_two(table):
        doubt = "its other columns may hold ids too"
    elif re.search(r"(?m)^-?\d*[.,]\d*[1-9]\d*$", "\n".join([*source, *target])):
        doubt = "its ids have decimals, as coordinates do"
    elif table.names and not linked:
        doubt = f"the columns {listing(table.names)} share no id"
    elif not table.names and target[0] == str(len(target) - 1) and source[0] == str(len({*source[1:], *target[1:]})):
        doubt = f"line {table.lines[0]} may count the nodes and edges"
    else:
        read = f"{table.path.name} was read as a link on each line, between its first two values."
        cure = "A header source,target says that this is right."
        if not by_networkx and table.separator != " " and tuple(table.cells[0]) == tuple(map(str, range(table.width))):
            table.notes.append(f"{read} If line {table.lines[0]} is pandas' header, replace it with source,target.")
        elif table.width == 3 and len(set(last)) > 1 and all(map(str.isdecimal, last)):
            if len(set(source)) == len(source) > 2 and not set(last).isdisjoint(source):
                table.notes.append(f"{read} If each lists a node's neighbours, name the file .adjlist. {cure}")
            elif len(set(last) & set(target)) > len(set(source) & set(target)):
                table.notes.append(f"{read} The last two may be the ends: a header can name them source,target.")
        return 0, 1
    raise InputError(f"this may not be an edge list: {doubt}. If it is one, head two columns source and target.")


def _only_first_two(table: Table) -> bool:
    """Say whether the first two columns have ids in common, and the others are attributes."""
    source, target, *others = (set(column) for column in table.cells.T)

    def is_attribute(values: set[str]) -> bool:
        ids = len(values & (source | target))
        if all(map(is_number, values)):
            return len(values) == 1 or 2 * ids <= len(values)
        return not ids and 2 * len(values) <= len(table.cells)  # a few words that repeat, such as a kind of cable

    return bool(source & target) and all(map(is_attribute, others))
