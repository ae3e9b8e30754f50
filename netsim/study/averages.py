"""The closed forms of Braca et al. for an average, and what they say about the strategies of obfuscation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import sparse

from netsim.agents.experiment import Protocol
from netsim.agents.noise import Mechanism
from netsim.bus.timing import Timing
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.engine.plan import Plan
from netsim.engine.schedule import play
from netsim.theory import obfuscation
from netsim.theory.averaging import pairs, whole_steps
from netsim.theory.curves import Costs, Curves
from netsim.theory.rules import Rules

_ERRORS = np.arange(1, 11) / 10  # at which the curves are tabled
_TRIED = 4  # rounds that are followed to see whether they are powers of the weights


def closed_forms(plan: Plan, budget: float) -> tuple[Array | None, xr.Dataset]:
    """Return the paper's figures, where its steps and strategies apply. Those of the network are agents' means.

    For gossip, and for rounds too many to follow within the budget, return also the squared errors by (time, agent).
    """
    protocol, model, timing, task = plan.protocol, plan.model, plan.timing, plan.model.scenario.task
    strategy, agents, variance = obfuscation.strategy_of(protocol.mechanism), model.network.size, model.prior.traces[0]
    steps, errors = whole_steps(protocol, timing), None
    if not model.plain_average or steps is None or strategy not in obfuscation.STRATEGIES:
        return None, xr.Dataset()
    noise = (protocol.experiment.variance or 0.0) / variance
    try:
        if not protocol.agent.pairwise and 2 * Costs(plain := _plain(protocol), timing).base <= budget:
            lags, square = _in_rounds(plain, timing, steps[-1])
        else:
            disagreement, square = _steps(protocol, timing, steps, budget)
            lags = agents * disagreement(np.eye(agents) - 1 / agents)
            errors = obfuscation.learning_error(strategy, noise, lags) * variance / agents
            if model.truth is not None:  # the values' own part of the disagreement takes the place of its mean
                errors += disagreement((model.truth - model.truth.mean())[:, None]) - lags * variance / agents
    except NoTheory:
        return None, xr.Dataset()
    if model.truth is not None and protocol.experiment.prior:  # eq. 8 is for values that are drawn from the prior
        return None, xr.Dataset()

    eigenvalue, lag = (
        np.nan if square is None else float(np.linalg.eigvalsh(square)[-2].clip(0, 1)),
        float(lags[-1].mean()),
    )
    wanted = getattr(task, "target_error", None)
    wanted = wanted or float(obfuscation.learning_error(strategy, noise, lags[-1]).mean())
    index = np.full(len(lags), obfuscation.privacy_index(strategy, noise, agents))
    figures = xr.Dataset(
        {
            "privacy_index": ("time", index),
            "privacy_index_se": ("time", 0 * index),
            "phi": ("time", lags.mean(axis=1) / agents),
            "steps": ("time", steps),
            "second_eigenvalue": eigenvalue,
            "least_steps": obfuscation.least_steps(eigenvalue, agents),
            "crossing_error": obfuscation.crossing(lag, agents),
            "target_error": wanted,
            "best_strategy": obfuscation.winner(wanted, lag, agents),
        },
        {"allowed_error": _ERRORS},
    )
    for name in obfuscation.STRATEGIES:
        figures[f"curve_{name}"] = "allowed_error", obfuscation.trade_off(name, _ERRORS, lag, agents)
    if not (model.network.components.any() or eigenvalue > 1 - 1e-12):
        figures["steady_state_learning_error"] = limit = obfuscation.learning_error(strategy, noise, np.zeros(()))
        figures["steady_state_msd"] = limit * variance / agents
    if not (protocol.agent.recovers or protocol.mechanism.recovers):
        figures["drift"] = 0 * figures["phi"]
    return errors, figures


def _plain(protocol: Protocol) -> Protocol:
    """Return the protocol without obfuscation, on values that are drawn from the prior."""
    model = protocol.model.twin()
    return Protocol(model, protocol.experiment, protocol.agent, Mechanism(model, protocol.experiment))


def _weights(protocol: Protocol) -> Array:
    """Return W of eq. 1."""
    network = protocol.model.network
    links = sparse.csr_array((protocol.combination, (network.receivers, network.senders)), (network.size,) * 2)
    W = protocol.experiment.relaxation * links.toarray()
    return W + np.diag(1 - W.sum(axis=1))


def _in_rounds(plain: Protocol, timing: Timing, steps: float) -> tuple[Array, Array | None]:
    """Return NΦ_ℓℓ by (time, agent), which is the error without obfuscation, and WWᵀ if the weights are the steps."""
    phi, W = Curves(Rules(plain, play), timing, [], 0).follow().errors / plain.model.prior.traces[0], _weights(plain)
    same = np.allclose(((np.linalg.matrix_power(W, int(steps)) - 1 / len(W)) ** 2).sum(axis=1), phi[-1], 1e-6, 1e-24)
    return len(W) * phi, W @ W.T if same else None


def _steps(protocol: Protocol, timing: Timing, steps: Array, budget: float) -> tuple[Callable[[Array], Array], Array]:
    """Return what gives E[(s_ℓ − x̄)²] by (time, agent) if x − x̄ has the second moment FFᵀ, and E[WWᵀ].

    Rounds are taken as powers of W, if that is what the protocol's first few come to.
    """
    if protocol.agent.pairwise:
        gossip = pairs(protocol, timing)
        return lambda F: gossip.disagreement(F, steps, not timing.together, budget), gossip.expected_square()
    end, gaps = min(int(_TRIED * timing.strides[0]), timing.settings.end), np.diff(steps, prepend=0).astype(int)
    start = replace(timing, records=np.array([end]), settings=timing.settings._replace(end=end), steady=None)
    plain, tried = _plain(protocol), whole_steps(protocol, start)
    products = len(gaps) + 2 * np.log2(np.unique(gaps) + 1).sum()
    if Costs(plain, start).base + products * protocol.model.network.size**3 / 20 > budget:
        raise NoTheory("it would take too long")
    if timing.script or protocol.model.drift or tried is None or tried[0] < 2:
        raise NoTheory("its first rounds do not stand for all")
    if (square := _in_rounds(plain, start, tried[0])[1]) is None:
        raise NoTheory("its rounds are not powers of its weights")
    W = _weights(plain)
    powers = {gap: np.linalg.matrix_power(W, gap) for gap in set(gaps)}

    def disagreement(F: Array) -> Array:
        return np.array([((F := powers[gap] @ F) ** 2).sum(axis=1) for gap in gaps])

    return disagreement, square


def drift_notes(plan: Plan, figures: xr.Dataset) -> list[str]:
    """Say so if the agents' average has moved by more than rounding can explain."""
    if "drift" not in figures:
        return []
    drift, spread = float(figures["drift"][-1]), (plan.model.prior.traces[0] / plan.model.network.size) ** 0.5
    if not drift > 1e-3 * spread:
        return []
    timing, noisy = plan.timing, plan.timing.qualities["noise"].any()
    causes = {
        "the protocol's own rules, such as noise that it adds, need not keep the sum": plan.protocol.is_plugin,
        "the links add noise": noisy,
        "messages are rounded": plan.protocol.rounds,
        "some agents are rogues": plan.protocol.rogues,
        "exchanges were late, lost or one-sided": (uneven := not _is_orderly(timing)),
    }
    why = " and ".join(cause for cause, applies in causes.items() if applies)
    cure = ' The protocol "push_sum" keeps it under delay and loss.' if uneven and not plan.protocol.is_plugin else ""
    reason = f", as {why}" if why else ""
    return [f"the average has drifted by {drift:.3g} (root mean square){reason}, so more time will not find it.{cure}"]


def _is_orderly(timing: Timing) -> bool:
    """Return whether all agents tick together and every message arrives at once, be it with noise."""
    late_or_lost = any(timing.qualities[flaw].any() for flaw in ("least", "loss", "random", "bit_time"))
    return timing.together and not (late_or_lost or timing.settings.epoch or timing.script)
