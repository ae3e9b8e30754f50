"""The users and the server of a private mean, as SimPy processes. Their messages are scaled to [0, 1]."""

import numpy as np
from simpy.events import ProcessGenerator

from netsim.agents.agent import Agent, protocol
from netsim.agents.mechanisms import WHOLE, Interval, Mechanism
from netsim.bus.port import PROJECTION, Moment
from netsim.core.kernel import Array


class _Polled(Agent):
    @property
    def mechanism(self) -> Mechanism:
        return self._kit.mechanism

    def _normals(self, rows: int) -> Array:
        return self.normal((rows, self.w.shape[1]))

    def _padded(self, values: Array) -> Array:
        """Return a message as long as a vote, so that a tap gets the same rows of each."""
        message = np.zeros((self.port.exchange.bus.payloads.shape[1], self.w.shape[1]))
        message[: len(np.atleast_2d(values))] = values
        return message


class User(_Polled):
    """Sends one message: at its first tick or, if others vote, when it hears the result."""

    def run(self) -> ProcessGenerator:
        self.port.receive, mechanism = self.receive, self.mechanism
        if mechanism.has_vote and np.searchsorted(mechanism.poll.users, self._k) % 2:
            return
        yield self.port.tick()
        while self.port.crashed:
            yield self.port.tick()
        if mechanism.has_vote:
            self._send(mechanism.vote(self._mean(), self._normals), is_reply=False)
        else:
            self._report(WHOLE)

    def receive(self, back: int, message: Array, is_reply: bool) -> None:
        self._report(self.mechanism.around(message[0].round().clip(0, self.mechanism.bins - 1)))
        self.port.updated()

    def _mean(self) -> Array:
        return (self.w[0] - self.mechanism.poll.low) / self.mechanism.poll.span

    def _report(self, interval: Interval) -> None:
        records = int(self.mechanism.poll.counts[self._k])
        self._send(self.mechanism.report(self._mean(), records, interval, self._normals), is_reply=True)

    def _send(self, values: Array, is_reply: bool) -> None:
        self._steps[self._k] += 1
        self.port.send(
            self.mechanism.poll.network.reverse[self.port.incoming[0]].item(), self._padded(values), is_reply
        )


class Server(_Polled):
    """Ends a stage when all its messages are in, or else at its deadline. It releases once, as ε allows."""

    def run(self) -> ProcessGenerator:
        self.port.receive, exchange = self.receive, self.port.exchange
        self._votes: list[Array] = []
        self._reports: list[Array] = []
        self._asked = self._released = False
        end = exchange.bus.settings.end
        stages = [(end // 2, self._ask), (end, self._release)] if self.mechanism.has_vote else [(end, self._release)]
        for deadline, close in stages:
            yield Moment(exchange.env, deadline - exchange.now, PROJECTION + self._k)
            if not self.port.crashed:
                close()

    def receive(self, back: int, message: Array, is_reply: bool) -> None:
        if is_reply:
            self._reports.append(message[0].copy())
        else:
            self._votes.append(message)
        if len(self._reports) == len(self.mechanism.reporters):
            self._release()
        elif not is_reply and len(self._votes) == len(self.mechanism.voters):
            self._ask()

    def _ask(self) -> None:
        """Tell the other half of the users which bin has won."""
        if self._asked or not self._votes:
            return
        self._asked, network = True, self.mechanism.poll.network
        message = self._padded(self.mechanism.winner(sum(self._votes[1:], self._votes[0]), self._normals))
        for link in network.find(self._k, self.mechanism.reporters).tolist():
            self.port.send(link, message, is_reply=False)
        self.port.updated()

    def _release(self) -> None:
        if self._released or not self._reports:
            return
        self._released, poll = True, self.mechanism.poll
        estimate = self.mechanism.release(np.array(self._reports), self._normals)
        self.w[0] = self.psi[0] = poll.low + poll.span * estimate
        self._steps[self._k] += 1
        self.port.broadcast(self._padded(estimate))
        self.port.updated()


@protocol("local")
class LocalUser(User):
    """Trusts nobody, and adds noise for its whole contribution or for each record."""

    family = "local"


@protocol("federated")
class FederatedUser(User):
    """Is trusted with its own records, and adds noise to their mean that hides any one of them."""

    family = "federated"


@protocol("central")
class CentralUser(User):
    """Trusts the server and the link with its true mean."""

    family = "central"
