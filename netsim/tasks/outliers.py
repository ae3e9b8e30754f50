"""Values in records that would spoil the scaling, the step and the fits that all agents share."""

import re
from collections.abc import Callable

import numpy as np

from netsim.core.errors import InputError, listing
from netsim.core.kernel import Array

_NINES = re.compile(r"-?9{3,}(\.9+)?")  # how loggers and archives mark a gap
_KEEP = 'task.outliers = "keep"'


def screen(
    rows: Array, owners: Array, training: Array, names: list[str], place: Callable[[int], str], private: bool
) -> tuple[Array, list[str]]:
    """Mark the rows to leave out, and say why. A mark of a gap that was not declared is an error.

    `rows` has a column for each of `names`. `owners` has each row's agent, `training` marks those that are not held
    out, and `place` says where a row stands in its file. If the rows are `private`, one to leave out is an error too.
    """
    dropped, notes = np.zeros(len(rows), bool), []
    few = max(1, min(3, len(rows) // 10), len(rows) // 100)
    for name, values in zip(names, rows.T, strict=True):
        far = _far(values, owners)
        far[training] = _far(values[training], owners[training])  # held-out rows have no part in what is learnt
        marks = _negative_mark(values) | (far if far.sum() > few and _is_nines(values[far]) else False)
        if marks.any():
            value = f"{values[marks][0]:.15g}"
            raise InputError(
                f"task.files: {place(int(marks.argmax()))}, column {name}: {value} looks like the mark of a gap, in "
                f"{marks.sum():,} row(s). If so, add it to task.missing: missing = [{value}]. If not, set {_KEEP}."
            )
        if not far.any():
            continue
        found = listing(map(place, np.flatnonzero(far).tolist()), 3)  # not the values: notes reach the report
        if far.sum() > few:
            notes.append(
                f"Kept {far.sum():,} rows whose {name} is far from all the rest, too many for outliers: {found}. They "
                "set the scale for every agent. If they mark gaps, add them to task.missing."
            )
        elif private:
            raise InputError(
                f"task.files: {name} is far from all the rest: {found}. Leaving rows out for their values would tell "
                f"of them, outside epsilon. If they mark gaps, add them to task.missing; or else set {_KEEP}."
            )
        else:
            dropped |= far
            notes.append(f"{name} is far from all the rest: {found}. Such rows are left out, unless you set {_KEEP}.")
    return dropped, notes


def _far(values: Array, owners: Array) -> Array:
    """Mark the values beyond a wide gap, each of which outweighs all the ordinary rows of its agent.

    Distances are from the median of the distinct values, so that a column that is mostly 0 has a scale. A heavy tail
    has no such gap, and an agent that lies mostly beyond it is unlike the others, not wrong.
    """
    distinct = np.unique(values)
    centre = np.median(distinct)
    sizes, distances, inside = np.sort(abs(distinct - centre)), abs(values - centre), np.arange(1, len(distinct))
    widths = (100 / inside).clip(5)  # among few values, chance makes wider gaps
    gaps = np.flatnonzero((2 * inside > len(distinct)) & (sizes[1:] > widths * sizes[:-1]))
    if not len(gaps):
        return np.zeros(len(values), bool)
    beyond, counts = distances > sizes[gaps[0]], np.bincount(owners)[owners]
    rare = 2 * np.bincount(owners, beyond)[owners] < counts
    return beyond & rare & (distances**2 > counts * values[~beyond].var())


def _negative_mark(values: Array) -> Array:
    """Mark a least value such as −9999, if no other comes halfway to it."""
    least, *rest = np.unique(values)
    apart = bool(rest) and np.median(rest) - least > 2 * (np.median(rest) - rest[0])
    return (values == least) & (least < 0 and apart and _is_nines(least))


def _is_nines(values: Array) -> bool:
    return all(_NINES.fullmatch(f"{value:.15g}") for value in np.unique(values))
