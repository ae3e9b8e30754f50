"""An experiment's exact errors at the recorded times, the agents' own and every listener's, one schedule at a time."""

from typing import NamedTuple

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.kernel import Array
from netsim.eavesdropper.listeners import Listener
from netsim.theory.attacks import Attacks, has_memory
from netsim.theory.design import Designer, dealt
from netsim.theory.loop import Loop, with_rounds
from netsim.theory.recursion import STATE, Moments, Recursion
from netsim.theory.schedule import NoTheory
from netsim.theory.tape import ENTRIES, Rules
from netsim.theory.world import World

COORDINATES = 2_000  # of all agents
WORK = 4e10  # in passes over one number, as every budget of theory: a few minutes
UNASKED_WORK = 1e9  # of an attack with memory whose targets nobody has named: several seconds
_NUMBERS = 4e7  # that the beliefs of one eavesdropper hold
_CALLS, _TERM = 3e6, 30  # the cost of a schedule however short, and of each term of its steps


class Costs:
    """About how much work one schedule takes, known before anything is built. Raises NoTheory past the limits."""

    def __init__(self, protocol: Protocol, timing: Timing) -> None:
        model, definition, self.timing = protocol.model, protocol.definition, timing
        network, size, form = model.network, int(model.starts[-1]), definition.message
        if size > COORDINATES:
            raise NoTheory(f"the tasks' {size:,} coordinates are past theory's limit of {COORDINATES:,}")
        kept = size + (int(definition.code.sizes[definition.code.kinds, 0].sum()) if definition.code else 0)
        delays = (timing.qualities["least"] + timing.qualities["spread"] - timing.settings.wait).clip(
            0, timing.settings.end
        )
        lag = delays.max() / timing.strides.min() + (not timing.together or timing.random)
        messages = len(network.senders) if form.by_link or timing.settings.noisy else network.size
        self.state = kept + size / 2 + lag * messages * form.rows
        self.rounds = (timing.settings.end / timing.strides).mean() / (
            network.size if protocol.agent.pairwise and timing.together else 1
        )
        self.terms = terms = self.rounds * (
            8 * kept + len(network.senders) * form.rows * (1 + 2 * timing.settings.noisy)
        )
        self.blocks = self.rounds + len(timing.records) * (self.rounds < 2 * len(timing.records) or not timing.together)
        self.base = _CALLS + _TERM * terms + self.blocks * self.state**2 + self.state**3 / 20
        if self.state > STATE:
            raise NoTheory(
                f"its state of {self.state:,.0f} numbers, messages included, is past theory's limit of {STATE:,}"
            )
        if (share := max(terms / ENTRIES, self.base / WORK)) > 1:
            ticks = timing.settings.end / timing.strides.min()
            raise NoTheory(f"{ticks:,.0f} ticks are past theory's limit of {ticks / share:,.0f} for this network")

    def of(self, squad: list[Listener]) -> float:
        """Return the work of some listeners' attacks."""
        sizes, work = squad[0].model.sizes, 0.0
        for one in squad:
            width, wanted = (
                sum(sizes[k] for k in agents) for agents in ([own.agent for own in one.holdings], one.targets)
            )
            work += _CALLS / 100 * len(one.holdings) + len(self.timing.records) * self.state * wanted
            each = self.state**2 * (self.blocks + self.rounds * width / 6) if has_memory(one) else 0
            work += each or len(self.timing.records) * self.state * (width + wanted) * width / 6
        return work

    def afford(self, listeners: list[Listener], budget: float) -> tuple[list[Listener], float, list[str]]:
        """Return the listeners that fit a budget, cheapest first, the work in all, and notes on those past a limit."""
        squads: dict[tuple[str, str], list[Listener]] = {}
        for one in (one for one in listeners if one.holdings):
            squads.setdefault((one.figure, one.eavesdropper.name if one.eavesdropper else ""), []).append(one)
        chosen, total, notes = list[Listener](), self.base, []
        for work, squad in sorted(((self.of(squad), squad) for squad in squads.values()), key=lambda pair: pair[0]):
            eavesdropper, memories = squad[0].eavesdropper, sum(map(has_memory, squad))
            title = f"of {eavesdropper.name}" if eavesdropper else squad[0].figure.replace("_", " ")
            cure = "Name its targets." if eavesdropper else "Name targets in an [[eavesdropper]]."
            if work > WORK or memories * self.state**2 > _NUMBERS:
                cure = "Try fewer ticks, or fewer insiders." if eavesdropper else cure
            elif not memories or (eavesdropper and eavesdropper.targets) or work <= UNASKED_WORK:
                chosen, total = (chosen + squad, total + work) if total + work <= budget else (chosen, total)
                continue
            notes.append(f"The exact attack {title} is left out, as it would take long at this size. {cure}")
        return chosen, total, notes


