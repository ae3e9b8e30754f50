"""What the prompt and the browser view share: opening a simulation, placing eavesdroppers, and new files."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from netsim.core.disk import write_new
from netsim.core.errors import InputError, listing, suggest
from netsim.core.text import printable
from netsim.scenario.experiments import Eavesdropper
from netsim.scenario.schema import Scenario
from netsim.stepping.attackers import Attacker, nearest_targets
from netsim.stepping.simulation import Simulation
from netsim.study.runner import announcing
from netsim.ui.options import PICTURES
from netsim.ui.palette import COLOURS
from netsim.ui.terminal import Bar, tell

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def start(scenario: Scenario, experiment: str | None, companions: int | None) -> Simulation:
    """Return a simulation whose first step will not have to wait for the compiler."""
    with announcing(Bar()):
        simulation = Simulation(scenario, experiment, companions=companions)
        simulation.step()
        simulation.rewind()
    if experiment is None and (others := [entry.name for entry in scenario.experiment[1:]]):
        tell(printable(f"This is the first experiment. --experiment picks another: {listing(others)}."))
    return simulation


def tap(simulation: Simulation, link: Sequence[str] | None, targets: Sequence[str] = ()) -> Attacker:
    """Tap a link, or all links. Unless there are other targets, the secrets at or nearest to its ends are wanted."""
    ends = simulation.network.senders[list(simulation.network.link(link, "tap"))].tolist() if link else []
    entry = Eavesdropper(links=[list(link)] if link else "all", targets=list(targets) or None)
    return _against(simulation, entry, ends) if link and not targets else simulation.inject(entry)


def corrupt(simulation: Simulation, agents: Sequence[str]) -> Attacker:
    """Make insiders of some agents, who want the secrets of their neighbours, or else the nearest that there are."""
    insiders = [simulation.network.agent(name, "corrupt") for name in agents]
    near = {int(other) for k in insiders for other in simulation.network.neighbours(k)}
    return _against(simulation, Eavesdropper(agents=list(agents)), sorted({*insiders, *near}))


def looks() -> Iterator[tuple[str, str]]:
    """Yield a colour and a style of line for one curve after another, without end."""
    return cycle((colour, style) for style in ("solid", "dotted") for colour in COLOURS)


def unused(simulation: Simulation, suffix: str) -> Path:
    """Return a name in the current folder that no file has yet."""
    file = simulation.model.scenario.file
    names = (Path(f"{file.stem if file else 'scenario'}-stepped-{number}{suffix}") for number in count(1))
    return next(name for name in names if not name.exists())


def plot(simulation: Simulation, file: Path) -> None:
    """Draw the MSD so far and, for each eavesdropper, what it has left of each target."""
    from netsim.ui.figures.sheet import Chart

    if (format := file.suffix[1:]) not in PICTURES:
        raise InputError(f"{file} does not end as a picture does. {suggest(format, PICTURES)}")
    panels = [partial(_msd_panel, simulation)]
    panels += [partial(_left_panel, simulation, attacker) for attacker in simulation.eavesdroppers.values()]
    write_new(file, Chart("stepped", "", [*panels], columns=1, cell=(7, 2.5)).render(format))


def _msd_panel(simulation: Simulation, axes: "Axes", _: object) -> None:
    history = simulation.history
    axes.plot(history["time"], 10 * np.log10(history["msd"].clip(1e-300)), color=COLOURS[0])
    _label(axes, simulation, f"Run 0 of {simulation.experiment}", "MSD (dB)")


def _left_panel(simulation: Simulation, attacker: Attacker, axes: "Axes", _: object) -> None:
    for (colour, style), name in zip(looks(), attacker.followed, strict=False):
        curves, label = attacker.history(name), printable(simulation.network.labels[name], 24)
        axes.plot(curves["time"], 100 * curves["left"], color=colour, linestyle=style, label=f"agent {label}")
    axes.lines[0].set_linewidth(4)  # so that it still shows where tied tasks give the same curve
    axes.legend(frameon=False, ncols=2)  # its own, as each eavesdropper has other targets
    axes.set_ylim(0, 105)
    _label(axes, simulation, attacker.name, "Privacy left (%)")


def _label(axes: "Axes", simulation: Simulation, title: str, quantity: str) -> None:
    axes.set(title=printable(title, 80), xlabel="Time", ylabel=quantity)
    axes.set_xlim(0, 1.02 * (simulation.now or simulation.duration))
    axes.grid()


def _against(simulation: Simulation, entry: Eavesdropper, agents: list[int]) -> Attacker:
    targets = nearest_targets(simulation.companion_plan, entry, agents)
    return simulation.inject(entry.model_copy(update={"targets": targets}))
