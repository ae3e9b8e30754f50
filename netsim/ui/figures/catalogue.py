"""Which figures a result has. To add one, write a function that returns its Chart, and name it in FIGURES."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import xarray as xr

from netsim.core.errors import InputError, listing, suggest
from netsim.results.cases import swept
from netsim.results.evidence import each_eavesdropper
from netsim.results.names import with_names
from netsim.results.readings import PRIVACY
from netsim.results.variables import accuracy, is_private_mean, measured, shown, variable
from netsim.ui.figures import averages, panels
from netsim.ui.figures.costs import against_costs
from netsim.ui.figures.network import leak_map
from netsim.ui.figures.series import at_end, leaks_more_to_all_links, left_out, lines, of_worst_target, pick
from netsim.ui.figures.sheet import Chart, Panel
from netsim.ui.figures.tradeoff import tradeoff
from netsim.ui.tables import one_message_says_nothing

_KEYS, _EAVESDROPPERS = 3, 4  # that are drawn unasked


def overview(result: xr.Dataset, x: str) -> Chart:
    """Accuracy, beside what an attacker with memory is left with."""
    names = _accuracy(result), "privacy_left"
    title = "Privacy against a wiretap with memory"
    if worse := [one.label for one in lines(result, x) if PRIVACY in result and leaks_more_to_all_links(result, one)]:
        title += f"\nLess against a tap on all links: {listing(worse, 4)}"
    if is_private_mean(result):  # it has its answer only in the end
        result = result.assign(
            at_end(result[[name for name in result if str(name).startswith(names)]], result).drop_vars("time")
        )
    both = [*_accuracy_panels(result, x), *_panels(result, _best(result, "privacy_left", x), x, title, "with_memory")]
    return Chart("overview", _explained(*names), both)


def privacy(result: xr.Dataset, x: str) -> Chart:
    """The papers' measure of privacy, beside what one message leaves."""
    names = [own.name for own in shown(result) if own.figure == "privacy" and own.better and result[own.name].count()]
    found = [one for name in names for one in _panels(result, _best(result, name, x), x, "Privacy against a neighbour")]
    if "privacy_left" in result and not one_message_says_nothing([at_end(result, result)]):
        names.append("privacy_left")
        found += _panels(result, _best(result, "privacy_left", x), x, "Privacy against one message", "one_message")
    return Chart("privacy", _explained(*names), found)


def eavesdroppers(result: xr.Dataset, x: str) -> Chart | None:
    """What each eavesdropper is left with: of its worst target, and in the end of every target."""
    found, names = [], [name for name, _ in each_eavesdropper(result)]
    for name in names[:_EAVESDROPPERS]:
        found.append(_worst(result, _best(result, "left", x), x, name))
        if x == "time":
            data, targets = pick(result, "left", eavesdropper=name), result.indexes["target"]
            found.append(panels.dots(result, data, "left", "target", targets, f"{name}: by target, in the end"))
    caption = "The share of a secret's variance that each eavesdropper cannot explain. Higher is better."
    more = f" `netsim plot --y left` draws all {len(names)} eavesdroppers." if len(names) > _EAVESDROPPERS else ""
    return Chart("eavesdroppers", caption + more, found) if found else None


def task(result: xr.Dataset, x: str) -> Chart | None:
    """The final errors of a table, of flows or on records, one by one."""
    return declared(result, "task", x) if x == "time" else None


def communities(result: xr.Dataset, x: str) -> Chart | None:
    """How well each observer of the traffic recovers the groups, beside the accuracy that hiding them costs."""
    if "rand_index" not in result:
        return None
    both = [*_panels(result, "rand_index", x), *_accuracy_panels(result, x)]
    return Chart("communities", _explained("rand_index", _accuracy(result)), both)


def costs(result: xr.Dataset, x: str) -> Chart | None:
    """Accuracy against bits and joules or, where those are counted, the costs against a swept key."""
    if x == "time":
        return against_costs(result)
    return declared(result, "costs", x) if "energy" in result else None


# Each is given the result and what is on the horizontal axis, and returns None if it has nothing to show.
FIGURES: dict[str, Callable[[xr.Dataset, str], Chart | None]] = {
    "network": lambda result, x: leak_map(result) if x == "time" else None,
    "overview": overview,
    "task": task,
    "privacy": privacy,
    "tradeoff": tradeoff,
    "costs": costs,
    "eavesdroppers": eavesdroppers,
    "communities": communities,
    "strategies": averages.strategies,
    "rates": averages.rates,
}


def charts(result: xr.Dataset, x: str | None = None, y: str | None = None) -> list[Chart]:
    """Return the figure or variable `y` against `x`. Without `y` all figures; without `x`, against time and keys."""
    keys = list(swept(result := with_names(result)))
    if x is not None and x not in ("time", *keys):
        raise InputError(f"--x {x} is neither time nor a swept key. {suggest(x, ['time', *keys])}")
    steady = [str(name) for name in result if re.fullmatch("steady_.*(?<!_se)(?<!_exact)(?<!_alone)", str(name))]
    variables = [own.name for own in measured(result) if "experiment" in result.variables[own.name].dims] + steady
    further = [name for name in dict.fromkeys(own.figure for own in shown(result)) if name and name not in FIGURES]
    if y is not None and y not in (names := [*FIGURES, *further, *variables]):
        raise InputError(f"--y {y} is not a figure of this result. {suggest(y, names)}")
    found = []
    for axis in [x] if x else ["time", *keys[:_KEYS]]:
        for name in [y] if y else [*FIGURES, *further, *_others(result, axis)]:
            draw = declared if name in further else single
            chart = FIGURES[name](result, axis) if name in FIGURES else draw(result, name, axis)
            if chart is not None and chart.panels:
                found.append(_placed(chart, result, axis))
    if not found:
        cure = "Leave out --x, or choose another --y." if x else "Choose another --y."
        raise InputError(f"--y {y} has nothing to draw in this result{f' against {x}' if x else ''}. {cure}")
    return found


