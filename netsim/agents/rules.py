"""Adapt, share and project: the three steps of every agent, on the arrays that hold all agents.

Both engines call these. Arrays have a row for each coordinate and a column for each run.
"""

from typing import NamedTuple

import numpy as np

from netsim.agents import averaging
from netsim.agents.noise import BETA, GAMMA, POWER, Noise, sanitise
from netsim.agents.projection import ABSENT, OWN, Projection, cost, weigh
from netsim.bus import mail
from netsim.bus.state import Bus
from netsim.core.draws import Word
from netsim.core.kernel import Array, count, kernel, layout
from netsim.model.data import Data, measure, readings

ALONE, LINEAR, PUSH_SUM, GOSSIP = range(4)

# An agent's coordinates are the rows `first` to `end`. `steps` counts the ticks that it has acted on.
MEMBER = layout(first="i8", end="i8", steps="i8")


class Agents(NamedTuple):
    """The state of all agents in the runs that go side by side."""

    rule: int
    take_turns: bool  # in gossip
    seed: Word
    lanes: int | None
    runs: Array
    members: Array
    target: Array  # what the data point to: w°, plus the mask if there is one
    w: Array
    psi: Array
    sums: Array  # of push-sum
    scratch: Array
    data: Data
    noise: Noise
    projection: Projection


@kernel
def own(agents: Agents, k: int) -> slice:
    """Return agent k's rows in an array over all coordinates."""
    return slice(agents.members[k].first, agents.members[k].end)


@kernel
def message_rows(agents: Agents, k: int) -> int:
    """Return how many numbers agent k's messages hold, beside σ²."""
    return agents.members[k].end - agents.members[k].first + (agents.rule == PUSH_SUM)


@kernel
def observe(agents: Agents, k: int, reading: int) -> float:
    """Take a measurement. Leave u / scale in the first rows of the scratch, d − uᵀw in the next, and return the scale."""
    lanes, w, target = count(agents.lanes), agents.w[own(agents, k)], agents.target[own(agents, k)]
    u, size = agents.scratch[: len(w) + 2], len(w)
    scale = measure(agents.data, k, agents.members[k].steps, reading, agents.seed, agents.runs, lanes, u)
    for i in range(size):
        for r in range(lanes):
            u[size, r] += scale * u[i, r] * (target[i, r] - w[i, r])
    return scale


@kernel
def adapt(agents: Agents, k: int, psi: Array) -> None:
    """Write ψ = w + μu(d − uᵀw) (Wang et al., eq. 9), summed over the measurements of this tick."""
    lanes, w, u = count(agents.lanes), agents.w[own(agents, k)], agents.scratch
    if not readings(agents.data, k):
        for i in range(len(w)):
            for r in range(lanes):
                psi[i, r] = w[i, r]
    for reading in range(readings(agents.data, k)):
        step = agents.data.sources[k].step * observe(agents, k, reading)
        for i in range(len(w)):
            for r in range(lanes):
                psi[i, r] = (psi[i, r] if reading else w[i, r]) + step * u[len(w), r] * u[i, r]


@kernel
def share(agents: Agents, bus: Bus, k: int, psi: Array, message: Array) -> None:
    """Write what agent k tells its neighbours."""
    lanes, member = count(agents.lanes), agents.members[k]
    if agents.rule == PUSH_SUM:
        averaging.push(agents.sums[k], bus.clocks[k].end - bus.clocks[k].first, message, lanes)
    else:
        sanitise(agents.noise, k, member.first, member.steps, psi, message, agents.seed, agents.runs, lanes)


@kernel
def project(agents: Agents, bus: Bus, k: int, now: int, psi: Array, out: Array) -> None:
    """Write agent k's new estimate, from its own clean ψ and the newest messages that it holds (eq. 12)."""
    lanes, projection, adaptive = count(agents.lanes), agents.projection, agents.noise.adaptive
    if agents.rule == PUSH_SUM:
        averaging.pull(agents.sums[k], bus, k, now, psi, out, agents.scratch, lanes)
        return
    _update_gains(projection, bus, k, now, lanes if adaptive else 1)
    patch, copies = projection.patches[k], projection.copies
    for i in range(patch.units):
        unit = patch.unit + i
        for c in range(copies):
            for r in range(lanes):
                out[i * copies + c, r] = projection.biases[unit * copies + c, r if adaptive else 0]
        for t in range(projection.first_term[unit], projection.first_term[unit + 1]):
            term, gains = projection.terms[t], projection.gains[t]
            if term.link != OWN and projection.costs[term.link, 0] == ABSENT:
                continue
            source, gain = psi if term.link == OWN else bus.payloads[bus.links[term.link].held], gains[0]
            for c in range(copies):
                new, old = out[i * copies + c], source[term.row + c]
                for r in range(lanes):
                    new[r] += (gains[r] if adaptive else gain) * old[r]


@kernel
def _update_gains(projection: Projection, bus: Bus, k: int, now: int, n: int) -> None:
    """Collect agent k's messages, and weigh them anew if a neighbour has come or gone, or has changed its σ²."""
    changed = False
    for e in range(bus.clocks[k].first, bus.clocks[k].end):
        mail.collect(bus, e, now)
        present, sender, held = mail.is_present(bus, e, now), bus.links[e].sender, bus.links[e].held
        for r in range(n):
            new = cost(projection, sender, k, bus.payloads[held, -1, r]) if present else ABSENT
            changed |= new != projection.costs[e, r]
            projection.costs[e, r] = new
    if changed or np.isnan(projection.gains[projection.first_term[projection.patches[k].unit], 0]):
        weigh(projection, k, n)


@kernel
def meet_halfway(agents: Agents, k: int, message: Array) -> None:
    """Gossip: move to the mean of the own value and the partner's."""
    for r in range(count(agents.lanes)):
        agents.w[k, r] += agents.projection.relaxation * (message[0, r] - agents.w[k, r]) / 2
        agents.psi[k, r] = agents.w[k, r]


@kernel
def restart(agents: Agents) -> None:
    """Make every agent forget all but `w`, which holds its first estimate."""
    lanes, projection = count(agents.lanes), agents.projection
    for k in range(len(agents.members)):
        agents.members[k].steps = 0
        projection.gains[projection.first_term[projection.patches[k].unit], 0] = np.nan  # not yet weighed
    for i in range(len(agents.w)):
        for r in range(lanes):
            agents.psi[i, r] = agents.w[i, r]
    for k in range(len(agents.noise.estimators)):
        estimator = agents.noise.estimators[k]
        for r in range(lanes):
            estimator[BETA, r], estimator[GAMMA, r], estimator[POWER, r] = 0.0, agents.noise.thresholds[k], 0.0
    for k in range(len(agents.sums)):
        for r in range(lanes):
            for part in range(3):
                agents.sums[k, part, 0, r] = agents.w[k, r] if part == averaging.KEPT else 0.0
                agents.sums[k, part, 1, r] = part == averaging.KEPT
