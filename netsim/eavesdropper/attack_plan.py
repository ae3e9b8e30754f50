"""Decide which regressions the runs can support, and which running sums they need at which times."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from netsim.agents.experiment import Protocol
from netsim.bus.timing import Timing
from netsim.core.kernel import Array, layout, offsets, table
from netsim.eavesdropper.choosing import MERGES, Choice, Chooser
from netsim.eavesdropper.features import Features
from netsim.eavesdropper.listeners import Listener
from netsim.eavesdropper.products import tiles
from netsim.scenario import limits

NEEDED, FEWEST = 4, 10  # runs of one fit: for each feature, and in all
FEATURES = 1024  # of one regression
_CHOSEN = 256  # features of one that cannot use all
_UNASKED = 128  # and of one that the user has not asked for
_SUMS = 4_000_000, 1_500_000  # for each group of runs: at the frequent times, and at the occasional ones
_TIMES = 500  # more frequent times than these get only a fifth of that
_PRODUCTS = 40_000_000
_KEPT_RUNS, _KEPT_NUMBERS = 8000, 8_000_000
# How often each figure is scored: at every recorded time, occasionally, or at the end of each promise.
_TIERS = {"privacy_error": 0, "privacy_index": 0, "one_message": 0, "with_memory": 1, "left": 1, "all_links": 2}
_TITLES = {
    "one_message": "privacy_left against one message",
    "with_memory": "privacy_left with memory",
    "all_links": "privacy_left against a tap on all links",
}

# At a recorded time, the first `probes` fill the features, and the first `tiles` add the products of so many `pairs` of
# rows to the sums from `first` on.
MOMENT = layout(first="i8", pairs="i8", tiles="i8", probes="i8")


@dataclass(frozen=True)
class Regression:
    """One regression of some of a listener's targets, given by their places in its list, on rows of the features."""

    listener: int
    places: list[int]
    features: list[int]
    secrets: list[range]