def declared(result: xr.Dataset, figure: str, x: str) -> Chart:
    """Return the chart of the variables that name this figure as theirs."""
    members = [own for own in shown(result) if own.figure == figure]
    found = [panel for own in members for panel in _panels(result, own.name, x)]
    return Chart(figure, _explained(*(own.name for own in members)), found, secret=any(own.secret for own in members))


def single(result: xr.Dataset, name: str, x: str) -> Chart:
    """Return the chart of any variable, with a panel for each attack or eavesdropper that it has."""
    return Chart(name, _explained(name), list(_panels(result, name, x)), secret=variable(name).secret)


def _explained(*names: str) -> str:
    return " ".join(own.explanation() or f"{own.title}." for own in map(variable, names))


def _accuracy_panels(result: xr.Dataset, x: str) -> Iterator[Panel]:
    name = _accuracy(result)
    return _panels(result, _best(result, name, x), x, f"Accuracy: {variable(name).better} is better")


def _panels(result: xr.Dataset, name: str, x: str, heading: str = "", attack: str | None = None) -> Iterator[Panel]:
    """Yield a variable's panel, or one for each of its attacks or eavesdroppers."""
    if name not in result:
        return
    dims = result.variables[name].dims
    if "attack" in dims:
        for label in [attack] if attack else result.indexes["attack"]:
            words = heading or label.replace("_", " ").capitalize()
            yield from _panel(result, pick(result, name, attack=label), name, x, words)
    elif "target" in dims and (x != "time" or "time" in dims):
        yield from (_worst(result, name, x, label) for label, _ in each_eavesdropper(result))
    elif "eavesdropper" in dims:
        for label in result.indexes["eavesdropper"]:
            if (data := pick(result, name, eavesdropper=label))["value"].count():
                yield from _panel(result, data, name, x, label)
    else:
        yield from _panel(result, pick(result, name), name, x, heading)


def _panel(result: xr.Dataset, data: xr.Dataset, name: str, x: str, heading: str) -> Iterator[Panel]:
    """Yield curves if there is something to run along, or else final values by label."""
    rest = [str(dim) for dim in data["value"].dims if dim not in ("experiment", "time", *swept(result))]
    if x != "time" or "time" in data.dims:
        if rest:
            data = data.drop_vars("error", errors="ignore").mean(rest)
            heading = f"{heading} (mean over {', '.join(rest)})".lstrip()
        yield panels.curves(result, data, name, x, heading)
    else:
        labels, dim = [", ".join(map(str, parts)) for parts in product(*map(result.get_index, rest))], ", ".join(rest)
        flat = data.stack({" ": rest}, create_index=False).rename({" ": dim}) if rest else data.expand_dims(dim)
        yield panels.dots(result, flat, name, dim, labels, heading)


def _worst(result: xr.Dataset, name: str, x: str, eavesdropper: str) -> Panel:
    data = of_worst_target(pick(result, name, eavesdropper=eavesdropper), result, eavesdropper)
    return panels.curves(result, data, name, x, f"{eavesdropper}: the target with least left")


def _others(result: xr.Dataset, x: str) -> Iterator[str]:
    """Yield the variables that no figure shows, and that make a curve against time, or change with the key `x`."""
    for own in shown(result):
        values = result.variables[own.name]
        simple = set(values.dims) <= {"experiment", "eavesdropper", "time", *swept(result)}
        drawable = not own.figure and simple and x in values.dims and (abs(values) > own.zero_below).any()
        if drawable and (x == "time" or (values.max(x) > values.min(x)).any()):
            yield own.name


def _accuracy(result: xr.Dataset) -> str:
    """Return the measure of accuracy that the overview draws."""
    return own.name if (own := accuracy(result)).figure == "overview" else "msd"


def _best(result: xr.Dataset, name: str, x: str) -> str:
    """Return the steady average in place of the final value, if the scenario asked for it."""
    return f"steady_{name}" if x != "time" and f"steady_{name}" in result else name


def _placed(chart: Chart, result: xr.Dataset, x: str) -> Chart:
    """Add the axis to the chart's file name, in which the characters of a key or a variable must not make a path."""
    chart = replace(chart, name=re.sub(r"[^\w-]+", "-", chart.name)[:100])
    if x == "time":
        return (
            chart
            if chart.name in ("network", "tradeoff", "costs")
            else replace(chart, caption=chart.caption + left_out(result))
        )
    words = re.sub(r"[^A-Za-z0-9_]+", "-", x).strip("-")
    alike = [key for key in swept(result) if re.sub(r"[^A-Za-z0-9_]+", "-", key).strip("-") == words]
    name = f"{chart.name}-by-{words[-80:]}" + (f"-{alike.index(x) + 1}" if alike[1:] else "")
    return replace(chart, name=name, caption=f"Against {x}. {chart.caption}{left_out(result, x)}")
