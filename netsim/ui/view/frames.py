"""What the page draws, as plain lists: the graph once, and then its state."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from netsim.bus.state import LOST
from netsim.core.kernel import Array
from netsim.scenario import limits
from netsim.stepping.simulation import Simulation
from netsim.ui.layout import positions
from netsim.ui.view.player import Player

AGENTS, LINKS = 3000, 12_000  # that a browser can still redraw
_BLUR = 30  # periods a second, above which no eye can follow a message
_DOTS = 2000


def drawing(sim: Simulation) -> dict[str, Any]:
    """Return what never changes. `hottest` is the error, in dB, at the top of the colour scale."""
    network, cure = sim.network, "`netsim step` takes larger networks."
    limits.refuse_above(AGENTS, network.size, "agents to draw", cure)
    limits.refuse_above(LINKS, len(network.pairs), "links to draw", cure)
    places = positions(network.size, network.pairs, network.positions)
    radius = min(0.022, 0.15 / network.size**0.5)
    places = _spread((places - places.min(axis=0)) / (np.ptp(places, axis=0).max() or 1), 3 * radius)
    return {
        "names": list(sim.network.labels.values()),
        "order": np.argsort(-network.degrees, kind="stable").tolist(),
        "places": (places - places.min(axis=0)).round(4).tolist(),
        "radius": radius,
        "pairs": network.pairs.tolist(),
        "hottest": 5 * np.ceil(decibels(sim.msd) / 5),
    }


def _spread(places: Array, gap: float) -> Array:
    """Push apart agents that would cover each other, as the towns of a map do, until they are about a gap apart."""
    places = places + np.random.default_rng(0).normal(0, 1e-4 * gap, places.shape)  # some share one place
    for _ in range(500):
        distances, near = KDTree(places).query(places, range(2, 8), distance_upper_bound=gap)
        if distances.min() > 0.9 * gap:
            break
        away = places[:, None] - places.take(near, axis=0, mode="clip")
        places += 0.5 * (away * (gap / distances - 1).clip(0)[..., None]).sum(axis=1)
    return places


def state(player: Player) -> dict[str, Any]:
    """Return the agents' errors, the marks on agents and links, by their numbers, and the messages."""
    sim, network = player.sim, player.sim.network
    numbers = np.zeros(len(network.senders), int)  # of each directed link's pair
    numbers[network.receivers < network.senders] = np.arange(len(numbers) // 2)
    numbers = np.maximum(numbers, numbers[network.reverse])

    def agents(names: Any) -> list[int]:
        return [network.agent(name, "view") for name in names]

    def links(pairs: Any) -> list[int]:
        return np.unique(numbers if pairs == "all" else numbers[[network.link(p, "view")[0] for p in pairs]]).tolist()

    entries = [attacker.eavesdropper for attacker in sim.eavesdroppers.values() if attacker.listening]
    return {
        "now": sim.now,
        "rate": player.rate * (player.playing and not player.jump),
        "errors": decibels(sim.errors).round(1).tolist(),
        "agents": {
            "crashed": agents(sim.crashed),
            "corrupt": agents(name for entry in entries for name in entry.agents),
            "acting": agents(player.events[-1].agents if player.events else []),
        },
        "links": {
            "cut": links(sim.cuts),
            "down": links(sim.down),
            "tapped": [number for entry in entries for number in links(entry.links)],
        },
        "messages": [] if player.jump or (player.playing and player.speed > _BLUR) else _messages(player),
    }


def _messages(player: Player) -> list[list[float]]:
    """Return [sender, receiver, start, end, lost] of each dot.

    Messages that land at once, or are lost, are never seen in flight while it plays, so they leave a short trace.
    """
    sim, network, traffic = player.sim, player.sim.network, player.sim.shown.traffic
    flying = sim.in_flight[-_DOTS:]
    dots = [(m.link, m.sent, m.due or m.sent, m.due is None) for m in flying if not m.queued]
    if not player.events:
        due, span = traffic.board.bus.links["due"], 0.9 * player.period
        sent = traffic.sent_at * sim.timing.base.time(1)
        traced = (due >= LOST) & (due <= traffic.sent_at) & (sent > max(sim.now - span, 0))
        dots += [(e, sent[e], sent[e] + span, due[e] == LOST) for e in np.flatnonzero(traced)[:_DOTS]]
    return [[int(network.senders[e]), int(network.receivers[e]), *map(float, rest)] for e, *rest in dots]


def decibels(values: Any) -> Any:
    return 10 * np.log10(np.clip(np.nan_to_num(values, nan=np.inf), 1e-30, 1e30))
