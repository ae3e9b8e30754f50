"""The bar on top, with the timeline, and the list of what the user did."""

import math
import time
from functools import partial

from nicegui import ui

from netsim.core.errors import InputError, listing
from netsim.scenario.experiments import Eavesdropper
from netsim.stepping.actions import Action
from netsim.stepping.simulation import Simulation
from netsim.ui import stepping
from netsim.ui.view.player import Player

_SPEEDS = {"1×": 1.0, "5×": 5.0, "25×": 25.0, "max": math.inf}  # periods a second
_LONG = 0.3  # seconds after which a jump shows its progress


class Keys(ui.element, component="keys.js"):
    """It emits `toggle` for the space bar and `step` for →, and swallows the second half of a double click."""


class Controls:
    """Playing, the timeline and saving; below them, the progress of a jump, and what went wrong."""

    def __init__(self, player: Player) -> None:
        self.player, self._sliding, duration = player, False, player.sim.duration
        Keys().on("toggle", player.toggle).on("step", player.step)
        with ui.element().classes("bar"):
            ui.label("netsim").classes("brand")
            self.play = ui.button(on_click=player.toggle).props("unelevated no-caps title=Space").classes("play")
            step = ui.button("Step", icon="skip_next", on_click=player.step).classes("repeats")
            step.props("outline no-caps title='One event (→)'")
            speed = ui.toggle(list(_SPEEDS)).props("unelevated dense no-caps padding='4px 10px'")
            speed.bind_value(player, "speed", forward=_SPEEDS.get, backward={v: k for k, v in _SPEEDS.items()}.get)
            speed.props("title='Clock periods a second'")
            with ui.element().classes("timeline"):
                self.slider = ui.slider(min=0, max=duration, step=min(player.period, duration / 100), value=0)
                self.slider.props("label switch-label-side aria-label=Time")
                self.slider.on("change", lambda event: player.seek(min(event.args, duration)))
                self.slider.on("pan", lambda event: setattr(self, "_sliding", event.args == "start"))
                self.marks = ui.element().classes("marks")
            self.clock = ui.label().classes("clock")
            ui.button("Save", icon="save", on_click=self._save).props("flat no-caps title='As a new scenario'")
            with ui.element().classes("notices"):
                with ui.element().classes("card jump") as self.jump:
                    self.goal, self.progress = (
                        ui.label(),
                        ui.linear_progress(show_value=False).props("instant-feedback"),
                    )
                    ui.button("Stop", on_click=player.stop).props("outline dense no-caps padding='0 12px'")
                with ui.element().classes("card problem").props("role=alert") as self.alert:
                    self.problem = ui.label()
                    ui.button("Close", on_click=lambda: player.complain("")).props("flat dense no-caps")
        self.jump.visible = self.alert.visible = False

    def fill(self, now: float) -> None:
        player, jump = self.player, self.player.jump
        self.play.text, self.play.icon = ("Pause", "pause") if player.playing else ("Play", "play_arrow")
        digits = max(0, (3 if player.events else 1) - player.sim.timing.base.decade)
        self.clock.text = f"t = {now:,.{digits}f}"
        if not self._sliding:
            self.slider.value = round(jump.goal if jump else now, digits)
        self.problem.text, self.alert.visible = player.problem, bool(player.problem)
        self.jump.visible = bool(jump and time.monotonic() - jump.began > _LONG)
        if jump and jump.goal:
            doing = "Training the eavesdropper up to" if jump.for_eavesdropper else "Going to"
            self.goal.text, self.progress.value = f"{doing} t = {jump.goal:g}", round(jump.reached / jump.goal, 2)

    async def _save(self) -> None:
        try:
            ui.notify(await self.player.look(_save, self.player.sim))
            self.player.complain("")
        except (InputError, OSError) as error:
            self.player.complain(f"Nothing was saved: {error}")


def _save(sim: Simulation) -> str:
    sim.save(file := stepping.unused(sim, ".toml").resolve())
    return f"Saved {file}. Your actions in it: {len(sim.actions)}."


class Actions:
    """What the user did, as marks on the timeline and as a list, newest first. Only its Undo takes an action back."""

    def __init__(self, player: Player, marks: ui.element) -> None:
        self.player, self.marks = player, marks
        self._listed: list[Action] = []
        with ui.element().classes("card actions") as self.card:
            ui.label("Your actions").classes("heading")
            self.rows = ui.element().classes("rows")
        self.card.visible = False

    def fill(self, actions: list[Action]) -> None:
        if actions == self._listed:
            return
        sim = self.player.sim
        self._listed, self.card.visible = actions, bool(actions)
        self.marks.clear()
        self.rows.clear()
        for action in reversed(actions):
            when = sim.timing.base.time(action.instant)
            text = f"t = {when:.6g}: {_told(action, sim.network.labels)}"
            with self.marks:
                mark = ui.element("button").classes("mark" + " fault" * action.is_fault)
                mark.style(f"left: {100 * when / sim.duration:.2f}%").props["title"] = text
                mark.on("click", partial(self.player.seek, when))
            with self.rows, ui.element().classes("line"):
                ui.label(text)
                ui.button("Undo", on_click=partial(self.player.undo, action)).props("flat dense no-caps")


def placement(entry: Eavesdropper, labels: dict[str, str]) -> str:
    """Return an eavesdropper's name, and where it listens."""
    taps = ["all links"] if entry.links == "all" else [f"{labels[a]} – {labels[b]}" for a, b in entry.links]
    insiders = [labels[name] for name in entry.agents]
    where = [f"{word} {listing(places, 3)}" for word, places in (("on", taps), ("inside", insiders)) if places]
    return f"{entry.name} {' and '.join(where)}"


def _told(action: Action, labels: dict[str, str]) -> str:
    if action.kind == "inject":
        return placement(action.what, labels)
    names = [action.what] if isinstance(action.what, str) else action.what
    return f"{action.kind} {' – '.join(labels[name] if action.is_fault else name for name in names)}"
