"""Noise whose power follows from the moments of ψ at each tick, as `transient` and `optimal` do."""

from dataclasses import replace

import numpy as np

from netsim.bus.timing import Timing
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.theory.history import History
from netsim.theory.loop import Loop
from netsim.theory.recursion import Moments, Recursion
from netsim.theory.rules import Rules
from netsim.theory.tape import ZERO, Tape
from netsim.theory.windows import Windows

_ATTEMPTS = 100


def tasks_and_psi(tape: Tape) -> Array:
    """Return the variables that the powers follow from, by (recorded time, coordinate of w° and then of ψ)."""
    truth = tape.at("truth", np.arange(tape.protocol.model.starts[-1]), tape.records[:, None])
    return np.hstack([truth, tape.own("psi")])


def _powers(recursion: Recursion, moments: Moments, variables: Array, scale: float) -> Array:
    """Return each agent's σ², from U = Cov(w°, ψ) and X = Cov(ψ) (Wang et al., eq. 55 and 56)."""
    protocol = recursion.tape.protocol
    real = np.arange(protocol.model.sizes.max()) < protocol.model.sizes[:, None]
    padded = np.full((2, *real.shape), ZERO)
    padded[:, real] = recursion.same[variables].reshape(2, -1)
    places, noise = recursion.places[padded], np.pad(moments.noise[0], (0, 1))
    loadings, noisy = moments.loadings[0][places][..., 1:], places.clip(max=len(noise) - 1)
    both = loadings @ loadings[1].swapaxes(1, 2) + noise[noisy[..., None], noisy[1, :, None]]
    return protocol.mechanism.design(both[0], both[1], (scale - protocol.privacy) * protocol.model.prior.traces)


def settle(loop: Loop, t: int) -> Moments:
    """Return the limit of a round that ends at a recorded time. Designed powers depend on it, and it on them."""
    recursion, tape, history, pace, miss = loop.recursion, loop.recursion.tape, loop.recursion.tape.history, 1.0, np.inf
    powers, variables, first = tape.protocol.mechanism.powers[-1], tasks_and_psi(tape)[t], int(tape.records[t - 2]) + 1
    for _ in range(_ATTEMPTS):
        wanted = _powers(recursion, moments := loop.limit(), variables, history.timing.scales()[-1])
        if np.allclose(wanted, powers, rtol=1e-8, atol=1e-12 * powers.max()):
            return moments
        before, miss = miss, float(np.linalg.norm(wanted - powers))
        pace *= 0.5 if miss > 0.95 * before else 1  # others' noise can stand in for one's own, so it may overshoot
        powers = powers + pace * (wanted - powers)
        recursion.deal(first, tape.end, powers[history.agents[first:]])
        loop = Loop(recursion, loop.moments, t - 1)
    raise NoTheory("the noise powers do not settle")


def design_powers(rules: Rules, timing: Timing) -> Array:
    """Return the table of σ² by (tick, agent). It ends early if the powers settle, or if the recursion diverges."""
    if not timing.together or timing.random or any(event.agent is not None for event in timing.script):
        raise NoTheory("the agents do not all tick together, or what becomes of their messages is random")
    period, stride = timing.clocks["whole"][0] + timing.clocks["fraction"][0], timing.strides[0]
    ticks = np.rint(period + stride * np.arange((timing.settings.end - period) / stride + 1e-8)).astype(np.int64)
    timing, protocol, table = replace(timing, records=ticks), rules.protocol, list[Array]()
    if not len(ticks):
        return protocol.mechanism.powers

    def finish(tape: Tape) -> tuple[Array, Array]:
        tape.follow(dealing_from=tape.first)
        return tasks_and_psi(tape), np.zeros((3, 0), int)

    history, scales = History(rules, timing, 0), timing.scales()
    windows, calm = (
        Windows(history, history.records[:-1] + 1, finish),
        max((one.time for one in timing.script), default=0),
    )
    # No stable ψ is correlated with its task a hundred times more strongly than the task is itself.
    scale, privacy = max(scales.max(), 1), protocol.privacy
    most = 1e4 * protocol.model.prior.traces.max() * scale**2 / (scale - privacy) / (1 - privacy / min(scales.min(), 1))
    firsts = [history.started, *history.records + 1]
    with np.errstate(all="ignore"):
        for t, scale in enumerate(scales):
            own, recursion = windows.turn_to(t), windows.recursion
            ahead = recursion.advance(windows.moments, windows.block, recursion.records[own])  # ψ precedes the noise
            finite = np.isfinite(ahead.noise).all()
            powers = _powers(recursion, ahead, recursion.wanted[own], scale) if finite else np.full(1, np.inf)
            settled = (
                t > 20 and ticks[t] > calm and powers.all() and np.allclose(powers, table[-20], rtol=1e-10, atol=0)
            )
            if table and (settled or not powers.max() <= most):
                break
            table.append(powers)
            recursion.deal(firsts[t], firsts[t + 1], powers[history.agents[firsts[t] : firsts[t + 1]]])
            windows.reach(t)
    return np.array(table)
