"""What listeners hold, as variables of a tape: the newest values (Wang et al., eq. 60 and 95), or all of them."""

import numpy as np

from netsim.agents.frame import DEADLINE, PROJECT, RECEIVE, REPORT, TICK
from netsim.bus.state import LOST, UNSENT
from netsim.core import draws
from netsim.core.kernel import Array, offsets
from netsim.eavesdropper import sources as kinds
from netsim.eavesdropper.listeners import Listener
from netsim.eavesdropper.sources import Source
from netsim.theory import kernels
from netsim.theory.history import History
from netsim.theory.recursion import Moments, Recursion
from netsim.theory.tape import ZERO, Tape


def has_memory(listener: Listener) -> bool:
    return any(source.memory for source in listener.holdings)


class Attacks:
    """A listener with memory has a belief of its own, which hears its sources up to the event `last`."""

    def __init__(self, history: History, listeners: list[Listener], last: int) -> None:
        self.history, self.listeners, self.last = history, listeners, last
        self.beliefs = np.cumsum(memories := np.array([*map(has_memory, listeners)], int)) * memories
        self._secrets = [[(one.model.coordinates([k]), one.secret(k)) for k in one.targets] for one in listeners]
        sources = dict.fromkeys(source._replace(memory=False) for one in listeners for source in one.holdings)
        self._hearings = {source: self._times_of(source) for source in sources}

    def listen(self, tape: Tape) -> tuple[Array, Array]:
        """Return, by recorded time, what each listener holds just then and its secrets; and all that beliefs hear."""
        sources = dict.fromkeys(source for one in self.listeners for source in one.holdings)
        streams = {source: self._stream(tape, source) for source in sources}
        truth = tape.at("truth", np.arange(tape.protocol.model.starts[-1]), tape.records[:, None])
        columns, heard, firsts = list[Array](), [np.zeros((3, 0), int)], list[Array]()
        for listener, belief, secrets in zip(self.listeners, self.beliefs, self._secrets, strict=True):
            held = [truth[:, :0]]
            for source in listener.holdings:
                variables, events = streams[source]
                if source.memory or (belief and not self._hearings[source][0].any()):
                    now = (tape.first <= events) & (events < min(tape.end, self.last + 1))
                    heard.append(np.reshape(np.broadcast_arrays(belief, events[now, None], variables[now]), (3, -1)))
                else:
                    newest = np.searchsorted(events, tape.records, "right")
                    held.append(np.vstack([np.full(variables.shape[1], ZERO), variables])[newest])
            wanted = [_secret(tape, matrix, truth[:, own]) for own, matrix in secrets]
            columns += [np.hstack(held), np.hstack(wanted)]
            firsts.append(offsets([own.shape[1] for own in wanted])[:-1])
        self._bounds = offsets([own.shape[1] for own in columns])
        self._firsts = np.concatenate([np.zeros(0, int), *map(np.add, firsts, self._bounds[1::2])])  # of each secret
        return np.hstack([truth[:, :0], *columns]), np.hstack(heard)

    def errors(self, recursion: Recursion, moments: Moments, t: int) -> Array:
        """Return the errors by target, listener after listener. Without beliefs, all listeners count as new."""
        wanted = recursion.wanted[t, : self._bounds[-1]]
        places, sizes = recursion.places[wanted], recursion.sizes[wanted]
        left = kernels.remaining(*moments, self.beliefs % len(moments.loadings), places, sizes, self._bounds)
        return np.add.reduceat(left.clip(0), self._firsts)

    def by_listener(self, errors: Array) -> dict[Listener, Array]:
        """Cut errors by (time, target) into each listener's."""
        bounds = offsets([len(one.targets) for one in self.listeners])
        return {one: errors[:, bounds[n] : bounds[n + 1]] for n, one in enumerate(self.listeners)}

    def _times_of(self, source: Source) -> tuple[Array, Array]:
        """Return the events at which a source may be heard, and those that made what is heard. 0 is the start."""
        history, network, (kind, k, link) = self.history, self.history.network, source[:3]
        if kind in (kinds.MASK, kinds.VALUE) and history.protocol.model.drift:
            return history.records, history.records
        if kind in (kinds.GREETING, kinds.DRAWN, kinds.MASK, kinds.VALUE, kinds.MASKED, kinds.OTHERS):
            return np.zeros(1, int), np.zeros(1, int)
        agent = int(network.receivers[link]) if kind in (kinds.RECEIVED, kinds.HELD) else k
        made = events = np.flatnonzero(history.agents == agent)
        if kind in (kinds.SENT_ON, kinds.DELIVERED):
            dues = history.noted(events, int(network.degrees[k]) + int(network.reverse[link]) - int(network.first[k]))
            made = events = events[sent := (dues != UNSENT) & ((dues != LOST) | (kind == kinds.SENT_ON))]
            if kind == kinds.DELIVERED:  # one that waits in a queue counts from its sending
                events = np.maximum(made, np.searchsorted(history.times, dues[sent]))
                made, events = (own[events < len(history.times)] for own in (made, events))
        else:
            steps = [REPORT] if kind in (kinds.HELD, kinds.PSI) else [PROJECT, RECEIVE, DEADLINE]
            steps = steps if kind != kinds.SENT else [TICK] if source.draw else [TICK, PROJECT, RECEIVE, DEADLINE]
            made = events = events[np.isin(history.steps[events], steps)]
        if kind in (kinds.RECEIVED, kinds.HELD):
            made = history.noted(events, link - int(network.first[agent])).astype(int)
            made, events = made[fresh := np.diff(made, prepend=-1) != 0], events[fresh]
        within = (source.start <= history.times[events]) & (history.times[events] <= source.stop)
        return events[within].astype(np.int32), made[within].astype(np.int32)

    def _stream(self, tape: Tape, source: Source) -> tuple[Array, Array]:
        """Return a source's variables by (hearing, row) and the events of those, as far as this tape knows them."""
        events, made = self._hearings[source._replace(memory=False)]
        known = np.where(made < 0, events, made)
        events, made = (own[(tape.first <= known) & (known < tape.end)].astype(int) for own in (events, made))
        variables = _content(tape, source, made)
        if source.kind == kinds.SENT and not source.draw:  # also while no link is up
            sent = (variables != _content(tape, source, made - 1)).any(axis=1)
            variables, events = variables[sent], events[sent]
        if earlier := tape.given.get(("heard", source)):
            variables, events = np.vstack([earlier[0], variables]), np.append(earlier[1], events)
        order = np.argsort(events, kind="stable")
        variables, events = variables[order], events[order]
        first = max(int(np.searchsorted(events, tape.end)) - (not source.memory), 0)
        tape.keeps["heard", source] = variables[first:], events[first:]
        return variables, events


