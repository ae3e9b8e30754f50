"""The steps at which an engine lets an agent act. Both engines take them through these functions."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.agents.agent import Agent
from netsim.agents.local import Local
from netsim.agents.messages import Message, message_of
from netsim.agents.rounding import Rounding
from netsim.bus.state import POWER, SENDS
from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.model.own import Own

if TYPE_CHECKING:
    from netsim.agents.experiment import Protocol

_NOISES = "noise\0"  # in front of the fields that an agent's noise sends at the start


def new_agent(protocol: "Protocol", own: Own, local: Local, w: Array, mask: Array | None) -> Agent:
    """Return an agent in its first state, with its part of the mechanism."""
    model, experiment = protocol.model, protocol.experiment
    role, step_size = protocol.roles[own.fact(protocol.role_of)], own.value(model.data.sources["step"])
    relaxation = float(experiment.relaxation * (model.coupling if role.pools else 1))
    agent = role(local, w, step_size, relaxation, copy.deepcopy(experiment.options))
    local.relaxation = relaxation
    local.name, agent.noise = role.__name__, protocol.mechanism.equip(agent, own)
    if inner := protocol.mechanism.inner:
        agent.noise.inner = inner.equip(agent, own)
    local.rounding = Rounding(protocol, own, local) if protocol.rounds else None
    if mask is not None:
        agent.noise.mask = mask
    return agent


def start(agent: Agent) -> Message | None:
    local = agent._local
    if agent.noise.inner:
        agent.noise.inner.start()
    if local.rounding:
        agent._recorded["clipped"] = np.zeros_like(agent.w[0]), 1.0
    noises = _message(agent, agent.noise.start(), "its noise's start")
    own = _message(agent, agent.start(), "start")
    agent.w = local.shaped(agent.w, "self.w")
    if noises is None and own is None:
        return None
    fields = {_NOISES + name: value for name, value in noises.fields.items()} if noises else {}
    message = Message(fields | (own.fields if own else {}), bool(own and own.named), None)
    local.greeting.by_link = True
    local.greeting.admit(message, local.degree, f"{local.name}: start")
    return message


def started(agent: Agent, received: Array) -> None:
    form, size = agent._local.greeting, agent._local.size
    if any(name.startswith(_NOISES) for name in form.fields):
        agent.noise.started(form.unpack(received, size, _NOISES))
    if not all(name.startswith(_NOISES) for name in form.fields):
        agent.started(form.unpack(received, size))
    agent.w = agent._local.shaped(agent.w, "self.w")


def tick(agent: Agent) -> Message | None:
    psi = agent._local.shaped(agent.adapt(), "adapt")
    agent.psi = psi.copy()
    if reacts(type(agent)):  # it never projects
        agent.w = psi.copy()
    return _admitted(agent, agent.share(psi), "share")


def project(agent: Agent) -> None:
    agent.w = agent._local.shaped(agent.project(agent.psi.copy()), "project")


def receive(agent: Agent, held: Array, is_reply: bool) -> Message | None:
    local = agent._local
    return _reacted(agent, agent.receive(local.message.unpack(held, local.size), is_reply), "receive")


def deadline(agent: Agent, number: int) -> Message | None:
    return _reacted(agent, agent.deadline(number), "deadline")


def estimate(agent: Agent) -> Array:
    return agent._local.shaped(agent.estimate, "estimate")


def reacts(agent: type[Agent]) -> bool:
    """Return whether such agents act on each message as it arrives."""
    return agent.receive is not Agent.receive


def lay_out(local: Local, message: Message, power: Any, padded: bool, put: Callable[[int, int, Any], None]) -> None:
    """Call put(first row, end, value) for each part of a slot. A σ² that all runs share goes in the first alone."""
    form = local.message
    for piece in form.pieces(message, padded):
        put(*piece)
    end = form.slot_rows
    if form.partial:
        put(end + SENDS, end + SENDS + 1, 1.0 if message.sends is None else message.sends)
    put(end + POWER, end, power)


def _reacted(agent: Agent, shared: Any, step: str) -> Message | None:
    agent.w = agent._local.shaped(agent.w, "self.w")
    agent.psi = np.copy(agent.w)
    return _admitted(agent, shared, step)


def _message(agent: Agent, shared: Any, step: str) -> Message | None:
    return message_of(shared, agent._local.runs, f"{agent._local.name}: {step}")


def _admitted(agent: Agent, shared: Any, step: str) -> Message | None:
    local = agent._local
    if agent.talks and (message := _message(agent, shared, step)):
        if not local.powers_by_run and getattr(agent.noise.power, "shape", ())[-1:] == (max(local.runs, 2),):
            raise InputError(f"{local.name}: noise.power has a value for each run; set by_run = True on its Mechanism.")
        if local.rounding:
            message, clipped = local.rounding.apply(local, message)
            agent._recorded["clipped"] = clipped, 1.0
        by_link = any(value is not None and value.ndim == 3 for value in (*message.fields.values(), message.sends))
        local.message.admit(message, local.degree if by_link else 1, f"{local.name}: {step}")
        return message
    return None
