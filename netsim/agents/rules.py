"""Adapt, share and project: the three steps of every agent, on the arrays that hold all agents.

Both engines call these. Arrays have a row for each coordinate and a column for each run.
"""

from typing import NamedTuple

from netsim.agents import averaging
from netsim.agents.noise import BETA, GAMMA, POWER, Noise, sanitise
from netsim.agents.projection import ABSENT, OWN, Projection, cost, weigh
from netsim.bus import mail
from netsim.bus.state import Bus
from netsim.core import draws
from netsim.core.kernel import Array, count, fma, kernel, layout
from netsim.model.data import Data, measure, readings

ALONE, LINEAR, PUSH_SUM, GOSSIP = range(4)

# An agent's coordinates are `rows` rows from `first` on. `steps` counts the ticks that it has acted on.
MEMBER = layout(first="u4", rows="u4", steps="i8")


class Agents(NamedTuple):
    """The state of all agents in the runs that go side by side."""

    rule: int
    take_turns: bool  # in gossip
    seed: draws.Word
    lanes: int | None
    runs: Array
    members: Array
    target: Array  # what the data point to: w°, plus the mask if there is one
    w: Array
    psi: Array
    sums: Array  # of push-sum
    scratch: Array
    normals: Array
    data: Data
    noise: Noise
    projection: Projection


@kernel
def own(agents: Agents, k: int) -> slice:
    """Return agent k's rows in an array over all coordinates."""
    return slice(agents.members[k].first, agents.members[k].first + agents.members[k].rows)


@kernel
def message_rows(agents: Agents, k: int) -> int:
    """Return how many numbers agent k's messages hold, beside σ²."""
    return agents.members[k].rows + (agents.rule == PUSH_SUM)


@kernel
def observe(agents: Agents, k: int, reading: int) -> None:
    """Take a measurement. Leave u in the first rows of the scratch, and d − uᵀw in the next."""
    lanes, member, size = count(agents.lanes), agents.members[k], agents.members[k].rows
    u = agents.scratch[: size + 1]
    measure(agents.data, k, member.steps, reading, agents.seed, agents.runs, lanes, agents.normals, u)
    for i in range(size):
        row = member.first + i
        for r in range(lanes):
            u[size, r] += u[i, r] * (agents.target[row, r] - agents.w[row, r])


@kernel
def adapt(agents: Agents, k: int, psi: Array) -> None:
    """Write ψ = w + μu(d − uᵀw) (Wang et al., eq. 9), summed over the measurements of this tick."""
    lanes, w, u, mu = count(agents.lanes), agents.w[own(agents, k)], agents.scratch, agents.data.sources[k].step
    for i in range(0 if readings(agents.data, k) else len(w)):
        for r in range(lanes):
            psi[i, r] = w[i, r]
    for reading in range(readings(agents.data, k)):
        observe(agents, k, reading)
        for i in range(len(w)):
            if reading:
                for r in range(lanes):
                    psi[i, r] += mu * u[len(w), r] * u[i, r]
            else:
                for r in range(lanes):
                    psi[i, r] = w[i, r] + mu * u[len(w), r] * u[i, r]


@kernel
def share(agents: Agents, bus: Bus, k: int, psi: Array, message: Array) -> None:
    """Write what agent k tells its neighbours."""
    lanes, member = count(agents.lanes), agents.members[k]
    if agents.rule == PUSH_SUM:
        averaging.push(agents.sums[k], bus.clocks[k].end - bus.clocks[k].first, message, lanes)
        return
    if agents.noise.added:
        place = draws.address(agents.seed, draws.PRIVACY, k, member.steps)
        draws.fill_normals(agents.normals, member.rows, place, agents.runs, lanes)
    sanitise(agents.noise, k, member.first, member.steps, psi, agents.normals, message, lanes)


