"""What one agent has at hand: its facts, its data, its draws and the messages that it holds.

On SimPy these are NumPy arrays of its own. In a trace they are symbols, and a fact is looked up only if it is used.
"""

from abc import ABC, abstractmethod
from collections import Counter
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.agents import projection
from netsim.agents.messages import Form, as_array, described
from netsim.agents.patches import Neighbourhood, SparseNeighbourhood, own_part, with_room
from netsim.bus.state import POWER, new_inbox
from netsim.core import draws
from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.core.pinning import pin, pointer
from netsim.model.own import Own
from netsim.model.sensors import Chance

if TYPE_CHECKING:
    from netsim.agents.experiment import Protocol

_FACTS = "id degree neighbours number link_numbers pair_numbers combination out_degree sign prior_mean neighbourhood"


class Local(ABC):
    ticks: Any
    projected: Any  # when it last projected
    prior_scale: Any
    relaxation: float  # the agent's first, with which `project` moves
    run_numbers: Array
    data: Any  # what its sensor has measured at this tick
    rounding: Any = None  # its quantiser, if messages have few bits

    def __init__(self, protocol: "Protocol", own: Own, runs: int, message: Form, greeting: Form) -> None:
        self._protocol, self._own, self.runs, self.message, self.greeting = protocol, own, runs, message, greeting
        self.size, self.longest = own.fact(protocol.model.sizes), protocol.longest
        self.name, self.powers_by_run = protocol.agent.__name__, protocol.mechanism.by_run
        self._step, self._drawn = 0, dict[int, int]()
        self.draws = Counter[tuple[int, int, int, int]]()  # the most rows drawn, by step, purpose, law and salt

    @cached_property
    def id(self) -> str:
        return self._own.network.ids[self._own.fact(lambda agents: agents)]

    @cached_property
    def degree(self) -> int:
        return self._own.fact(self._own.network.degrees)

    @cached_property
    def out_degree(self) -> int:
        return self._own.fact(self._own.network.out_degrees)

    @cached_property
    def neighbours(self) -> dict[str, int]:
        """The dimension of each, by id."""
        network, sizes = self._own.network, self._protocol.model.sizes
        return {network.ids[k]: int(sizes[k]) for k in network.neighbours(self._own.fact(lambda agents: agents))}

    @cached_property
    def number(self) -> Array:
        return self._own.value(lambda agents: agents[:, None] * 1.0)

    @cached_property
    def link_numbers(self) -> Array:
        return self._own.by_link(lambda links: links * 1.0)

    @cached_property
    def pair_numbers(self) -> Array:
        """A number for each link that is the same at both its ends."""
        return self._own.by_link(lambda links: np.minimum(links, self._own.network.reverse[links]) * 1.0)

    @cached_property
    def combination(self) -> Array:
        return self._own.by_link(self._protocol.combination)[:, None, None]

    @cached_property
    def sign(self) -> Array:
        return self._own.by_link(lambda links: np.sign(self._own.network.reverse[links] - links) * 1.0)[:, None, None]

    @cached_property
    def prior_mean(self) -> Array:
        model = self._protocol.model
        return self._own.value(lambda agents: model.prior.mean[model.starts[agents, None] + np.arange(self.size)])[
            :, None
        ]

    @cached_property
    def neighbourhood(self) -> SparseNeighbourhood:
        return self._protocol.neighbourhood(self._own.fact(lambda agents: agents))

    @cached_property
    def constraints(self) -> Neighbourhood:
        found = self.neighbourhood.dense()
        found.matrix.flags.writeable = found.offset.flags.writeable = False
        return found

    def begin(self, step: int) -> None:
        """Count the draws anew. A draw's address holds its step, and how many of its purpose came before it."""
        self._step = step
        self._drawn.clear()

    def draw(self, law: int, purpose: int, owners: Array, rows: int) -> Array:
        """Return (owners, rows, runs). A tick's data are the same in all its steps."""
        before = self._drawn.get(purpose, 0)
        self._drawn[purpose], salt = before + 1, (before << 40) + (self._step << 56) * (purpose != draws.DATA)
        if purpose != draws.DATA and rows > self.draws[self._step, purpose, law, salt]:
            self.draws[self._step, purpose, law, salt] = int(rows)
        return self._draw(law, purpose, owners, int(rows), salt)

    def own_draws(self, law: int, purpose: int, rows: int) -> Array:
        return self.draw(law, purpose, self.number, rows)[0]

    def chance(self) -> Chance:
        """Return what the agent's sensor may draw on."""
        return Chance(self.ticks, self.run_numbers, *self._data_draws)

    @cached_property
    def _data_draws(self) -> list[Any]:
        return [partial(self.own_draws, law, draws.DATA) for law in (draws.NORMAL, draws.UNIFORM, draws.LAPLACE)]

    def shaped(self, given: Any, step: str) -> Array:
        """Return a copy of something that must have the shape of the agent's state."""
        array = None if given is None else as_array(given)
        if array is None or array.shape != (self.size, self.runs):
            found = described(array, self.runs)
            raise InputError(f"{self.name}: {step} has {found}; expected an array of shape ({self.size}, runs).")
        return self._copy(array)

    @abstractmethod
    def held(self) -> Array:
        """Return the newest message on each link, as (links, rows of a slot, runs)."""

    @abstractmethod
    def header(self, row: int) -> Array:
        """Return one of the last rows of those messages, as (links, 1, runs or 1)."""

    @abstractmethod
    def present(self) -> Array: ...

    @abstractmethod
    def arrived(self) -> Array:
        """Return when those messages arrived, as (links, 1, 1)."""

    @abstractmethod
    def inbox(self) -> dict[str, Any]: ...

    @abstractmethod
    def project(self, psi: Array, row: int, received: Array | None, separately: bool) -> Array: ...

    @abstractmethod
    def _draw(self, law: int, purpose: int, owners: Array, rows: int, salt: int) -> Array: ...

    @abstractmethod
    def _copy(self, array: Array) -> Array: ...


