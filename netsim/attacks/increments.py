"""An attack on single messages, for two leaks that means of messages hide.

Noise that an agent adds to its state and takes back later (Mo and Murray) cancels once the neighbours' pulls are taken
off its last message. Under random timing that needs the messages that it held at each tick.

Under a loss that is not squared, a mask moves only where an agent comes to rest. Its steps around that point are
skewed along the task itself, so their odd moments give the task away.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.agents.frame import TICK
from netsim.attacks.attack import Aims, Attack, Sample, attack
from netsim.bus.state import SENDS
from netsim.bus.timing import Timing
from netsim.core import draws
from netsim.core.kernel import Array
from netsim.eavesdropper.listeners import Listener
from netsim.eavesdropper.sources import DELIVERED, OWN, RECEIVED, SENT, SENT_ON, Source
from netsim.engine.batch import batches
from netsim.engine.plan import Plan
from netsim.engine.transcript import Transcript, expected_messages, transcripts

_TICKS, _NUMBERS = 2000, 20_000_000  # that are heard at most; and of the transcripts that are held at once
_TARGETS = 16


class _Streams(NamedTuple):
    """What a listener hears of one target: on one link out of it, and on the links into it."""

    own: Source
    incoming: list[Source]


@attack("increments")
class Increments(Attack):
    """Runs the experiment again with a transcript around each target, and fits a line to what `_features` gives."""

    @classmethod
    def unasked(cls, protocol: Protocol, timing: Timing, listener: Listener | None) -> bool:
        if listener is None or not any(source.memory for source in listener.holdings) or protocol.model.exposes:
            return False
        if protocol.privacy and not protocol.model.linear:
            return True
        fresh = [draws.DITHER, *[draws.PRIVACY] * protocol.mechanism.in_messages]  # noise that is never taken back
        own_noise = any(step == TICK and purpose not in fresh for step, purpose, _, _ in protocol.definition.draws)
        hears_others = listener.figure == "all_links" or listener.eavesdropper is not None
        return own_noise and hears_others and not protocol.reacts

    def observe(self, sample: Sample, aims: Aims) -> dict[tuple[int, int], tuple[Array, Array]]:
        plan, runs, observed = sample.plan, sample.tally.kept[0].astype(int), {}
        for number, listener in ((n, plan.attacks.listeners[n]) for n in dict(aims)):
            few = len(listener.targets) <= _TARGETS  # one transcript then serves them all
            places = range(len(listener.targets)) if few else [place for n, place in aims if n == number]
            tapped = {place: own for place in places if (own := _streams(plan, listener, place))}
            sources = list(dict.fromkeys(one for own in tapped.values() for one in (own.own, *own.incoming)))
            chunks: dict[int, list[tuple[Array, Array, Array]]] = {}
            for heard in _transcripts(sample, sources, runs) if tapped else ():
                for place, own in tapped.items():
                    chunk = heard.runs, _features(plan, own, heard), _secret(listener, place, heard)
                    chunks.setdefault(place, []).append(chunk)
            for place, parts in chunks.items():
                numbers, features, secrets = (np.hstack(part).T for part in zip(*parts, strict=True))
                order = numbers.argsort()[runs.argsort().argsort()]  # that of `runs`
                observed[number, place] = features[order], secrets[order]
        return observed

    def fit(self, heard: Array, secrets: Array) -> None:
        spreads, self.mean = heard.std(axis=0), heard.mean(axis=0)
        self.scales = 1 / np.where(spreads > 1e-12 * abs(heard).max(axis=0), spreads, np.inf)
        self.line = np.linalg.lstsq((heard - self.mean) * self.scales, secrets - secrets.mean(axis=0), 1e-9)[0]
        self.constant = secrets.mean(axis=0)

    def predict(self, heard: Array) -> Array:
        return (heard - self.mean) * self.scales @ self.line + self.constant


def _transcripts(sample: Sample, sources: list[Source], runs: Array) -> Iterator[Transcript]:
    plan = sample.plan
    numbers = len(runs) * expected_messages(plan, sources) * plan.protocol.definition.message.slot_rows
    for part in np.array_split(runs, min(len(runs), 1 + int(numbers / _NUMBERS))):
        for batch in batches(plan, sample.engine, part):
            yield from transcripts(plan, sources, batch)


def _streams(plan: Plan, listener: Listener, place: int) -> _Streams | None:
    """Return those of a listener's streams that concern a target, or None if it does not hear the target."""
    network, k, rows = plan.model.network, listener.targets[place], plan.protocol.definition.rows
    held = [source for source in listener.holdings if source.memory and not source.draw]
    by_link = {one.link: one for one in held if one.kind in (SENT_ON, RECEIVED, DELIVERED)}
    by_sender = {one.agent: one for one in held if one.kind in (SENT, OWN)}  # insiders know what they send

    def stream(e: int) -> Source | None:
        sender = int(network.senders[e])
        if not network.carries[e] or not (source := by_sender.get(sender) or by_link.get(e)):
            return None
        kind = DELIVERED if source.kind in (RECEIVED, DELIVERED) else SENT_ON
        stop = min(source.stop, source.start + int(_TICKS * plan.timing.strides.max()))
        return Source(kind, sender, e, False, source.start, stop)

    links = range(network.first[k], network.first[k + 1])
    own = next(filter(None, map(stream, network.reverse[links].tolist())), None)
    incoming = [one for one in map(stream, links) if one and rows[one.agent] == rows[k]]
    if plan.model.scenario.link.has_bitrate and not plan.timing.settings.noisy:  # arrivals are not known at sending
        incoming = [one._replace(kind=RECEIVED) for one in incoming]
    return own and _Streams(own, incoming)


