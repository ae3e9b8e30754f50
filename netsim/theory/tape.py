"""Every random number of a stretch of events as a linear function of earlier ones: one sparse triangular matrix.

A variable is defined by its row, or it is white noise, or it is the noise g of random regressors, whose row is p.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from netsim.agents.frame import REPORT
from netsim.bus.state import POWER
from netsim.core import draws
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array, spans
from netsim.model.base import Model
from netsim.theory.history import History
from netsim.theory.schedule import Cell
from netsim.theory.steps import Matrices, Way

ONE, ZERO = 0, 1  # variables
DEFINED, WHITE = 0, 1  # kinds; that of a g is the length of z̃
_TERMS = 40_000_000
_CHUNK = 5e5  # numbers of one array, for all the occasions that are followed together
_ROWS = 1 << 20  # of one agent's memory, at most
_LASTING = "w", "psi", "state", "truth", "mask", "goal"  # the cells that a later stretch may read


def cells_of(model: Model) -> tuple[Array, Array]:
    """Return the agent of each coordinate, and its row there."""
    agents = np.arange(len(model.sizes)).repeat(model.sizes)
    return agents, np.arange(len(agents)) - model.starts[agents]


class _Part(NamedTuple):
    """The events that take one way. Each has variables from `firsts` on, and one of the distinct `matrices`."""

    way: Way
    noted: list[Cell]
    events: Array
    which: Array
    matrices: sparse.csr_array
    form: Matrices
    firsts: Array


class Tape:
    """The events from `first` to `end`. In the order of their `born` events, variables follow all that they need.

    The first variables are inherited. What one tape `keeps`, the next is `given`: by name, variables and facts on them.
    """

    def __init__(self, history: History, first: int, end: int, given: Any = None, inherited: int = 2) -> None:
        self.history, self.protocol, self.network = history, history.protocol, history.network
        self.first, self.end, self.given = first, end, given or {}
        self.records = history.records[slice(*np.searchsorted(history.records, [first, end]))]
        self.count, self.size, self.born, self.kinds = 0, 0, list[Array](), list[Array]()
        self.entries: list[tuple[Array, ...]] = []  # rows, columns, values
        self.keeps: dict[Any, tuple[Array, ...]] = {}
        self.written: dict[Any, list[Any]] = defaultdict(list)  # by base: variables, cells, events
        self.written |= {name[1]: [own] for name, own in self.given.items() if name[0] == "cells"}
        self._keys: dict[Any, Array] = {}  # of the bases that have been sorted for reading
        self.new(np.full(inherited, first - 1), DEFINED)

    def new(self, events: Array, kinds: Any) -> Array:
        """Return new variables, in the shape of the events at which they come to be."""
        self.born.append(events.ravel())
        self.kinds.append(np.broadcast_to(kinds, events.shape).ravel())
        self.count += events.size
        return np.arange(self.count - events.size, self.count).reshape(events.shape)

    def add(self, rows: Any, columns: Any, values: Any) -> None:
        self.entries.append(tuple(part.ravel() for part in np.broadcast_arrays(rows, columns, values)))
        self.size += len(self.entries[-1][0])
        self._check_room(0)

    def define(self, events: Array, matrix: Any, columns: Array) -> Array:
        """Return variables by (event, row) that are a matrix times those by (event, column)."""
        entries = sparse.coo_array(matrix)
        rows = self.new(events[:, None].repeat(entries.shape[0], axis=1), DEFINED)
        self.add(rows[:, entries.row], columns[:, entries.col], entries.data)
        return rows

    def write(self, base: Any, owners: Any, rows: Any, events: Any, variables: Array) -> None:
        self._keys.pop(base, None)
        self.written[base].append(
            [own.ravel() for own in np.broadcast_arrays(variables, owners * _ROWS + rows, events)]
        )

    def read(self, base: Any, owners: Any, rows: Any, before: Any) -> Array:
        """Return the variables that some cells of agents, or of links, hold before some events."""
        (variables, cells, _), wanted = self._sorted(base), np.asarray(owners, np.int64) * _ROWS + rows
        places = np.searchsorted(self._keys[base], wanted * (self.end + 2) + before, "right") - 1
        return np.where(cells[places] == wanted, variables[places], ZERO)

    def at(self, base: str, coordinates: Any, events: Any) -> Array:
        """Return the variables of some coordinates of "truth", "mask" or "goal", as these events find them."""
        return self.read(base, 0, coordinates, events)

    def own(self, base: str) -> Array:
        """Return the variables of the agents' "estimate", "w" or "psi", by (recorded time, coordinate)."""
        return self.read(base, *cells_of(self.protocol.model), self.records[:, None] + 1)

    def message(self, links: Any, rows: Any, sent: Array, received: bool = True) -> Array:
        """Return the variables of what was sent on links at some events, where −1 stands for nothing."""
        if received and self.history.timing.settings.noisy:
            return self.read("received", links, rows, sent + 1)
        by_link = self.protocol.definition.message.by_link
        return self.read("outgoing", links if by_link else self.network.senders[links], rows, sent + 1)

    def follow(self, dealing_from: int | None = None) -> None:
        """Put on the tape all steps of all agents. From an event on, their σ² may be yet to come from `deal`."""
        history, span, dealing = self.history, slice(self.first, self.end), dealing_from is not None
        if dealing and history.powers is not None:  # so small that no weight vanishes, so every term has a place
            history.powers[dealing_from : self.end] = 0.0123 * self.protocol.model.power_unit
        rules, keys = history.rules, history.rules.groups[history.agents[span]] * 8 + history.steps[span]
        order, parts = np.lexsort((history.agents[span], keys)), list[_Part]()
        for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            for way in rules.ways.get(key := divmod(int(keys[places[0]]), 8), ()):
                public = self._public(way, rules.noted[key], events := self.first + places)
                if len(own := events[taken := way.applies(public)]):
                    parts.append(self._part(way, rules.noted[key], own, public[:, taken]))
        self._share_draws()
        if history.timing.settings.noisy and self.written["outgoing"]:
            self._distort()
        self._places = []  # of each part: its first term on the tape, and the event, row and column of each
        for part in parts:
            height, events = part.matrices.shape[0] // (part.which[-1] + 1), part.events[:, None]
            chosen = part.matrices[(part.which[:, None] * height + np.arange(height)).ravel()].tocoo()
            which, rows = np.divmod(chosen.row, max(height, 1))
            columns = [np.full(events.shape, ONE), *(self._held(cell, events) for cell in part.way.random)]
            columns.append(part.firsts[:, None] + np.arange(height - len(part.form.written)))
            if dealing and history.steps[part.events[0]] != REPORT:
                self._places.append((part, self.size, which, rows, chosen.col))
            self.add(part.firsts[which] + rows, np.hstack(columns)[which, chosen.col], chosen.data)

    def deal(self, first: int, end: int, powers: Array) -> tuple[Array, Array]:
        """Let the events of a span send these σ². Return their terms' places and new values."""
        history, places, values = self.history, [np.zeros(0, int)], [np.zeros(0)]
        assert history.powers is not None
        history.powers[first:end] = powers
        for part, start, which, rows, columns in self._places:
            if len(chosen := np.flatnonzero((first <= part.events) & (part.events < end))):
                low, high = np.searchsorted(which, np.array([chosen, chosen + 1], which.dtype))
                events, own = part.events[chosen], spans(low, high - low)
                public = self._public(part.way, part.noted, events)
                found = part.way.matrices(public, history.agents[events], history.powers[events])
                places.append(start + own)
                values.append(found.values[rows[own], columns[own], np.arange(len(events)).repeat(high - low)])
        return np.concatenate(places), np.concatenate(values)

    def keep_cells(self) -> None:
        """Keep for the next tape the lasting cells, the newest draws that listeners read, and messages under way."""
        for base in [base for base in self.written if base in _LASTING or (base in self._keys and type(base) is tuple)]:
            columns = self._sorted(base)
            self.keeps["cells", base] = tuple(own[np.diff(columns[1], append=-2) != 0][1:] for own in columns)
        columns = self._sorted(base := "received" if self.history.timing.settings.noisy else "outgoing")
        waiting = (columns[1] >= 0) & (self.history.last_read[columns[2]] >= self.end)
        self.keeps["cells", base] = tuple(own[waiting] for own in columns)

    def _sorted(self, base: Any) -> list[Array]:
        """Return the variables, cells and events of all writing to a base, by cell and event. Cell −1 comes first."""
        if base not in self._keys:
            columns = [np.concatenate(own) for own in zip(*self.written[base], ([ZERO], [-1], [0]), strict=True)]
            order = np.argsort(keys := columns[1] * (self.end + 2) + columns[2] + 1, kind="stable")
            order = order[(columns[1][order] >= 0) | (order == len(order) - 1)]
            self._keys[base], self.written[base] = keys[order], [[own[order] for own in columns]]
        return self.written[base][0]

    def _public(self, way: Way, noted: list[Cell], events: Array) -> Array:
        own, found = way.kind.tracer.own, np.zeros((len(way.public), len(events)))
        table, places = way.kind.constants, np.searchsorted(own.agents, self.history.agents[events])
        power = self.protocol.definition.message.slot_rows + POWER
        for n, cell in enumerate(way.public):
            if cell.base == "own":
                found[n] = table[places, cell.row]
            elif self.history.powers is not None and (cell.base, cell.row) == ("messages", power):
                found[n] = self.history.powers[sent := self.history.noted(events, cell.link).astype(int)] * (sent >= 0)
            else:
                found[n] = self.history.noted(events, 2 * way.degree + noted.index(cell))
        return found

    def _part(self, way: Way, noted: list[Cell], events: Array, public: Array) -> _Part:
        """Work out a matrix wherever an agent's public cells have changed, and make the events' variables."""
        agents, powers = self.history.agents[events], self.history.powers
        facts = np.vstack([public, agents, *([] if powers is None else [powers[events]])])
        changed = np.append(True, (facts[:, 1:] != facts[:, :-1]).any(axis=0))
        distinct, which, parts = np.flatnonzero(changed), np.cumsum(changed) - 1, []
        for some in np.array_split(distinct, min(len(distinct), int(len(distinct) * way.room / _CHUNK) + 1)):
            form = way.matrices(public[:, some], agents[some], None if powers is None else powers[events[some]])
            parts.append(sparse.csr_array(np.moveaxis(form.values, -1, 0).reshape(-1, form.values.shape[1])))
            if parts[-1].shape[1] != parts[0].shape[1]:
                raise NoTheory("what its regressors multiply changes from tick to tick")
        matrices, height, drawn = sparse.vstack(parts, "csr"), len(form.values), len(form.drawn)
        self._check_room(int(np.diff(matrices.indptr[:: max(height, 1)])[which].sum()) if height else 0)
        noises = height - len(form.written)
        kinds = np.repeat([WHITE, form.width, DEFINED], [drawn, noises - drawn, height - noises])
        variables, links = (
            self.new(events[:, None].repeat(height, axis=1), kinds),
            self.network.first[agents].astype(int),
        )
        by_link, greeting = (own := self.protocol.definition).message.by_link, own.greeting.rows
        for n, (base, link, row) in (*enumerate(form.drawn), *enumerate(form.written, noises)):
            link, row = divmod(row, greeting) if base == "greeting" else (link, row)
            owners = agents if link < 0 or (base == "outgoing" and not by_link) else links + link
            owners = (
                self.network.reverse[owners].astype(int)
                if base == "greeting" or (base == "outgoing" and by_link)
                else owners
            )
            self.write(base, owners, row, events, variables[:, n])
        return _Part(way, noted, events, which, matrices, form, variables[:, 0] if height else events)

    def _held(self, cell: Cell, events: Array) -> Array:
        """Return the variable that an agent finds in a cell of its own."""
        agents = self.history.agents[events]
        links = self.network.first[agents].astype(int)
        match cell.base:
            case "truth" | "mask":
                return self.at(cell.base, self.protocol.model.starts[agents] + cell.row, events)
            case "messages":
                return self.message(links + cell.link, cell.row, self.history.noted(events, cell.link).astype(int))
            case "incoming":
                sent = self.history.events["incoming"][events]
                return self.message(
                    self.network.find(self.history.agents[sent].ravel(), agents.ravel())[:, None], cell.row, sent
                )
            case "greeted":
                link, row = divmod(cell.row, self.protocol.definition.greeting.rows)
                return self.read("greeting", links + link, row, self.history.started)
        return self.read(cell.base, agents, cell.row, events)

    def _share_draws(self) -> None:
        """Make the second use of a draw that both ends of a link get a copy of the first."""
        history, self.copies = self.history, np.zeros(0, int)
        waiting = {name[1]: own for name, own in self.given.items() if name[0] == "unpaired"}
        for base in {base for base in self.written if base[0] == draws.SHARED} | waiting.keys():
            new = [own for own in self.written[base] if (own[2] >= self.first).all()]
            earlier = waiting.get(base, np.zeros((3, 0), int))
            variables, cells, events = columns = [np.concatenate(own) for own in zip(earlier, *new, strict=True)]
            (links, rows), occasions = np.divmod(cells, _ROWS), history.events["occasion"]
            keys = np.array([np.minimum(links, self.network.reverse[links]), rows, occasions[events]])
            order = np.lexsort((events, *keys))
            again = np.flatnonzero((np.diff(keys[:, order]) == 0).all(axis=0))
            self.add(variables[order[again + 1]], variables[order[again]], 1.0)
            self.copies = np.append(self.copies, variables[order[again + 1]])
            if len(single := np.delete(order, np.append(again, again + 1))):  # the other end may be yet to come
                later = self.end + np.flatnonzero(history.steps[self.end :] == history.steps[events[0]])
                turns = occasions[events[single]] * self.network.size + self.network.senders[links[single]]
                single = single[np.isin(turns, occasions[later] * self.network.size + history.agents[later])]
                self.keeps["unpaired", base] = tuple(own[single] for own in columns)

    def _distort(self) -> None:
        """Add each link's noise to each message."""
        events = np.unique(np.concatenate([own[2] for own in self.written["outgoing"]]))
        senders, rows = self.history.agents[events], np.arange(self.protocol.definition.message.rows)
        degrees = self.network.degrees[senders].astype(int)
        links = self.network.reverse[spans(self.network.first[senders].astype(int), degrees)].astype(int)[:, None]
        events = events.repeat(degrees)[:, None].repeat(len(rows), axis=1)
        noises, received = self.new(events, WHITE), self.new(events, DEFINED)
        self.add(received, self.message(links, rows, events, received=False), 1.0)
        self.add(received, noises, self.history.timing.qualities["noise"][self.history.timing.links["quality"][links]])
        self.write("received", links, rows, events, received)

    def _check_room(self, terms: int) -> None:
        if self.size + terms > _TERMS:
            raise NoTheory(f"the steps of a few periods have over {_TERMS:,} terms, which is past theory's limit")
