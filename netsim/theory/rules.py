"""The steps of a protocol that theory covers."""

import copy
from dataclasses import replace

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.agents.linearity import flagged
from netsim.theory.schedule import NoTheory, Player
from netsim.theory.steps import Way


class Rules:
    """A linear protocol's steps, by (group, step). The agents of a group have one trace and one degree."""

    def __init__(self, protocol: Protocol, player: Player) -> None:
        obstacles = {
            "the loss is not a squared error": not protocol.model.linear,
            "messages are rounded to a few bits": protocol.rounds,
            f"it is not linear: {protocol.linearity.nonlinear}": protocol.linearity.nonlinear,
            "its `share` says which runs send; return None to keep silent": protocol.definition.message.partial,
            "it reads one tick's data in two steps": sum("data" in own for own in protocol.definition.reads.values())
            > 1,
        }
        for reason in filter(obstacles.get, obstacles):
            raise NoTheory(reason)
        self.protocol, self.player, degrees = protocol, player, protocol.model.network.degrees
        self.groups, self.ways = np.zeros(len(degrees), np.int64), dict[tuple[int, int], list[Way]]()
        mechanism = copy.copy(protocol.mechanism)  # a tape deals designed powers, so their table would be ballast
        mechanism.powers = mechanism.powers[: 1 if mechanism.designed else None]
        for kind in flagged(replace(protocol, mechanism=mechanism))[0]:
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
