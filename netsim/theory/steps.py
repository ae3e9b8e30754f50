"""The matrix of an agent's step, read from its trace for many occasions at once.

Each array of the trace gets three more axes: by the tick's data z̃ = (1, z), by column, and by occasion. Column 0 is
the constant. Then come the random cells that the step reads, and then its noises.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from netsim.agents.experiment import Protocol
from netsim.agents.linearity import Flagged, extents, index
from netsim.agents.patches import with_room
from netsim.agents.projection import gains_of
from netsim.agents.symbols import draw_of
from netsim.bus.state import POWER
from netsim.core import draws
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.core.pinning import pin
from netsim.theory.schedule import Cell
from netsim.tracing.graph import RUNS, Node, Path, Place, size, walk

_LAWS = {draws.NORMAL: (0.0, 1.0), draws.UNIFORM: (0.5, 12**-0.5), draws.LAPLACE: (0.0, 2**0.5)}  # mean, deviation
_NUMBERS = 3e7  # of one array of one occasion


class Matrices(NamedTuple):
    """Rows over the columns, by occasion: one for each noise, and then one for each cell that is written.

    The first noises are `drawn`, and white. The others are g = (z̃z̃ᵀ − I)p, `width` at a time, and their rows are p.
    """

    values: Array
    drawn: list[Cell]
    width: int
    written: list[Cell]


def cells(place: Place, shape: tuple[int, ...]) -> list[Cell]:
    """Return the cells of an array in memory, in order."""
    links, rows = range(shape[0]) if place.by_link else [-1], range(size(shape[place.by_link :]))
    return [Cell(place.base or place.element, link, place.offset + row) for link in links for row in rows]


@dataclass(eq=False)
class Way:
    """One way through one step, for agents of one kind and degree. It reads `random` cells and `public` ones."""

    protocol: Protocol
    kind: Flagged
    degree: int
    path: Path

    def __post_init__(self) -> None:
        random, rows = self.kind.is_random, self.kind.tracer.local.message.slot_rows
        self._drawn, self._probes, self._columns = list[Cell](), list[Array](), 0  # of what is being followed
        self._held = [
            Node("memory", (self.degree, rows, RUNS), data=Place("messages", 0, True, by_link=True)),
            Node("memory", (self.degree, 1, 1), data=Place("present")),
        ]
        self._outputs = [out for out in self.path.outputs if any(map(self.kind.is_kept, cells(*out[:2])))]
        self.writes = {cell for place, shape, _ in self._outputs for cell in cells(place, shape)}
        self._nodes = self._needed([node for _, _, node in self._outputs])
        self._tests = self._needed([node for node, _ in self.path.conditions])
        read = (
            cell for node in self._nodes + self._tests if node.op == "memory" for cell in cells(node.data, node.shape)
        )
        unique = list(dict.fromkeys(read))
        self.random, self.public = [*filter(random, unique)], [cell for cell in unique if not random(cell)]
        drawn = (node for node in self._nodes if node.op == "kernel" and node.data[0] == "draw")
        self._draws = {node: draw_of(node) for node in drawn}
        data = {how[2]: node.shape[1] for node, how in self._draws.items() if how[:2] == (draws.NORMAL, draws.DATA)}
        self._data, self.width = (
            dict(zip(data, np.cumsum([1, *data.values()]).tolist(), strict=False)),
            1 + sum(data.values()),
        )
        self.room = (
            max((size(node.shape) for node in self._nodes if node.op != "constant"), default=1)
            * self.width
            * (1 + len(self.random))
        )
        if self.room > 20 * _NUMBERS:
            raise NoTheory(f"one step of an agent reads {len(self.random):,} numbers, which is too many to follow")

    def _needed(self, roots: list[Node]) -> list[Node]:
        """Return the nodes whose values matter, in order. A projection also needs what the agent holds on its links."""
        waiting, found = list(roots), set[Node]()
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                name = node.data[0] if node.op == "kernel" else node.op
                waiting += (
                    [*node.args[1:], *self._held] if name == "project" else node.args * (name not in ("memory", "draw"))
                )
        return [node for node in walk([*self._held, *roots]) if node in found]

    def applies(self, public: Array) -> Array:
        """Return on which occasions it is taken, given the public cells by (cell, occasion)."""
        known, taken = self._follow(self._tests, public, np.zeros(0), {}), np.ones(public.shape[1], bool)
        for node, answer in self.path.conditions:
            taken &= (known[node].ravel() != 0) == answer
        return taken

    def matrices(self, public: Array, agents: Array, powers: Any = None) -> Matrices:
        """Return its matrices. Any `powers` take the place of the σ² that the agents' noise would choose."""
        given: dict[Node, Any] = {}
        for place, _, node in self.path.outputs if powers is not None else ():
            if place.base == "outgoing" and place.offset == self.kind.tracer.local.message.slot_rows + POWER:
                while node.op == "view":
                    node = node.args[0]
                given[node] = np.ones((*extents(node.shape), 1, 1, 1)) * powers
        known, written, rows = self._follow(self._nodes, public, agents, given), [], []
        for place, shape, node in self._outputs:
            own, value = cells(place, shape), known[node]
            kept = list(map(self.kind.is_kept, own))
            written += [cell for cell, keep in zip(own, kept, strict=True) if keep]
            rows.append(
                np.broadcast_to(value, (*extents(shape), *value.shape[-3:])).reshape(-1, *value.shape[-3:])[kept]
            )
        outputs = _trimmed(np.concatenate(_aligned(np.zeros((0, 1, 1, len(agents))), *rows)))
        if outputs.shape[1] > 1 and (self._probes or outputs[:, 1:, 1:].any()):
            outputs = self._product(np.eye(self.width, 1)[..., None], outputs)
        elif outputs.shape[1] > 1:  # the data only add white noise
            white = np.concatenate([_aligned(outputs[:, :1], columns=self._columns)[0], outputs[:, None, 1:, 0]], 2)
            outputs, self._drawn = white, self._drawn + [Cell("data", -1, row) for row in range(self.width - 1)]
            self._columns += self.width - 1
        parts = _aligned(np.zeros((len(self._drawn), 1, self._columns, len(agents))), *self._probes, outputs)
        return Matrices(np.concatenate(parts)[:, 0], self._drawn, self.width, written)

    def _follow(self, nodes: list[Node], public: Array, agents: Array, given: dict[Node, Array]) -> dict[Node, Array]:
        self._drawn, self._probes, self._columns, known = list[Cell](), list[Array](), 1 + len(self.random), dict(given)
        for node, (law, purpose, salt) in self._draws.items() if nodes is self._nodes else ():
            owners, rows, _ = node.shape
            if (law, purpose) == (draws.NORMAL, draws.DATA):
                known[node] = np.eye(rows, self.width, self._data[salt])[None, :, None, :, None, None]
                continue
            units = _LAWS[law][1] * np.eye(owners * rows, self._columns + owners * rows, self._columns)
            units[:, 0], links = _LAWS[law][0], range(owners) if purpose in (draws.BY_LINK, draws.SHARED) else [-1]
            known[node], self._columns = units.reshape(owners, rows, 1, 1, -1, 1), units.shape[1]
            self._drawn += [Cell((purpose, salt), link, row) for link in links for row in range(rows)]
        with np.errstate(all="ignore"):
            for node in (node for node in nodes if node not in known):
                value = self._read(node, public) if node.op == "memory" else self._value(node, known, agents)
                shape = *extents(node.shape), *value.shape[-3:]
                known[node] = value if value.shape == shape else np.broadcast_to(value, shape)
        return known

    def _read(self, node: Node, public: Array) -> Array:
        own, columns, rows = (
            cells(node.data, node.shape),
            *({cell: n for n, cell in enumerate(some)} for some in (self.random, self.public)),
        )
        wide, varies = (any(cell in some for cell in own) for some in (columns, rows))
        value = np.zeros((len(own), 1 + wide * len(columns), public.shape[1] if varies else 1))
        for n, cell in enumerate(own):
            value[n, 1 + columns.get(cell, -1)] = 1 if cell in columns else public[rows[cell]]
        return value.reshape(*extents(node.shape), 1, *value.shape[1:])

    def _value(self, node: Node, known: dict[Node, Array], agents: Array) -> Array:
        given, shape = [known[one] for one in node.args if one in known], extents(node.shape)
        plain = [one[..., :1, :1, :] for one in given]  # all there is to what the runs share
        match node.op, node.data[0] if node.op in ("kernel", "reduce") else None:
            case "number" | "constant", _:
                return np.reshape(node.data, (*(shape if node.op == "constant" else ()), 1, 1, 1))
            case "view", _:
                return given[0][index(node.data, node.shape)]
            case "reshape", _:
                return given[0].reshape(*shape, *given[0].shape[-3:])
            case "join", _:
                parts = _aligned(*given)
                whole = np.zeros((*shape, *parts[0].shape[-3:]))
                for part, own, axes in zip(parts, node.args, node.data, strict=True):
                    whole[index(axes, own.shape)] = part
                return whole
            case "reduce", name:
                initial = {"maximum": -np.inf, "minimum": np.inf}.get(name or "", getattr(np, name or "").identity)
                return getattr(np, name or "").reduce(
                    (given if name == "add" else plain)[0], node.data[1], initial=initial
                )
            case "gather", _:
                places = plain[1].reshape((1,) * (given[0].ndim - plain[1].ndim) + plain[1].shape).astype(int)
                return np.take_along_axis(given[0], places.clip(0, given[0].shape[node.data] - 1), node.data)
            case "kernel", "sort":
                return np.sort(plain[0], axis=0)
            case "kernel", "project":
                return self._projected(node, known, agents)
            case "multiply", _:
                return self._multiplied(*given)
            case "divide", _:
                return given[0] / plain[1]
            case "where", _:
                return np.where(plain[0], *_aligned(*given[1:]))
        function: Any = getattr(np, node.op, None) or getattr(special, node.op)
        return 1.0 * function(*(_aligned(*given) if node.op in ("add", "subtract", "negative", "positive") else plain))

    def _multiplied(self, a: Array, b: Array) -> Array:
        a, b = sorted(map(_trimmed, (a, b)), key=lambda x: (x.shape[-2] > 1, -x.size))
        if a.shape[-2] > 1:  # both have random elements, which must not meet
            if (a[..., 1:, :].any(axis=(-3, -2)) & b[..., 1:, :].any(axis=(-3, -2))).any():
                raise NoTheory("it multiplies regressors by each other first; write u * (u * w).sum(axis=0)")
            rest = a * (np.arange(a.shape[-2]) > 0)[:, None]
            return np.add(*_aligned(self._multiplied(a[..., :1, :], b), self._multiplied(b[..., :1, :], rest)))
        return a * b if 1 in (a.shape[-3], b.shape[-3]) else self._product(a, b)

    def _product(self, a: Array, b: Array) -> Array:
        """Return (aᵀz̃)(z̃ᵀp) = aᵀp + aᵀg, with new noises g for each element p of b."""
        count = int(np.prod(b.shape[:-2]))
        self._probes.append(b.reshape(count, 1, *b.shape[-2:]))
        b, self._columns = _aligned(b, columns=self._columns + count)[0], self._columns + count
        noises = np.eye(count, self._columns, self._columns - count).reshape(*b.shape[:-1], 1)
        return np.einsum("...zce,...zde->...ce", b + noises, a, optimize=b.size > 1e4)[..., None, :, :]

    def _projected(self, node: Node, known: dict[Node, Array], agents: Array) -> Array:
        (held, present), psi, longest = (known[one] for one in self._held), known[node.args[1]], self.protocol.longest
        others = known[node.args[2]] if node.args[2:] else held[:, ~node.data[1][5] :][:, :longest]
        heard = np.where(present[:, 0, 0, 0, 0], held[:, POWER, 0, 0, 0], np.inf) * np.ones(len(agents))
        gains = np.zeros((len(agents), len(psi), 1 + len(psi) + self.degree * longest))
        tables = with_room(self.protocol.projection(next(iter(self.protocol.definition.projections))), 1)
        gains_of(pin(tables), np.array(agents, np.int64), np.ascontiguousarray(heard.T), longest, gains)
        others = np.pad(others, ((0, 0), (0, longest - others.shape[1]), *[(0, 0)] * 4))
        stacked = [np.ones((1,) * 4), psi[:, 0], others.reshape(self.degree * longest, *others.shape[3:])]
        return np.einsum("eij,jzce->izce", gains, np.concatenate(_aligned(*stacked)), optimize=gains.size > 1e4)[
            :, None
        ]


def _trimmed(x: Array) -> Array:
    """Leave out the data's axis, or the columns, where it does not depend on them."""
    return x[..., : None if x[..., 1:, :, :].any() else 1, : None if x[..., 1:, :].any() else 1, :]


def _aligned(*arrays: Array, columns: int = 0) -> list[Array]:
    """Give arrays the same last three axes."""
    last = tuple(map(max, (1, columns, 1), *(x.shape[-3:] for x in arrays)))
    found = [x if x.shape[-3:] == last else np.zeros(x.shape[:-3] + last) for x in arrays]
    for x, padded in zip(arrays, found, strict=True):
        if padded is not x:
            padded[..., : x.shape[-3], : x.shape[-2], :] = x
    return found
