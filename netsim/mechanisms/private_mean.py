"""Differentially private means: the noise in users' reports, and in the server's release. Records lie in [0, 1]."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from netsim.agents.agent import Agent
from netsim.agents.noise import Mechanism, Noise
from netsim.bus.timing import Timing
from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.mechanisms.reports import WHOLE, Interval, Rules
from netsim.model.own import Own
from netsim.scenario import limits
from netsim.scenario.experiments import Experiment
from netsim.tasks.private_mean import Poll
from netsim.tasks.winning_bin import NEGLIGIBLE, binomial, winning_chances

_TAIL = 12  # means of an exponential time, which six in a million outlast


class LaplaceNoise(Noise):
    """What a user or the server knows: the rules, the bounds, and its own number of records. It draws for the rules."""

    def __init__(self, agent: Agent, mechanism: "LaplaceMechanism", own: Own) -> None:
        super().__init__(agent)
        poll, self.rules, self.voters = mechanism.poll, mechanism.rules, len(mechanism.voters)
        self.low, self.span, self.records = poll.low, poll.span, own.value(poll.counts)
        self.votes = own.fact(lambda agents: self.rules.has_vote & (np.searchsorted(poll.users, agents) % 2 == 0))

    def scaled(self, mean: Array) -> Array:
        return (mean - self.low) / self.span

    def uniform(self, rows: int) -> Array:
        return self.agent.uniform((rows, self.agent.w.shape[1]))

    def laplace(self, rows: int) -> Array:
        return self.agent.laplace((rows, self.agent.w.shape[1]))


class LaplaceMechanism(Mechanism):
    """One setting of privacy, for one poll."""

    def __init__(self, poll: Poll, experiment: Experiment, rules: Rules) -> None:
        super().__init__(poll, experiment)
        self.rules, self.epsilon = rules, rules.epsilon
        if rules.epsilon < math.inf:
            hidden = f"ε = {rules.epsilon:g} hides {'one record' if rules.level == 'item' else 'all records'} of a user"
            self.proves, self.bound = "everything", f"{hidden} from any attacker."
            if rules.setting == "central":
                self.proves = "release"
                self.bound = f"{hidden} only from those who see just the release, not from the server or a tap."

    @property
    def poll(self) -> Any:
        return self.model

    @property
    def label(self) -> str:
        stages = "two_stage" if self.rules.bins else "simple"
        return f"{self.rules.level} level, {stages}" if self.rules.epsilon < math.inf else ""

    @property
    def spread(self) -> float:
        return self.poll.span**2 * (1 + 2 / self.rules.epsilon**2)

    @property
    def voters(self) -> Array:
        return self.poll.users[::2] if self.rules.has_vote else self.poll.users[:0]

    @property
    def reporters(self) -> Array:
        return self.poll.users[1::2] if self.rules.has_vote else self.poll.users

    def equip(self, agent: Agent, own: Own) -> Noise:
        return LaplaceNoise(agent, self, own)

    def may_be_late(self, timing: Timing) -> bool:
        """Return whether a message can arrive after its stage has ended."""
        settings, qualities = timing.settings, timing.qualities
        tick = timing.clocks["whole"].max() * (_TAIL if settings.poisson else 1) + settings.jitter
        delay = (qualities["least"] + qualities["spread"] * np.where(qualities["exponential"], _TAIL, 1)).max()
        return bool((2 * max(tick + delay, 2 * delay) if self.rules.has_vote else tick + delay) > settings.end)

    def doubts(self, timing: Timing) -> list[str]:
        late = "some messages may miss the server's deadlines, and then do not count; raise duration."
        return [late] * self.may_be_late(timing)


def build_mechanism(poll: Any, experiment: Experiment, setting: str) -> LaplaceMechanism:
    """Return an experiment's mechanism."""
    key, epsilon = f"experiment.{experiment.name}", experiment.epsilon or math.inf
    level = experiment.level or ("item" if setting == "federated" else "user")
    if not experiment.epsilon and (experiment.level or experiment.estimator):
        raise InputError(f"{key} has a level or an estimator but no epsilon; give it one, or remove them.")
    if (setting, level) == ("federated", "user"):
        raise InputError(f'{key}.level is "user", but "federated" protects single records; use the protocol "local".')
    if experiment.estimator == "two_stage" and level == "item":
        raise InputError(f'{key}.estimator is "two_stage", which is for the level "user"; remove it.')
    rules = Rules(setting, epsilon, level, 0, int(poll.counts.min()))
    simple = LaplaceMechanism(poll, experiment, rules)
    staged = LaplaceMechanism(poll, experiment, replace(rules, bins=math.ceil(rules.least_records**0.5 / 2)))
    staged.notes = notes = simple.notes
    bits = len(staged.voters) * staged.rules.bins
    if setting == "central" and experiment.epsilon:
        notes.append("central privacy covers the release alone: the server, and any tap, sees each user's true mean.")
    if experiment.estimator == "two_stage":
        limits.refuse_above(limits.VOTE_BITS, bits, "bits of votes", 'Use estimator = "simple".')
    if not experiment.epsilon or level == "item" or experiment.estimator == "simple" or bits > limits.VOTE_BITS:
        return simple
    if not experiment.estimator and poll.truth is not None:
        return simple  # a choice by the error on these records would tell of them, outside ε
    ratio = expected_error(staged, poll.scenario.link.loss) / expected_error(simple, poll.scenario.link.loss)
    if experiment.estimator and ratio > 1:
        notes.append(
            f'two stages have {ratio:.3g} times the error of estimator = "simple" here. They need many records, users '
            "who are alike, and enough of them not to pick a wrong bin."
        )
    return staged if experiment.estimator or ratio < 1 else simple