@dataclass(eq=False)
class AttackPlan:
    """The sampled attacks of one experiment."""

    listeners: list[Listener]
    features: Features
    regressions: list[Regression] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tiles: Array = field(init=False)
    moments: Array = field(init=False)
    places: list[Array] = field(init=False)  # for each regression, which pairs make up its normal equations
    kept: Array = field(init=False)  # the rows that are kept run by run at the end, for attacks that are not linear

    @property
    def size(self) -> int:
        """The length of one group's sums."""
        return int(self.moments["pairs"].sum())

    @property
    def kept_runs(self) -> int:
        """How many runs, from the first on, have their rows kept."""
        return min(_KEPT_RUNS, _KEPT_NUMBERS // len(self.kept)) if len(self.kept) else 0

    @cached_property
    def centred(self) -> Array:
        """The rows from which those of a reference run are subtracted before they are multiplied.

        A user's messages may have any public offset, which would cancel the digits of the normal equations.
        """
        rows = {row for one in self.regressions for row in one.features} if self.features.protocol.is_plugin else ()
        return np.array(sorted(rows), np.int64)

    def deaf(self, sums: list[Array]) -> set[Listener]:
        """Return the listeners whose features were the same in every run at the end, given each group's sums."""
        first, varies = self.moments["first"][-1], dict[Listener, bool]()
        for regression, places in zip(self.regressions, self.places, strict=True):
            if (listener := self.listeners[regression.listener]).eavesdropper:
                size = len(regression.features) + 1  # the constant comes first
                wanted = first + np.stack([places[:size], places[: size * size : size + 1]])
                totals, squares = np.array([own[wanted] for own in sums]).transpose(1, 2, 0)
                varies[listener] = varies.get(listener) or (totals**2 < (1 - 1e-9) * totals[0] * squares).any()
        return {listener for listener, heard in varies.items() if not heard}


def occasional(records: int, most: int) -> Array:
    """Return at most so many of the recorded times, closer together early on, and always the last."""
    spaced = np.ceil(records * np.linspace(1, 0, most, endpoint=False) ** 2).astype(int) - 1
    return np.arange(records) if records <= most else np.unique(spaced)


def promise_ends(timing: Timing) -> Array:
    """Return the last recorded time under each promise, by its number. A change of the prior changes the promise."""
    return np.flatnonzero(np.diff(timing.scales(), append=0))


def runs_wanted(listeners: list[Listener], features: Features) -> int:
    """Return how many runs of one schedule would let these listeners use all that they hold, within reason."""
    sizes = (sum(map(features.size, one.holdings)) for one in listeners if one.figure != "all_links")
    return NEEDED * min(max(sizes, default=0), _CHOSEN)


def plan_attacks(
    listeners: list[Listener],
    protocol: Protocol,
    timing: Timing,
    runs: int,
    keeps: Callable[[Listener], bool] = lambda listener: False,
) -> AttackPlan:
    """Return the regressions of these listeners, each on so many runs. `keeps` says whose rows are kept run by run."""
    plan = AttackPlan(listeners, features := Features(protocol, timing))
    by_figure: dict[tuple[str, str], list[int]] = {}
    for number, listener in sorted(enumerate(listeners), key=lambda entry: _TIERS[entry[1].figure]):
        title = listener.eavesdropper.name if listener.eavesdropper else _TITLES.get(listener.figure, listener.figure)
        if listener.holdings and listener.attack != "none":
            by_figure.setdefault((listener.figure, title), []).append(number)
    tiers = [(0, 0)] * 3  # the regressions and the probes up to the end of each
    for (figure, title), numbers in by_figure.items():
        found = [_regressions(number, listeners[number], features, runs) for number in numbers]
        if all(found):  # or else the worst-off agent might be missing
            plan.regressions += [regression for own in found for regression in own]
        plan.notes += _shortage(title, [listeners[number] for number in numbers], found, features, runs)
        tiers[_TIERS[figure] :] = [(len(plan.regressions), len(features.probes))] * (3 - _TIERS[figure])
    _plan_sums(plan, tiers, timing)
    kept = {number for number, listener in enumerate(listeners) if keeps(listener)}
    rows = ([*one.features, *np.concatenate(one.secrets)] for one in plan.regressions if one.listener in kept)
    plan.kept = np.array(sorted(set().union(*rows)), np.int64)
    return plan


def _regressions(number: int, listener: Listener, features: Features, runs: int) -> list[Regression]:
    """Return a listener's regressions, or none if the runs are too few for any target."""
    affordable, everyone = min(runs // NEEDED, FEATURES) * (runs >= FEWEST), list(range(len(listener.targets)))
    sizes = [features.size(source) for source in listener.holdings]
    if not listener.eavesdropper:
        affordable = min(affordable, max(_UNASKED, 3 * max(sizes) * (listener.figure != "all_links")))
    chosen: list[tuple[Choice, list[int]]] = [(Choice(listener.holdings, 1), everyone)]
    most = max(_CHOSEN if len(everyone) <= 8 else _UNASKED, 2 * max(sizes))
    chooser = Chooser(listener, features, min(affordable, most))
    if sum(sizes) > affordable:
        chosen, wide = [], listener.figure == "all_links"
        for places in [[place] for place in everyone] if listener.eavesdropper else [everyone]:
            choices = chooser.choices(listener.targets[places[0]], not wide, wide or bool(listener.eavesdropper))
            if not choices:
                return []
            chosen += [(choice, places) for choice in choices]
    by_rows: dict[tuple[int, ...], list[int]] = {}
    for choice, places in chosen:
        by_rows.setdefault(tuple(sorted(set(chooser.rows(choice, listener.targets[places[0]])))), []).extend(places)
    secrets = [features.secret(k, listener.secret(k)) for k in listener.targets]
    return [Regression(number, own, list(rows), [secrets[place] for place in own]) for rows, own in by_rows.items()]


def _shortage(
    title: str, own: list[Listener], found: list[list[Regression]], features: Features, runs: int
) -> list[str]:
    """Return a warning if some listeners' regressions do not use all that they hold."""
    scale = features.model.scenario.runs / max(runs, 1)  # a fit may have only some of the runs
    if not all(found):
        least = max(features.size(source, MERGES[-1]) for listener in own for source in listener.holdings)
        needed = math.ceil(max(scale, 1) * max(FEWEST, 2 * NEEDED * least, 2 * runs))
        return [f"{title} is not measured, as the runs are too few for its features; try {needed:,}."]
    offered = [sum(map(features.size, listener.holdings)) for listener in own]
    if own[0].figure == "all_links" or all(
        size <= len(one[0].features) for size, one in zip(offered, found, strict=True)
    ):
        return []
    helps = runs < NEEDED * max(offered) and max(offered) <= (
        FEATURES if own[0].eavesdropper and scale <= 1 else _UNASKED
    )
    cure = f" To use all, try {math.ceil(max(scale, 1) * NEEDED * max(offered)):,} runs." if helps else ""
    return [f"{title} uses some of what it hears only in sums, so more may leak.{cure}"]


def _plan_sums(plan: AttackPlan, tiers: list[tuple[int, int]], timing: Timing) -> None:
    """List each needed product of two rows once, in the order of the tiers, and thin the times to fit."""
    rows, keys = plan.features.rows, [np.array([-1])]  # it sorts first, and so takes the SPARE place
    limits.refuse_above(
        _PRODUCTS,
        sum(len(one.features) * (len(one.features) + sum(map(len, one.secrets))) for one in plan.regressions),
        "products in the attacks",
        "Name fewer targets or insiders, or lower task.dimension.",
    )
    for regression in plan.regressions:
        known, secrets = np.array([0, *regression.features]), np.concatenate(regression.secrets)
        every = np.append(known, secrets)[:, None]
        products = np.maximum(every, known) * rows + np.minimum(every, known)
        keys.append(np.append(products, secrets * rows + secrets))
    bounds = offsets([len(key) for key in keys])[1:]
    distinct, first_use, places = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    tier_of = np.searchsorted(bounds[[regressions for regressions, _ in tiers]], first_use, "right")
    plan.places = np.split(np.argsort(np.argsort(tier_of, kind="stable"))[places], bounds[:-1])[1:]

    ends = np.bincount(tier_of, minlength=3).cumsum().tolist()
    covers = [tiles(distinct[1:][tier_of[1:] == tier], rows, first) for tier, first in enumerate([1, *ends[:2]])]
    plan.tiles = np.concatenate(covers)
    most = 50 if any(listener.eavesdropper for listener in plan.listeners) else 12
    records, most = len(timing.records), min(most, max(2, _SUMS[1] // ends[1]))
    last = promise_ends(timing)[-most:]
    frequent = max(min(_SUMS[0] / ends[0], _TIMES), _SUMS[0] / 5 / ends[0])
    times = np.arange(records)[:: -math.ceil(records / frequent)], occasional(records, most), last
    plan.moments = table(MOMENT, records)
    for tier, when in enumerate(times):
        plan.moments[when] = (0, ends[tier], sum(map(len, covers[: tier + 1])), tiers[tier][1])
    plan.moments["first"] = offsets(plan.moments["pairs"])[:-1]
