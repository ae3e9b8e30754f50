"""Water networks from EPANET input files, read and solved by EPANET's own toolkit."""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from netsim.core.errors import InputError, import_extra, within
from netsim.core.ids import spelt
from netsim.readers.rows import read_text

MAX_SECONDS = 600
_KINDS = ("junction", "reservoir", "tank")
_UNITS = ("CFS", "GPM", "MGD", "IMGD", "AFD", "LPS", "LPM", "MLD", "CMH", "CMD", "CMS")
_LIBRARIES = {"win32": "win/epanet2.dll", "darwin": "mac/libepanet2.dylib"}


class Link(NamedTuple):
    """A pipe, pump or valve. Its flow is positive from `start` to `end`."""

    id: str
    start: str
    end: str


@dataclass(frozen=True, eq=False)
class WaterNetwork:
    """A network and its hydraulic solution, in the file's units. Means and deviations are over the simulated time.

    A node's demand is its inflow less its outflow, so that of a reservoir or of an emptying tank is negative.
    """

    nodes: tuple[str, ...]
    kinds: tuple[str, ...]  # for each node: junction, tank or reservoir
    links: tuple[Link, ...]
    flow_units: str  # EPANET's name for them, such as GPM or LPS
    flow_mean: np.ndarray  # (links,)
    flow_std: np.ndarray
    demand_mean: np.ndarray  # (nodes,)
    demand_series: np.ndarray  # (steps, nodes)
    flow_series: np.ndarray  # (steps, links)
    time_shares: np.ndarray  # (steps,): how much of the simulated time each solution holds; they sum to 1
    warnings: tuple[str, ...]  # EPANET's, such as negative pressures


def read_epanet(path: Path) -> WaterNetwork:
    """Read an .inp file and solve its hydraulics."""
    found, values, notes = _toolkit(path, "solve")
    graph, links = _layout(found)
    seconds, values = np.array(found["seconds"]), values.reshape(-1, len(links) + len(graph))
    if seconds.sum() < found["duration"]:
        raise InputError(f"{path}: EPANET cannot solve this network: it stopped early. {' '.join(notes)}")
    # A solution holds until the next one, and EPANET adds steps whenever a pump switches or a tank fills.
    shares = seconds / seconds.sum() if seconds.any() else np.full(len(seconds), 1 / len(seconds))
    flows, demands = np.split(values, [len(links)], axis=1)
    mean = shares @ flows
    return WaterNetwork(
        nodes=tuple(graph),
        kinds=tuple(kind for _, kind in graph.nodes(data="kind")),
        links=links,
        flow_units=_UNITS[found["units"]],
        flow_mean=mean,
        flow_std=np.sqrt(shares @ (flows - mean) ** 2),
        demand_mean=shares @ demands,
        demand_series=demands,
        flow_series=flows,
        time_shares=shares,
        warnings=notes,
    )


def read_epanet_graph(path: Path) -> nx.MultiGraph:
    """Read the nodes and links of an .inp file, without solving it."""
    return _layout(_toolkit(path, "read")[0])[0]


def _layout(found: dict[str, Any]) -> tuple[nx.MultiGraph, tuple[Link, ...]]:
    graph, ids = nx.MultiGraph(), [spelt(name) for name, _, _ in found["nodes"]]
    for name, (_, kind, place) in zip(ids, found["nodes"], strict=True):
        graph.add_node(name, kind=_KINDS[kind], **({"pos": tuple(place)} if place else {}))
    links = tuple(Link(spelt(name), ids[start - 1], ids[end - 1]) for name, start, end in found["links"])
    graph.add_edges_from((link.start, link.end, link.id) for link in links)
    return graph, links


def _toolkit(path: Path, job: str) -> tuple[dict[str, Any], np.ndarray, tuple[str, ...]]:
    """Run epanet_process.py on a copy of the file. Return what it found, its solutions, and EPANET's warnings."""
    package = Path(getattr(find_spec("epyt"), "origin", None) or str(import_extra("epyt", "water").__file__)).parent
    library = package / "libraries" / _LIBRARIES.get(sys.platform, "glnx/libepanet2.so")
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("epanet_process.py")), str(library), job]
    # These options name files of saved solutions, to be read or written over.
    text = re.sub(r"(?im)^[ \t]*hydr\w*[ \t]+(use|save)\b.*", "", read_text(path))
    with tempfile.TemporaryDirectory() as name, within(path):
        if line := re.search(r"(?im)^[^;\n]*(dura|time|start)[^;\n]*\d(:\d*){3}", text):  # EPANET overruns an array
            raise InputError(f"{line[0].strip()!r:.60} has a time of four parts. Write hours:minutes:seconds.")
        folder = Path(name)
        (folder / "network.inp").write_text(text, encoding="utf-8")
        (folder / "report.txt").touch()
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=MAX_SECONDS, check=False)
        except subprocess.TimeoutExpired:
            raise InputError(f"EPANET takes over {MAX_SECONDS} s, which is the limit. Shorten the duration.") from None
        report = (folder / "report.txt").read_text(encoding="utf-8", errors="replace")
        if done.returncode:
            said = re.search(r"Error \d+:.*(\n.*)?", report)
            cause = said[0] if said else done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            cause = cause if done.returncode == 1 else "EPANET crashed on it"
            failed = (
                "EPANET cannot solve this network"
                if (folder / "values").exists()
                else "cannot be read as an EPANET file"
            )
            raise InputError(f"{failed}: {' '.join(cause.split())}. Correct the file.")
        found = json.loads((folder / "found.json").read_text(encoding="utf-8"))
        if not found["links"]:
            raise InputError("this EPANET file has no nodes or no links. Check that it was saved whole.")
        # A warning comes again at each step.
        warnings = {re.sub(r"\S*\d\S*", "", line): line for line in re.findall("WARNING: (.*)", report)[::-1]}
        return found, np.fromfile(folder / "values") if job == "solve" else np.empty(0), tuple(warnings.values())
