"""The attack: what it observes, how it fits, and how it is scored. Built-in ones use only what users may use."""

from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.core.registry import Registry
from netsim.eavesdropper.listeners import Listener
from netsim.eavesdropper.lmmse import Errors
from netsim.engine.plan import Plan
from netsim.engine.tally import Tally
from netsim.scenario.experiments import Eavesdropper

FOLDS = 4
FEWEST_RUNS = 40  # to fit anything but a line

Aims = list[tuple[int, int]]  # listeners by their numbers, each with the place of a target in its list


class Sample(NamedTuple):
    """An experiment's plan of attacks, and what its finished runs have left."""

    plan: Plan
    tally: Tally
    engine: str

    @property
    def groups(self) -> Array:
        """The group of each run that was kept."""
        return self.plan.group_of(self.tally.kept[0].astype(int))

    def of(self, number: int, place: int) -> tuple[Array, Array] | None:
        """Return what a listener holds at the end, (runs, features), and a target's secret less its prior mean."""
        attacks = self.plan.attacks
        for one in attacks.regressions:
            if one.listener == number and place in one.places:
                rows = one.features, one.secrets[one.places.index(place)]
                heard, secret = (self.tally.kept[1 + np.searchsorted(attacks.kept, own)].T for own in rows)
                return heard, secret
        return None


class Attack:
    """An attack on agents' secrets needs `fit` and `predict`, as in scikit-learn. One on anything else, `figures`."""

    infers: ClassVar[str] = "secrets"  # or what else an eavesdropper may want, such as "communities"
    needs_runs: ClassVar[bool] = True  # whether it needs the features run by run, and not just their running sums

    def fit(self, heard: Array, secrets: Array) -> object:
        """Learn from runs whose secrets it is told. `heard` is (runs, features), and `secrets` is (runs, rows)."""
        raise InputError(f"{type(self).__name__} has no method fit(self, heard, secrets); give it one.")

    def predict(self, heard: Array) -> Array:
        """Return its estimates of the secrets of other runs, as (runs, rows)."""
        raise InputError(f"{type(self).__name__} has no method predict(self, heard); give it one.")

    @classmethod
    def unasked(cls, protocol: Protocol, timing: Timing, listener: Listener | None) -> bool:
        """Return whether `attacks = "auto"` tries it: for a listener or, with None, for `figures` of the experiment."""
        return False

    @classmethod
    def check(cls, eavesdropper: Eavesdropper, protocol: Protocol, timing: Timing) -> None:
        """Raise InputError, before anything runs, if an eavesdropper cannot make this attack."""

    def figures(self, plan: Plan, engine: str, eavesdropper: Eavesdropper | None) -> xr.Dataset:
        """Return the figures of an attack that observes runs of its own."""
        raise InputError(f"{type(self).__name__} has no method figures(self, plan, engine, eavesdropper).")

    def observe(self, sample: Sample, aims: Aims) -> dict[tuple[int, int], tuple[Array, Array]]:
        """Return `heard` and `secrets` in the kept runs, for each aim that has any."""
        return {aim: held for aim in aims if (held := sample.of(*aim))}

    def errors(self, sample: Sample, aims: Aims) -> dict[int, Errors]:
        """Return the errors at the final time by listener. Each of four folds is scored by a fit to the others."""
        plan, found = sample.plan, dict[int, Errors]()
        scales, groups = plan.timing.scales(), sample.groups
        numbers = np.unique(groups)
        observed = self.observe(sample, aims) if len(groups) >= FEWEST_RUNS and len(numbers) > 1 else {}
        for (number, place), (heard, secrets) in observed.items():
            if not np.isfinite(heard).all():
                continue
            listener = plan.attacks.listeners[number]
            misses, squares = np.empty(len(groups)), (secrets**2).sum(axis=1)
            for fold in np.unique(groups % FOLDS):
                held_out = groups % FOLDS == fold
                self.fit(heard[~held_out], secrets[~held_out])
                guesses = self._checked(self.predict(heard[held_out]), secrets[held_out].shape)
                misses[held_out] = ((guesses - secrets[held_out]) ** 2).sum(axis=1)
            shape = 2, len(scales), len(numbers), len(listener.targets)
            own, variance = (
                found.setdefault(number, Errors(*np.full(shape, np.nan))),
                scales[-1] * listener.variances[place],
            )
            for n, group in enumerate(numbers):
                others, inside = groups % FOLDS != group % FOLDS, groups == group
                left = misses[others].mean() / squares[others].mean()
                # As in the linear attack, the secrets' own sampling error is taken off as far as it shows.
                luck = min(left, 1) ** 2 * (squares[inside].mean() - variance)
                own.fitted[-1, n, place], own.scored[-1, n, place] = (
                    left * variance,
                    max(misses[inside].mean() - luck, 0),
                )
        return found

    def _checked(self, guesses: Array, shape: tuple[int, ...]) -> Array:
        guesses = np.asarray(guesses, float)
        guesses = guesses[:, None] if guesses.shape == shape[:1] and shape[1] == 1 else guesses
        if guesses.shape != shape or not np.isfinite(guesses).all():
            raise InputError(
                f"{type(self).__name__}.predict has returned an array of shape {guesses.shape}; expected finite "
                f"numbers of shape (runs, rows of the secret), here {shape}."
            )
        return guesses


ATTACKS = Registry("attack", "netsim.attacks", Attack)
attack = ATTACKS.register
