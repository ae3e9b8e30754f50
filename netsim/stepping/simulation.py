"""Step through one run, look into it, break it, listen to it, and go back."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from netsim.agents.loads import load_notes
from netsim.bus.script import resolve
from netsim.bus.timing import build_timing
from netsim.core.errors import InputError, listing, suggest, within
from netsim.core.kernel import Array
from netsim.engine.plan import build_plan
from netsim.engine.preparing import prepare
from netsim.engine.record import MSD
from netsim.model.base import build_model
from netsim.scenario.experiments import Eavesdropper
from netsim.scenario.files import change
from netsim.scenario.saving import save
from netsim.scenario.schema import Scenario
from netsim.stepping.actions import Action
from netsim.stepping.attackers import Attacker, companion_plan
from netsim.stepping.events import Event, Message
from netsim.stepping.inspectors import Described, Inspectors
from netsim.stepping.timeline import Timeline


class Simulation(Timeline[Attacker], Described):
    """Run 0 of one experiment, by default the first, on the path that it has in `netsim.run`.

    Eavesdroppers learn their coefficients from so many `companions`: other runs on the same schedule. What the user
    does takes effect just after the present instant, as an entry of the scenario that `save` writes.
    """

    def __init__(self, scenario: Scenario, experiment: str | None = None, *, companions: int | None = None):
        if not isinstance(scenario, Scenario):
            raise InputError(f"Simulation needs a scenario, not {scenario!r}; read a file with netsim.load.")
        entries = {entry.name: entry for entry in scenario.experiment}
        self.experiment = next(iter(entries)) if experiment is None else experiment
        self._given, self._asked = change(scenario, {"sweep": None}), (scenario, companions)
        with within(scenario.file):
            if self.experiment not in entries:
                raise InputError(f'there is no experiment "{experiment}". {suggest(experiment, entries)}')
            self.entry, model = entries[self.experiment], build_model(self._given)
            protocol = prepare(model, timing := build_timing(model), self.entry)
            plan = build_plan(protocol, timing, attacks=False)
        super().__init__(plan, companion_plan(plan, companions))
        self.notes = self.network.notes + self.model.notes + protocol.notes + load_notes(protocol, self.timing)
        if scenario.sweep:
            self.notes.append("The sweep is left out. Pick one of its points with --set.")
        self.actions: list[Action] = []  # all that the user did, also at times that `seek` has gone back from

        for eavesdropper in scenario.eavesdropper:
            with self._or_left_out():
                self.attackers[eavesdropper.name] = Attacker(self, eavesdropper, -1)
        self._replay(0)

    @cached_property
    def agents(self) -> Inspectors:
        """The agents, by id."""
        return Inspectors(self)

    @property
    def eavesdroppers(self) -> dict[str, Attacker]:
        """The eavesdroppers that have not been removed, by name."""
        return {name: attacker for name, attacker in self.attackers.items() if attacker.removed > self._instant}

    @property
    def msd(self) -> float:
        return float(self.errors[self._plan.protocol.honest].sum() / self._plan.protocol.learners)

    @property
    def history(self) -> dict[str, Array]:
        """`time` and `msd` at the recorded times so far."""
        means = self.shown.state.arrays.recorder.curves[: self._recorded, MSD, 0]
        return {
            "time": self.timing.times[: len(means)],
            "msd": means * (self.network.size / self._plan.protocol.learners),
        }

    @property
    def messages(self) -> dict[str, int]:
        """How many messages were `sent`, and how many of them are `delivered`, `lost` and `in_flight`.

        Those in queues are in flight, and those that were `dropped` from one are lost.
        """
        return self.shown.traffic.counts()

    @property
    def in_flight(self) -> list[Message]:
        """The messages on their way, oldest first, with those that wait in queues."""
        waiting = [message for own in self.queues.values() for message in own]
        return sorted([*self.shown.traffic.flying.values(), *waiting], key=lambda message: message.sent)

    @property
    def queues(self) -> dict[tuple[str, str], list[Message]]:
        """The messages that wait their turn, oldest first, by sender and receiver. Empty queues are left out."""
        traffic = self.shown.traffic
        found = map(traffic.waiting, np.flatnonzero(traffic.board.bus.queues["length"]).tolist())
        return {(own[0].sender, own[0].receiver): own for own in found}

    @property
    def down(self) -> list[tuple[str, ...]]:
        """The links that had no layer up, under [network.dynamics], when an agent last tried them."""
        layers, network = self.shown.state.arrays.bus.layers, self.network
        if not len(layers):
            return []
        there = np.flatnonzero(network.receivers < network.senders)
        back = network.reverse[there]
        last = layers[np.where(layers["epoch"][there] > layers["epoch"][back], there, back)]
        return [(network.ids[a], network.ids[b]) for a, b in network.pairs[(last["epoch"] >= 0) & (last["up"] == 0)]]

    @property
    def scenario(self) -> Scenario:
        """The scenario with all that was done to it."""
        entries = [*self._given.eavesdropper, *(action.what for action in self.actions if action.kind == "inject")]
        own = {name: attacker.eavesdropper for name, attacker in self.attackers.items()}
        added: dict[str, list[Any]] = {
            "eavesdropper": [own.get(entry.name, entry) for entry in entries],
            "event": [*self._given.event, *(action.event for action in self._faults)],
        }
        dumped = {key: [entry.model_dump(exclude_unset=True) for entry in added[key]] for key in added if added[key]}
        return change(self._given, dumped)

    def step(self) -> Event | None:
        """Do one event and return it. Return None at the end."""
        with self._moving():
            while (instant := self.shown.processes.env.upcoming()[0]) <= self.timing.settings.end:
                if instant > self._instant:
                    self._advance(instant - 1)
                if event := self.shown.next_event():
                    return event
            self._advance(self.timing.settings.end)
        return None

    def run(self, until: float | Callable[["Simulation"], bool] | None = None) -> None:
        """Run up to and including a time, or until a condition on the simulation holds, or else to the end."""
        if callable(until):
            while not until(self) and self.step():
                pass
            return
        instant = self._units(self.duration if until is None else until)
        if instant < self._instant:
            raise InputError(f"it is {self.now:.9g} already, which is past {until:g}; rewind to go back.")
        if instant > self.timing.settings.end:
            raise InputError(f"{until:g} is past the end, at {self.duration:g}; raise the scenario's duration.")
        with self._moving():
            self.shown.traffic.go_fast(instant)
            self._advance(instant)

    def rewind(self, time: float = 0) -> None:
        """Go back to the end of an instant. What was done before it stays, and the rest is undone."""
        if (instant := self._units(time)) > self._instant:
            raise InputError(f"it is only {self.now:.9g}, which is before {time:g}; run to go forward.")
        self._drop([action for action in self.actions if action.instant >= instant])
        self._replay(instant)

    def seek(self, time: float) -> None:
        """Go forward or back to the end of an instant. Nothing is undone: later actions happen again in their time."""
        if (instant := self._units(time)) < self._instant:
            self._replay(instant)
        else:
            self.run(time)

    def adopt(self, actions: Sequence[Action]) -> None:
        """Take these actions in place of its own. If that may change the past, go back to time 0."""
        gone = [action for action in self.actions if action not in actions]
        new = [action for action in actions if action not in self.actions]
        if gone or (self._instant and any(self._units(action.time) <= self._instant for action in new)):
            self._drop(gone)
            self._replay(0)
        for action in new:
            self.actions.append(action)
            with self._or_left_out():
                self._apply(action)

    def another(self, experiment: str, /, **changes: Any) -> "Simulation":
        """Return a new simulation, with no actions, of an experiment of the same scenario or of a changed one."""
        scenario, companions = self._asked
        return Simulation(change(scenario, changes), experiment, companions=companions)

    def inject(self, eavesdropper: Eavesdropper) -> Attacker:
        """Let an eavesdropper listen from now on, or from its `start` if that is later."""
        taken = {entry.name for entry in self.scenario.eavesdropper}
        name, given = eavesdropper.name, eavesdropper.model_fields_set
        if name in taken and "name" in given:
            raise InputError(f'there is an eavesdropper "{name}" already; give this one another name.')
        for key in {"start", "stop"} & given:
            if (time := getattr(eavesdropper, key)) is not None and self._units(time) < self._instant:
                raise InputError(f"eavesdropper.{name}.{key} is {time:g}, but it is {self.now:.9g}; rewind first.")
        name = next(free for n in count(1) if (free := f"{name}{n if n > 1 else ''}") not in taken)
        start = max(eavesdropper.start, self.soon)
        update = {"name": name, "start": start} | ({"stop": max(eavesdropper.stop, start)} if eavesdropper.stop else {})
        self._order("inject", eavesdropper.model_copy(update=update))
        with self._moving():
            self.attackers[name].record()
        return self.attackers[name]

    def remove(self, eavesdropper: Attacker | str) -> None:
        """Stop an eavesdropper, given by itself or by name. It keeps what it has heard."""
        name, active = eavesdropper if isinstance(eavesdropper, str) else eavesdropper.name, self.eavesdroppers
        if name not in active or eavesdropper not in (name, active[name]):
            raise InputError(f'no eavesdropper "{name}" is listening. Those that are: {listing(active) or "none"}.')
        self._order("remove", name)

    def crash(self, agent: object) -> None:
        """Stop an agent. Messages that are sent to it are lost."""
        self._order("crash", str(agent))

    def recover(self, agent: object) -> None:
        """Let an agent go on from the state in which it crashed."""
        self._order("recover", str(agent))

    def cut(self, a: object, b: object) -> None:
        """Make the link between two agents lose every message."""
        self._order("cut", [str(a), str(b)])

    def restore(self, a: object, b: object) -> None:
        """Mend a link."""
        self._order("restore", [str(a), str(b)])

    def save(self, path: str | Path) -> None:
        """Write a new scenario file whose run 0 replays what was done."""
        save(self.scenario, Path(path))

    def describe(self) -> tuple[str, dict[str, str]]:
        labels = self.network.labels
        facts = {
            "network": "{agents:,} agents, {links:,} links".format(**self.network.summary()),
            "msd": f"{self.msd:.4g}" + (f" ({10 * math.log10(self.msd):.1f} dB)" if self.msd > 0 else ""),
            "messages": ", ".join(
                f"{n:,} {fate.replace('_', ' ')}" for fate, n in self.messages.items() if n or fate != "dropped"
            ),
            "queues": listing(f"{labels[a]} → {labels[b]}: {len(own):,}" for (a, b), own in self.queues.items()),
            "crashed": listing(labels[own] for own in self.crashed),
            "cut": listing(f"{labels[a]} – {labels[b]}" for a, b in self.cuts),
            "eavesdroppers": listing(self.eavesdroppers),
            "note": "\n".join(self.notes),
        }
        title = f"Experiment {self.experiment} at t = {self.now:.9g} of {self.duration:g}"
        return title, {name: text for name, text in facts.items() if text}

    def _order(self, kind: str, what: Any) -> None:
        self._apply(action := Action(self._instant, self.soon, kind, what))
        self.actions.append(action)

    def _apply(self, action: Action) -> None:
        """Let an action that lies ahead take effect in its time."""
        if action.kind == "inject":
            attacker = self.attackers[action.what.name] = Attacker(self, action.what, action.instant)
            for stepper in self._steppers():
                attacker.attach(stepper)
            return
        if action.is_fault:
            fault = self._faults[action] = resolve(action.event, action.kind, self.model, self.timing.base)
            for stepper in self._steppers():
                stepper.schedule(fault)
        for attacker in self.attackers.values():
            attacker.reconsider(action, [*self.actions, action])

    def _drop(self, actions: list[Action]) -> None:
        """Undo actions. A replay must follow."""
        self.actions = [action for action in self.actions if action not in actions]
        for action in actions:
            self._faults.pop(action, None)
            if action.kind == "inject" and action.what.name in self.attackers:
                self.attackers.pop(action.what.name).detach()
            for attacker in self.attackers.values():
                attacker.reconsider(action, self.actions)

    @contextmanager
    def _or_left_out(self) -> Iterator[None]:
        """Make a note of an eavesdropper that cannot be stepped. It stays in the scenario."""
        try:
            yield
        except InputError as error:
            self.notes.append(f"Left out: {error}")
