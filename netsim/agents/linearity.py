"""Whether a protocol is linear once the schedule is given, and its noise Gaussian, read from its trace.

Each element of each array gets flags that say how it depends on chance. One with no flag is the same in all runs, as
push-sum's weight is, and anything may be done to it. The data may multiply the rest twice, as in u(d − uᵀw).
"""

import linecache
import warnings
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from netsim.agents.definition import trace
from netsim.agents.frame import REPORT, TICK
from netsim.agents.symbols import draw_of
from netsim.agents.tracer import Tracer
from netsim.core import draws
from netsim.core.kernel import Array
from netsim.model.base import Model
from netsim.tracing.graph import Node, Place, Shape, size, walk

if TYPE_CHECKING:
    from netsim.agents.experiment import Protocol

# Linear in secrets and in other draws; of degree 1 or 2 in this tick's data; not Gaussian; with a term like uᵀw°, which
# has the data as a factor only once. Higher bits are reasons.
_RANDOM, _DATA, _DATA_SQUARED, _OTHER_LAW, _RAW, _FIRST_REASON = 1, 2, 4, 8, 16, 5
_CHANCE, _OF_DATA = _RANDOM | _DATA | _DATA_SQUARED, _DATA | _DATA_SQUARED
_MESSAGES = {"outgoing": "messages", "incoming": "messages", "greeted": "greeting"}
_VERBS = {
    "multiply": "multiplies two random values",
    "divide": "divides by a random value",
    "where": "chooses by a random value",
    "gather": "chooses by a random value",
    "kernel": "sorts random values",
}


class Linearity(NamedTuple):
    """Each text is a clause, or empty if there is nothing to say."""

    nonlinear: str  # which operation makes messages or estimates nonlinear in the secrets and the noise
    not_gaussian: str  # which of those is not Gaussian
    raw: bool = False  # whether messages hold measurements d = uᵀw° + v, which reveal w° but are uncorrelated with it

    @property
    def obstacle(self) -> str:
        """Why it is not linear with Gaussian noise."""
        return self.nonlinear or self.not_gaussian


class Flagged(NamedTuple):
    """One kind of agent: its trace, its agents' constants, and the flags of the rows of its memory."""

    tracer: Tracer
    constants: Array
    memory: dict[str, Array]

    def is_random(self, cell: tuple[str, int, int]) -> bool:
        """Return whether a cell of its memory, given by base, link and row, can differ between runs."""
        return self._flags(cell) > 0

    def is_kept(self, cell: tuple[str, int, int]) -> bool:
        """Return whether it is random and linear. In a linear protocol, no other random cell reaches anyone."""
        return cell[0] == "estimate" or 0 < self._flags(cell) < 1 << _FIRST_REASON

    def _flags(self, cell: tuple[str, int, int]) -> int:
        rows = self.memory.get(_MESSAGES.get(cell[0], cell[0]))
        return int(cell[0] in ("truth", "mask") if rows is None else rows[cell[2] % len(rows)])


def linearity(protocol: "Protocol") -> Linearity:
    """Return what keeps a protocol, with its mechanism, from being linear with Gaussian noise."""
    if obstacle := protocol.definition.obstacle:
        return Linearity(f"{protocol.agent.__name__} could not be traced: {obstacle.rstrip('.')}", "")
    return flagged(protocol)[1]


def flagged(protocol: "Protocol") -> tuple[list[Flagged], Linearity]:
    """Follow the flags through all steps of all agents, until they no longer change."""
    with warnings.catch_warnings(action="ignore"):
        tracers = trace(protocol)
    forms = tracers[0].local.message, tracers[0].local.greeting
    public = {"messages": np.zeros(forms[0].slot_rows, np.int64), "greeting": np.zeros(forms[1].rows, np.int64)}
    public["estimate"], reasons = np.zeros(protocol.longest, np.int64), list[str]()
    link = protocol.model.scenario.link
    public["messages"][: forms[0].rows] = _RANDOM * any(own.noise_variance for own in (link, *link.single))
    kinds = []
    for tracer in tracers:
        rows = {"w": tracer.local.size, "psi": tracer.local.size, "state": tracer.places()[1]}
        memory = public | {base: np.full(count, _RANDOM * (base != "state")) for base, count in rows.items()}
        paths = [(step, path) for step in tracer.turns for path in tracer.paths(step, tracer.recorded(), padded=True)]
        kinds.append((_Flags(memory, reasons), paths))
    changed = True
    while changed:
        changed = any([flags.take(step, path.outputs) for flags, paths in kinds for step, path in paths])  # noqa: C419
    found = int(np.bitwise_or.reduce(np.concatenate(list(public.values()))))
    nonlinear = next((reason for n, reason in enumerate(reasons) if found >> (_FIRST_REASON + n) & 1), "")
    other = "the tasks are not Gaussian" * (type(protocol.model).tasks is not Model.tasks)
    pairs = zip(tracers, kinds, strict=True)
    every = [Flagged(tracer, np.hstack(tracer.own.columns), flags.memory) for tracer, (flags, _) in pairs]
    raw = bool((public["messages"] & _RAW).any())
    other = "it sends measurements" if raw else other
    return every, Linearity(nonlinear, "it draws uniform or Laplace noise" if found & _OTHER_LAW else other, raw)