class Found(NamedTuple):
    """The agents' errors by (time, agent), and listeners' by (time, target). They are NaN after a divergence."""

    errors: Array
    attacks: dict[Listener, Array]


class Curves:
    """Follows one schedule. With `steady`, the schedule goes on for a few rounds, from which the limit is found."""

    def __init__(
        self, rules: Rules, timing: Timing, listeners: list[Listener], number: int, steady: bool = False
    ) -> None:
        self.times, self.model = len(timing.records), rules.protocol.model
        self.world = world = World(dealt(rules, with_rounds(rules, timing) if steady else timing, number))
        tape, coordinates = world.tape, np.arange(self.model.starts[-1])
        self.attacks, self.designer = Attacks(world, listeners, tape.records[self.times - 1]), Designer(world, steady)
        own = [world.own("estimate"), world.at("goal", coordinates, tape.records[:, None])]
        wanted = np.hstack([self.attacks.wanted, self.designer.wanted, *own])
        self.recursion, self._own = Recursion(tape, wanted, self.attacks.heard), slice(-2 * len(coordinates), None)
        self.designer.deal_table(self.recursion)

    def follow(self, limit: float = np.inf) -> Found:
        """Return the errors, up to the first that is past the limit."""
        errors, left = (
            np.full((self.times, size), np.nan) for size in (self.model.network.size, self.attacks.wanted.shape[1])
        )
        moments, self.reached = None, -1
        for t, block in enumerate(self.recursion.records[: self.times].tolist()):
            self.moments = moments = self.recursion.advance(moments, self.reached, block, rounding=1e-14)
            self.reached, (errors[t], left[t]) = block, self._score(moments, t)
            if errors[t].max() > limit:
                break
        return Found(errors, self.attacks.errors(left))

    def steady_state(self) -> Found:
        """After `follow`, return the limits, as of one time. Those of listeners with memory mean nothing."""
        recursion, t = self.recursion, self.times
        moments = recursion.advance(Moments(*(own[:1] for own in self.moments)), self.reached, recursion.records[t])
        moments = self.designer.settle(recursion, t + 1, lambda: Loop(recursion, moments, t).limit())
        errors, left = self._score(moments, t + 1)
        return Found(errors[None], self.attacks.errors(left[None]))

    def precisions(self, listener: Listener) -> Array:
        """After `follow`, return what a listener has gained on each target's value if it is given all the others."""
        belief, places = self.attacks.beliefs[self.attacks.listeners.index(listener)], self.recursion.places
        values = places[self.recursion.same[self.world.tables["truth"][0]]]
        scale = self.model.prior.traces[:, None] ** -0.5
        loadings = scale * self.moments.loadings[belief, values, 1:]
        if not np.isfinite(loadings).all():  # the filter has lost its digits, so no ε can be vouched for
            return np.full(len(listener.targets), np.inf)
        vectors, singular, _ = np.linalg.svd(loadings, full_matrices=False)
        found = (vectors[list(listener.targets)] ** 2 / np.maximum(singular, 1e-9) ** 2).sum(axis=1) - 1
        return np.where(found > 1e10, np.inf, found.clip(0))

    def _score(self, moments: Moments, t: int) -> tuple[Array, Array]:
        errors = self.recursion.second(moments, *self.recursion.wanted[t, self._own].reshape(2, -1))
        return np.where(
            self.world.tape.protocol.honest, np.add.reduceat(errors, self.model.starts[:-1]), 0
        ), self.attacks.left(self.recursion, moments, t)
