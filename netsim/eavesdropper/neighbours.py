"""A tap's best test between two neighbouring inputs. Privacy bounds its power by γe^ε + δ at level γ; here δ = 0.

The tap knows all other records. It hears a user's message or, where the server is trusted, the release. A message is
heard as it is sent, so delay and loss change nothing, and the test calls the mechanism as the agents do.
"""

import numpy as np

from netsim.agents.mechanisms import Mechanism, likely_interval
from netsim.core import draws
from netsim.core.kernel import Array

TRIALS = 40_000
_OTHERS = 15  # reports beside the target's. The tap takes them off, so their number does not matter


def best_test(mechanism: Mechanism) -> dict[str, float]:
    """Return the measured level and power of the likelihood-ratio test, and the bound at that level."""
    rng = draws.generator(mechanism.poll.scenario.seed, draws.PRIVACY)
    high = mechanism.reach(mechanism.poll.counts.min())
    false, true = (_alarms(mechanism, mean, high, rng) for mean in (0.0, high))
    # One more false alarm keeps a level that is too small to measure from giving a bound of zero.
    level, power, factor = (false.sum() + 1) / (len(false) + 1), true.mean(), np.exp(min(mechanism.epsilon, 100))
    level_se, power_se = (np.sqrt(share * (1 - share) / len(false)) for share in (level, power))
    return {
        "tap_level": level,
        "tap_level_se": level_se,
        "tap_power": power,
        "tap_power_se": power_se,
        "tap_bound": min(factor * level, 1.0),
        "tap_bound_se": factor * level_se * (factor * level < 1),
    }


def _alarms(mechanism: Mechanism, mean: float, high: float, rng: np.random.Generator) -> Array:
    """Return in which trials the tap says `high`: when it hears at least what that input gives without noise."""

    def normals(rows: int) -> Array:
        return rng.standard_normal((rows, TRIALS))

    means, interval = np.full(TRIALS, mean), likely_interval(mechanism)
    clean = np.clip(high, *interval)
    if mechanism.setting == "central":
        reports = np.vstack([means, np.full((_OTHERS, TRIALS), interval[0])])
        return mechanism.release(reports, normals, interval) >= (clean + _OTHERS * interval[0]) / len(reports)
    alarms = mechanism.report(means, int(mechanism.poll.counts.min()), interval, normals) >= clean
    if not mechanism.has_vote:
        return alarms
    vote = mechanism.vote(means, normals)
    return np.append(alarms, vote[-1] > vote[0])  # a user is as likely to vote as to report
