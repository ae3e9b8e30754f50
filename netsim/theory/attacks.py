"""Exact LMMSE attacks: on the newest values (Wang et al., eq. 60 and 95), or on all of them by a Kalman filter."""

import numpy as np

from netsim.core.kernel import Array
from netsim.eavesdropper.listeners import Listener
from netsim.theory import moments
from netsim.theory.rounds import Rounds
from netsim.theory.signals import UNHEARD, Channel, Signals, channel
from netsim.theory.system import Exchange, System, dense

# The share of a signal's size that is added as noise. It is above rounding, so that what is known already, or heard
# twice, needs no pseudo-inverse.
_RIDGE = 1e-13


class Squad:
    """Listeners that are worked out side by side: those of one figure, or of one eavesdropper.

    `errors` has shape (time, listener, target), padded to the most targets. They are those of the unscaled secrets.
    """

    def __init__(self, listeners: list[Listener], rounds: Rounds) -> None:
        self.listeners, self.rounds, sizes = listeners, rounds, listeners[0].model.sizes
        sources = [source for listener in listeners for source in listener.sources]
        self.memory = any(source.memory for source in sources)
        self.channels = sorted({channel(source, rounds) for source in sources})
        self.width = max(int(sum(sizes[source.agent] for source in listener.sources)) for listener in listeners)
        self.wanted = max(sum(len(listener.secret(k)) for k in listener.targets) for listener in listeners)
        # Once it has stopped listening, it knows what it knew then.
        records = np.minimum(rounds.timing.records, min((source.stop for source in sources), default=np.inf))
        self.due = rounds.latest(records).clip(0)  # the round in which each recorded time is scored
        self._scoring = self._ages(records, self.due)
        every = np.arange(rounds.count * self.memory)
        self._filtering = self._ages(rounds.tick(every) + rounds.wait, every)
        self.errors = np.full((len(records), len(listeners), max(len(one.targets) for one in listeners)), np.nan)

    def oldest(self) -> list[tuple[Channel, int]]:
        """Return the greatest age that is heard on each channel."""
        return list(zip(self.channels, np.vstack([self._scoring, self._filtering]).max(axis=0).tolist(), strict=True))

    def work(self, state: int) -> float:
        """Return about how many passes over a number the attack takes, for a state of this size."""
        listeners, times = len(self.listeners), len(np.unique(self.due))
        scoring = times * listeners * state * (self.width + self.wanted) * (1 + self.width / 50) / 3
        if not self.memory:
            return scoring + times * state**2 * (1 + min(listeners * self.width, state) / 100)
        return scoring + self.rounds.count * listeners * state**2 * (1 + self.width / 50)

    def attach(self, system: System) -> None:
        """Get ready to follow a system from time 0."""
        self.system, signals, places = system, Signals(system), {own: n for n, own in enumerate(self.channels)}
        self._rows = {}  # by the ages on all channels: the rows that each listener holds
        for ages in np.unique(np.vstack([self._scoring, self._filtering]), axis=0):
            rows = self._rows[ages.tobytes()] = np.zeros((len(self.listeners), self.width), int)
            for own, listener in zip(rows, self.listeners, strict=True):
                aged = ((source, int(ages[places[channel(source, self.rounds)]])) for source in listener.sources)
                held = [row for source, age in aged if age != UNHEARD for row in signals.heard(source, age)]
                own[: len(held)] = held
        self._secrets = np.zeros((len(self.listeners), self.wanted, system.task.stop))  # as rows over the sources
        self._owners = np.zeros(self._secrets.shape[:2], int)  # each row's place among all listeners' targets
        starts = system.model.starts
        for n, listener in enumerate(self.listeners):
            secrets = [listener.secret(k) @ system.tasks[starts[k] : starts[k + 1]] for k in listener.targets]
            owners = np.repeat(np.arange(len(secrets)), [len(rows) for rows in secrets])
            self._secrets[n, : len(owners)] = np.vstack(secrets)
            self._owners[n, : len(owners)] = n * self.errors.shape[2] + owners
        self._table, noises = signals.table()
        self._noises, self._squares = system.stored(noises), self._table**2
        self._exchange: Exchange | None = None
        if self.memory:
            self._beliefs = np.repeat(system.start()[1][None], len(self.listeners), axis=0)

    def observe(self, now: moments.Round, covariance: Array) -> None:
        """Take part in a round, given the state's covariance once the agents have adapted."""
        first, end = np.searchsorted(self.due, [now.number, now.number + 1])
        if now.number > self.due[-1] or (first == end and not self.memory):
            return
        if self.memory:
            moments.adapt(self.system, now.adapt, now.noise, self._beliefs)
        scored: dict[bytes, Array] = {}
        for record in range(first, end):
            if (ages := self._scoring[record].tobytes()) not in scored:
                scored[ages] = self.score(record, now.exchange, covariance)
            self.errors[record] = scored[ages]
        if self.memory:
            self._filter(self._filtering[now.number].tobytes(), now.exchange, covariance)

    def score(self, record: int, exchange: Exchange, covariance: Array) -> Array:
        """Return the errors by (listener, target), from what is held at a recorded time."""
        cross, gram = self._innovations(self._scoring[record].tobytes(), exchange, covariance)
        secrets, task = self._secrets, self.system.task
        shared = cross[:, :, task] @ secrets.swapaxes(1, 2)
        before = ((secrets @ self._beliefs[:, task, task] if self.memory else secrets) * secrets).sum(axis=2)
        left = before - (shared * np.linalg.solve(gram, shared)).sum(axis=1)
        return np.bincount(self._owners.ravel(), left.ravel(), self.errors[0].size).reshape(len(left), -1).clip(0)

    def _ages(self, instants: Array, current: Array) -> Array:
        ages = [own.ages(self.rounds, instants, current, self.memory) for own in self.channels]
        return np.array(ages, np.int64).reshape(len(ages), len(instants)).T

    def _innovations(self, ages: bytes, exchange: Exchange, covariance: Array) -> tuple[Array, Array]:
        """Return the covariances of what is new to each listener: with the state, and with itself."""
        if exchange is not self._exchange:
            self._exchange, weighted = exchange, self._noises * exchange.variances
            self._fresh = dense(weighted @ self._noises.T)
            self._passed_on = dense(weighted @ exchange.inputs.T) if self.memory else np.zeros(0)
        rows = self._rows[ages]
        view, sizes = self._table[rows], self._squares @ covariance.diagonal().clip(0)
        cross = view @ self._beliefs if self.memory else (self._table @ covariance)[rows]
        gram = cross @ view.swapaxes(1, 2) + self._fresh[rows[:, :, None], rows[:, None]]
        ridge = _RIDGE * np.where(sizes > 0, sizes, 1)[rows]
        # The filter would amplify whatever asymmetry rounding leaves here.
        return cross, (gram + gram.swapaxes(1, 2)) / 2 + ridge[:, None] * np.eye(self.width)

    def _filter(self, ages: bytes, exchange: Exchange, covariance: Array) -> None:
        """Take the beliefs through the exchange, and condition them on this round. Its noises enter both."""
        cross, gram = self._innovations(ages, exchange, covariance)
        fresh = self._passed_on[self._rows[ages]]
        moved = cross[:, :, exchange.columns].reshape(-1, exchange.matrix.shape[1]) @ exchange.matrix.T
        cross[:, :, exchange.rows] = moved.reshape(fresh.shape) + fresh
        moments.project(exchange, self._beliefs)
        self._beliefs -= cross.swapaxes(1, 2) @ np.linalg.solve(gram, cross)
