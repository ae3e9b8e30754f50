"""The graph, as sorted ids and arrays of links."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from netsim.core import draws
from netsim.core.errors import InputError, listing, suggest, within
from netsim.core.ids import in_order, lookalikes, spelt
from netsim.core.kernel import Array
from netsim.scenario import limits
from netsim.scenario.generators import generate
from netsim.scenario.schema import Scenario


@dataclass(eq=False)
class Network:
    """Agents are numbered in the order of their ids. Each link stands twice, once for each direction.

    The directed links into agent k are first[k] to first[k + 1], in the order of their senders.
    """

    ids: list[str]
    adjacency: sparse.csr_array
    names: dict[int, str] = field(default_factory=dict)
    positions: dict[int, tuple[float, float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    arcs: Array | None = None  # of a directed network: marks the directed links that it has

    @property
    def size(self) -> int:
        return len(self.ids)

    @property
    def first(self) -> Array:
        return self.adjacency.indptr

    @property
    def senders(self) -> Array:
        return self.adjacency.indices

    @cached_property
    def degrees(self) -> Array:
        return np.diff(self.first)

    @cached_property
    def carries(self) -> Array:
        """Marks the directed links that carry messages. The others only stand for the way back of a one-way link."""
        return np.ones(len(self.senders), bool) if self.arcs is None else self.arcs

    @cached_property
    def in_degrees(self) -> Array:
        return self.degrees if self.arcs is None else np.bincount(self.receivers[self.arcs], minlength=self.size)

    @cached_property
    def out_degrees(self) -> Array:
        return self.degrees if self.arcs is None else np.bincount(self.senders[self.arcs], minlength=self.size)

    @cached_property
    def receivers(self) -> Array:
        return np.repeat(np.arange(self.size, dtype=np.int32), self.degrees)

    @cached_property
    def reverse(self) -> Array:
        """The link that goes the other way. Sorting the links by sender lists just these."""
        return np.argsort(self.senders, kind="stable").astype(np.int32)

    @property
    def pairs(self) -> Array:
        """Each link once, as (links, 2)."""
        return np.column_stack([self.receivers, self.senders])[self.receivers < self.senders]

    @cached_property
    def components(self) -> Array:
        """The number of each agent's connected component."""
        return csgraph.connected_components(self.adjacency, directed=False)[1]

    @cached_property
    def labels(self) -> dict[str, str]:
        """What to call each agent, by id: its name if it has one, with its id if another has that name too."""
        names = {own: self.names.get(k, own) for k, own in enumerate(self.ids)}
        uses = Counter(names.values())
        return {own: name if uses[name] == 1 else f"{name} ({own})" for own, name in names.items()}

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.ids)}

    def neighbours(self, k: int) -> Array:
        return self.senders[self.first[k] : self.first[k + 1]]

    def nearest(self, agents: Iterable[int]) -> Iterator[int]:
        """Yield these agents, then the others by their distance from them, and last those that no path reaches."""
        queue = list(dict.fromkeys(agents))
        seen = set(queue)
        yield from queue
        for k in queue:
            new = [other for other in self.neighbours(k).tolist() if other not in seen]
            seen.update(new)
            queue += new
            yield from new
        yield from (k for k in range(self.size) if k not in seen)

    def find(self, senders: Any, receivers: Any) -> Array:
        """Return the directed links between agents, given by number, and −1 where there is none."""
        keys = np.append(self.receivers.astype(np.int64) * self.size + self.senders, -1)
        wanted = np.asarray(receivers, np.int64) * self.size + senders
        found = np.searchsorted(keys[:-1], wanted)
        return np.where(keys[found] == wanted, found, -1)

    def agent(self, name: object, key: str) -> int:
        """Return the number of the agent that the user's `key` names."""
        if spelt(name) not in self._numbers:
            raise InputError(f"{key} names agent {name}, who is not in the network. {suggest(name, self.ids[:1000])}")
        return self._numbers[spelt(name)]

    def link(self, pair: Sequence[object], key: str) -> tuple[int, int]:
        """Return both directions of the link that the user's `key` names: first to second, and back."""
        a, b = (self.agent(name, key) for name in pair)
        if b not in self.neighbours(a):
            near = listing(self.ids[k] for k in self.neighbours(a)) or "none"
            raise InputError(
                f"{key} names {pair[0]} and {pair[1]}, who are not linked. Neighbours of {pair[0]}: {near}."
            )
        there = self.first[b] + np.searchsorted(self.neighbours(b), a)
        return int(there), int(self.reverse[there])

    def each(self, value: Any, key: str, listed: bool | None = None) -> list[Any]:
        """Return a per-agent value (one for all, a list, or a table by id) as a list in agent order."""
        if isinstance(value, dict):
            for name in value:
                self.agent(name, key)
            if missing := [name for name in self.ids if name not in value]:
                raise InputError(f"{key} has no value for agent {listing(missing)}; give one for every agent.")
            return [value[name] for name in self.ids]
        if not (isinstance(value, list) if listed is None else listed):
            return [value] * self.size
        if len(value) != self.size:
            raise InputError(f"{key} has {len(value)} values for {self.size} agents; give one, or one for each agent.")
        return value

    def numbers(self, value: Any, key: str) -> Array:
        """Return a per-agent number as an array in agent order."""
        return np.array(self.each(value, key)) if isinstance(value, list | dict) else np.full(self.size, value)

    def summary(self) -> dict[str, int]:
        return {"agents": self.size, "links": len(self.senders) // 2, "components": int(self.components.max()) + 1}


def from_pairs(ids: list[str], pairs: Array, directed: bool = False) -> Network:
    """Return the network with these links, given by agents' numbers, and notes on what was odd about them."""
    if not ids:
        raise InputError("the network has no agents; give it at least one.")
    limits.refuse_above(limits.AGENTS, len(ids), "agents")
    limits.refuse_above(limits.LINKS, len(pairs), "links")
    proper = pairs[pairs[:, 0] != pairs[:, 1]].astype(np.int32)
    both_ways = (proper.ravel(), proper[:, ::-1].ravel())
    adjacency = sparse.csr_array((np.ones(proper.size, bool), both_ways), shape=(len(ids), len(ids)))
    network = Network(ids, adjacency)
    if directed:
        _direct(network, proper)
    if repeats := len(proper) - (int(network.carries.sum()) if directed else adjacency.nnz // 2):
        network.notes.append(f"Merged {repeats:,} parallel or repeated edges: a pair of agents has one link.")
    if loops := len(pairs) - len(proper):
        network.notes.append(f"Dropped {loops:,} self-loops.")
    if (components := network.summary()["components"]) > 1:
        network.notes.append(f"The network has {components:,} components, which cannot learn from each other.")
    if len(alone := np.flatnonzero(network.degrees == 0)):
        network.notes.append(f"Agents with no link learn alone: {listing(ids[k] for k in alone)}.")
    return network


def _direct(network: Network, arcs: Array) -> None:
    """Keep only these directions, each as (sender, receiver)."""
    network.arcs = np.zeros(len(network.senders), bool)
    network.arcs[network.find(arcs[:, 0], arcs[:, 1])] = True
    graph = sparse.csr_array((np.ones(len(arcs), bool), tuple(arcs.T)), shape=network.adjacency.shape)
    if (parts := csgraph.connected_components(graph, connection="strong")[0]) > network.summary()["components"]:
        network.notes.append(
            f"Messages cannot get from every agent to every other: the directions leave {parts:,} strongly connected "
            "parts, so an average over all cannot be found."
        )


def from_graph(graph: nx.Graph, numbered: bool = False, directed: bool = False) -> Network:
    """Return the network of a networkx graph. Nodes go by their text, or are `numbered` from 0 in their order."""
    if numbered:
        nodes = sorted(graph) if len(set(map(type, graph))) == 1 else graph
        ids, numbers = [str(k) for k in range(len(graph))], {node: k for k, node in enumerate(nodes)}
    else:
        ids = in_order(map(spelt, graph))
        by_text = {name: k for k, name in enumerate(ids)}
        numbers = {node: by_text[spelt(node)] for node in graph}
    ends = np.fromiter(map(numbers.__getitem__, chain.from_iterable(graph.edges())), np.int32)
    if directed and not graph.is_directed():
        raise InputError("network.directed is true, but the graph has no directions; remove it, or save them in it.")
    network = from_pairs(ids, ends.reshape(-1, 2), directed)
    network.names = {numbers[node]: str(name) for node, name in graph.nodes(data="name") if name is not None}
    places = ((node, place) for node, place in graph.nodes(data="pos") if place is not None and np.shape(place) == (2,))
    network.positions = {numbers[node]: (float(place[0]), float(place[1])) for node, place in places}
    if not numbered and (twins := lookalikes(ids)):
        network.notes.append(f"{twins[0]!r} and {twins[1]!r} are two agents. If they are one, spell them alike.")
    if graph.is_directed() and not directed:
        network.notes.append("The graph is directed, but every link carries messages both ways. See network.directed.")
    return network


def _from_file(graph: nx.Graph, directed: bool = False) -> Network:
    if directed and graph.graph.get("mixed"):
        raise InputError("has edges with a direction and edges without; save each of the latter as two of the former.")
    network = from_graph(graph, directed=directed)
    network.notes[:0] = graph.graph.get("notes", [])  # on how the file was read
    return network


def among(network: Network, ids: list[str]) -> Network:
    """Return the network of some of the agents, given in order, with the notes that still hold."""
    kept = [network.agent(name, "ids") for name in ids]
    every = sparse.csr_array((network.carries, (network.senders, network.receivers)), network.adjacency.shape)
    arcs, directed = every[kept][:, kept], network.arcs is not None
    part = from_pairs(ids, np.column_stack((arcs if directed else sparse.triu(arcs)).nonzero()), directed)
    part.names = {k: network.names[old] for k, old in enumerate(kept) if old in network.names}
    part.positions = {k: network.positions[old] for k, old in enumerate(kept) if old in network.positions}
    outdated = from_pairs(network.ids, network.pairs).notes
    part.notes[:0] = [note for note in network.notes if note not in outdated]
    return part


def complete(ids: list[str]) -> Network:
    """Return the network in which all are linked."""
    limits.refuse_above(limits.LINKS, len(ids) ** 2 / 2, "links", "Give a [network].")
    return from_pairs(ids, np.column_stack(np.triu_indices(len(ids), 1)))


def chorded_ring(ids: list[str], degree: int) -> Network:
    """Return a ring with chords whose lengths grow geometrically, so that paths are short. `degree` is made even."""
    size, lengths, half = len(ids), [0], -(-degree // 2)
    limits.refuse_above(limits.LINKS, size * half, "links")
    for n in range(half):
        lengths.append(min(max(round(size ** (n / half)), lengths[-1] + 1), (size - 1) // 2 - (half - 1 - n)))
    agents = np.arange(size).repeat(half)
    return from_pairs(ids, np.column_stack([agents, (agents + np.tile(lengths[1:], size)) % size]))


def given_network(scenario: Scenario) -> Network | None:
    """Return the network that [network] describes, if it describes one."""
    section = scenario.network
    if section.generator is not None:
        seed = int(draws.generator(scenario.seed, draws.GRAPH).integers(2**32))
        network = from_graph(graph := generate(section.generator, section.arguments, seed), True, section.directed)
        graph.clear()  # it refers to itself, so its memory would wait for the garbage collector
        return network
    if section.graph is not None:
        return from_graph(section.graph, directed=section.directed)
    if section.edges is not None:
        graph = (nx.MultiDiGraph if section.directed else nx.MultiGraph)(map(tuple, section.edges))
        graph.add_nodes_from(section.agents)
        return from_graph(graph, directed=section.directed)
    if section.file is not None:
        from netsim.readers.topology import read_topology  # pandas is slow to import

        with within("network.file"):
            return _from_file(
                read_topology(scenario.path(section.file), section.sheet, section.directed), section.directed
            )
    if section.coordinates is not None and section.radius is not None:
        from netsim.readers.coordinates import read_coordinates

        with within("network.coordinates"):
            return _from_file(read_coordinates(scenario.path(section.coordinates), section.radius, section.sheet))
    if section.dynamics is not None:
        size = sum(section.dynamics.sizes)
        limits.refuse_above(limits.LINKS, size**2 / 2, "possible links in network.dynamics")
        return complete([str(k) for k in range(size)])
    return None


def network_of(scenario: Scenario) -> Network:
    """Return the given network, or else the one that links the members of each constraint."""
    if network := given_network(scenario):
        return network
    if not scenario.constraint:
        raise InputError("there are no agents; add a [network] with edges, a file or a generator, or a [[constraint]].")
    members = [constraint.agents for constraint in scenario.constraint]
    limits.refuse_above(limits.LINKS, sum(len(agents) ** 2 / 2 for agents in members), "links among constraints")
    graph = nx.Graph(chain.from_iterable(combinations(agents, 2) for agents in members))
    graph.add_nodes_from(chain.from_iterable(members))
    return from_graph(graph)