def expected_error(mechanism: LaplaceMechanism, loss: float) -> float:
    """Return the release's mean squared error in the records' units, if each message is lost with the chance `loss`.

    It is the bias and variance of the clipped means plus the noise, averaged over the winning bin and over how many
    reports arrive. If none does, the server keeps the middle of the bounds.
    """
    poll, asked, bins = mechanism.poll, mechanism.reporters, mechanism.rules.bins
    mean = (poll.mean - poll.low) / poll.span
    # After a vote, both the result and the report have to get through.
    arrived, chances = _arrivals(len(asked), (1 - loss) ** (1 + mechanism.rules.has_vote))
    heard, voted = _arrivals(len(mechanism.voters), 1 - loss) if mechanism.rules.has_vote else (arrived, chances)
    if not (len(arrived) and len(heard)):
        return (poll.span * (0.5 - mean)) ** 2
    winners = _winners(mechanism, heard) if bins else np.ones((1, 1))
    weights = chances[:, None] * (voted @ winners if mechanism.rules.has_vote else winners)  # by (arrived, winner)

    low, high = mechanism.rules.around(np.arange(bins)) if bins else np.array(WHOLE)[:, None]
    means, shares = poll.scaled_means(asked)
    clipped = means[:, None].clip(low, high)
    centres = shares @ clipped
    sampling = 1 / arrived if poll.truth is None else (len(asked) / arrived - 1) / max(len(asked) - 1, 1)
    records = poll.counts[asked]
    if mechanism.rules.setting == "central":
        noise = ((2 if bins else 1) * mechanism.rules.reach(records.min()) / arrived) ** 2
    else:
        noise = np.mean(mechanism.rules.reach(records) ** (1 if mechanism.rules.setting == "local" else 2)) / arrived
    errors = (
        (centres - mean) ** 2
        + np.outer(sampling, shares @ (clipped - centres) ** 2)
        + np.outer(noise, 2 * ((high - low) / mechanism.rules.epsilon) ** 2)
    )
    silent = (1 - (1 - loss) ** (1 + mechanism.rules.has_vote)) ** len(asked)
    if mechanism.rules.has_vote:
        silent += (1 - silent) * loss ** len(mechanism.voters)
    return float(poll.span**2 * ((weights * errors).sum() + silent * (0.5 - mean) ** 2))


def _arrivals(sent: int, chance: float) -> tuple[Array, Array]:
    """Return the likely numbers of messages that arrive, from 1 up, and their chances."""
    chances = binomial(sent, chance)
    counts = 1 + np.flatnonzero(chances[1:] > NEGLIGIBLE)
    return counts, chances[counts]


def _winners(mechanism: LaplaceMechanism, heard: Array) -> Array:
    """Return the chance that the first stage picks each bin, by (number of users heard, bin)."""
    poll, votes = mechanism.poll, mechanism.rules.has_vote
    asked = mechanism.voters if votes else poll.users
    means, shares = poll.scaled_means(asked)
    return winning_chances(
        np.bincount(mechanism.rules.bin_of(means), shares, mechanism.rules.bins),
        heard,
        population=math.inf if poll.truth is None else len(asked),
        flip=special.expit(-mechanism.rules.epsilon / 2) if votes else 0.0,
        scale=0.0 if votes else 4 / mechanism.rules.epsilon,
    )


def likely_interval(mechanism: LaplaceMechanism) -> Interval:
    """Return the interval that the first stage finds if it goes well. Agents may not use it."""
    poll = mechanism.poll
    if not mechanism.rules.bins:
        return WHOLE
    asked = mechanism.voters if mechanism.rules.has_vote else poll.users
    means = np.array([poll.mean]) if poll.truth is None else poll.truth[asked]
    return mechanism.rules.around(np.bincount(mechanism.rules.bin_of((means - poll.low) / poll.span)).argmax())