@kernel
def project(agents: Agents, bus: Bus, k: int, now: int, psi: Array, out: Array) -> None:
    """Write agent k's new estimate, from its own clean ψ and the newest messages that it holds (eq. 12)."""
    lanes, projection, adaptive = count(agents.lanes), agents.projection, agents.noise.adaptive
    if agents.rule == PUSH_SUM:
        averaging.pull(agents.sums[k], bus, k, now, psi, out, agents.scratch, lanes)
    elif adaptive:  # each branch is compiled for its own case
        _update_gains(projection, bus, k, now, lanes)
        _combine(projection, bus, k, psi, out, lanes, 1)
    else:
        _update_gains(projection, bus, k, now, 1)
        _combine(projection, bus, k, psi, out, lanes, 0)


@kernel
def _update_gains(projection: Projection, bus: Bus, k: int, now: int, n: int) -> None:
    """Collect agent k's messages, and weigh them anew if a neighbour has come or gone, or has changed its σ²."""
    patch, last = projection.patches[k], bus.payloads.shape[1] - 1
    changed = not patch.weighed
    for e in range(bus.clocks[k].first, bus.clocks[k].end):
        link, flight = bus.links[e], mail.collect(bus, e, now)
        present = mail.is_recent(bus, flight, now)
        link.held = flight.slot * present
        costs, powers = projection.costs[e], bus.payloads[link.held, last]
        for r in range(n):
            new = cost(projection, link.sender, k, powers[r]) if present else ABSENT
            changed |= new != costs[r]
            costs[r] = new
    if changed:
        weigh(projection, k, n)
        patch.weighed = True


@kernel
def _combine(projection: Projection, bus: Bus, k: int, psi: Array, out: Array, lanes: int, by_run: int) -> None:
    """Apply the gains. An absent neighbour has a gain of zero, and a message of zeros."""
    patch, copies, terms, gains = projection.patches[k], projection.copies, projection.terms, projection.gains
    for i in range(patch.units):
        unit = patch.unit + i
        first, last = projection.first_term[unit], projection.first_term[unit + 1] - 1
        for c in range(copies):
            new, biases = out[i * copies + c], projection.biases[unit * copies + c]
            for r in range(lanes):
                new[r] = biases[r * by_run]
        for t in range(first, last + 1, 3):  # three terms in a pass, to store a third as often
            t1, t2 = min(t + 1, last), min(t + 2, last)
            in1, in2 = 1.0 * (t + 1 <= last), 1.0 * (t + 2 <= last)  # a term past the last counts for nothing
            term0, term1, term2 = terms[t], terms[t1], terms[t2]
            from0 = psi if term0.link == OWN else bus.payloads[bus.links[term0.link].held]
            from1 = psi if term1.link == OWN else bus.payloads[bus.links[term1.link].held]
            from2 = psi if term2.link == OWN else bus.payloads[bus.links[term2.link].held]
            for_all = gains[t, 0], in1 * gains[t1, 0], in2 * gains[t2, 0]
            for c in range(copies):
                new, x0, x1, x2 = out[i * copies + c], from0[term0.row + c], from1[term1.row + c], from2[term2.row + c]
                for r in range(lanes):
                    g0, g1, g2 = (gains[t, r], in1 * gains[t1, r], in2 * gains[t2, r]) if by_run else for_all
                    new[r] = fma(g2, x2[r], fma(g1, x1[r], fma(g0, x0[r], new[r])))


@kernel
def meet_halfway(agents: Agents, k: int, message: Array) -> None:
    """Gossip: move to the mean of the own value and the partner's."""
    for r in range(count(agents.lanes)):
        agents.w[k, r] += agents.projection.relaxation * (message[0, r] - agents.w[k, r]) / 2
        agents.psi[k, r] = agents.w[k, r]


@kernel
def restart(agents: Agents) -> None:
    """Make every agent forget all but `w`, which holds its first estimate."""
    lanes = count(agents.lanes)
    for k in range(len(agents.members)):
        agents.members[k].steps = 0
        agents.projection.patches[k].weighed = False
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
