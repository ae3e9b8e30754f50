"""Who listens to what, and wants whose secrets: the attacks of every experiment, and the user's own."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.bus.time import NEVER
from netsim.bus.timing import Timing
from netsim.core import draws
from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.eavesdropper.insiders import own_draws, private, shares_draws
from netsim.eavesdropper.sources import (
    DELIVERED,
    GREETING,
    HELD,
    MASK,
    MASKED,
    OTHERS,
    OWN,
    PSI,
    RECEIVED,
    SENT,
    SENT_ON,
    VALUE,
    Source,
)
from netsim.eavesdropper.standouts import most_correlated, standouts
from netsim.model.base import Model
from netsim.scenario import limits
from netsim.scenario.experiments import Eavesdropper

SAMPLE = 64  # agents on which the built-in attacks are tried
STANDOUTS = 48  # of those, at most, that are chosen for standing out; the rest are drawn
NEIGHBOURS = 16  # of each of them, in eq. 80
LINKS = 64  # of each, on which the built-in attacks hear messages that differ by link
TARGETS = 128  # of an eavesdropper that names none
TAPPED, TAPPED_TARGETS = 64, 8  # agents whose links the built-in tap on all links hears, and whom it attacks
EACH = 1000  # agents that can be tried one by one


@dataclass(frozen=True, eq=False)
class Listener:
    """One attacker. `figure` says which result it counts towards; for the user's own, that is "left"."""

    model: Model
    figure: str  # privacy_error, privacy_index, one_message, with_memory, all_links or left
    sources: tuple[Source, ...]
    targets: tuple[int, ...]
    weight: float = 1.0  # in a figure that is an average
    eavesdropper: Eavesdropper | None = None
    insiders: tuple[int, ...] = ()
    private: tuple[Source, ...] = ()  # what insiders hold beside `sources`: their state and draws, and late messages

    @property
    def holdings(self) -> tuple[Source, ...]:
        """All that it holds."""
        return self.sources + self.private

    @property
    def attack(self) -> Any:
        """How it attacks: "auto", "none", an attack's name, or a regressor."""
        named = self.eavesdropper.attack if self.eavesdropper else None
        return self.model.scenario.attacks if named is None else named

    def secret(self, k: int) -> Array:
        """Return the matrix S such that the listener wants Sw°_k."""
        return _secret(self.model, self.eavesdropper, k)

    @cached_property
    def variances(self) -> Array:
        """The prior variance of each target's secret."""
        return np.array([_variance(self.model, self.eavesdropper, k) for k in self.targets])

    def floors(self) -> Array:
        """Return the share of each secret's variance that is left to one who knows the insiders' tasks and no more."""
        model, known = self.model, int(self.model.sizes[list(self.insiders)].sum())
        if not known:
            return np.ones(len(self.targets))
        covariance = model.prior.covariance(model.coordinates([*self.insiders, *self.targets]))
        inverse = np.linalg.pinv(covariance[:known, :known], 1e-10, hermitian=True)
        blocks = np.split(covariance[known:, :known], np.cumsum(model.sizes[list(self.targets)])[:-1])
        shared = [self.secret(k) @ block for k, block in zip(self.targets, blocks, strict=True)]
        return (1 - np.array([((part @ inverse) * part).sum() for part in shared]) / self.variances).clip(0).round(10)


def listeners(protocol: Protocol, timing: Timing) -> tuple[list[Listener], list[str]]:
    """Return all attackers of an experiment, and notes on whom they leave out."""
    found, notes = _built_in(protocol, timing)
    for eavesdropper in protocol.model.scenario.eavesdropper:
        if eavesdropper.wants == "secrets":
            own = placed(eavesdropper, protocol, timing)
            found += own
            if leaves_some_out(own[0]):
                nearest = len(own[0].targets)
                notes.append(f"{eavesdropper.name} attacks only the {nearest} nearest agents. Name others as targets.")
    return found, notes


