"""The curves: the error of the agents, and what each eavesdropper leaves of their secrets."""

from typing import Any, NamedTuple

import numpy as np
from nicegui import ui

from netsim.core.kernel import Array
from netsim.core.text import printable
from netsim.results.verdicts import percent
from netsim.stepping.attackers import Attacker
from netsim.ui.stepping import looks
from netsim.ui.view.comparison import Comparison
from netsim.ui.view.controls import placement
from netsim.ui.view.frames import decibels
from netsim.ui.view.player import Player
from netsim.ui.view.promise import promised

_POINTS, _COORDINATES, _LEGEND = 400, 4, 20  # of a curve, of a secret, and letters of a name
_YARDSTICK = "#566373", "dashed"
Series = list[dict[str, Any]]


class Leak(NamedTuple):
    """What the card of an eavesdropper shows."""

    left: Series
    estimate: Series
    status: str


class Curves:
    """A card for the MSD, and one for each eavesdropper."""

    def __init__(self, player: Player) -> None:
        self.player = player
        self.cards: dict[Attacker, _Card] = {}
        self._seen = set(player.sim.attackers)
        with ui.element().classes("card"):
            ui.label("Error of the agents").classes("heading")
            ui.label("Mean squared deviation (MSD), dB. Lower is better.").classes("hint")
            self.msd, self.note = _chart({"scale": True}, legend=True).classes("msd"), ui.label().classes("hint")
        self.column = ui.element().classes("side eavesdroppers")

    def read(self) -> tuple[Series, dict[Attacker, Leak]]:
        comparison, leaks = self.player.comparison, {}
        for attacker in comparison.sim.eavesdroppers.values():
            target = self.cards[attacker].target if attacker in self.cards else attacker.followed[0]
            leaks[attacker] = _leak(comparison, attacker, target)
        return _msd(comparison), leaks

    def fill(self, msd: Series, leaks: dict[Attacker, Leak]) -> None:
        comparison, sim = self.player.comparison, self.player.sim
        # The time axis grows in a few steps, so that early curves are not squeezed and later ones do not creep.
        end = next(sim.duration / parts for parts in (10, 5, 2, 1) if sim.now * parts <= sim.duration)
        _plot(self.msd, msd, end)
        self.note.text = " ".join(f"{own.experiment} diverges." for own in list(comparison.diverged))
        for attacker in set(self.cards) - set(leaks):
            self.cards.pop(attacker).card.delete()
        for attacker, leak in leaks.items():
            if attacker not in self.cards:
                with self.column:
                    self.cards[attacker] = _Card(attacker, self.player)
            self.cards[attacker].fill(leak, end)
            if attacker.name not in self._seen:
                self.cards[attacker].reveal()
        self._seen = {name for name in list(sim.attackers) if name in self._seen} | {
            attacker.name for attacker in leaks
        }


class _Card:
    def __init__(self, attacker: Attacker, player: Player) -> None:
        self.target, self.player, labels = attacker.followed[0], player, player.sim.network.labels
        with ui.element().classes("card eavesdropper") as self.card:
            with ui.element().classes("line"):
                ui.label(placement(attacker.eavesdropper, labels)).classes("heading")
                self.remove = ui.button("Remove", on_click=lambda: player.act(lambda sim: sim.remove(attacker.name)))
                self.remove.props("flat dense no-caps")
            self.status = ui.label().classes("status")
            for note in attacker.notes:
                ui.label(note).classes("hint")
            with ui.element() as self.charts:
                ui.label("Privacy left, %. At 100 it has learnt nothing.").classes("hint")
                self.left = _chart({"min": 0, "max": 100, "interval": 25}, legend=True)
                with ui.element().classes("line"):
                    ui.label("Its estimate, and the truth (dashed), of").classes("hint")
                    choice = ui.select({name: labels[name] for name in attacker.followed}, value=self.target)
                    choice.props("dense options-dense borderless behavior=menu").on_value_change(self._choose)
                self.estimate = _chart({"scale": True}, legend=False)

    def fill(self, leak: Leak, end: float) -> None:
        self.status.text = leak.status
        self.charts.visible = self.remove.visible = bool(leak.left)
        _plot(self.left, leak.left, end)
        _plot(self.estimate, leak.estimate, end)

    def reveal(self) -> None:
        self.card.client.run_javascript(f"getHtmlElement({self.card.id}).scrollIntoView({{block: 'nearest'}})")

    def _choose(self, event: Any) -> None:
        self.target = event.value
        self.player.version += 1


