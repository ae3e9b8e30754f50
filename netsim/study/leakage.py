"""From listeners' errors, sampled or exact, to the figures of privacy."""

from collections import defaultdict
from typing import Any

import numpy as np
import xarray as xr

from netsim.core.kernel import Array
from netsim.eavesdropper.listeners import Listener
from netsim.eavesdropper.lmmse import Errors
from netsim.engine.plan import Plan
from netsim.engine.tally import pooled
from netsim.study.stack import stack

ATTACKS = ["one_message", "with_memory"]
Scored = list[tuple[Listener, Errors]]


class Leakage:
    """One experiment's figures of privacy. `runs` has the size of each group, and is None if the errors are exact."""

    def __init__(self, plan: Plan, runs: Array | None) -> None:
        self.plan, self.runs, self.ids = plan, runs, plan.model.network.ids
        self.scales, start = plan.timing.scales(), plan.model.scenario.steady_from
        self.steady = None if start is None else plan.timing.records >= plan.timing.base.units(start)

    def dataset(self, listeners: list[Listener], errors: list[Errors]) -> xr.Dataset:
        """Return all figures, over `time`."""
        figures: dict[str, Scored] = defaultdict(list)
        placed: dict[str, Scored] = defaultdict(list)
        for listener, own in zip(listeners, errors, strict=True):
            (placed[listener.eavesdropper.name] if listener.eavesdropper else figures[listener.figure]).append(
                (listener, own)
            )
        name = "privacy_index" if self.plan.model.scenario.task.kind == "average" else "privacy_error"
        average = sum((who.weight * own.scored[..., 0] for who, own in figures[name]), self._missing(figures[name]))
        found = self._over_time(name, average, ())
        lowest = np.stack([self._lowest(figures[attack]) for attack in ATTACKS], axis=-1)
        sizes = self.plan.model.sizes
        found |= self._over_time("privacy_left", lowest, ("attack",), self._least_error(lowest, sizes.max()))
        by_agent = np.full((len(ATTACKS), len(self.ids)), np.nan)
        for row, attack in zip(by_agent, ATTACKS, strict=True):
            for listener, own in figures[attack]:
                row[listener.targets[0]] = self._pool(self._shares(listener, own.scored))[0][-1, 0]
        result = xr.Dataset(found | {"agent_left": (("attack", "agent"), by_agent)}, {"attack": ATTACKS})
        if placed:
            result.update(stack({name: self._eavesdropper(scored) for name, scored in placed.items()}, "eavesdropper"))
        return result

    def _missing(self, scored: Scored) -> Array:
        return np.full((len(self.scales), 1 if self.runs is None else len(self.runs)), 0.0 if scored else np.nan)

    def _shares(self, listener: Listener, errors: Array) -> Array:
        """Return errors of shape (time, group, target) as shares of the secrets' prior variance."""
        return errors / (self.scales[:, None, None] * listener.variances)

    def _pool(self, values: Array) -> tuple[Array, Array]:
        """Return the mean over the groups, on the second axis, and its standard error."""
        if self.runs is None or (values == 1).all():  # exact, or nothing was heard
            return values[:, 0], 0 * values[:, 0]
        return pooled(np.moveaxis(values, 1, 0), self.runs)

    def _least_error(self, left: Array, dimension: Array | int) -> Array | float:
        """Return the least standard error that Gaussian errors can have. Eight groups alone often suggest less."""
        if self.runs is None:
            return 0.0
        mean = self._pool(left)[0]
        return mean * np.sqrt(2 * (1 - mean**2).clip(0) / (dimension * self.runs.sum()))

    def _over_time(self, name: str, values: Array, dims: tuple[str, ...], least: Array | float = 0.0) -> dict[str, Any]:
        """Return a figure of shape (time, group, …) with its standard error, and its steady average if wanted."""
        mean, error = self._pool(values)
        found = {name: ((*dims, "time"), mean.T), f"{name}_se": ((*dims, "time"), np.maximum(error, least).T)}
        if self.steady is not None:
            steady = np.ma.masked_invalid(values[self.steady]).mean(axis=0, keepdims=True).filled(np.nan)
            mean, error = self._pool(steady)
            found |= {f"steady_{name}": (dims, mean[0]), f"steady_{name}_se": (dims, error[0])}
        return found

    def _lowest(self, scored: Scored) -> Array:
        """Return what is left of the worst-off agent, by (time, group)."""
        if not scored:
            return self._missing(scored)
        shares = np.concatenate([self._shares(listener, np.array(own)) for listener, own in scored], axis=-1)
        return _worst(*shares)

    def _eavesdropper(self, scored: Scored) -> xr.Dataset:
        """Return one eavesdropper's figures. If it tries each agent, a target's are those of its worst insider."""
        targets = sorted({k for listener, _ in scored for k in listener.targets})
        when = np.flatnonzero(~np.isnan(scored[0][1].scored[:, 0, 0]))
        when = when if len(when) else np.array([len(self.scales) - 1])
        shares = np.full((2, len(when), scored[0][1].scored.shape[1], len(targets), len(scored)), np.inf)
        floors, (variances, rows) = np.ones(shares.shape[-2:]), np.ones((2, len(targets)))
        for n, (listener, own) in enumerate(scored):
            places = np.searchsorted(targets, listener.targets)
            shares[..., n][..., places] = self._shares(listener, np.array(own))[:, when]
            floors[places, n], variances[places] = listener.floors(), listener.variances
            rows[places] = [len(listener.secret(k)) for k in listener.targets]
        left = np.full((len(self.scales), *shares.shape[2:4]), np.nan)
        left[when] = _worst(*shares)
        found = self._over_time("left", left, ("target",), self._least_error(left, rows))
        error = found["left"][1] * variances[:, None] * self.scales
        by_insider = np.where(np.isinf(shares[1, -1]), np.nan, shares[1, -1])
        insiders = np.nan_to_num(shares[0, -1].mean(axis=0), nan=0.0).argmin(axis=-1)
        found |= {
            "error": (("target", "time"), error),
            "rms_error": (("target", "time"), np.sqrt(error)),
            "floor": ("target", floors[np.arange(len(targets)), insiders]),
        }
        # How far the worst case lies above what was promised, which for an insider is a share of its floor.
        promised = self.plan.protocol.privacy / self.scales[-1] * floors
        margin = _worst(*(shares[:, -1:] - promised).reshape(2, 1, shares.shape[2], -1))
        mean, spread = self._pool(margin)
        found |= {"margin": mean[0], "margin_se": np.maximum(spread[0], np.median(found["left_se"][1][:, -1]))}
        result = xr.Dataset(found, {"target": [self.ids[k] for k in targets]})
        if (first := scored[0][0].eavesdropper) and first.agents == "each":
            names = np.array([self.ids[listener.insiders[0]] for listener, _ in scored])
            learnt = np.where(np.isinf(shares[1, -1:]), 0, 1 - shares[1, -1:]).sum(axis=2)
            result = result.assign_coords(insider=names).assign(
                worst_insider=("target", names[insiders]),
                insider_left=(("target", "insider"), self._pool(by_insider[None])[0][0]),
                learnt=("insider", self._pool(learnt)[0][0]),
                learnt_se=("insider", self._pool(learnt)[1][0]),
            )
        return result


def _worst(fitted: Array, scored: Array) -> Array:
    """Choose along the last axis on the fitting runs, and score on the others: a minimum of noisy figures is biased."""
    choice = np.nan_to_num(fitted, nan=-np.inf, posinf=np.inf).argmin(axis=-1, keepdims=True)
    return np.take_along_axis(scored, choice, axis=-1)[..., 0]