class OwnArrays(Local):
    """Copies of what is agent k's. Its process fills in the rest before each step."""

    def __init__(self, protocol: "Protocol", own: Own, runs: Any, forms: tuple[Form, Form], projections: set[bool]):
        super().__init__(protocol, own, len(runs.value.numbers), *forms)
        for name in _FACTS.split():
            getattr(self, name)
        self.number = self.number.copy()  # the address of an array that is not read-only is quicker to take
        self.ticks, self.occasion, self.projected, self.prior_scale = 0, 0, 0, 1.0
        self._runs, self.run_numbers = runs, runs.value.numbers
        self.make_room()
        gains = self.runs if self.powers_by_run else 1
        tables = {separately: own_part(protocol.projection(separately), own.agents[0]) for separately in projections}
        self._projections = {separately: pin(with_room(own, gains)) for separately, own in tables.items()}
        del self._protocol, self._own

    def make_room(self) -> None:
        """Take an empty inbox, for messages of the form as it is now."""
        self._inbox = new_inbox(
            self.degree, max(self.message.slot_rows, 1 + self.longest * self.message.open), self.runs, own=True
        )
        self.fetched = pin(self._inbox)

    def held(self) -> Array:
        held = self._inbox.copies.copy()
        held.flags.writeable = False
        return held

    def header(self, row: int) -> Array:
        values = self._inbox.copies[:, row, None]
        alike = not self.powers_by_run if row == POWER else (values == values[..., :1]).all()
        return values[..., : 1 if alike else None].copy()

    def present(self) -> Array:
        return self._inbox.present[:, None, None] != 0

    def arrived(self) -> Array:
        return self._inbox.arrived[:, None, None].copy()

    def inbox(self) -> dict[str, Any]:
        found = {}
        for (name, size), held, present in zip(self.neighbours.items(), self.held(), self._inbox.present, strict=True):
            if present:
                message = self.message.unpack(held, size)
                found[name] = (
                    message[:size] if self.message.rows == self.longest and not self.message.named else message
                )
        return found

    def project(self, psi: Array, row: int, received: Array | None, separately: bool) -> Array:
        w, others = np.empty(psi.shape), None if received is None else np.array(received, float, order="C")
        places = pointer(psi), pointer(w), ~row if others is None else pointer(others)
        tables = self._projections[separately]
        projection.kernel_for(tables.value)(tables, self.fetched, 0, *places)
        return w

    def _draw(self, law: int, purpose: int, owners: Array, rows: int, salt: int) -> Array:
        occasion = self.ticks if purpose == draws.DATA else self.occasion
        return draws.drawn(self._runs, law, purpose, owners, rows, occasion + salt)

    def _copy(self, array: Array) -> Array:
        return np.array(array, float, order="C")
