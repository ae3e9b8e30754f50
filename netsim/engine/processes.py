"""The SimPy engine: each agent is a process. It runs users' own agents, and whatever is stepped."""

from collections.abc import Callable
from functools import partial

import numpy as np

from netsim.agents.agent import Agent, Kit
from netsim.agents.patches import neighbourhood
from netsim.bus.port import RECORD, SCRIPT, Exchange, Moment, Port
from netsim.bus.script import Scripted
from netsim.core.kernel import Array, Pinned, compiled_step, pin
from netsim.eavesdropper.taps import Taps, hear_inside, hear_sending, look
from netsim.engine.record import record
from netsim.engine.world import World


class Processes:
    """The agents of a world that has just been started, on a SimPy clock of their own."""

    def __init__(self, world: World) -> None:
        self.world, self._agents = world, pin(world.state.agents)
        self.exchange = Exchange(world.state.bus, world.state.agents.runs)
        self.env = self.exchange.env
        self.agents = [self._agent(k) for k in range(world.plan.model.network.size)]
        for agent in self.agents:
            self.env.process(agent.run())
        for event in world.plan.timing.script:
            self.schedule(event)
        if len(world.state.taps.streams):
            self.listen(world.state.taps)

    def schedule(self, event: Scripted) -> None:
        """Let an event happen at its time, after any others that are scheduled for then."""
        moment = Moment(self.env, event.time - self.exchange.now, SCRIPT, event)
        moment.callbacks.append(lambda _: self.world.apply(event))

    def listen(self, taps: Taps) -> None:
        """Let these taps hear from now on."""
        exchange, agents, pinned = self.exchange, self._agents, pin(taps)
        exchange.on_send.append(
            lambda k, message, link: _hear_sending(pinned, agents, exchange.pinned, k, message, link, exchange.now)
        )
        exchange.on_update.append(lambda k: _hear_inside(pinned, agents, exchange.pinned, k, exchange.now))

    def look(self, taps: Taps, rows: int) -> Array:
        """Return the view that these taps give now, with a column for each run."""
        view = np.zeros((rows, len(self.exchange.runs)))
        taps.spread[0] = self.world.scale**0.5
        _look(pin(taps), self._agents, self.exchange.pinned, view, self.exchange.now)
        return view

    def advance(self, until: int) -> None:
        """Do all that is due up to and including `until`."""
        self.env.run(Moment(self.env, until - self.exchange.now, RECORD))

    def record(self) -> bool:
        """Measure, at the next recorded time. Return False if an agent has diverged."""
        if self.exchange.bus is not self.world.state.bus:
            self.world.use(self.exchange.bus)
        return _record(self.world.pinned)

    def _agent(self, k: int) -> Agent:
        world, protocol, model = self.world, self.world.plan.protocol, self.world.plan.model
        ids, mask = model.network.ids, world.deal.mask[model.starts[k] : model.starts[k + 1], world.columns]
        neighbours = {ids[other]: int(model.sizes[other]) for other in model.network.neighbours(k)}
        report = partial(protocol.report, mask=mask.take(range(len(self.exchange.runs)), axis=1, mode="clip"))
        options = dict(protocol.experiment.options)
        kit = Kit(ids[k], neighbours, partial(neighbourhood, model, k), options, report, protocol.mechanism)
        return protocol.role(k)(kit, Port(self.exchange, k), world.state.agents, self._agents)


class SimPyEngine:
    """Runs a world."""

    def __init__(self, world: World) -> None:
        self.world = world

    def run(self, report: Callable[[float], None]) -> Array | int:
        """Run to the end, or until an agent diverges. Return the messages that were counted but not sent, by run."""
        processes, timing = Processes(self.world), self.world.plan.timing
        for time in timing.records.tolist():
            processes.advance(time)
            if not processes.record():
                break
            report(time / timing.settings.end)
        return processes.exchange.unsent


@compiled_step
def _hear_sending(taps: Pinned, agents: Pinned, bus: Pinned, k: int, message: Array, link: int, now: int) -> None:
    hear_sending(taps.value, agents.value, bus.value, k, message, link, now)


@compiled_step
def _hear_inside(taps: Pinned, agents: Pinned, bus: Pinned, k: int, now: int) -> None:
    hear_inside(taps.value, agents.value, bus.value, k, now)


@compiled_step
def _look(taps: Pinned, agents: Pinned, bus: Pinned, view: Array, now: int) -> None:
    look(taps.value, agents.value, bus.value, len(taps.value.probes), view, now)


@compiled_step
def _record(state: Pinned) -> bool:
    agents, bus, taps, recorder = state.value
    return record(recorder, agents, bus, taps)
