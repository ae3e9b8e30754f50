"""Choose the attacks that each listener makes, make them, and keep the strongest."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from netsim.agents.experiment import Protocol
from netsim.attacks.attack import ATTACKS, FEWEST_RUNS, Aims, Attack, Sample
from netsim.attacks.regressor import Regressor
from netsim.bus.timing import Timing
from netsim.core.errors import InputError, suggest
from netsim.eavesdropper.listeners import Listener
from netsim.eavesdropper.lmmse import Errors
from netsim.engine.plan import Plan, build_plan
from netsim.scenario.experiments import Eavesdropper

# Targets on which an unasked attack that needs single runs is tried: those worst off under the attacks before it.
_TRIED, _TRIED_NAMED = 1, 4  # for a built-in figure, and for an eavesdropper
_LOST = 1e-3  # a share so small that no other attack is tried unasked
# A variance, over the secret's. Where noise above this cancels between numbers, the secret is lost in its rounding.
_RESOLVED = 1e10


class Findings(NamedTuple):
    """The errors of the strongest attacks, for each listener of a plan, and which attacks those were in the end."""

    errors: list[Errors]
    winners: dict[Listener, list[str]]  # by target
    named: dict[Listener, Errors]  # of the attack that its eavesdropper names, alone
    notes: list[str]
    blurred: str  # why attacks that fail say nothing here, or empty


def attacking_plan(protocol: Protocol, timing: Timing) -> Plan:
    """Return the plan with an experiment's attacks. Under random timing it has runs of its own, on few schedules."""
    for eavesdropper in protocol.model.scenario.eavesdropper:
        if kind := _named(eavesdropper):
            kind.check(eavesdropper, protocol, timing)
    return build_plan(protocol, timing, own_runs=True, keeps=partial(_needs_runs, protocol, timing))


def own_figures(plan: Plan, engine: str) -> tuple[list[xr.Dataset], dict[str, xr.Dataset]]:
    """Return the figures of the attacks that observe runs of their own: the experiment's, and by eavesdropper."""
    unasked = [kind for kind in ATTACKS.classes.values() if kind.unasked(plan.protocol, plan.timing, None)]
    named = [(one, _named(one)) for one in plan.model.scenario.eavesdropper if one.wants != "secrets"]
    by_name = {one.name: kind().figures(plan, engine, one) for one, kind in named if kind}
    return [kind().figures(plan, engine, None) for kind in unasked], by_name


def strongest(sample: Sample) -> Findings:
    """Make every attack. A group of runs is scored by the one that does best on the others."""
    plan, listeners = sample.plan, sample.plan.attacks.listeners
    chosen = [_attacks_of(plan.protocol, plan.timing, listener) for listener in listeners]
    name, first = next((name, kind) for name, kind in ATTACKS.classes.items() if not kind.needs_runs)
    best = list(first().errors(sample, []).values())  # the attack from running sums scores every listener
    winners = [np.where(np.isnan(own.scored[-1]), "", name).astype(object) for own in best]  # by (group, target)
    chosen = [[how for how in own if how is not first] for own in chosen]
    named, notes = dict[Listener, Errors](), list[str]()
    asked = {n for n, listener in enumerate(listeners) if listener.attack != "auto"}
    for how in {id(one): one for own in chosen for one in own}.values() if len(plan.attacks.kept) else ():
        numbers = [n for n, own in enumerate(chosen) if any(one is how for one in own)]
        aims = [(n, place) for n in numbers if n in asked for place in range(len(listeners[n].targets))]
        name, attack = _made(how, plan)
        if aims and len(sample.groups) < FEWEST_RUNS:
            notes.append(f"The attack {name} was not made: it needs {FEWEST_RUNS} runs or more.")
        aims += _worst_off([n for n in numbers if n not in asked], listeners, best, plan.timing.scales()[-1])
        with threadpool_limits(1):
            found = attack.errors(sample, aims)
        for n, new in found.items():
            better = new.fitted < np.nan_to_num(best[n].fitted, nan=np.inf)
            best[n], winners[n][better[-1]] = Errors(*np.where(better, new, best[n])), name
            named |= {listeners[n]: new} if n in asked else {}
    most: dict[Listener, list[str]] = {
        one: [Counter(by).most_common(1)[0][0] for by in own.T] for one, own in zip(listeners, winners, strict=True)
    }
    if blurred := _blurred(sample):
        notes.append(f"{blurred}, so more may leak than is shown. `netsim trace` saves them for an attack of yours.")
    return Findings(best, most, named, notes, blurred)


