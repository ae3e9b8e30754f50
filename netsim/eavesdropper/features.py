"""Lay out the features: a row for each number that an attacker holds or wants, and a column for each run."""

import math
from itertools import pairwise

import numpy as np

from netsim.agents import messages
from netsim.agents.experiment import InitialState, Protocol
from netsim.bus.timing import Timing
from netsim.core import draws
from netsim.core.kernel import Array, aligned, offsets, table
from netsim.eavesdropper import sources, taps
from netsim.eavesdropper.sources import MESSAGES, STREAMS, Source

_RESTARTS = 3  # of a stream's buckets, at most
_RECENT = 1 / 4, 1 / 16, 1 / 64  # the last shares of a stream, whose means are kept too
_SINGLES = 8  # messages that are kept apart at the start of an average, where no noise of the data blurs them


class Features:
    """Rows are handed out as they are asked for, once for each source or secret. Row 0 is all ones."""

    def __init__(self, protocol: Protocol, timing: Timing) -> None:
        self.protocol, self.timing, self.model = protocol, timing, protocol.model
        self.rows = 1
        self.probes: list[tuple[float, int, int, int, int, int]] = []
        self.transcript_room = 0  # in messages
        self._centres = [np.zeros(1)]
        self._known: dict[object, range] = {}
        self._streams: dict[Source, int] = {}
        self._buckets: dict[Source, int] = {}  # of the streams that are remembered; 0 for those that are transcribed
        self._spans: dict[Source, list[tuple[Source, int]]] = {}
        self._constants: list[Source] = []
        self._constant_rows = self._term_count = 0
        self._terms = [np.zeros(0, taps.TERM)]

    @property
    def has_streams(self) -> bool:
        return bool(self._streams)

    @property
    def has_insiders(self) -> bool:
        """Whether anyone listens inside an agent."""
        return any(source.kind in (sources.OWN, sources.RECEIVED, sources.STATE) for source in self._streams)

    def size(self, source: Source, merge: int = 1) -> int:
        """Return how many features a source gives, if each `merge` buckets after the first are averaged."""
        return self.width(source) * (1 + sum(_blocks(buckets, merge) for _, buckets in self._remembered(source)))

    def width(self, source: Source) -> int:
        """Return how many numbers a source gives at a time: for a message those of all its fields, and its silences."""
        definition, k = self.protocol.definition, source.agent
        if source.draw:
            return source.draw.rows
        if source.kind == sources.GREETING:
            return definition.greeting.rows
        if source.kind == sources.STATE:
            return definition.state_rows(k)
        if source.kind not in MESSAGES:
            return int(self.model.sizes[k])
        silences = definition.message.partial and source.kind not in (sources.RECEIVED, sources.HELD)
        return 2 * int(definition.rows[k]) + 1 if silences else int(definition.rows[k])

    def heard(self, source: Source, merge: int = 1) -> list[int]:
        """Return the rows of what a source gives: of a stream the newest value, and then each bucket."""
        k, centre = source.agent, self._centre(source)
        if source.kind in STREAMS:
            newest = source._replace(memory=False)
            rows = [*self._probe(newest, taps.NEWEST, self._stream(newest), centre, k)]
            for part, buckets in self._remembered(source):
                self._buckets[part], centres = buckets, np.tile(centre, _blocks(buckets, merge))
                rows += self._probe((part, merge), taps.EARLIER, self._stream(part), centres, k, merge)
            return rows
        if source.kind == sources.HELD:
            return [*self._probe(source, source.kind, source.link, centre, k)]
        if source.kind == sources.GREETING:
            return [*self._probe(source, source.kind, self.model.network.reverse[source.link], centre)]
        if source.kind == sources.PSI or (source.kind == sources.MASK and self.protocol.masked):
            return [*self._probe(source, source.kind, self.model.starts[k], centre)]
        first = self._constant_rows
        if source not in self._known:
            self._constants.append(source)
            self._constant_rows += len(centre)
        return [*self._probe(source, taps.CONSTANT, first, centre)]

    def transcribe(self, source: Source) -> None:
        """Let every message of a stream go to the transcript."""
        self._stream(source)
        self._buckets[source] = 0

    def secret(self, k: int, matrix: Array) -> range:
        """Return the rows of `matrix` times agent k's present task, less its mean. They serve only to fit and score."""
        mean = self.model.prior.mean[self.model.coordinates([k])]
        task = self._probe(k, taps.TASK, self.model.starts[k], mean)
        return task if np.array_equal(matrix, np.eye(len(task))) else self.mix(matrix, np.array(task))

    def mix(self, matrix: Array, rows: Array) -> range:
        """Return the rows of `matrix` times some earlier rows."""
        key, first, (out, places) = (matrix.tobytes(), rows.tobytes()), self._term_count, matrix.nonzero()
        if key not in self._known:
            self._terms.append(table(taps.TERM, len(out), weight=matrix[out, places], row=out, source=rows[places]))
            self._term_count += len(out)
        return self._probe(key, taps.MIX, first, np.zeros(len(matrix)), span=len(out))

    def constants(self, initial: InitialState, runs: Array) -> Array:
        """Return the rows that stay as they are throughout these runs, less their mean."""
        rows = [np.zeros((0, len(runs)))]
        if not self._constants:
            return rows[0]
        values = initial.tasks - self.model.prior.mean[:, None]
        masks = np.broadcast_to(0.0, values.shape) if initial.masks is None else initial.masks
        total = (values + masks).sum(axis=0) if any(one.kind == sources.OTHERS for one in self._constants) else 0.0
        for source in self._constants:
            if draw := source.draw:
                rows.append(
                    draws.of_law(draw.law, self.model.seed, draw.purpose, draw.rows, runs, draw.owner, draw.salt)
                )
                continue
            own = slice(*self.model.starts[source.agent : source.agent + 2])
            part = (source.kind != sources.MASK) * values[own] + (source.kind != sources.VALUE) * masks[own]
            rows.append(total - part if source.kind == sources.OTHERS else part)
        return np.vstack(rows)

    def new_taps(self, lanes: int) -> taps.Taps:
        """Return taps that have heard nothing, with room for the constants."""
        network, every = self.model.network, list(self._streams)
        hosts = np.array([network.receivers[s.link] if s.kind == sources.RECEIVED else s.agent for s in every], int)
        streams, owners = table(taps.STREAM, len(every), last=-1), np.zeros(len(every))
        for name in "kind", "link", "start", "stop":
            streams[name] = [getattr(source, name) for source in every]
        streams["size"], streams["variance"] = [self.width(s) for s in every], [self._variance(s.agent) for s in every]
        streams["buckets"], streams["singles"] = [self._buckets.get(source, 1) for source in every], self._singles
        for n, source in enumerate(every):
            if draw := source.draw:
                streams[n].request = draws.request(draw.law, draw.purpose, 1, draw.rows + draw.rows % 2)
                owners[n], streams[n].salt = draw.owner, draw.salt
        bounds = offsets((streams["size"] + 1) * (streams["buckets"] + 1) * (streams["buckets"] > 0))
        streams["row"], order = bounds[:-1], np.argsort(hosts, kind="stable")
        probes = np.array(self.probes, taps.PROBE)
        of_streams = np.isin(probes["kind"], (taps.NEWEST, taps.EARLIER))
        probes["index"][of_streams] = np.argsort(order)[probes["index"][of_streams]]
        return taps.Taps(
            first_stream=offsets(np.bincount(hosts, minlength=network.size)).astype(np.int32),
            streams=streams[order],
            heard=aligned(bounds[-1], lanes),
            probes=probes,
            terms=np.concatenate(self._terms).astype(taps.TERM),
            constants=aligned(self._constant_rows, lanes),
            centres=np.concatenate(self._centres),
            owners=owners[order],
            drawn=draws.room_for_normals(max((source.draw.rows for source in every if source.draw), default=0), lanes),
            length=np.zeros(1, np.int64),
            entries=table(taps.ENTRY, self.transcript_room),
            transcript=aligned(self.transcript_room, self.protocol.definition.message.slot_rows, lanes),
        )

    def expected(self, source: Source) -> float:
        """Return about how many messages a stream carries in all."""
        timing, network, rate = self.timing, self.model.network, 1 / self.timing.strides[source.agent]
        if self.protocol.agent.sends_once:
            return 1.0
        if self.protocol.agent.pairwise:
            turns = network.size if timing.together else 1
            partners = network.degrees[source.agent] if source.link >= 0 else 1
            rate *= 2 / turns / partners  # it sends when it asks, and when it is asked
        if source.kind in (sources.RECEIVED, sources.DELIVERED):
            rate *= 1 - timing.qualities["loss"][timing.links["quality"][source.link], 0]
        if source.kind == sources.RECEIVED:
            rate = min(rate, 1 / timing.strides[network.receivers[source.link]])
        if source.link >= 0 and timing.settings.epoch:
            appear, vanish = timing.chances[timing.layers["block"][source.link]].T
            rate *= 1 - np.prod(1 - (1 - self.protocol.experiment.withhold) * appear / (appear + vanish))
        return float(rate * max(min(source.stop, timing.settings.end) - source.start, 0))

    @property
    def _singles(self) -> int:
        return _SINGLES if self.model.holds_task else 1

    def _remembered(self, source: Source) -> list[tuple[Source, int]]:
        """Return the stretches of a stream between the events that concern it, each with its number of buckets."""
        if not source.memory or self._sends_one_message(source.agent):
            return []
        if source not in self._spans:
            times = [source.start, *self._restarts(source), source.stop + 1]
            parts = [source._replace(memory=False, start=start, stop=end - 1) for start, end in pairwise(times)]
            self._spans[source] = [(part, self._bucket_count(part)) for part in parts]
            end = min(source.stop, self.timing.settings.end)
            for share in _RECENT if self.model.drift else ():  # old messages say little of a task that drifts
                recent = source._replace(memory=False, start=end - int(share * (end - source.start)))
                self._spans[source] += [(recent, 1)] * (source.start < recent.start < end and recent not in parts)
        return self._spans[source]

    def _sends_one_message(self, k: int) -> bool:
        """Return whether an agent's newest message is surely all that there is to remember."""
        return self.protocol.agent.sends_once and not self.protocol.is_plugin and self.protocol.role_of[k] == 0

    def _restarts(self, source: Source) -> list[int]:
        """Return when the tasks change and, as far as there is room, when the agent or one of its links fails."""
        k, senders = source.agent, self.model.network.senders
        events = [event for event in self.timing.script if source.start < event.time <= source.stop]
        changes = [event.time for event in reversed(events) if event.scale != 1]
        faults = [event.time for event in events if event.agent == k or k in senders[list(event.links)]]
        return sorted(list(dict.fromkeys(changes + faults))[:_RESTARTS])

    def _bucket_count(self, source: Source) -> int:
        expected, singles = max(self.expected(source), 1), self._singles
        if singles > 1 and (self.timing.random or self.protocol.agent.pairwise):
            expected *= 1.5  # a schedule may well have more
        return int(min(expected, singles) + math.log2(max(expected - singles + 1, 1)) + 1e-9)

    def _stream(self, source: Source) -> int:
        return self._streams.setdefault(source, len(self._streams))

    def _probe(self, key: object, kind: int, index: int, centre: Array, k: int = -1, span: int = 0) -> range:
        if key not in self._known:
            self.probes.append((self._variance(k), kind, int(index), self.rows, len(centre), span))
            self._centres.append(centre)
            self._known[key] = range(self.rows, self.rows + len(centre))
            self.rows += len(centre)
        return self._known[key]

    def _centre(self, source: Source) -> Array:
        """Return what everyone expects of a source: the prior mean where it gives ψ, and else zero."""
        starts, k, centre = self.model.starts, source.agent, np.zeros(self.width(source))
        mean = self.model.prior.mean[starts[k] : starts[k + 1]]
        if source.kind in (sources.OWN, sources.PSI):
            return mean
        if source.kind in MESSAGES and not source.draw:
            own = centre[slice(*self.protocol.definition.message.spans().get(messages.PSI, (0, 0)))][: len(mean)]
            own[:] = mean if len(own) == len(mean) else 0
        return centre

    def _variance(self, k: int) -> float:
        return self.model.prior.traces[k] / self.model.sizes[k]


def _blocks(buckets: int, merge: int) -> int:
    return 1 + -(-(buckets - 1) // merge)
