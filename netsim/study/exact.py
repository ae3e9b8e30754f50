"""A linear experiment's exact figures: those of its one schedule, or their means over several."""

from typing import Any

import numpy as np
import xarray as xr

from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.eavesdropper.listeners import Listener, listeners
from netsim.eavesdropper.lmmse import GROUPS, Errors
from netsim.engine.plan import Plan, build_plan
from netsim.engine.schedule import play
from netsim.engine.tally import Divergence
from netsim.mechanisms.gaussian import epsilon_of
from netsim.results.leakage import ATTACKS, Leakage
from netsim.theory.attacks import has_memory
from netsim.theory.curves import WORK, Costs, Curves, Found
from netsim.theory.loop import why_unsettled, with_rounds
from netsim.theory.rules import Rules
from netsim.theory.stability import loop_of

# Schedules: at least one for each group, and more while they take about a second.
_MOST, _WORK = 64, 1.2e8


def followed(plan: Plan, budget: float, attacks: bool = True) -> tuple[xr.Dataset, list[str], list[Divergence]]:
    """Return the figures, notes and any divergence. If the user's numbers fix the tasks, a twin is attacked."""
    protocol, timing, twin = plan.protocol, plan.timing, plan.protocol.twin()
    attacked = plan if twin is protocol else build_plan(twin, timing, attacks=False)
    random, costs = timing.random or protocol.agent.pairwise, Costs(protocol, timing)
    each = budget / (GROUPS if random else 1) / (1 + (attacked is not plan))
    if costs.base > each:
        raise NoTheory("it would take too long")
    rules = Rules(protocol, play)
    # Beside a run, verdicts take exact attacks as certain, which a mean over a few schedules is not.
    every, notes = ([], []) if (random and budget < np.inf) or not attacks else listeners(attacked.protocol, timing)
    chosen, work, left_out = costs.afford(every, each)
    count = GROUPS * int(np.clip(min(budget, _WORK) // (GROUPS * work), 1, _MOST // GROUPS)) if random else 1
    if random and budget == np.inf and plan.model.scenario.schedules:
        count = int(np.clip(plan.model.scenario.schedules, 2, 4 * _MOST))
    steady, figures, epsilons = budget == np.inf, xr.Dataset(), list[dict[Listener, Array]]()
    try:
        steady = steady and bool(with_rounds(rules, timing))
    except NoTheory:
        steady = False
    twins, results = rules if attacked is plan or not chosen else Rules(twin, play), []
    with np.errstate(all="ignore"):
        for number in range(count):
            own = heard = Curves(twins, timing, chosen, number, steady)
            if heard.work > 4 * min(each, WORK):
                raise NoTheory("so many messages are under way that it would take too long")
            found = heard.follow(attacked.error_limit)
            epsilons.append(_epsilons(attacked, heard, found))
            if twins is not rules:
                found = found._replace(
                    errors=(own := Curves(rules, timing, [], number, steady)).follow(plan.error_limit).errors
                )
            results.append(found)
        errors = np.array([one.errors for one in results])
        figures = _leakage(attacked, every, results).assign(accuracy(plan, errors))
        worst = np.fmax.reduce(errors)
        past = [
            Divergence(int(t), int(worst[t].argmax())) for t in np.flatnonzero(worst.max(axis=1) > plan.error_limit)
        ]
        if epsilons[0]:
            figures["left_epsilon"] = _worst_epsilons(attacked, figures, epsilons)
            notes += [f"left_epsilon is the greatest of {count} sampled schedules; another may leak more."] * random
        try:
            if steady and past:
                raise NoTheory(why_unsettled(loop_of(rules, timing)) or "it diverges")
            figures = figures.assign(_steady_state(attacked, own, heard, every) if steady else {})
        except NoTheory as reason:
            notes.append(f"no steady state is given, as {reason}. `netsim check` says more.")
    if rules.linearity.not_gaussian and chosen:
        notes.append(
            f"The exact attacks are the best linear ones. Others may do better, as {rules.linearity.obstacle}."
        )
    return figures, notes + left_out, past


def accuracy(plan: Plan, errors: Array) -> xr.Dataset:
    """Return the MSD and its kin from the errors by (schedule, time, agent), with the schedules' standard errors."""
    msd = errors.sum(axis=2) / plan.protocol.learners
    found = xr.Dataset(
        {
            "msd": (("schedule", "time"), msd),
            "agent_msd": (("schedule", "agent"), np.where(plan.protocol.honest, errors[:, -1], np.nan)),
        }
    )
    if plan.timing.steady is not None:
        found["steady_msd"] = "schedule", msd[:, plan.timing.steady].mean(axis=1)
    means = {name: (own.dims[1:], own.values.mean(axis=0)) for name, own in found.items()}
    return xr.Dataset(means | {f"{name}_se": (own.dims[1:], _error(own.values)) for name, own in found.items()})


def _error(samples: Array) -> Array:
    """Return the standard error of the mean along the first axis. One sample is all there is, and has none."""
    return samples.std(axis=0) / max(len(samples) - 1, 1) ** 0.5


def _leakage(plan: Plan, every: list[Listener], results: list[Found]) -> xr.Dataset:
    """Return the figures of privacy. Their standard errors come from leaving out each group of schedules in turn."""
    scales, leakage = plan.timing.scales()[:, None], Leakage(plan, None)

    def dataset(some: list[Found]) -> xr.Dataset:
        errors = [
            np.mean([own.attacks[one] for own in some], axis=0)
            if one in some[0].attacks
            else scales * one.variances * (np.nan if one.holdings else 1)
            for one in every
        ]
        deaf = {
            one
            for one, own in zip(every, errors, strict=True)
            if (own[-1] > (1 - 1e-12) * scales[-1] * one.variances).all()
        }
        return leakage.dataset(every, [Errors(own[:, None], own[:, None]) for own in errors], deaf=deaf)

    found, groups = dataset(results), min(len(results), GROUPS)
    if groups > 1 and every:
        parts = [dataset([own for n, own in enumerate(results) if n % groups != group]) for group in range(groups)]
        for name in (str(name) for name in list(found) if f"{name}_se" in found):
            found[f"{name}_se"] = found[name].dims, (groups - 1) * _error(np.array([part[name] for part in parts]))
    return found


def _epsilons(plan: Plan, curves: Curves, found: Found) -> dict[Listener, Array]:
    """Return μ² of Gaussian differential privacy by target, for the eavesdroppers on an average that remember."""
    if (
        "value" not in plan.model.scenario.task.offers
        or curves.history.rules.linearity.obstacle
        or plan.model.drift  # a path of values has more to tell apart than one set of them
        or np.isnan(found.errors).any()
    ):
        return {}
    return {one: curves.precisions(one) for one in found.attacks if one.eavesdropper and has_memory(one)}


def _worst_epsilons(plan: Plan, figures: xr.Dataset, squares: list[dict[Listener, Array]]) -> xr.DataArray:
    found = xr.full_like(figures["floor"], np.nan)
    for one in squares[0]:
        assert one.eavesdropper
        where = {"eavesdropper": one.eavesdropper.name, "target": [plan.model.network.ids[k] for k in one.targets]}
        mus = np.max([own[one] for own in squares], axis=0) ** 0.5
        found.loc[where] = np.fmax(found.loc[where].values, [epsilon_of(mu, plan.model.scenario.delta) for mu in mus])
    return found


def _steady_state(plan: Plan, own: Curves, heard: Curves, every: list[Listener]) -> dict[str, Any]:
    """Return the limits of the MSD, of eq. 80, and of what one message leaves."""
    (errors, found), scale = heard.steady_state(), plan.timing.scales()[-1]
    errors = errors if own is heard else own.steady_state().errors
    attacks = {one: scale * one.variances[0] for one in every if not one.holdings} | {
        one: own[0, 0] for one, own in found.items()
    }
    inferred = [one.weight * error for one, error in attacks.items() if one.figure == "privacy_error"]
    left = [error / (scale * one.variances[0]) for one, error in attacks.items() if one.figure == "one_message"]
    msd = errors.sum() / plan.protocol.learners
    return {
        "steady_state_msd": msd,
        **{f"steady_state_{name}": factor * msd for name, factor in plan.model.multiples_of_msd.items()},
        **(
            {"steady_state_privacy_error": sum(inferred) if inferred else np.nan}
            if "data" in plan.model.scenario.task.offers
            else {}
        ),
        "steady_state_privacy_left": ("attack", [min(left, default=np.nan), *[np.nan] * (len(ATTACKS) - 1)]),
    }