def _blurred(sample: Sample) -> str:
    """Return a clause if a user's agents show attackers numbers that the attacks cannot read."""
    protocol, attacks, widest = sample.plan.protocol, sample.plan.attacks, 0.0
    if not (protocol.is_plugin and attacks.regressions) or sample.tally.divergence:
        return ""
    if protocol.unread:
        return protocol.unread
    first = attacks.moments["first"][-1]
    sums = np.sum([own[first:] for own in sample.tally.column("products")], axis=0) / sample.tally.runs.sum()
    for one, places in zip(attacks.regressions, attacks.places, strict=True):
        size, listener = len(one.features) + 1, attacks.listeners[one.listener]
        means, squares = sums[places[:size]], sums[places[: size * size : size + 1]]
        if not np.isfinite(squares).all():
            return "attackers hear numbers that are not finite"
        if protocol.mechanism.proves == "everything" and listener.figure != "one_message":
            continue  # it may hear the mechanism's own pads at the start, whose size is part of that proof
        widest = max(widest, (squares - means**2).max() / listener.variances[one.places].min())
    if widest > _RESOLVED:
        return f"attackers hear numbers {widest**0.5:.0e} times a secret's size, too large to resolve"
    return ""


def _named(eavesdropper: Eavesdropper) -> type[Attack] | None:
    """Return the class of the attack that an eavesdropper names or, if it is not after secrets, that it needs."""
    name, wants = eavesdropper.attack, eavesdropper.wants
    fitting = {own: kind for own, kind in ATTACKS.classes.items() if kind.infers == wants}
    if name in (None, "auto") or (wants == "secrets" and (name == "none" or not isinstance(name, str))):
        return None if wants == "secrets" else next(iter(fitting.values()))
    if not isinstance(name, str) or name not in fitting:
        unknown = isinstance(name, str) and name not in ATTACKS.classes
        why = "is not built in, nor loaded by --plugin" if unknown else f"does not infer {wants}"
        raise InputError(f'eavesdropper.{eavesdropper.name}.attack is "{name}", which {why}. {suggest(name, fitting)}')
    return fitting[name]


def _attacks_of(protocol: Protocol, timing: Timing, listener: Listener) -> list[object]:
    """Return the classes of a listener's attacks, or its regressor."""
    if listener.attack == "auto":
        return [kind for kind in ATTACKS.classes.values() if kind.unasked(protocol, timing, listener)]
    if not isinstance(listener.attack, str):
        return [listener.attack]
    return [] if listener.attack == "none" else [ATTACKS.classes[listener.attack]]


def _needs_runs(protocol: Protocol, timing: Timing, listener: Listener) -> bool:
    return any(getattr(how, "needs_runs", True) for how in _attacks_of(protocol, timing, listener))


def _made(how: object, plan: Plan) -> tuple[str, Attack]:
    """Return an attack's name in the result, and the attack."""
    for name, kind in ATTACKS.classes.items():
        if kind is how:
            return name, ATTACKS.classes[name]()
    return type(how).__name__, Regressor(how, plan.model.scenario.seed)


def _worst_off(numbers: list[int], listeners: list[Listener], errors: list[Errors], scale: float) -> Aims:
    """Return, for each figure and each eavesdropper, the few targets of which least is left so far."""
    ranked: dict[tuple[str, str], list[tuple[float, int, int]]] = {}
    for n in numbers:
        listener, shares = listeners[n], errors[n].scored[-1].mean(axis=0) / (scale * listeners[n].variances)
        own = ranked.setdefault((listener.figure, listener.eavesdropper.name if listener.eavesdropper else ""), [])
        own += [(round(share, 9), n, place) for place, share in enumerate(shares.tolist()) if not np.isnan(share)]
    few = (sorted(own)[: _TRIED_NAMED if name else _TRIED] for (_, name), own in ranked.items())
    return [(n, place) for own in few for share, n, place in own if share > _LOST]
