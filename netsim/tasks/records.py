"""Regressions on the user's own records, scored on each agent's last rows."""

import math
from itertools import chain
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, StrictInt

from netsim.core import draws
from netsim.core.errors import InputError, listing
from netsim.core.kernel import Array
from netsim.model import constraints, data
from netsim.model.base import Model
from netsim.model.fits import chance_share, fit_labels, fit_numbers, fitted_prior
from netsim.model.network import given_network
from netsim.model.scaling import fit_scaling, gain_for
from netsim.scenario.fields import (
    WHOLE,
    Id,
    Number,
    PerAgent,
    Positive,
    Share,
    Words,
)
from netsim.scenario.files import with_duration
from netsim.scenario.schema import Scenario
from netsim.scenario.tasks import Kind, task
from netsim.tasks.record_files import matched, read_files, split, without_outliers
from netsim.tasks.record_models import Classifiers, OnRecords, Regressions

if TYPE_CHECKING:
    from netsim.readers.records import Records

# On scaled columns this step adds 0.1% to the squared error for each feature, and an error shrinks by e in 1/μ ticks.
_STEP, _TIME_CONSTANTS, _MOST_TICKS = 0.002, 20, 100_000
_LOGISTIC_STEP, _MOST_CURVATURE = 0.02, 0.25  # the logistic loss is flatter than the squared one
_STARTS = 32  # what an agent has learnt depends on the rows that it read last, so runs start at different ones
_PUBLIC_POOLING = 0.5
_TWIN = (
    "Records have no true task, so leakage is measured on a synthetic twin: the real features, with tasks drawn from "
    "a prior fitted to the agents' own fits."
)


@task("data")
class Measurements(Kind):
    """Each agent learns a linear or logistic regression, with a constant, from its own records."""

    sets_duration: ClassVar = True
    offers: ClassVar = ("gradient", "data", "records")

    files: Annotated[Words, Field(min_length=1)]
    """One table of records or several. A name may hold `*`."""
    sheet: Id | None = None
    """The sheet of each workbook in `files`, if it has several tables."""
    agent_column: str | None = None
    """The column of the agents' ids. Default: each file is one agent, named as the file."""
    target: str
    """The column to predict."""
    model: Literal["linear", "logistic"] = "linear"
    """With `logistic`, the target holds two labels, of any kind."""
    threshold: Number | None = None
    """For `logistic`: the target holds numbers, and the label is whether they exceed this."""
    features: Annotated[Words, Field(min_length=1)]
    """The columns to predict it from."""
    missing: Words = []
    """Marks of a gap, beside an empty cell and NA."""
    outliers: Literal["skip", "keep"] = "skip"
    """`skip` names and leaves out the few rows with a value far from all the rest, and stops at an undeclared mark of a
    gap such as −9999. With an `epsilon` it stops at those rows too. `keep` takes every number as it is."""
    holdout: Annotated[Share, Field(gt=0, lt=1)] = 0.2
    """Share of each agent's complete rows, the last ones, that are kept for testing."""
    pooling: Share | None = None
    """About how far an agent moves from its own fit towards its neighbours': 0 is alone, and 1 is one task for all.
    Default: the share of the differences between linked agents' fits that chance explains, up to 0.9; with an
    `epsilon`, 0.5."""
    neighbours: Annotated[StrictInt, Field(ge=1), WHOLE] | None = None
    """Without a [network]: how many others each agent is linked to, rounded up to an even number. Default: all among
    up to 12 agents, and else 6."""
    shuffle: bool = True
    """Whether agents read their training rows in a seeded random order, or in that of the files."""
    step_size: PerAgent[Positive] | None = None
    """μ of the gradient step on the scaled columns. Default: 0.002 (logistic: 0.02), or less if a row would make
    that overshoot. With an `epsilon`, such a row stops the run."""

    def build(self, scenario: Scenario) -> Model:
        labelled = self.model == "logistic"
        if self.threshold is not None and not labelled:
            raise InputError('task.threshold makes labels, which need task.model = "logistic"; add that, or remove it.')
        # An agent needs a row to learn from, and one to test on.
        records = read_files(scenario, self, self.target, self.features, 2, labelled and self.threshold is None)
        network = matched(given_network(scenario), records, self.neighbours)
        parts, screened = [split(records, name, self.holdout) for name in network.ids], list[str]()
        # Under ε the rows may stop a run, but not choose how it goes. All experiments share that, to stay paired.
        private = any(experiment.epsilon for experiment in scenario.experiment)
        if self.outliers == "skip":
            names = [*self.features, self.target]
            parts, screened = without_outliers(parts, records, network.ids, names, private)
        target = self._label(parts, records) if labelled else self.target
        scaling = fit_scaling([training for training, _ in parts], self.features, labelled)
        tables, held_out = ([scaling.apply(own, k) for k, own in enumerate(part)] for part in zip(*parts, strict=True))
        fitted = (fit_labels if labelled else fit_numbers)(tables)
        fits, levels = scaling.levelled(fitted.fits)
        size, counts = fits.shape[1], np.array([len(own) for own in tables])
        if (pooling := self.pooling) is None:
            pooling = _PUBLIC_POOLING if private else chance_share(fits, fitted.linearised, network.pairs)
        rows = fitted.rows
        if self.shuffle:  # in the order of time an agent would end up fitted to its latest rows, not to all of them
            rows = list(map(draws.generator(scenario.seed, draws.DATA).permutation, rows))

        usual, bend = (_LOGISTIC_STEP, _MOST_CURVATURE) if labelled else (_STEP, 1.0)
        # With μ‖u‖² × the loss's curvature ≤ 1 in every row, no step can overshoot.
        safe = min(usual, 1 / bend / max((own[:, :size] ** 2).sum(axis=1).max() for own in rows))
        if private and safe < usual and self.step_size is None:
            raise InputError(
                f"a row would make the default step of {usual:g} overshoot, and with an epsilon the rows may not "
                f"choose another; set task.step_size, for example to {usual / 10:g}."
            )
        steps = network.numbers(self.step_size or safe, "task.step_size")
        each = zip(rows, fits, fitted.noises / fitted.curvature**0.5, bend * steps, strict=True)
        gains = np.array([gain_for(own[:, :size], *others) for own, *others in each])
        ticks = max(_TIME_CONSTANTS * usual / _STEP / steps.min(), counts.max())
        # An agent comes to rest where its data's pull, μ × curvature × (fit − w), meets its neighbours' pull.
        pull = steps.mean() * (bend if private else fitted.curvature)
        model = (Classifiers if labelled else Regressions)(
            with_duration(scenario, min(1000 * math.ceil(round(ticks / 1000, 9)), _MOST_TICKS)),
            network,
            constraints.related(network, size, np.ones(network.size), np.zeros(network.size)),
            fitted_prior(fits, float(np.mean(fitted.noises**2 / counts / fitted.curvature))),
            data.assemble(data.RECORDS, steps, fitted.noises, rows)._replace(starts=_STARTS if self.shuffle else 1),
            truth=fits.ravel(),
            coupling=1.0 if pooling == 1 else min(1.0, pull * pooling / (1 - pooling)),
            features=self.features,
            target=target,
            scaling=scaling,
            levels=levels,
            gains=gains if (gains != np.eye(size)).any() else None,
            held_out=held_out,
            skipped=np.array([records.skipped[name] for name in network.ids]),
            pooling=pooling,
        )
        slow = [] if labelled else _slow_notes(model, fits)
        model.notes = [*records.notes, *screened, *scaling.notes, *_row_notes(model), *slow, _TWIN]
        return model

    def _label(self, parts: list[tuple[Array, Array]], records: "Records") -> str:
        """Make the targets 0 or 1, and return what 1 stands for. Both must turn up in training."""
        if self.threshold is not None:
            for rows in chain.from_iterable(parts):
                rows[:, -1] = rows[:, -1] > self.threshold
        labels = records.labels or [f"at most {self.threshold:g}", f"above {self.threshold:g}"]
        if len(seen := np.unique(np.concatenate([training[:, -1] for training, _ in parts]))) < 2:
            raise InputError(
                f"{self.target} is {labels[int(seen[0])]} in every training row, and a classifier needs two labels; "
                "check task.target and task.threshold."
            )
        return f"{self.target} is {labels[1]}"