def _msd(comparison: Comparison) -> Series:
    """Return the MSD of each experiment that is shown, and of learning alone."""
    styles = dict(zip(comparison.names, looks(), strict=False))
    shown = [(sim.experiment, sim.history, styles[sim.experiment]) for sim in (comparison.sim, *comparison.overlays)]
    shown.append(("learning alone", comparison.yardstick(), _YARDSTICK))
    return [_line(name, own["time"], decibels(own["msd"]), comparison.sim.now, *look) for name, own, look in shown]


def _leak(comparison: Comparison, attacker: Attacker, target: str) -> Leak:
    """Return the curves of all followed targets or, where experiments are overlaid, those of one target in each."""
    sim, labels = comparison.sim, comparison.sim.network.labels
    if not attacker.started:
        return Leak([], [], f"It starts to listen at t = {attacker.eavesdropper.start:.6g}.")
    if comparison.overlays:
        styles = dict(zip(comparison.names, looks(), strict=False))
        twins = ((own.experiment, own.attackers.get(attacker.name)) for own in (sim, *comparison.overlays))
        curves = [(name, twin.history(target), styles[name]) for name, twin in twins if twin]
    else:
        curves = [
            (labels[name], attacker.history(name), look) for name, look in zip(attacker.followed, looks(), strict=False)
        ]
    left = [_line(name, own["time"], 100 * own["left"], sim.now, *look) for name, own, look in curves]
    left[0]["lineStyle"]["width"] = 4  # so that it still shows where tied tasks give the same curve
    if (shares := promised(sim, sim.timing.times)).any():
        left.append(_line("promised", sim.timing.times, 100 * shares * attacker.floors[target], np.inf, *_YARDSTICK))
    history = attacker.history(target)
    estimate = [
        _line(f"{name} {i + 1}", history["time"], values, sim.now, colour, style)
        for name, style in (("truth", "dashed"), ("estimate", "solid"))
        for i, (values, (colour, _)) in enumerate(zip(history[name].T[:_COORDINATES], looks(), strict=False))
    ]
    if not len(history["time"]):
        return Leak(left, estimate, "It is measured at the next recorded time.")
    status = f"{percent(history['left'][-1])} of agent {labels[target]}'s privacy is left"
    floor = f" An insider's own task leaves {percent(attacker.floors[target])}." * (attacker.floors[target] < 1)
    return Leak(left, estimate, f"{status} at t = {history['time'][-1]:.6g}.{floor}")


def _line(name: str, times: Array, values: Array, until: float, colour: str, style: str) -> dict[str, Any]:
    count = int(np.searchsorted(times, until, "right"))
    kept = np.unique(np.linspace(0, count - 1, min(count, _POINTS)).round().astype(int))
    points = [[float(times[n]), float(f"{values[n]:.5g}")] for n in kept]
    look = {"showSymbol": len(points) == 1, "symbol": "circle", "lineStyle": {"type": style, "width": 1.6}}
    return {"type": "line", "name": printable(name, _LEGEND), "data": points, "color": colour} | look


def _chart(axis: dict[str, Any], legend: bool) -> ui.echart:
    options = {
        "animation": False,
        "grid": {"left": 42, "right": 16, "top": 28 if legend else 10, "bottom": 22},
        "legend": {"show": legend, "top": 0, "type": "scroll", "itemStyle": {"opacity": 0}, "itemWidth": 18},
        "tooltip": {"trigger": "axis", "renderMode": "richText", "confine": True},
        "xAxis": {"type": "value", "min": 0, "splitLine": {"show": False}, "axisLine": {"onZero": False}},
        "yAxis": {"type": "value", "splitNumber": 3} | axis,
        "series": [],
    }
    return ui.echart(options).classes("chart")


def _plot(chart: ui.echart, series: Series, end: float) -> None:
    series = [line | {"id": str(n)} for n, line in enumerate(series)]  # else ECharts merges old and new by name
    if (series, end := float(f"{end:.6g}")) != (chart.options["series"], chart.options["xAxis"].get("max")):
        chart.options["series"], chart.options["xAxis"]["max"] = series, end
