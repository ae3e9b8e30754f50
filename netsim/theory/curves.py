"""An experiment's exact errors at the recorded times, the agents' own and every listener's, one schedule at a time."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.eavesdropper.listeners import Listener
from netsim.theory.attacks import Attacks, has_memory
from netsim.theory.design import settle, tasks_and_psi
from netsim.theory.history import History
from netsim.theory.kernels import ROUNDING
from netsim.theory.loop import Loop, with_rounds
from netsim.theory.recursion import Moments, check_state
from netsim.theory.rules import Rules
from netsim.theory.tape import Tape
from netsim.theory.windows import Windows

COORDINATES = 2_000  # of all agents
WORK = 4e10  # in passes over one number, as every budget of theory: a few minutes
UNASKED_WORK = 1e9  # of an attack with memory whose targets nobody has named: several seconds
_HISTORY = 1e9  # bytes that the events of one schedule take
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
        terms = self.rounds * (8 * kept + len(network.senders) * form.rows * (1 + 2 * timing.settings.noisy))
        self.blocks = self.rounds + len(timing.records) * (self.rounds < 2 * len(timing.records) or not timing.together)
        self.base = _CALLS + _TERM * terms + self.blocks * self.state**2 + self.state**3 / 20
        check_state(self.state)
        self.bytes = (2 * self.rounds + len(timing.records)) * (100 * network.size + 40 * len(network.senders))
        if (share := max(self.bytes / _HISTORY, self.base / WORK)) > 1:
            ticks = timing.settings.end / timing.strides.min()
            raise NoTheory(f"{ticks:,.0f} ticks are past theory's limit of {ticks / share:,.0f} for this network")

    def of(self, group: list[Listener]) -> float:
        """Return the work of some listeners' attacks."""
        sizes, work = group[0].model.sizes, 0.0
        for one in group:
            width, wanted = (
                sum(sizes[k] for k in agents) for agents in ([own.agent for own in one.holdings], one.targets)
            )
            work += _CALLS / 100 * len(one.holdings) + len(self.timing.records) * self.state * wanted
            each = self.state**2 * (self.blocks + self.rounds * width / 6) if has_memory(one) else 0
            work += each or len(self.timing.records) * self.state * (width + wanted) * width / 6
        return work

    def afford(self, listeners: list[Listener], budget: float) -> tuple[list[Listener], float, list[str]]:
        """Return the listeners that fit a budget, cheapest first, the work in all, and notes on those past a limit."""
        groups: dict[tuple[str, str], list[Listener]] = {}
        for one in (one for one in listeners if one.holdings):
            groups.setdefault((one.figure, one.eavesdropper.name if one.eavesdropper else ""), []).append(one)
        chosen, total, notes = list[Listener](), self.base, []
        for work, group in sorted(((self.of(group), group) for group in groups.values()), key=lambda pair: pair[0]):
            eavesdropper, memories = group[0].eavesdropper, sum(map(has_memory, group))
            title = f"of {eavesdropper.name}" if eavesdropper else group[0].figure.replace("_", " ")
            cure = "Name its targets." if eavesdropper else "Name targets in an [[eavesdropper]]."
            if work > WORK or memories * self.state**2 > _NUMBERS:
                cure = "Try fewer ticks, or fewer insiders." if eavesdropper else cure
            elif not memories or (eavesdropper and eavesdropper.targets) or work <= UNASKED_WORK:
                chosen, total = (chosen + group, total + work) if total + work <= budget else (chosen, total)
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
        self.history = history = History(rules, with_rounds(rules, timing) if steady else timing, number)
        self._last, self._settles = int(history.records[self.times - 1]), steady and rules.protocol.mechanism.designed
        self.attacks = Attacks(history, listeners, self._last)
        states = self.model.starts[-1] + history.under_way() * rules.protocol.definition.message.rows
        check_state(states.max())
        self.work = float((states**2.0).sum())  # at least; unlike `Costs` it sees messages pile up in queues

    @cached_property
    def windows(self) -> Windows:
        """The last of its tapes has the last recorded time, and any further rounds."""
        cuts, beliefs = self.history.blocks[self.history.blocks <= self._last], 1 + self.attacks.beliefs.max(initial=0)
        return Windows(self.history, cuts, partial(_finish, self.attacks, self._settles), int(beliefs))

    def follow(self, limit: float = np.inf) -> Found:
        """Return the errors, up to the first that is past the limit."""
        targets = sum(len(one.targets) for one in self.attacks.listeners)
        errors, left = (np.full((self.times, size), np.nan) for size in (self.model.network.size, targets))
        for t in range(self.times):
            own = self.windows.reach(t, rounding=ROUNDING * bool(targets))
            errors[t], left[t] = self._score(self.windows.moments, own)
            if errors[t].max() > limit:
                break
        return Found(errors, self.attacks.by_listener(left))

    def loop(self) -> Loop:
        """Return the round that follows the last recorded time. From here on no belief listens."""
        windows, history = self.windows, self.history
        first, end = self._last + 1, len(history.events)
        windows.turn_to(self.times)
        if self._settles:
            windows.recursion.deal(first, end, history.protocol.mechanism.powers[-1][history.agents[first:]])
        windows.moments = Moments(*(own[:1] for own in windows.moments))
        t = windows.reach(self.times)
        return Loop(windows.recursion, windows.moments, t)

    def steady_state(self) -> Found:
        """After `follow`, return the limits, as of one time. Those of listeners with memory mean nothing."""
        loop, t = self.loop(), self.windows.turn_to(self.times)
        moments = settle(loop, t + 1) if self._settles else loop.limit()
        errors, left = self._score(moments, t + 1)
        return Found(errors[None], self.attacks.by_listener(left[None]))

    def squared_errors(self, moments: Moments, t: int) -> Array:
        """Return the mean squared error of each coordinate, at a recorded time of the present tape."""
        recursion = self.windows.recursion
        return recursion.second(moments, *recursion.wanted[t, -2 * self.model.starts[-1] :].reshape(2, -1))

    def precisions(self, listener: Listener) -> Array:
        """After `follow`, return what a listener has gained on each target's value if it is given all the others."""
        belief, recursion = self.attacks.beliefs[self.attacks.listeners.index(listener)], self.windows.recursion
        values = recursion.same[recursion.tape.at("truth", np.arange(self.model.starts[-1]), self._last)]
        variances = self.model.prior.traces
        loadings = self.windows.moments.loadings[belief, recursion.places[values], 1:] / variances[:, None] ** 0.5
        if not np.isfinite(loadings).all():  # the filter has lost its digits, so no ε can be vouched for
            return np.full(len(listener.targets), np.inf)
        vectors, singular, _ = np.linalg.svd(loadings, full_matrices=False)
        found = (vectors[list(listener.targets)] ** 2 / np.maximum(singular, 1e-9) ** 2).sum(axis=1) - 1
        # Where no more than the rounding of the values, or of the noise, hides a value, nothing does.
        noise = max(1, self.history.protocol.mechanism.spread / variances.min())
        return np.where(found * noise > 1e10, np.inf, found.clip(0))

    def _score(self, moments: Moments, t: int) -> tuple[Array, Array]:
        errors = np.add.reduceat(self.squared_errors(moments, t), self.model.starts[:-1])
        errors[~self.history.protocol.honest] = 0
        return errors, self.attacks.errors(self.windows.recursion, moments, t)


def _finish(attacks: Attacks, settles: bool, tape: Tape) -> tuple[Array, Array]:
    """Put the agents and the listeners on a tape. The estimates and their goals come last among what is wanted."""
    model, settles = tape.protocol.model, settles and tape.end > attacks.last
    tape.follow(dealing_from=attacks.last + 1 if settles else None)
    (held, heard), coordinates = attacks.listen(tape), np.arange(model.starts[-1])
    wanted = [held, tasks_and_psi(tape)] if settles else [held]
    if attacks.beliefs.any() and "value" in model.scenario.task.offers:  # for `precisions`
        wanted.append(tape.at("truth", coordinates, tape.records[:, None]))
    goals = tape.at("goal" if tape.written.get("goal") else "truth", coordinates, tape.records[:, None])
    return np.hstack([*wanted, tape.own("estimate"), goals]), heard
