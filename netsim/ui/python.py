"""Results in Python: as a table, in the user's own axes, and in a notebook. Matplotlib is loaded only to draw."""

import functools
import json
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np
import pandas as pd
import xarray as xr

from netsim.core.errors import InputError, suggest
from netsim.results.cases import cases, swept
from netsim.results.names import with_names
from netsim.results.variables import DECIBELS, variable
from netsim.study import folder, runner
from netsim.study import predict as theory
from netsim.study.points import labels_of
from netsim.ui.tables import Cell, main_entries

P = ParamSpec("P")


class Result(xr.Dataset):
    """An `xarray.Dataset` that a notebook shows with its conclusion, verdicts and table. Parts are shown plain."""

    __slots__ = ("_is_whole",)  # xarray leaves it unset in all that it derives from this one

    def _repr_html_(self) -> str:
        if not getattr(self, "_is_whole", False):
            return super()._repr_html_()
        from netsim.ui.pages import TEMPLATES
        from netsim.ui.summary_text import summary_text

        # The scenario is long, and may hold confidential values.
        plain = xr.Dataset(self.data_vars, self.coords)
        return TEMPLATES.get_template("notebook.html").render(summary=summary_text(self), variables=plain._repr_html_())


def _returning_result(function: Callable[P, xr.Dataset]) -> Callable[P, xr.Dataset]:
    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> xr.Dataset:
        found = function(*args, **kwargs)
        result = Result(found.data_vars, found.coords, found.attrs)
        result._is_whole = True
        return result

    return wrapper


run = _returning_result(runner.run)
predict = _returning_result(theory.predict)
load_result = _returning_result(folder.load_result)


def table(result: xr.Dataset, *, errors: bool = True) -> pd.DataFrame:
    """Return the main table as numbers, with a row for each experiment and point of the sweep.

    Squared errors are in dB where the heading says so, and shares run from 0 to 1. With `errors`, a sampled figure is
    followed by its standard error.
    """
    every = cases(with_names(_whole(result)))
    entries, columns = main_entries(every), dict[str, list[Any]]()
    for key in entries[0]:
        title, cells = ": ".join(filter(None, key)), [own[key] for own in entries]
        pairs = [_numbers(own) if isinstance(own, Cell) else (own or np.nan, np.nan) for own in cells]
        columns[title] = [value for value, _ in pairs]
        if errors and any(error > 0 for _, error in pairs):
            columns[f"{title} (standard error)"] = [error for _, error in pairs]
    labels = {"experiment": [case.name for case in every]}
    labels |= {key: [case.changes.get(key, "any") for case in every] for key in every[0].place}
    return pd.DataFrame(labels | columns).set_index(list(labels))


def _numbers(cell: Cell) -> tuple[float, float]:
    if variable(cell.name).unit != DECIBELS:
        return cell.value, cell.error
    with np.errstate(all="ignore"):
        return 10 * np.log10(cell.value), 10 / np.log(10) * np.divide(cell.error, cell.value)


def plot(
    result: xr.Dataset,
    y: str = "tradeoff",
    *,
    x: str | None = None,
    ax: Any = None,
    attack: str = "with_memory",
    eavesdropper: str | None = None,
) -> Any:
    """Draw the variable or figure `y` against time or the swept key `x`, and return the axes.

    `ax` is Matplotlib axes, or as many as a figure has panels; by default they are new. A variable is drawn for one
    `attack`, and for the named `eavesdropper` or else for each.
    """
    from netsim.ui.figures.catalogue import charts
    from netsim.ui.figures.sheet import Legend, legend_entries, name_entries

    keys = list(swept(result := _whole(result)))
    for dim, label in ("attack", attack), ("eavesdropper", eavesdropper):
        if label is not None and (dim in result[y].dims if y in result else dim == "eavesdropper"):
            if label not in (labels := result.indexes.get(dim, [])):
                raise InputError(f'the {dim} is "{label}", which this result lacks. {suggest(label, labels)}')
            result = result.sel({dim: [label]})
    one_number = y in result and set(result[y].dims) <= {"experiment", "attack", *keys}
    (chart,) = charts(result, x or (keys[0] if keys and one_number else "time"), y)
    count = len(chart.panels)
    if ax is None:
        from matplotlib import pyplot

        rows, columns = -(-count // min(chart.columns, count)), min(chart.columns, count)
        figure = pyplot.figure(figsize=(5.2 * columns, 3.8 * rows), layout="constrained")
        made = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        ax = made[0] if count == 1 else np.array(made)
    if len(axes := np.ravel(ax)) < count:
        raise InputError(f"{y} has {count} panels; give as many axes, or choose one variable or one eavesdropper.")
    for own, panel in zip(axes, chart.panels, strict=False):
        last_step = panel(own, legend := Legend())
        if legend:
            handles, labels = legend_entries(legend)
            name_entries(own.legend(handles, [" "] * len(labels), fontsize="small"), labels)
        if last_step:
            last_step()
    return ax


def _whole(result: xr.Dataset) -> xr.Dataset:
    """Return a result or a selection from it, in which a swept key or an experiment may be down to some values."""
    if not isinstance(result, xr.Dataset) or "final_time" not in result or "sweep" not in result.attrs:
        raise InputError("expected the whole dataset that netsim.run returns; name a variable with y, as in y='msd'.")
    ends = result["final_time"].to_numpy()
    if "time" not in result.dims or not np.isin(ends[~np.isnan(ends)], result.indexes["time"]).all():
        raise InputError("the result has been cut before its final time; give it whole, and limit the axes instead.")
    sweep = {
        key: [values[k] for k in pd.Index(labels_of(values)).get_indexer(result.indexes[key])]
        for key, values in swept(result).items()
        if key in result.dims
    }
    if "experiment" not in result.dims:
        raise InputError('the result has lost its dimension "experiment"; select with a list, as in ["mask"].')
    return result.assign_attrs(sweep=json.dumps(sweep))
