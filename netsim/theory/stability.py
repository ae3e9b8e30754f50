"""Whether errors stay bounded: by a repeating round's radii, by their growth over sampled schedules, or by a bound."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from netsim.agents.frame import FRAME, START, STARTED
from netsim.bus.timing import Timing
from netsim.core import draws
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.theory.curves import Costs, Curves
from netsim.theory.history import History
from netsim.theory.loop import Loop, margin
from netsim.theory.recursion import Moments
from netsim.theory.rules import Rules
from netsim.theory.schedule import Cell
from netsim.theory.tape import DEFINED, ONE, WHITE, ZERO, Tape, cells_of

SCHEDULES = 8
_PERIODS, _PROBES, _WORK = (128, 512, 2048, 8192), 32, 6e9
_TICKS = Cell("i64", -1, (FRAME.names or ()).index("ticks"))


class Growth(NamedTuple):
    """What becomes of a disturbance of the state: the factor on the estimates' mean square in each period."""

    stable: bool | None
    factor: float
    error: float  # its standard error, from the schedules
    periods: int
    schedules: int
    grown: int  # in how many of them it grew


def _in_the_end(rules: Rules, timing: Timing) -> Timing:
    """Return a timing that ends as this one does, after a projection. It is short unless agents count ticks."""
    counts = any(_TICKS in own for own in rules.noted.values())
    first = timing.clocks["whole"][0] + timing.clocks["fraction"][0] + timing.settings.wait
    end = round(first + counts * max(timing.settings.end - first, 0) // timing.strides[0] * timing.strides[0])
    script = [replace(event, time=1) for event in timing.script]
    return replace(timing, records=np.array([end]), script=script, settings=timing.settings._replace(end=end))


def loop_of(rules: Rules, timing: Timing) -> Loop:
    """Return an experiment's round as it is at the end of a run, or raise NoTheory."""
    Costs(rules.protocol, timing := _in_the_end(rules, timing))
    return Curves(rules, timing, [], 0, steady=True).loop()


def _watched(rules: Rules, timing: Timing, periods: int) -> Timing:
    """Return the timing with five recorded times, over so many periods after all has settled."""
    timing, pace = _in_the_end(rules, timing), timing.strides.max()
    pace *= len(timing.strides) if rules.protocol.agent.pairwise and timing.together else 1
    records = timing.settings.end + (pace * (margin(timing) + periods * np.arange(5) // 4)).astype(np.int64)
    return replace(timing, records=records, settings=timing.settings._replace(end=int(records[-1])))


def growth(rules: Rules, timing: Timing, budget: float = _WORK) -> Growth:
    """Follow a disturbance of all the state, with no noise but the regressors', until its fate is plain."""
    found, count = None, SCHEDULES if timing.random or rules.protocol.agent.pairwise else 1
    for periods in _PERIODS:
        try:
            if (budget := budget - count * Costs(rules.protocol, watched := _watched(rules, timing, periods)).base) < 0:
                raise NoTheory("following it for long enough would take too long at this size")
        except NoTheory:
            if found:
                break
            raise
        with np.errstate(all="ignore"):
            sizes = np.nan_to_num([_disturbed(rules, watched, n) for n in range(count)], nan=1e300).clip(1e-300, 1e300)
        mean, grown = sizes.mean(axis=0), int((sizes[:, 4] > 1.5 * sizes[:, 2]).sum())
        ratio, without = (
            mean[4] / mean[2],
            np.log([np.delete(sizes, n, 0).mean(axis=0) if count > 1 else mean for n in range(count)]),
        )
        factor, error = ratio ** (2 / periods), (count - 1) ** 0.5 * (without[:, 4] - without[:, 2]).std() * 2 / periods
        found = Growth(None, float(factor), float(factor * error), periods, count, grown)
        if mean[4] > 1e200 or (2 * grown > count and ratio > 20 and mean[4] > 1e3 * mean[0]):
            return found._replace(stable=False, grown=max(grown, int((sizes[:, 4] > 1e200).sum())))
        if (ratio < 1 and mean[4] < 1e-2) or mean[4] < 1e-20 or abs(np.log(ratio)) < 1e-3:
            return found._replace(stable=True)
    assert found
    rises = grown == count and mean[4] > 1.5 * mean[3] > 2.25 * mean[2]
    return found._replace(stable=False if rises else True if np.log(ratio) + periods * error < 0.05 else None)


def _constants(rules: Rules, tape: Tape) -> list[Array]:
    """Return the state that no step writes after the start, such as an agent's own mask. It is input, like a task."""
    found = []
    for group in np.unique(rules.groups).tolist():
        early, late = set[Cell](), set[Cell]()
        for (own, step), ways in rules.ways.items():
            (early if step in (START, STARTED) else late).update(*(way.writes for way in ways if own == group))
        rows = np.array([cell.row for cell in early - late if cell.base == "state"], int)
        found.append(tape.read("state", np.flatnonzero(rules.groups == group)[:, None], rows, tape.end).ravel())
    return found


def _disturbed(rules: Rules, timing: Timing, number: int) -> list[float]:
    curves = Curves(rules, timing, [], number)
    (windows := curves.windows).reach(0)
    recursion, found = windows.recursion, []
    alive, written = recursion.alive(windows.block), recursion.tape.written
    fixed = [own[0] for base in ("truth", "mask", "goal") for own in written.get(base, ())]
    fixed += _constants(rules, recursion.tape)
    probes = draws.generator(number, draws.SAMPLE).standard_normal((1, len(alive), _PROBES)) / _PROBES**0.5
    probes[:, np.isin(alive, recursion.same[np.concatenate([[ONE, ZERO], *fixed])])] = 0
    windows.moments = Moments(probes, np.zeros_like(windows.moments.noise))
    for t in range(curves.times):
        own = windows.reach(t, white=0.0)
        found.append(curves.squared_errors(windows.moments, own).sum())
    return found


def surely_stable(rules: Rules, timing: Timing) -> bool:
    """Return whether no step of a short schedule enlarges a bound on the errors. That takes time linear in the links.

    By the triangle inequality, a root mean square is at most the sum of those of its terms. Each task's spread is the
    first bound on its agent's error. False proves nothing.
    """
    model, code = rules.protocol.model, rules.protocol.definition.code
    if not code or code.sizes[:, :2].any() or any(_TICKS in own for own in rules.noted.values()):
        return False
    timing = _watched(rules, timing, 0)
    history, cells = History(rules, replace(timing, records=timing.records[-1:]), 0), cells_of(model)
    tape = Tape(history, 0, len(history.events))
    tape.write("w", *cells, -1, start := tape.new(0 * cells[0], DEFINED))
    tape.follow()
    rows, columns, values = map(np.concatenate, zip(*tape.entries, strict=True))
    kinds, shape = np.concatenate(tape.kinds), (tape.count,) * 2
    fresh = (kinds[columns] > WHITE) & (np.concatenate(tape.born)[rows] == np.concatenate(tape.born)[columns])
    terms, noises = (sparse.csr_array((abs(values) * own, (rows, columns)), shape) for own in (~fresh, fresh))
    first, products, spread = (
        np.zeros(tape.count),
        np.flatnonzero(kinds > WHITE),
        model.prior.traces.repeat(model.sizes) ** 0.5,
    )
    first[start], bound, before = spread, first, None
    if len(widths := np.unique(kinds[products])) > 1 or not spread.all():
        return False
    while not np.array_equal(bound, before):  # type: ignore[arg-type]
        before, bound = bound, first + np.hypot(terms @ bound, noises @ bound)
        squares = bound[products].reshape(-1, widths.max(initial=1)) ** 2
        bound[products] = np.sqrt(squares + squares.sum(axis=1, keepdims=True)).ravel()
    return bool((bound[tape.read("w", *cells, tape.end)] <= (1 + 1e-12) * spread).all())