def _secret(tape: Tape, matrix: Array, task: Array) -> Array:
    return task if np.array_equal(matrix, np.eye(len(matrix))) else tape.define(tape.records, matrix, task)


def _content(tape: Tape, source: Source, made: Array) -> Array:
    """Return a source's variables by (event, row), as some events of its agent's have left them."""
    (kind, k, link), after, network = source[:3], made[:, None] + 1, tape.network
    model, definition = tape.protocol.model, tape.protocol.definition
    if kind in (kinds.GREETING, kinds.DRAWN):
        after = after + tape.history.started - 1
    if kind == kinds.GREETING:
        return tape.read("greeting", link, np.arange(definition.greeting.rows), after)
    if kind in (kinds.MASK, kinds.VALUE):
        return tape.at("mask" if kind == kinds.MASK else "truth", model.coordinates([k]), made[:, None])
    if kind in (kinds.MASKED, kinds.OTHERS):
        whom = (np.arange(network.size) == k) ^ (kind == kinds.OTHERS)
        both = [tape.at(base, np.arange(network.size), made[:, None]) for base in ("truth", "mask")]
        return tape.define(made, np.tile(1.0 * whom, 2)[None], np.hstack(both))
    if draw := source.draw:
        foreign = draw.purpose in (draws.BY_LINK, draws.SHARED) and network.receivers[draw.owner] != k
        owner = network.reverse[draw.owner] if foreign else draw.owner
        return tape.read((draw.purpose, draw.salt), int(owner), np.arange(draw.rows), after)
    if kind in (kinds.OWN, kinds.PSI):
        return tape.read("psi", k, np.arange(model.sizes[k]), after)
    if kind == kinds.STATE:
        return tape.read("state", k, np.arange(definition.state_rows(k)), after)
    if kind == kinds.SENT:
        return tape.read("outgoing", k, np.arange(definition.rows[k]), after)
    return tape.message(link, np.arange(definition.rows[k]), made[:, None], received=kind != kinds.SENT_ON)
