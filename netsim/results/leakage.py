"""From listeners' errors, sampled or exact, to the figures of privacy."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from netsim.attacks.strongest import Findings
from netsim.core.kernel import Array
from netsim.eavesdropper.listeners import Listener, at_risk, leaves_some_out, overlooked
from netsim.eavesdropper.lmmse import Errors
from netsim.engine.plan import Plan
from netsim.engine.tally import pooled
from netsim.results.evidence import ROUNDING, SURE
from netsim.results.information import bits
from netsim.results.stack import stack

ATTACKS = ["one_message", "with_memory", "all_links"]
_DOUBT = 0.2
Scored = list[tuple[Listener, Errors]]


class Leakage:
    """One experiment's figures of privacy. `runs` has the size of each group, and is None if the errors are exact."""

    def __init__(self, plan: Plan, runs: Array | None, findings: Findings | None = None) -> None:
        self.plan, self.runs, self.ids = plan, runs, plan.model.network.ids
        self.scales, self.steady = plan.timing.scales(), plan.timing.steady
        self.promises = plan.protocol.privacy / self.scales  # δ keeps its first value when the prior is scaled
        self.winners, self.named = (findings.winners, findings.named) if findings else ({}, {})
        self.blurred = (findings.blurred if findings else "") or overlooked(plan.protocol)
        self.features = {
            plan.attacks.listeners[one.listener]: len(one.features)
            for one in sorted(plan.attacks.regressions, key=lambda one: len(one.features))
        }

    def dataset(
        self,
        listeners: list[Listener],
        errors: list[Errors],
        observed: dict[str, xr.Dataset] | None = None,
        deaf: Collection[Listener] = (),
    ) -> xr.Dataset:
        """Return all figures, over `time`, with those of the eavesdroppers that have `observed` the traffic.

        The `deaf` listeners are those of which the runs show that they heard nothing.
        """
        figures: dict[str, Scored] = defaultdict(list)
        placed: dict[str, Scored] = defaultdict(list)
        for who, own in zip(listeners, errors, strict=True):
            (placed[who.eavesdropper.name] if who.eavesdropper else figures[who.figure]).append((who, own))
        name = self.plan.model.neighbours_figure or "privacy_error"
        average = sum((who.weight * own.scored[..., 0] for who, own in figures[name]), self._missing(figures[name]))
        found = self._over_time(name, average, (), self._cost(figures[name]))
        lowest, by_agent, winners = (
            np.stack(parts, axis=-1) for parts in zip(*(self._built_in(figures, a) for a in ATTACKS), strict=True)
        )
        costs = np.array([self._cost(figures[attack]) for attack in ATTACKS])
        found |= self._over_time(
            "privacy_left", lowest, ("attack",), costs, self.plan.model.sizes.max(), len(figures["one_message"])
        )
        margins = zip(found["privacy_left"][1] - self.promises, found["privacy_left_se"][1], strict=True)
        attacked, agents = len(figures["one_message"]), len(at_risk(self.plan.model))
        found |= {
            "privacy_broken_at": ("attack", [self._broken_at(*margin) for margin in margins]),
            "sample": f"a sample of {attacked} of {agents:,} agents" if 0 < attacked < agents else "",
            "tap_sample": "".join(self._tap_sample(listener, agents) for listener, _ in figures["all_links"]),
        }
        found |= {} if self.runs is None else {"privacy_left_by": ("attack", winners)}
        found |= {"blurred": self.blurred} if self.blurred else {}
        result = xr.Dataset(found | {"agent_left": (("attack", "agent"), by_agent.T)}, {"attack": ATTACKS})
        if parts := {name: self._eavesdropper(scored, deaf) for name, scored in placed.items()} | (observed or {}):
            result.update(stack(parts, "eavesdropper"))
        return result

    def _tap_sample(self, listener: Listener, agents: int) -> str:
        around = f"a sample: the {len(listener.targets)} agents around agent {self.ids[listener.targets[0]]}"
        return around if len(listener.targets) < agents else ""

    def _broken_at(self, margins: Array, errors: Array) -> float:
        """Return the first time at which a margin is surely below zero, or NaN.

        Many times are many chances to be wrong, so together they get the chance of one test at three standard errors.
        """
        sure = -special.ndtri(special.ndtr(-SURE) / max(np.isfinite(margins).sum(), 1))
        return float(min(self.plan.timing.times[margins < -sure * errors - ROUNDING], default=np.nan))

    def _missing(self, scored: Scored) -> Array:
        return np.full((len(self.scales), 1 if self.runs is None else len(self.runs)), 0.0 if scored else np.nan)

    def _scored_at(self, scored: Scored) -> Array:
        """Return the recorded times at which all these listeners have errors, and the last in any case."""
        known = np.all([~np.isnan(own.scored[:, 0, 0]) for _, own in scored], axis=0)
        return np.union1d(np.flatnonzero(known), [len(self.scales) - 1])

    def _shares(self, listener: Listener, errors: Errors, when: Any) -> Array:
        """Return (fitted | scored, time, group, target) at some times, as shares of the secrets' prior variance."""
        return np.array([own[when] for own in errors]) / (self.scales[when, None, None] * listener.variances)

    def _cost(self, scored: Scored) -> float:
        """Return by what share an error may be off: a fit's sampling error is taken off as if all were Gaussian."""
        features = max((self.features.get(listener, -1) for listener, _ in scored), default=-1)
        if self.runs is None:
            return 0.0
        return _DOUBT * (features + 1) / (self.runs.max() if self.plan.fits_apart else self.runs.sum())

    def _pool(
        self, values: Array, cost: Array | float = 0.0, dimension: Array | None = None, among: int = 1
    ) -> tuple[Array, Array]:
        """Return the mean over the groups, on the second axis, and its standard error, which includes the `cost`.

        With the `dimension` of a secret, the values are shares of its variance. Each may be the worst `among` several.
        """
        if self.runs is None or (abs(values - 1) < 1e-12).all():  # exact, or nothing was heard
            return values[:, 0], 0 * values[:, 0]
        mean, error = pooled(np.moveaxis(values, 1, 0), self.runs)
        if dimension is not None:
            mean = mean.clip(max=1)  # an attacker can always fall back on the prior
            freedom = self.runs.sum() * np.clip(1 - cost / _DOUBT, 0.1, 1)
            # Eight groups alone often suggest less than the least that Gaussian errors can have.
            error = np.maximum(error, mean * np.sqrt(2 * (1 - mean**2) / (dimension * freedom)))
            return mean, np.hypot(_widening(among) * error, cost * mean).clip(max=0.5)  # no share is less sure
        return mean, np.hypot(_widening(among) * error, cost * mean)

    def _over_time(self, name: str, values: Array, dims: tuple[str, ...], *spread: Any) -> dict[str, Any]:
        """Return a figure of shape (time, group, …) with its standard error, and its steady average if wanted."""
        mean, error = self._pool(values, *spread)
        found = {name: ((*dims, "time"), mean.T), f"{name}_se": ((*dims, "time"), error.T)}
        if self.steady is not None:
            steady = np.ma.masked_invalid(values[self.steady]).mean(axis=0, keepdims=True).filled(np.nan)
            mean, error = self._pool(steady, spread[0])
            found |= {f"steady_{name}": (dims, mean[0]), f"steady_{name}_se": (dims, error[0])}
        return found

    def _built_in(self, figures: dict[str, Scored], attack: str) -> tuple[Array, Array, Array]:
        """Return what is left of the worst-off agent by (time, group), of each in the end, and by which attack."""
        by_agent, scored = np.full(len(self.ids), np.nan), figures[attack]
        if not scored:
            return self._missing(scored), by_agent, np.array("")
        when, lowest = self._scored_at(scored), self._missing([])
        shares = np.concatenate([self._shares(listener, own, when) for listener, own in scored], axis=-1)
        if attack == "all_links":  # it hears all that a tap on one agent does, and so has those attacks too
            lesser = np.concatenate(
                [self._shares(listener, own, when) for listener, own in figures["with_memory"]], axis=-1
            )
            lesser = np.where(np.isnan(shares[..., :1]), np.nan, np.nan_to_num(lesser, nan=np.inf))
            shares, scored = np.concatenate([shares, lesser], axis=-1), scored + figures["with_memory"]
        targets = np.concatenate([listener.targets for listener, _ in scored])
        final = np.stack([_worst(*shares[:, -1:, :, targets == k]) for k in np.unique(targets)], axis=-1)
        by_agent[np.unique(targets)] = np.where(np.isinf(final[0, 0]), np.nan, self._pool(final)[0][0].clip(max=1))
        names = [name for listener, _ in scored for name in self.winners.get(listener, [""] * len(listener.targets))]
        lowest[when] = _worst(*shares)
        return lowest, by_agent, np.array(names[shares[0, -1].mean(axis=0).argmin()])

    def _eavesdropper(self, scored: Scored, deaf: Collection[Listener]) -> xr.Dataset:
        """Return one eavesdropper's figures. If it tries each agent, a target's are those of its worst insider."""
        (first, errors), targets = scored[0], sorted({k for listener, _ in scored for k in listener.targets})
        when = self._scored_at(scored)
        shares = np.full((2, len(when), errors.scored.shape[1], len(targets), len(scored)), np.inf)
        floors, (variances, dimensions) = np.ones(shares.shape[-2:]), np.ones((2, len(targets)))
        for n, (listener, own) in enumerate(scored):
            places = np.searchsorted(targets, listener.targets)
            shares[..., n][..., places] = self._shares(listener, own, when)
            floors[places, n], variances[places] = listener.floors(), listener.variances
            dimensions[places] = [len(listener.secret(k)) for k in listener.targets]
        left = np.full((len(self.scales), *shares.shape[2:4]), np.nan)
        left[when] = _worst(*shares)
        found = self._over_time("left", left, ("target",), self._cost(scored), dimensions, len(scored))
        error = found["left"][1] * variances[:, None] * self.scales
        final = shares[0, -1].mean(axis=0)
        insiders = np.where(np.isnan(final), floors, final).argmin(axis=-1)
        floor = floors[np.arange(len(targets)), insiders]
        found |= {
            "error": (("target", "time"), error),
            "rms_error": (("target", "time"), np.sqrt(error)),
            "floor": ("target", floor),
            "information": (("target", "time"), self._information(first, targets, found["left"][1])),
        }
        found |= {} if self.runs is None else self._attackers([scored[n][0] for n in insiders], targets)

        # How far the worst case lies above what was promised, which for an insider is a share of its floor.
        promises = self.promises[when, None]
        above = (shares - promises[..., None, None] * floors).reshape(*shares.shape[:3], -1)
        margins, spreads = np.full((2, len(self.scales)), np.nan)
        margins[when], spreads[when] = self._pool(_worst(*above))
        closest = np.argmin(found["left"][1].T[when] - promises * floor, axis=1)
        spreads[when] = _widening(len(targets)) * np.maximum(spreads[when], found["left_se"][1][closest, when])
        found |= {"margin": margins[-1], "margin_se": spreads[-1], "broken_at": self._broken_at(margins, spreads)}
        found |= self._scope(scored, deaf)
        result = xr.Dataset(found, {"target": [self.ids[k] for k in targets]})
        if first.eavesdropper and first.eavesdropper.agents == "each":
            names = np.array([self.ids[listener.insiders[0]] for listener, _ in scored])
            result = result.assign_coords(insider=names).assign(
                self._ranking(shares[1, -1:]) | {"worst_insider": ("target", names[insiders])}
            )
        return result

    def _information(self, listener: Listener, targets: list[int], left: Array) -> Array:
        """Return the bits learnt about each target, from what is `left` by (target, time)."""
        secrets = [(listener.secret(k), self.plan.model.prior.block(k)) for k in targets]
        return np.array([bits(S @ W @ S.T, own) for (S, W), own in zip(secrets, left, strict=True)])

    def _attackers(self, listeners: list[Listener], targets: list[int]) -> dict[str, Any]:
        """Return which attack was the strongest on each target in the end, and what one that was named leaves alone."""
        names, alone = [""] * len(targets), np.full(len(targets), np.nan)
        for n, (listener, k) in enumerate(zip(listeners, targets, strict=True)):
            if k in listener.targets:
                names[n] = self.winners[listener][place := listener.targets.index(k)]
                if listener in self.named:
                    alone[n] = np.average(
                        self._shares(listener, self.named[listener], [-1])[1, -1, :, place], 0, self.runs
                    )
        return {"left_by": ("target", names)} | ({} if np.isnan(alone).all() else {"attack_left": ("target", alone)})

    def _scope(self, scored: Scored, deaf: Collection[Listener]) -> dict[str, str]:
        """Return in words what an eavesdropper wants, of whom, and whether it heard anything."""
        first, model = scored[0][0], self.plan.model
        assert first.eavesdropper
        wanted, names = first.eavesdropper.secret or model.secret, model.secret_names
        heard = first.eavesdropper.start <= model.scenario.duration and any(
            listener.holdings and listener not in deaf for listener, _ in scored
        )
        return {
            "target_secret": names[wanted] if isinstance(wanted, str) else f"chosen part of the {names['task']}",
            "target_sample": f"a sample: the {len(first.targets)} nearest agents" if leaves_some_out(first) else "",
            "heard": "something" if heard else "nothing",
        }

    def _ranking(self, left: Array) -> dict[str, Any]:
        """Return what each insider leaves and learns, from (1, group, target, insider); inf where it has no attack."""
        attacks = ~np.isinf(left)
        learnt, error = self._pool(np.where(attacks, 1 - left, 0).sum(axis=2))
        return {
            "insider_left": (("target", "insider"), self._pool(np.where(attacks, left, np.nan))[0][0].clip(max=1)),
            "learnt": ("insider", learnt[0].clip(0)),
            "learnt_se": ("insider", error[0]),
        }


def _widening(among: int) -> float:
    """The groups choose the worst on each other's runs. Among near equals that doubles the variance, unseen by them."""
    return 2**0.5 if among > 1 else 1.0


def _worst(fitted: Array, scored: Array) -> Array:
    """Choose along the last axis on the fitting runs, and score on the others: a minimum of noisy figures is biased."""
    ranks = fitted.round(9) + 1e-10 * scored.clip(-1, 1)  # a tie goes to the attacker, not to rounding
    choice = np.nan_to_num(ranks, nan=-np.inf, posinf=np.inf).argmin(axis=-1, keepdims=True)
    return np.take_along_axis(scored, choice, axis=-1)[..., 0]