def _row_notes(model: OnRecords) -> list[str]:
    ids, sources, notes = np.array(model.network.ids), model.data.sources, []
    if model.skipped.any():
        k = model.skipped.argmax()
        notes.append(f"Skipped {model.skipped.sum():,} rows with gaps, most at {ids[k]} ({model.skipped[k]:,}).")
    if (few := sources["rows"] < model.sizes).any():
        notes.append(f"Agents with fewer training rows than coefficients: {listing(ids[few])}.")
    if (unread := model.ticks < sources["rows"]).any():
        notes.append(f"The run ends before {listing(ids[unread])} can read all their rows. Raise duration.")
    if (apart := model.scaling.shifts.any(axis=1)).any():
        notes.append(
            f"The features of {listing(ids[apart])} lie far from the others'. Such agents share their slopes, and keep "
            "a constant of their own."
        )
    return notes


def _slow_notes(model: OnRecords, fits: Array) -> list[str]:
    ids, sources, notes = np.array(model.network.ids), model.data.sources, []
    # What is left of the first error in the mean, direction by direction, as a squared error of prediction.
    values, vectors = np.linalg.eigh([model.data.moments(k, len(fit))[0] for k, fit in enumerate(fits)])
    rates = values if model.gains is None else values * np.einsum("kia,kij,kja->ka", vectors, model.gains, vectors)
    decay = np.exp(-2 * (sources["step"] * model.ticks)[:, None] * rates)
    left = (values * decay * np.einsum("kij,ki->kj", vectors, fits) ** 2).sum(axis=1)
    if (slow := left > 0.1 * sources["noise"] ** 2 + 1e-3).any():
        notes.append(
            f"Alone, {listing(ids[slow])} would still be far from their least-squares fit at the end, which inflates "
            "their gain. Look for an outlier in a feature, or raise duration."
        )
    return notes
