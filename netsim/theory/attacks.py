"""Exact LMMSE attacks: on the newest values (Wang et al., eq. 60 and 95), or on all of them by a Kalman filter."""

import numpy as np

from netsim.core.kernel import Array
from netsim.eavesdropper.listeners import Listener
from netsim.theory import moments
from netsim.theory.rounds import Rounds
from netsim.theory.signals import UNHEARD, Channel, Signals, channel
from netsim.theory.system import System, dense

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
        listeners, rows = len(self.listeners), self.width + self.wanted
        scoring = len(np.unique(self.due)) * listeners * self.width * rows
        if not self.memory:
            return scoring * (2 + self.width / 50) + len(self.due) * state**2
        return self.rounds.count * listeners * state**2 * (1 + self.width / 50) + scoring * state / 50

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
        self._secrets = np.zeros((len(self.listeners), self.wanted), int)
        self._owners = np.zeros_like(self._secrets)  # each row's place among all listeners' targets
        for n, listener in enumerate(self.listeners):
            secrets = [signals.secret(listener, k) for k in listener.targets]
            owners = np.repeat(np.arange(len(secrets)), [len(rows) for rows in secrets])
            self._secrets[n, : len(owners)] = np.concatenate(secrets)
            self._owners[n, : len(owners)] = n * self.errors.shape[2] + owners
        table, self._noises = signals.table()
        self._table = table.toarray() if self.memory else system.stored(table)
        self._sizes = table.power(2)[:, : system.error.start].sum(axis=1)
        self._error_rows = abs(table[:, system.error.start :])
        self._exchange: moments.Exchange | None = None
        if self.memory:
            self._beliefs = np.repeat(system.start()[1][None], len(self.listeners), axis=0)
            self._wanted = table[self._secrets.ravel(), system.task].toarray().reshape(*self._secrets.shape, -1)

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

    def score(self, record: int, exchange: moments.Exchange, covariance: Array) -> Array:
        """Return the errors by (listener, target), from what is held at a recorded time."""
        ages, task = self._scoring[record].tobytes(), self.system.task
        if self.memory:
            cross, gram = self._innovations(ages, exchange, covariance)
            shared = cross[:, :, task] @ self._wanted.swapaxes(1, 2)
            before = (self._wanted @ self._beliefs[:, task, task] * self._wanted).sum(axis=2)
        else:
            rows, joint = self._rows[ages], self._table @ (self._table @ covariance).T
            gram = joint[rows[:, :, None], rows[:, None]] + self._noise(ages, exchange, covariance)
            shared, before = joint[rows[:, :, None], self._secrets[:, None]], self._sizes[self._secrets]
        left = before - (shared * np.linalg.solve(gram, shared)).sum(axis=1)
        return np.bincount(self._owners.ravel(), left.ravel(), self.errors[0].size).reshape(len(left), -1).clip(0)

    def _ages(self, instants: Array, current: Array) -> Array:
        ages = [own.ages(self.rounds, instants, current, self.memory) for own in self.channels]
        return np.array(ages, np.int64).reshape(len(ages), len(instants)).T

    def _noise(self, ages: bytes, exchange: moments.Exchange, covariance: Array) -> Array:
        """Return the covariance of the fresh noise in what each listener holds, with the ridge."""
        if exchange is not self._exchange:
            self._exchange = exchange
            self._weighted = self._noises * exchange.variances
            self._fresh = (self._weighted @ self._noises.T).toarray()
        rows = self._rows[ages]
        sizes = self._sizes + self._error_rows @ covariance.diagonal()[self.system.error.start :].clip(0)
        ridge = _RIDGE * np.where(sizes > 0, sizes, 1)[rows]
        return self._fresh[rows[:, :, None], rows[:, None]] + ridge[:, None] * np.eye(self.width)

    def _innovations(self, ages: bytes, exchange: moments.Exchange, covariance: Array) -> tuple[Array, Array]:
        """Return the covariances of what is new to each listener: with the state, and with itself."""
        view = self._table[self._rows[ages]]
        cross = view @ self._beliefs
        gram = cross @ view.swapaxes(1, 2)
        # The filter would amplify whatever asymmetry rounding leaves here.
        return cross, (gram + gram.swapaxes(1, 2)) / 2 + self._noise(ages, exchange, covariance)

    def _filter(self, ages: bytes, exchange: moments.Exchange, covariance: Array) -> None:
        """Take the beliefs through the exchange, and condition them on this round. Its noises enter both."""
        cross, gram = self._innovations(ages, exchange, covariance)
        fresh = dense(self._weighted @ exchange.inputs.T)[self._rows[ages]]
        moved = cross[:, :, exchange.columns].reshape(-1, exchange.matrix.shape[1]) @ exchange.matrix.T
        cross[:, :, exchange.rows] = moved.reshape(fresh.shape) + fresh
        moments.project(exchange, self._beliefs)
        self._beliefs -= cross.swapaxes(1, 2) @ np.linalg.solve(gram, cross)
