"""The steps of a protocol that theory covers."""

import copy
from dataclasses import replace

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.agents.linearity import flagged
from netsim.core.errors import NoTheory
from netsim.theory.schedule import Player
from netsim.theory.steps import Way


class Rules:
    """A linear protocol's steps, by (group, step). The agents of a group have one trace and one degree."""

    def __init__(self, protocol: Protocol, player: Player) -> None:
        definition, mechanism = protocol.definition, copy.copy(protocol.mechanism)
        if not protocol.model.linear:
            raise NoTheory("the loss is not a squared error")
        if protocol.rounds:
            raise NoTheory("messages are rounded to a few bits")
        mechanism.powers = mechanism.powers[: 1 if mechanism.designed else None]  # `History` has the designed ones
        kinds, self.linearity = (
            ([], protocol.linearity) if definition.obstacle else flagged(replace(protocol, mechanism=mechanism))
        )
        if self.linearity.nonlinear:
            raise NoTheory(f"it is not linear: {self.linearity.nonlinear}")
        if definition.message.partial:
            raise NoTheory("its `share` says which runs send; return None to keep silent")
        if sum("data" in own for own in definition.reads.values()) > 1:
            raise NoTheory("it reads one tick's data in two steps")
        self.protocol, self.player, degrees = protocol, player, protocol.model.network.degrees
        self.groups, self.ways = np.zeros(len(degrees), np.int64), dict[tuple[int, int], list[Way]]()
        for kind in kinds:
            tracer, agents = kind.tracer, kind.tracer.own.agents
            paths = {step: tracer.paths(step, tracer.recorded(), padded=True) for step in tracer.turns}
            for degree in np.unique(degrees[agents]).tolist():
                self.groups[agents[degrees[agents] == degree]] = group = len(self.ways)
                self.ways |= {
                    (group, step): [Way(protocol, kind, degree, one) for one in own] for step, own in paths.items()
                }
        read = {
            key: (cell for way in ways for cell in way.public if cell.base != "own") for key, ways in self.ways.items()
        }
        self.noted = {key: list(dict.fromkeys(own)) for key, own in read.items()}
