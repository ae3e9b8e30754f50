"""Find an agent or a link, look into it, and act on it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from nicegui import ui

from netsim.stepping.simulation import Simulation
from netsim.ui import stepping
from netsim.ui.view.player import Player

_COLUMNS = [{"name": name, "field": name, "label": name, "align": "left"} for name in ("name", "text")]
_EAVESDROPPING: dict[str, Callable[..., object]] = {"Tap": stepping.tap, "Corrupt": stepping.corrupt}


class Picked(NamedTuple):
    """An agent, the two ends of a link, or nothing; and what there is to say of it and to do to it."""

    ids: list[str]
    title: str
    facts: dict[str, str]
    verbs: list[str]


class Selection:
    """`on_pick` is told the numbers of the agent, or of the link's ends, that the user chose from a list."""

    def __init__(self, player: Player, on_pick: Callable[[list[int]], None]) -> None:
        self.player, self.on_pick, self.numbers = player, on_pick, list[int]()
        self._shown: tuple[list[str], list[str]] | None = None
        with ui.element().classes("card selection"):
            self._chooser("Find an agent", {k: self._entry(k) for k in range(player.sim.network.size)}, [])
            self.title, self.buttons = ui.label().classes("heading"), ui.element().classes("buttons")
            self.hint = ui.label("Click an agent to inspect, corrupt or crash it, or a link to tap or cut it.")
            self.hint.classes("hint")
            self.facts = ui.table(rows=[], columns=_COLUMNS, row_key="name").props("dense flat hide-header")

    def read(self) -> Picked:
        sim = self.player.sim
        ids = [sim.network.ids[k] for k in self.numbers]
        if not ids:
            return Picked(ids, f"Experiment {sim.experiment}", sim.describe()[1], [])
        if len(ids) == 1:
            return Picked(
                ids, *sim.agents[ids[0]].describe(), ["Corrupt", "Recover" if ids[0] in sim.crashed else "Crash"]
            )
        state = "cut" if tuple(ids) in sim.cuts else "down" if tuple(ids) in sim.down else "up"
        flying = "\n".join(map(str, [m for m in sim.in_flight if {m.sender, m.receiver} == set(ids)][:10]))
        title, facts = (
            "Link " + " – ".join(map(sim.network.labels.__getitem__, ids)),
            {"state": state, "in flight": flying or "none"},
        )
        return Picked(ids, title, facts, ["Tap", "Restore" if state == "cut" else "Cut"])

    def fill(self, picked: Picked) -> None:
        self.title.text, self.hint.visible = picked.title, not picked.ids
        self.facts.rows = [{"name": name, "text": text} for name, text in picked.facts.items()]
        if (picked.ids, picked.verbs) == self._shown:
            return
        self._shown, network = (picked.ids, picked.verbs), self.player.sim.network
        self.buttons.clear()
        with self.buttons:
            for verb in picked.verbs:
                action = partial(self.player.act, partial(_do, verb, picked.ids), eavesdrops=verb in _EAVESDROPPING)
                ui.button(verb, on_click=action).props("outline no-caps")
            if len(picked.ids) == 1:
                k = network.agent(picked.ids[0], "view")
                links = {other: f"to {self._entry(other)}" for other in network.neighbours(k).tolist()}
                self._chooser(f"Pick a link ({len(links):,})", links, [k])

    def _entry(self, k: int) -> str:
        network = self.player.sim.network
        own = network.ids[k]
        return own if network.names.get(k, own) == own else f"{network.names[k]} ({own})"

    def _chooser(self, label: str, options: dict[int, str], others: list[int]) -> None:
        """Add a list that can be searched. It is empty again after each choice, so that the keys play and step."""

        def choose(event: Any) -> None:
            if event.value is not None:
                self.on_pick(sorted([event.value, *others]))
                event.sender.value = None
                event.sender.run_method("blur")

        ui.select(options, label=label, with_input=True, on_change=choose).props(
            "dense outlined options-dense behavior=menu"
        )


def _do(verb: str, ids: list[str], sim: Simulation) -> None:
    if verb in _EAVESDROPPING:
        _EAVESDROPPING[verb](sim, ids)
    else:
        getattr(sim, verb.lower())(*ids)
