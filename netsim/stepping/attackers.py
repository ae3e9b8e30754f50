"""Live attacks. An attacker fits its coefficients on companion runs, and applies them to what it hears in run 0."""

from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from netsim.bus.time import NEVER
from netsim.core.errors import InputError, listing
from netsim.core.kernel import Array
from netsim.eavesdropper.attack_plan import plan_attacks
from netsim.eavesdropper.listeners import Listener, leaves_some_out, placed
from netsim.eavesdropper.lmmse import GROUPS, regress
from netsim.eavesdropper.sources import SENT, Source
from netsim.eavesdropper.taps import Taps
from netsim.engine.batch import bytes_per_run
from netsim.engine.plan import Plan, build_plan
from netsim.engine.tally import pooled
from netsim.scenario import limits
from netsim.scenario.experiments import Eavesdropper
from netsim.stepping.actions import Action
from netsim.stepping.events import numbers
from netsim.stepping.inspectors import Described, Inspector
from netsim.stepping.stepper import Diverged, Stepper
from netsim.stepping.timeline import Timeline

FOLLOWED = 8  # targets of one attacker whose curves are kept
_USUAL_BYTES, _MOST_BYTES = 500e6, 8e9  # of all companions: by default, and when the user gives their number
_ENOUGH, _AMPLE = 10, 40  # companions for each feature. The estimate in run 0 bears the sampling error of their fit
_NUMBERS = 200_000  # coordinates × companions, up to which stepping stays brisk


