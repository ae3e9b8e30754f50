"""What is measured at each recorded time. Measuring changes nothing that an agent will do."""

from typing import NamedTuple

import numpy as np

from netsim.agents.noise import POWER
from netsim.agents.rules import Agents
from netsim.bus.state import Bus
from netsim.core.kernel import Array, compiled, count, kernel, layout, outer_kernel
from netsim.eavesdropper.products import accumulate
from netsim.eavesdropper.taps import Taps, look

# Means over the agents, in each run: the squared error, the first coordinate, σ², and whether σ² is zero.
MSD, MEAN, NOISE_POWER, SILENT = range(4)

# `next` is the next recorded time. `culprit` is the agent that has diverged, or −1.
CURSOR = layout(next="i8", shelf="i8", culprit="i8")
# The columns `first` to `end` belong to the group of runs that has this `row` of the sums.
SEGMENT = layout(first="i8", end="i8", row="i8")


class Recorder(NamedTuple):
    """The measurements of the runs that go side by side, and the running sums of their batch.

    The products of one run alone are slow to add up, so then its views wait on a shelf for those of other runs.
    """

    shrink: float
    limit: float  # a squared error above this is a divergence
    cursor: Array
    times: Array
    curves: Array  # (time, gauge, run)
    errors: Array  # (run,)
    moments: Array
    tiles: Array
    views: Array  # (time, place on the shelf, row, run); for runs side by side, only one
    segments: Array
    sums: Array  # (group, sums)


@outer_kernel
def record(recorder: Recorder, agents: Agents, bus: Bus, taps: Taps) -> bool:
    """Measure at the next recorded time. Return False if an agent has diverged."""
    cursor = recorder.cursor[0]
    t, moment = cursor.next, recorder.moments[cursor.next]
    cursor.culprit = _gauge(recorder, agents, recorder.curves[t])
    if cursor.culprit >= 0:
        return False
    cursor.next += 1
    if moment.tiles:
        view = recorder.views[t % len(recorder.views), cursor.shelf]
        look(taps, agents, bus, moment.probes, view, recorder.times[t])
        for s in range(len(recorder.segments)):
            segment = recorder.segments[s]
            if segment.end:
                sums = recorder.sums[segment.row, moment.first :]
                accumulate(view, segment.first, segment.end, recorder.tiles[: moment.tiles], sums)
    return True


@kernel
def _gauge(recorder: Recorder, agents: Agents, gauges: Array) -> int:
    """Fill in the gauges, and return the agent that is furthest past the limit, or −1."""
    lanes, errors, share = count(agents.lanes), recorder.errors, 1 / len(agents.members)
    culprit, worst = -1, recorder.limit
    for gauge in range(len(gauges)):
        for r in range(lanes):
            gauges[gauge, r] = 0.0
    for k in range(len(agents.members)):
        first, past = agents.members[k].first, False
        for r in range(lanes):
            errors[r] = 0.0
        for i in range(first, first + agents.members[k].rows):
            for r in range(lanes):
                errors[r] += (agents.target[i, r] - recorder.shrink * agents.w[i, r]) ** 2
        for r in range(lanes):
            gauges[MSD, r] += share * errors[r]
            gauges[MEAN, r] += share * agents.w[first, r]
            past |= not errors[r] <= worst
        for r in range(lanes * past):
            if not errors[r] <= worst and worst < np.inf:
                culprit, worst = k, errors[r] if errors[r] < np.inf else np.inf
        for r in range(lanes * agents.noise.adaptive):
            power = agents.noise.estimators[k, POWER, r]
            gauges[NOISE_POWER, r] += share * power
            gauges[SILENT, r] += share * (power == 0)
    return culprit


@compiled
def empty_shelf(recorder: Recorder, runs: int, row: int, view: Array) -> None:
    """Add the products of the first few runs on the shelf to one group's sums."""
    for t in range(len(recorder.moments)):
        moment = recorder.moments[t]
        for r in range(runs):
            for i in range(moment.rows):
                view[i, r] = recorder.views[t, r, i, 0]
        accumulate(view, 0, runs, recorder.tiles[: moment.tiles], recorder.sums[row, moment.first :])
