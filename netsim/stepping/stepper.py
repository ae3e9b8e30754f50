"""Runs on the first schedule that can be halted between any two events."""

import numpy as np

from netsim.bus.port import DELIVERY, PROJECTION, SCRIPT, TICK
from netsim.bus.script import Scripted
from netsim.core.kernel import Array
from netsim.engine.plan import Plan
from netsim.engine.processes import Processes
from netsim.engine.state import BatchState
from netsim.stepping.events import Event, Message, Traffic, numbers

# An instant, and how many of the agents' and the script's events of it are done; None for all.
Position = tuple[int, int | None]


class Diverged(ArithmeticError):
    """An agent's error has grown without bound."""


class Stepper:
    """Some runs, at time 0 with its events done. `faults` come on top of the scenario's script."""

    def __init__(self, plan: Plan, runs: Array, faults: list[Scripted]) -> None:
        self.plan, self.state = plan, BatchState(plan, runs, len(runs), traced=False)
        self.state.start(0, len(runs))
        self.processes = Processes(self.state)
        self.position: Position = (0, None)
        for fault in faults:
            self.processes.schedule(fault)
        self._finish(0)

    def schedule(self, fault: Scripted) -> None:
        """Add a fault that lies ahead, or at time 0 while the clock is still there."""
        self.processes.schedule(fault)
        if not fault.time:
            self._finish(0)

    def go_to(self, position: Position) -> None:
        """Go forward to where another stepper is. Timing does not depend on values, so both have the same events."""
        (now, done), (instant, wanted) = self.position, position
        if wanted is None:
            self._finish(instant)
        else:
            if instant > now:
                self._finish(instant - 1)
            for _ in range(wanted - (done or 0) * (instant == now)):
                self.processes.env.step()
        self.position = position

    def _finish(self, instant: int) -> None:
        self.processes.advance(instant)
        while self.processes.env.peek() <= instant:  # SimPy puts the event at which it stopped back in its queue
            self.processes.env.step()


class Shown(Stepper):
    """Run 0, which tells of each event."""

    def __init__(self, plan: Plan, faults: list[Scripted]) -> None:
        super().__init__(plan, np.arange(1), faults)
        self.traffic = Traffic(self.processes)
        self._env, self._ids = self.processes.env, plan.model.network.ids
        self._labels = plan.model.network.labels

    def errors(self) -> Array:
        """Return each agent's squared error."""
        agents = self.state.arrays.agents
        self.processes.report()
        squares = (agents.goals[:, 0] - agents.estimates[:, 0]) ** 2
        return np.add.reduceat(squares, self.plan.model.starts[:-1])

    def next_event(self) -> Event | None:
        """Do what is next on the clock. Return None if that comes to nothing, like the tick of a crashed agent."""
        self.traffic.go_slowly()
        instant, rank, what = self._env.upcoming()
        time, self.traffic.posted = self.plan.timing.base.time(instant), []
        self._step()
        if isinstance(what, Message):
            return self._arrival(time, what)
        if rank == SCRIPT:
            return self._scripted(time, what)
        if rank < SCRIPT or DELIVERY <= rank < PROJECTION:  # drift, a process's end, the bus's side of an arrival
            return None
        process = self.processes.each[rank - (TICK if rank < DELIVERY else PROJECTION)]
        agent, name, sent = process.agent, self._labels[process.agent.id], self.traffic.posted[::-1]
        if process.port.crashed or (self.plan.protocol.reacts and not sent):
            return None
        if rank >= PROJECTION:
            return Event(time, "projection", (agent.id,), f"{name} now has {numbers(agent.estimate[:, 0])}")
        whom = self._labels[sent[0].receiver] if len(sent) == 1 else f"{len(sent)} neighbours"
        told = f"sends {numbers(sent[0].value)} to {whom}" if sent else "sends nothing"
        return Event(time, "tick", (agent.id,), f"{name} {told}")

    def _step(self) -> None:
        (now, done), (instant, _, what) = self.position, self._env.upcoming()
        self.position = instant, (done or 0) * (instant == now) + (not isinstance(what, Message))
        self._env.step()

    def _arrival(self, time: float, message: Message) -> Event:
        ends = message.sender, message.receiver
        link = " → ".join(map(self._labels.__getitem__, ends))
        if message.due is None:
            return Event(time, "drop" if message.dropped else "loss", ends, link, message)
        # In gossip the bus has an event of its own for the arrival, at which the receiver acts.
        instant, rank, what = self._env.upcoming()
        if instant == self.position[0] and what is None and (rank - DELIVERY) >> 1 == message.link:
            self._step()
        self.traffic.land(message)
        return Event(time, "delivery", ends, f"{link}: {numbers(message.value)}", message)

    def _scripted(self, time: float, event: Scripted) -> Event:
        if event.agent is not None:
            name = self._ids[event.agent]
            return Event(time, "crash" if event.broken else "recover", (name,), self._labels[name])
        if event.links:
            ends = tuple(self._ids[k] for k in self.plan.model.network.senders[list(event.links)])
            return Event(
                time, "cut" if event.broken else "restore", ends, " – ".join(map(self._labels.__getitem__, ends))
            )
        return Event(time, "scale_prior", (), f"by {event.scale:g}")