def companion_plan(plan: Plan, companions: int | None) -> Plan:
    """Return the plan of the companions, whose tasks follow the prior. Its scenario's `runs` is their number.

    By default there are ample for a tap on any link and, on a small network, enough for all that an insider hears.
    """
    model, twin = plan.model, plan.protocol.twin()
    if companions is None:
        features = plan.attacks.features.size(Source(SENT, int(plan.timing.strides.argmin()), memory=True))
        features = features // model.sizes[plan.timing.strides.argmin()] * model.sizes.max()
        insider = min(_ENOUGH * features * (1 + model.network.degrees.max()), _NUMBERS // model.starts[-1], 4000)
        companions = int(max(1, min(max(_AMPLE * features, insider, 1000), _USUAL_BYTES // bytes_per_run(plan))))
    if not isinstance(companions, int | np.integer) or companions < 1:
        raise InputError(f"companions is {companions!r}; expected a whole number from 1 on.")
    limits.refuse_above(int(_MOST_BYTES // bytes_per_run(plan)), companions, "companions on this network")
    scenario = model.scenario.model_copy(update={"runs": companions, "schedules": 1})
    return build_plan(replace(twin, model=replace(twin.model, scenario=scenario)), plan.timing, attacks=False)


def nearest_targets(plan: Plan, eavesdropper: Eavesdropper, agents: list[int]) -> list[str]:
    """Return those of some agents who have a secret from an eavesdropper. If none has, the nearest two who do."""
    network, secretive = plan.model.network, set(_listener(plan, eavesdropper).targets)
    nearest = islice((k for k in network.nearest(agents) if k in secretive), 2)
    return [network.ids[k] for k in [k for k in agents if k in secretive] or nearest]


def _listener(plan: Plan, eavesdropper: Eavesdropper) -> Listener:
    return placed(eavesdropper.model_copy(update={"attack": "linear"}), plan.protocol, plan.timing)[0]


class Finding(NamedTuple):
    """How far the estimate of a secret lies from its prior mean, the share that is left, and that share's error."""

    shift: Array
    left: float = 1.0
    left_se: float = 0.0
    heard: bool = False


class Attacker(Described):
    """An eavesdropper at work in a simulation. `injected` and `removed` are the instants at which the user did so."""

    def __init__(self, timeline: Timeline[Any], eavesdropper: Eavesdropper, injected: int) -> None:
        plan, self.name = timeline.companion_plan, eavesdropper.name
        if eavesdropper.agents == "each" or eavesdropper.wants != "secrets":
            what = 'agents = "each"' if eavesdropper.agents == "each" else f"its eye on the {eavesdropper.wants}"
            raise InputError(f"eavesdropper.{self.name} has {what}, which cannot be stepped; use `netsim run`.")
        if plan.contended:
            raise InputError(
                f"eavesdropper.{self.name} cannot be stepped, as no other run has the same queues; use `netsim run`."
            )
        self._timeline, self._given, self._model = timeline, eavesdropper, plan.model
        self._listener = _listener(plan, eavesdropper)
        self._attacks = plan_attacks([self._listener], plan.protocol, plan.timing, plan.model.scenario.runs)
        self.notes = [note.replace(" runs", " companions") for note in self._attacks.notes]
        if self._listener.holdings and not self._attacks.regressions:
            raise InputError(
                f"{' '.join(self.notes)} There are {timeline.companions:,}; start again with more, as in "
                "Simulation(scenario, companions=N) or --companions N."
            )
        network, targets = plan.model.network, self._listener.targets
        near = network.nearest([*self._listener.insiders, *(source.agent for source in self._listener.holdings)])
        followed = sorted(islice((k for k in near if k in targets), FOLLOWED))
        self.targets, self.followed = ([network.ids[k] for k in own] for own in (targets, followed))
        self.leaves_some_out = leaves_some_out(self._listener)
        self.injected, self.removed, self._stop = injected, NEVER, 0.0
        self._taps: dict[bool, Taps] = {}  # by whether they are in the run that is shown
        self._history: dict[int, dict[str, tuple[Array, Array, float, float]]] = {}
        self._findings: tuple[object, dict[int, Finding]] = None, {}
        self._views: tuple[Array, Array] | None = None  # at that position: of the companions, and of run 0

    @property
    def eavesdropper(self) -> Eavesdropper:
        """Its entry in the scenario that replays the simulation."""
        stop = min(max(self._stop, self._given.start), np.inf if self._given.stop is None else self._given.stop)
        return self._given if self.removed == NEVER else self._given.model_copy(update={"stop": stop})

    @property
    def started(self) -> bool:
        """Whether it has begun to listen, or has just been told to."""
        return self._given.start <= self._timeline.soon

    @property
    def listening(self) -> bool:
        stop = self._given.stop
        return self.started and self._instant < self.removed and (stop is None or self._timeline.now <= stop)

    @cached_property
    def floors(self) -> dict[str, float]:
        """The share of each target's secret that is left to one who knows only the insiders' own tasks."""
        return dict(zip(self.targets, self._listener.floors().tolist(), strict=True))

    def estimate(self, target: object) -> Array:
        """Return what it takes a target's secret to be."""
        k = self._target(target)
        return self._listener.secret(k) @ self._model.prior.mean[self._model.coordinates([k])] + self._find(k).shift

    def left(self, target: object) -> float:
        """Return its mean-square error over the secret's prior variance, in the companions: 1 means nothing learnt."""
        return self.finding(target).left

    def finding(self, target: object) -> Finding:
        return self._find(self._target(target))

    def truth(self, target: object) -> Array:
        """Return the secret itself, which the attack never sees."""
        return self._listener.secret(self._target(target)) @ Inspector(self._timeline, self._target(target)).task

    def history(self, target: object) -> dict[str, Array]:
        """Return `time`, `estimate`, `truth`, `left` and `left_se`, at its injection and the recorded times since."""
        if str(target) not in self.followed:
            raise InputError(f"{self.name} keeps curves only for {listing(self.followed)}; name {target} as a target.")
        time = self._timeline.timing.base.time
        past = sorted(instant for instant in self._history if instant <= self._instant)
        rows = [(time(instant), *self._history[instant][str(target)]) for instant in past]
        names = "time", "estimate", "truth", "left", "left_se"
        return {name: np.array([row[n] for row in rows]) for n, name in enumerate(names)}

    def describe(self) -> tuple[str, dict[str, str]]:
        given, facts, label = self.eavesdropper, {}, self._model.network.labels.__getitem__
        if given.links:
            pairs = (" – ".join(map(label, pair)) for pair in given.links)
            facts["taps"] = "all links" if given.links == "all" else listing(pairs)
        if given.agents:
            facts["insiders"] = listing(map(label, given.agents))
        for name in self.followed if self._taps else ():
            guess = f"estimate {numbers(self.estimate(name))}, truth {numbers(self.truth(name))}"
            facts[f"agent {label(name)}"] = f"{self.left(name):.1%} left; {guess}"
        if others := [label(name) for name in self.targets if name not in self.followed]:
            facts["also wants"] = listing(others)
        if self.notes:
            facts["note"] = "\n".join(self.notes)
        span = f"from {given.start:g}" + ("" if given.stop is None else f" to {given.stop:g}")
        return f"Eavesdropper {self.name}, listening {span}", facts

    def attach(self, stepper: Stepper) -> None:
        """Listen in the shown run or in the companions, which must not have passed the start yet."""
        features, state = self._attacks.features, stepper.state
        taps = self._taps[stepper is self._timeline.shown] = features.new_taps(len(state.runs))
        taps.constants[:] = features.constants(state.initial, state.runs)
        self._stops = taps.streams["stop"].copy()
        stepper.processes.listen(taps)
        self._hang_up()

    def detach(self) -> None:
        """Let go of the old runs."""
        self._taps, self._findings = {}, (None, {})

    def reconsider(self, changed: Action, actions: list[Action]) -> None:
        """Forget what came after an action that was added or undone, and find its own removal among all the actions."""
        if changed.is_fault or changed.what == self.name:
            self._history = {when: found for when, found in self._history.items() if when <= changed.instant}
        own = [
            (action.instant, action.time) for action in actions if (action.kind, action.what) == ("remove", self.name)
        ]
        self.removed, self._stop = min(own, default=(NEVER, 0.0))
        self._hang_up()

    def record(self) -> None:
        if (now := self._instant) not in self._history and self.injected <= now <= self.removed:
            self._history[now] = {
                k: (self.estimate(k), self.truth(k), self.left(k), self.finding(k).left_se) for k in self.followed
            }

    @property
    def _instant(self) -> int:
        return self._timeline.shown.position[0]

    def _hang_up(self) -> None:
        if (stop := self.eavesdropper.stop) is not None:
            for taps in self._taps.values():
                taps.streams["stop"] = self._stops.clip(max=self._timeline.timing.base.units(stop))

    def _target(self, target: object) -> int:
        if not self._taps:
            raise InputError(f"{self.name} was undone by a rewind; inject it again.")
        if str(target) not in self.targets:
            raise InputError(f"{self.name} does not attack {target}; its targets are {listing(self.targets)}.")
        return self._model.network.agent(target, "target")

    def _look(self) -> tuple[Array, Array]:
        timeline, rows = self._timeline, self._attacks.features.rows
        lessons = timeline.caught_up().processes.look(self._taps[False], rows)
        if not np.isfinite(lessons).all():
            raise Diverged(f"The runs from which {self.name} learns have diverged.")
        return lessons, timeline.shown.processes.look(self._taps[True], rows)

    def _find(self, k: int) -> Finding:
        shown, place = self._timeline.shown, self._listener.targets.index(k)
        if self._findings[0] != shown.position:
            self._findings, self._views = (shown.position, {}), None
        found = self._findings[1]
        for one in [one for one in self._attacks.regressions if place in one.places and place not in found]:
            lessons, features = self._views = self._views or self._look()
            known, scale = [0, *one.features], self._timeline.shown.state.scale
            heard = features[known, 0]
            centre, variances = (
                np.append(0, lessons[one.features].mean(axis=1)),
                scale * self._listener.variances[one.places],
            )
            secrets = [lessons[own] for own in one.secrets]
            coefficients, errors = regress(lessons[known] - centre[:, None], secrets, variances)
            shifts = np.split(coefficients @ (heard - centre), np.cumsum([len(own) for own in secrets])[:-1])
            shares = pooled(errors.scored / variances, np.bincount(np.arange(lessons.shape[1]) % GROUPS))
            for own, shift, left, error in zip(one.places, shifts, *shares, strict=True):
                # An attacker that does no better than chance sticks to the prior mean.
                new = Finding(shift * (left < 1), min(float(left), 1.0), float(error), heard=True)
                new = new if heard[1:].any() else Finding(0 * shift)
                found[own] = min(found.get(own, new), new, key=lambda finding: finding.left)
        return found.get(place, Finding(np.zeros(len(self._listener.secret(k)))))