def _secret(listener: Listener, place: int, heard: Transcript) -> Array:
    model, k = listener.model, listener.targets[place]
    own = model.coordinates([k])
    return listener.secret(k) @ (heard.tasks[own] - model.prior.mean[own, None])


def _features(plan: Plan, streams: _Streams, heard: Transcript) -> Array:
    """Return (features, runs): the target's first, last and mean message, Σ pulls, and odd moments of its steps."""
    definition, settings, entries = plan.protocol.definition, plan.timing.settings, heard.entries

    def messages(source: Source) -> tuple[Array, Array]:
        picks = np.flatnonzero((entries["link"] == source.link) & ((entries["tick"] < 0) == (source.kind == RECEIVED)))
        values = heard.values[picks, : definition.rows[source.agent]]
        return entries[picks], values * (heard.values[picks, SENDS, None] != 0 if definition.message.partial else 1)

    ticks, own = messages(streams.own)
    if len(own) < 4:
        return np.zeros((7 * own.shape[1], len(heard.runs)))
    projections, pulls = ticks["sent"][:-1] + settings.wait, np.zeros_like(own[0])
    for source in streams.incoming:
        theirs, values = messages(source)
        order = np.argsort(theirs["due"], kind="stable")[(theirs["due"] < 0).sum() :]
        arrived = np.searchsorted(theirs["due"][order], projections, "right")
        newest = np.maximum.accumulate(order)[arrived[arrived > 0] - 1]
        present = theirs["due"][newest] >= projections[arrived > 0] - settings.timeout
        pulls += plan.protocol.combination[source.link] * (values[newest] - own[:-1][arrived > 0])[present].sum(axis=0)
    steps = np.diff(own[len(own) // 8 :], axis=0)  # the first ones only lead to the point of rest
    lengths = np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-150)
    directions, usual = (steps / lengths).mean(axis=0), lengths.mean(axis=0)
    skew = (steps * lengths).mean(axis=0) / usual**2
    return np.vstack([own[0], own[-1], own[len(own) // 2 :].mean(axis=0), pulls, directions, directions / usual, skew])