def leaves_some_out(listener: Listener) -> bool:
    """Return whether an eavesdropper that names no targets attacks only the nearest of those that have a secret."""
    model, eavesdropper, covered = listener.model, listener.eavesdropper, {*listener.insiders, *listener.targets}
    others = (k for k in range(model.network.size) if k not in covered)
    return bool(eavesdropper and not eavesdropper.targets and any(_variance(model, eavesdropper, k) for k in others))


def at_risk(model: Model) -> Array:
    """Return the agents that the built-in attacks are about: those with a secret, and a link unless nobody has one."""
    linked = model.network.degrees > 0
    return np.flatnonzero((model.prior.traces > 0) & (linked | ~linked.any()))


def _built_in(protocol: Protocol, timing: Timing) -> tuple[list[Listener], list[str]]:
    model, network, notes = protocol.model, protocol.model.network, []
    rng = draws.generator(model.scenario.seed, draws.SAMPLE)
    traces, sends = model.prior.traces, protocol.agent.talks

    def sample(agents: Array, most: int) -> list[int]:
        return (agents if len(agents) <= most else np.sort(rng.choice(agents, most, replace=False))).tolist()

    linked = sample(np.flatnonzero(network.degrees), SAMPLE)
    if np.count_nonzero(network.degrees) > SAMPLE:
        notes.append(
            f"The built-in attacks cover a sample of {SAMPLE} agents, which for privacy_left has those that stand out "
            "most. A tap that hears all agents may learn more. Name others as an eavesdropper's targets."
        )
    found = []
    for k in linked if model.neighbours_figure else []:
        if model.holds_task:  # Braca et al., eq. 3: one insider, who has every masked value
            spy = int(network.neighbours(k)[0])
            held: tuple[Source, ...] = (Source(MASKED, k), Source(MASK, spy), Source(OTHERS, spy))
            if protocol.is_plugin:  # it may add noise of its own, so the masked values are not what it sends
                around = (k, *network.neighbours(k)[: NEIGHBOURS // 4].tolist())
                held = (
                    *(source for j in around for source in _sent_by(protocol, j, True, NEIGHBOURS)),
                    *_dealt(protocol, spy),
                    *held[2:] * bool(protocol.experiment.variance),
                )
            elif protocol.experiment.variance and not protocol.masked:  # the agents draw it, so eq. 3 does not apply
                continue
            found.append(Listener(model, "privacy_index", held, (k,), 1 / len(linked) / traces[k]))
            continue
        out = network.reverse[network.first[k] : network.first[k + 1]]
        links = sample(out[network.carries[out]] if network.out_degrees[k] else out, NEIGHBOURS)
        for e in links:  # Wang et al., eq. 80: a neighbour's own ψ, and the newest message
            spy = int(network.receivers[e])
            message = Source(SENT, k) if timing.perfect and _is_broadcast(protocol) else Source(HELD, k, e)
            held = (Source(PSI, spy), *([message] if sends else []), *_dealt(protocol, spy))
            own = own_draws(protocol, spy)
            found.append(Listener(model, "privacy_error", held, (k,), 1 / len(linked) / len(links), private=own))
    if network.degrees[linked].max(initial=0) > NEIGHBOURS and any(one.figure == "privacy_error" for one in found):
        notes.append(f"privacy_error covers a seeded sample of {NEIGHBOURS} neighbours of agents that have more.")
    attacked = (among := at_risk(model)).tolist()
    if len(among) > SAMPLE:  # a mean needs a fair sample, but the worst agent is sought among the odd ones first
        drawn = chain(rng.permutation([k for k in linked if traces[k]]).tolist(), sample(among, SAMPLE))
        attacked = sorted(islice(dict.fromkeys([*standouts(model, timing, among, STANDOUTS), *drawn]), SAMPLE))
    for k in attacked:
        for figure, memory in ("one_message", False), ("with_memory", True):
            heard = _sent_by(protocol, k, memory) if linked else ()
            found.append(Listener(model, figure, heard, (k,)))
    if attacked:
        found.append(_all_links(protocol, most_correlated(model, [*standouts(model, timing, among, 1), *attacked])))
    return found, notes


def _all_links(protocol: Protocol, centre: int) -> Listener:
    """Return a tap on all links around an agent. Its targets are the nearest agents, from that one on."""
    model = protocol.model
    near = list(islice(model.network.nearest([centre]), TAPPED))
    heard = (source for k in near if model.network.degrees[k] for source in _sent_by(protocol, k, True, NEIGHBOURS))
    targets = islice(
        (k for k in near if model.prior.traces[k] and (model.network.degrees[k] or k == centre)), TAPPED_TARGETS
    )
    return Listener(model, "all_links", tuple(heard), tuple(targets))


def _is_broadcast(protocol: Protocol) -> bool:
    return not (protocol.agent.pairwise or protocol.definition.message.by_link)


def overlooked(protocol: Protocol) -> str:
    """Return a clause on what attacks, sampled or exact, may miss of what an attacker hears; or nothing."""
    definition = protocol.definition
    if (definition.message.by_link or definition.greeting.rows) and protocol.model.network.degrees.max() > LINKS:
        return f"an agent's messages differ by link, and the built-in attacks hear only {LINKS} of its links"
    return protocol.unread


def _sent_by(protocol: Protocol, k: int, memory: bool, most: int = LINKS) -> tuple[Source, ...]:
    """Return all that agent k sends; of messages by link, those on its first so many links."""
    network, definition = protocol.model.network, protocol.definition
    links = network.reverse[network.first[k] : network.first[k + 1]][:most].tolist()
    sent = (
        [Source(SENT_ON, k, e, memory) for e in links] if definition.message.by_link else [Source(SENT, k, -1, memory)]
    )
    greetings = [Source(GREETING, k, e) for e in links if memory and definition.greeting.rows]
    return *(sent if protocol.agent.talks else ()), *greetings


def _dealt(protocol: Protocol, k: int) -> list[Source]:
    """Return the secrets of agent k's own that it can use against others."""
    if protocol.model.holds_task:
        return [Source(VALUE, k), Source(MASK, k)]
    return [Source(MASK, k)] if protocol.masked else []


def tapped_links(eavesdropper: Eavesdropper, model: Model) -> list[int]:
    """Return both directions of each link that an eavesdropper taps."""
    if eavesdropper.links == "all":
        return list(range(len(model.network.senders)))
    key = f"eavesdropper.{eavesdropper.name}.links"
    return list(dict.fromkeys(e for pair in eavesdropper.links for e in model.network.link(pair, key)))


def window(eavesdropper: Eavesdropper, timing: Timing) -> tuple[int, int]:
    """Return the first and the last instant at which an eavesdropper listens."""
    units = timing.base.units
    return units(eavesdropper.start), NEVER if eavesdropper.stop is None else units(eavesdropper.stop)


def placed(eavesdropper: Eavesdropper, protocol: Protocol, timing: Timing) -> list[Listener]:
    """Return the listener that an [[eavesdropper]] describes, or one for each agent."""
    model, network, key = protocol.model, protocol.model.network, f"eavesdropper.{eavesdropper.name}"
    tapped = tapped_links(eavesdropper, model)
    if eavesdropper.agents == "each":
        limits.refuse_above(EACH, network.size, f'agents for {key}.agents = "each"', "List the insiders instead.")
        coalitions, most = [[k] for k in range(network.size)], min(TARGETS, max(16, TARGETS**2 // network.size))
    else:
        coalitions, most = [sorted({network.agent(name, f"{key}.agents") for name in eavesdropper.agents})], TARGETS
    named = sorted({network.agent(name, f"{key}.targets") for name in eavesdropper.targets or []})
    for k in named:
        if not _variance(model, eavesdropper, k):
            raise InputError(
                f"{key}.targets has {network.ids[k]}, whose secret the public model gives away; remove it."
            )
        if k in coalitions[0] and len(coalitions) == 1:
            raise InputError(f"{key}.targets has {network.ids[k]}, who is one of its own insiders; remove it.")
    found, rng = [], draws.generator(model.scenario.seed, draws.SAMPLE)
    for insiders in coalitions:
        sources, own = _heard(eavesdropper, tapped, insiders, protocol, timing)
        near = network.nearest(rng.permutation([*insiders, *np.unique(network.senders[tapped])]).tolist())
        wanted = (k for k in named or near if k not in insiders and _variance(model, eavesdropper, k))
        if targets := tuple(sorted(islice(wanted, len(named) or most))):
            found.append(Listener(model, "left", sources, targets, 1.0, eavesdropper, tuple(insiders), own))
    if not found:
        raise InputError(f"{key} has nobody with a secret to attack; give it fewer insiders, or another secret.")
    return found


def _heard(
    eavesdropper: Eavesdropper, tapped: list[int], insiders: list[int], protocol: Protocol, timing: Timing
) -> tuple[tuple[Source, ...], tuple[Source, ...]]:
    """Return a listener's `sources` and its `private` ones."""
    network, definition = protocol.model.network, protocol.definition
    span = eavesdropper.memory, *window(eavesdropper, timing)
    sources = [source for k in insiders for source in (Source(OWN, k, -1, *span), *_dealt(protocol, k))]
    if definition.greeting.rows:
        near = [e for k in insiders for e in range(network.first[k], network.first[k + 1])]
        heard = [*(tapped if not eavesdropper.start else ()), *near, *network.reverse[near].tolist()]
        sources += [Source(GREETING, int(network.senders[e]), e) for e in dict.fromkeys(heard)]
    if not protocol.agent.talks:
        return tuple(sources), tuple(private(protocol, insiders, [], *span))
    # Where every link of an agent carries the same messages, they are one source, and count as one in the attack.
    same = _is_broadcast(protocol) and not timing.settings.epoch
    tapped = [e for e in tapped if network.carries[e]]
    for e, k in zip(tapped, network.senders[tapped].tolist(), strict=True):
        sources.append(Source(SENT, k, -1, *span) if same else Source(SENT_ON, k, e, *span))
    if protocol.mechanism.in_messages and same:  # beside ψ, an insider's own messages show the noise that it drew
        sources += [Source(SENT, k, -1, *span) for k in insiders]
    on_link = set() if same or timing.settings.noisy else set(tapped)  # there a tap hears all that the receiver does
    overheard, late = {source.agent for source in sources if source.kind == SENT}, list[Source]()
    for e in (e for k in insiders for e in range(network.first[k], network.first[k + 1])):
        k = int(network.senders[e])
        if k in overheard or e in on_link or not network.carries[e]:
            continue
        if same and timing.perfect:
            sources.append(Source(SENT, k, -1, *span))
        elif definition.message.partial or shares_draws(protocol):  # silences and draws go by the sender's ticks
            late.append(Source(DELIVERED, k, e, *span))
        else:
            sources.append(Source(RECEIVED, k, e, *span))
    sources = list(dict.fromkeys(sources))
    return tuple(sources), (*late, *private(protocol, insiders, sources + late, *span))


def _secret(model: Model, eavesdropper: Eavesdropper | None, k: int) -> Array:
    size = model.sizes[k]
    wanted = eavesdropper.secret or model.secret if eavesdropper else "task"
    if isinstance(wanted, str):
        return np.eye(size) if wanted == "task" else np.ones((1, size))
    if eavesdropper and len(wanted[0]) != size:
        raise InputError(
            f"eavesdropper.{eavesdropper.name}.secret has {len(wanted[0])} columns, but agent {model.network.ids[k]} "
            f"has dimension {size}; name targets that it fits."
        )
    return np.array(wanted)


def _variance(model: Model, eavesdropper: Eavesdropper | None, k: int) -> float:
    if eavesdropper is None:
        return model.prior.traces[k]
    secret = _secret(model, eavesdropper, k)
    variance = float(((secret @ model.prior.block(k)) * secret).sum())
    return variance if variance > 1e-12 * model.prior.traces[k] * (secret**2).sum() else 0.0
