"""The users and the server of a differentially private mean. Their messages are scaled to [0, 1]."""

from typing import Any, ClassVar

import numpy as np

from netsim.agents.agent import Agent, protocol
from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.mechanisms.private_mean import LaplaceMechanism, LaplaceNoise, build_mechanism, expected_error
from netsim.mechanisms.reports import WHOLE, Interval
from netsim.model.base import Model
from netsim.scenario.experiments import Experiment


class _Polled(Agent):
    needs = "server"
    keys = ("epsilon", "level", "estimator")
    sends_once = True
    can_round = False  # Laplace noise has no bounds
    noise: LaplaceNoise

    def adapt(self) -> Array:
        return self.w

    def share(self, psi: Array) -> Any:
        return None


class User(_Polled):
    """Sends one message: at its first tick or, if others vote, when it hears the result."""

    setting: ClassVar[str]

    def start(self) -> None:
        self.has_reported = False

    def share(self, psi: Array) -> Any:
        if self.ticks > 0:
            return None
        if not self.noise.rules.has_vote:
            return self._report(WHOLE)
        return {"value": self.noise.rules.vote(self.noise.scaled(psi[0]), self.noise)} if self.noise.votes else None

    def receive(self, message: Any, is_reply: bool) -> Any:
        rules = self.noise.rules
        if not rules.has_vote or self.noise.votes or self.has_reported:
            return None
        return self._report(rules.around(message["value"][0].round().clip(0, rules.bins - 1)))

    def _report(self, interval: Interval) -> dict[str, Array]:
        self.has_reported, noise = True, self.noise
        return {"value": noise.rules.report(noise.scaled(self.w[0]), noise.records, interval, noise)[None]}

    @classmethod
    def mechanism_for(cls, model: Model, experiment: Experiment) -> LaplaceMechanism:
        return build_mechanism(model, experiment, cls.setting)

    @classmethod
    def helpers(cls, model: Any) -> dict[int, type[Agent]]:
        return {model.server: Server}

    @classmethod
    def final_errors(cls, protocol: Protocol, timing: Timing) -> Array:
        """The error of the release. Its formula holds where messages are on time, or lost alike on all links."""
        mechanism, (quality, *singles) = protocol.mechanism, timing.qualities
        if protocol.is_plugin or not isinstance(mechanism, LaplaceMechanism):
            raise NoTheory("the formulas for private means do not cover a plugin")
        if singles or timing.script or timing.settings.noisy:
            raise NoTheory("the formulas are for links that are all alike, with no noise and no events")
        if timing.queued:
            raise NoTheory("links have a bitrate")
        if mechanism.may_be_late(timing):
            raise NoTheory("reports may miss the server's deadline")
        error = expected_error(mechanism, float(quality["loss"][0]))
        return error * (np.arange(protocol.model.network.size) == mechanism.poll.server)


class Server(_Polled):
    """Ends a stage when all its messages are in, or else at its deadline. It releases once, as ε allows."""

    deadlines = (0.5, 1.0)  # of the vote, and of the release

    def start(self) -> None:
        self.votes = self.reports = 0
        self.has_asked = self.has_released = False
        self.winner = np.zeros_like(self.w[0])

    def receive(self, message: Any, is_reply: bool) -> Any:
        if self.noise.rules.has_vote and not is_reply:
            self.votes += 1
            return self._ask() if self.votes == self.noise.voters else None
        self.reports += 1
        return self._release() if self.reports == self.degree - self.noise.voters else None

    def deadline(self, number: int) -> Any:
        return self._release() if number else self._ask()

    def _ask(self) -> Any:
        """Tell the users which bin has won."""
        if not self.noise.rules.has_vote or self.has_asked or not self.votes:
            return None
        votes = self.links.received["value"][::2, : self.noise.rules.bins]
        self.has_asked, self.winner = True, 1.0 * self.noise.rules.winner(votes.sum(axis=0), self.noise)
        return {"value": self.winner[None]}

    def _release(self) -> Any:
        if self.has_released or not self.reports:
            return None
        rules, asked = self.noise.rules, slice(1, None, 2) if self.noise.rules.has_vote else slice(None)
        estimate = rules.release(self.links.received["value"][asked, 0], self.links.heard[asked, 0], self.noise)
        self.has_released, self.w = True, (self.noise.low + self.noise.span * estimate)[None]
        return {"value": np.stack([self.winner, estimate] if rules.has_vote else [estimate])}


@protocol("local")
class LocalUser(User):
    """Trusts nobody, and adds noise for its whole contribution or for each record."""

    setting = "local"


@protocol("federated")
class FederatedUser(User):
    """Is trusted with its own records, and adds noise to their mean that hides any one of them."""

    setting = "federated"


@protocol("central")
class CentralUser(User):
    """Trusts the server and the link with its true mean."""

    setting = "central"