class _Flags:
    """The flags of one kind of agent's `memory`, by row. The axis of the runs has length 1 here."""

    def __init__(self, memory: dict[str, Array], reasons: list[str]) -> None:
        self.memory, self.reasons, self._step = memory, reasons, REPORT

    def take(self, step: int, outputs: list[tuple[Place, Shape, Node]]) -> bool:
        """Take one way through a step, and return whether that has set any flag in the memory."""
        known: dict[Node, Array] = {}
        self._step, changed = step, False
        for node in walk(node for _, _, node in outputs):
            known[node] = np.broadcast_to(self._of(node, *map(known.__getitem__, node.args)), extents(node.shape))
        for place, shape, node in outputs:
            if (rows := self._rows(place, shape)) is not None:
                flags = np.broadcast_to(known[node], extents(shape))
                flags = np.bitwise_or.reduce(flags, axis=0) if _by_link(place) else flags
                flags = (flags & ~_OF_DATA | (flags & _OF_DATA > 0) * _RANDOM).ravel()  # past data are like any draw
                changed |= bool((flags & ~rows).any())
                rows |= flags
        return changed

    def _rows(self, place: Place, shape: Shape) -> Array | None:
        rows = self.memory.get(_MESSAGES.get(place.base or "", place.base or ""))
        return None if rows is None else rows[place.offset :][: size(shape[_by_link(place) :])]

    def _of(self, node: Node, *given: Array) -> Array | int:
        match node.op:
            case "number" | "constant":
                return 0
            case "memory":
                if (rows := self._rows(node.data, node.shape)) is not None:
                    return rows.reshape(extents(node.shape[_by_link(node.data) :])).copy()
                if node.data.base == "run_numbers":
                    return _RANDOM | self._reason(node)
                return _RANDOM * (node.data.base in ("truth", "mask"))
            case "view":
                return given[0][index(node.data, node.shape)]
            case "reshape":
                return given[0].reshape(extents(node.shape))
            case "join":
                whole = np.zeros(extents(node.shape), np.int64)
                for part, own, axes in zip(given, node.args, node.data, strict=True):
                    whole[index(axes, own.shape)] = part
                return whole
            case "reduce":
                flags = np.bitwise_or.reduce(given[0], axis=node.data[1])
                return flags if node.data[0] == "add" else self._bent(node, flags, flags)
            case "gather":
                return self._bent(node, np.bitwise_or.reduce(given[0], node.data, keepdims=True) | given[1], given[1])
            case "kernel":
                return self._of_kernel(node, given)
            case "multiply":
                a, b = given
                twice = (a & _OF_DATA > 0) & (b & _OF_DATA > 0)
                wrong = (a & b & _RANDOM > 0) | (twice & ((a | b) & _DATA_SQUARED > 0))
                if self._step != TICK:  # the state may already depend on this tick's data
                    wrong = (a & _CHANCE > 0) & (b & _CHANCE > 0)
                once = ((a | b) & _CHANCE == _RANDOM | _DATA) & (a & _CHANCE > 0) & (b & _CHANCE > 0)
                flags = np.where(twice, (a | b | _DATA_SQUARED) & ~_RAW, a | b | once * _RAW)
                return self._bent(node, flags, wrong * _RANDOM)
        flags = np.bitwise_or.reduce(np.broadcast_arrays(*given))
        if node.op in ("add", "subtract", "negative", "positive"):
            return flags
        return self._bent(node, flags, given[1] if node.op == "divide" else given[0] if node.op == "where" else flags)

    def _of_kernel(self, node: Node, given: tuple[Array, ...]) -> Array | int:
        name = node.data[0]
        if name == "draw":
            law, purpose, _ = draw_of(node)
            return (_DATA if purpose == draws.DATA else _RANDOM) if law == draws.NORMAL else _RANDOM | _OTHER_LAW
        flags = np.bitwise_or.reduce(np.concatenate([own.ravel() for own in given]))
        if name == "project":
            return flags | np.bitwise_or.reduce(self.memory["messages"])
        return self._bent(node, flags, flags) if name == "sort" else 0

    def _bent(self, node: Node, flags: Array, argument: Array) -> Array:
        """Return the flags of an operation that is linear only where `argument` is the same in all runs."""
        first = (argument & _CHANCE > 0) & (flags >> _FIRST_REASON == 0)
        return flags | first * self._reason(node) if first.any() else flags

    def _reason(self, node: Node) -> int:
        name = node.data[0] if node.op == "reduce" else node.op
        reason = _VERBS.get(name, f"applies `{name}` to a random value")
        if node.op == "memory":
            reason = "each run reads other records"
        else:
            file, line = node.origin
            reason = f"{Path(file).name}, line {line} (`{linecache.getline(file, line).strip()}`) {reason}"
        if reason not in self.reasons and len(self.reasons) < 50:
            self.reasons.append(reason)
        return 1 << (_FIRST_REASON + (self.reasons.index(reason) if reason in self.reasons else 0))


def extents(shape: Shape) -> Shape:
    """Return a shape with length 1 for the runs."""
    return tuple(map(abs, shape))


def _by_link(place: Place) -> bool:
    return place.by_link or place.base in ("greeting", "greeted")


@lru_cache(4096)
def index(axes: tuple[tuple[int, int, int | None], ...], shape: Shape) -> tuple[Array, ...]:
    """Return where in its array the elements of a view of this shape lie."""
    grid = np.indices(extents(shape), sparse=True)
    places = (first + (0 if axis is None else step * grid[axis]) for first, step, axis in axes)
    return tuple(np.broadcast_to(place, extents(shape)) for place in places)
