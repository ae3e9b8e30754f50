"""The mean squared error of a private mean. For two stages it takes the first to find the right bin."""

import numpy as np

from netsim.agents.mechanisms import Mechanism, likely_interval
from netsim.bus.timing import Timing
from netsim.theory.rounds import NoTheory

_TAIL = 12  # means of an exponential time, which six in a million outlast


def squared_error(mechanism: Mechanism, timing: Timing) -> float:
    """Return the error of the release, in the records' units: that of the data, plus the variance of the noise."""
    from scipy.stats import binom  # slow to import

    poll, asked, loss = mechanism.poll, mechanism.reporters, _loss(mechanism, timing)
    low, high = likely_interval(mechanism)
    arrived = np.arange(1, len(asked) + 1)
    # After a vote, both the result and the report have to get through.
    chances = binom.pmf(arrived, len(asked), (1 - loss) ** (1 + mechanism.has_vote))
    if poll.truth is None:
        errors = poll.prior.traces[asked[0]] / arrived
    else:
        clipped = poll.truth[asked].clip(poll.low + poll.span * low, poll.low + poll.span * high)
        errors = (clipped.mean() - poll.mean) ** 2 + clipped.var() * (len(asked) / arrived - 1) / max(len(asked) - 1, 1)
    unit, records = 2 * (poll.span * (high - low) / mechanism.epsilon) ** 2, poll.counts[asked]
    if mechanism.setting == "central":
        noise = unit * ((2 if mechanism.bins else 1) * mechanism.reach(records.min()) / arrived) ** 2
    else:
        noise = unit * np.mean(mechanism.reach(records) ** (1 if mechanism.setting == "local" else 2)) / arrived
    silent = (1 - (1 - loss) ** (1 + mechanism.has_vote)) ** len(asked) * (poll.low + poll.span / 2 - poll.mean) ** 2
    return float(chances @ (errors + noise) + silent)


def _loss(mechanism: Mechanism, timing: Timing) -> float:
    """Return the chance that a message is lost, or raise NoTheory if anything else can happen to it."""
    quality, *singles = timing.qualities
    if singles or timing.script or timing.settings.noisy:
        raise NoTheory("the formulas are for links that are all alike, with no noise and no events")
    if may_be_late(mechanism, timing):
        raise NoTheory("reports may miss the server's deadline")
    return float(quality["loss"][0])


def may_be_late(mechanism: Mechanism, timing: Timing) -> bool:
    """Return whether a message can arrive after its stage has ended."""
    settings, qualities = timing.settings, timing.qualities
    tick = timing.clocks["whole"].max() * (_TAIL if settings.poisson else 1) + settings.jitter
    delay = (qualities["least"] + qualities["spread"] * np.where(qualities["exponential"], _TAIL, 1)).max()
    return bool((2 * max(tick + delay, 2 * delay) if mechanism.has_vote else tick + delay) > settings.end)
