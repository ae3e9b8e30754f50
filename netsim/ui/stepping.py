"""What the prompt and the browser view share: opening a simulation, placing eavesdroppers, and new files."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from netsim.core.errors import InputError, listing, suggest
from netsim.engine.attackers import Attacker
from netsim.engine.simulation import Simulation
from netsim.scenario.saving import new_file
from netsim.scenario.schema import Eavesdropper, Scenario
from netsim.study.runner import announcing
from netsim.ui.terminal import Bar, tell
from netsim.ui.wording import printable

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999"]  # Okabe and Ito's
_FORMATS = (".png", ".pdf", ".svg")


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
    """Tap a link, or all links. Unless there are other targets, the secrets of its two ends are wanted."""
    ends = list(simulation.network.senders[list(simulation.network.link(link, "tap"))]) if link else []
    return _inject(simulation, list(targets) or _with_secrets(simulation, ends), links=[link] if link else "all")


def corrupt(simulation: Simulation, agents: Sequence[str]) -> Attacker:
    """Make insiders of some agents, who want the secrets of their neighbours."""
    insiders = {simulation.network.agent(name, "corrupt") for name in agents}
    near = {int(other) for k in insiders for other in simulation.network.neighbours(k)}
    return _inject(simulation, _with_secrets(simulation, sorted(near - insiders)), agents=agents)


def unused(simulation: Simulation, suffix: str) -> Path:
    """Return a name in the current folder that no file has yet."""
    file = simulation.model.scenario.file
    names = (Path(f"{file.stem if file else 'scenario'}-stepped-{number}{suffix}") for number in count(1))
    return next(name for name in names if not name.exists())


def plot(simulation: Simulation, file: Path) -> None:
    """Draw the MSD so far and, for each eavesdropper, what it has left of each target."""
    from matplotlib.figure import Figure

    if file.suffix not in _FORMATS:
        raise InputError(f"{file} does not end as a picture does. {suggest(file.suffix, _FORMATS)}")
    attackers, history = list(simulation.eavesdroppers.values()), simulation.history
    figure = Figure((7, 3 + 2 * len(attackers)), dpi=130, layout="constrained")
    top, *others = figure.subplots(1 + len(attackers), sharex=True, squeeze=False)[:, 0]
    top.plot(history["time"], 10 * np.log10(history["msd"].clip(1e-300)), color=COLOURS[0])
    top.set_title(f"Run 0 of {simulation.experiment}", parse_math=False, loc="left")
    top.set(ylabel="MSD (dB)")
    for axes, attacker in zip(others, attackers, strict=True):
        for colour, name in zip(COLOURS, attacker.followed, strict=False):
            curves = attacker.history(name)
            axes.plot(curves["time"], 100 * curves["left"], color=colour, label=f"agent {name}")
        axes.lines[0].set_linewidth(4)  # so that it still shows where tied tasks give the same curve
        axes.set_title(attacker.name, parse_math=False, loc="left")
        axes.set(ylabel="Privacy left (%)", ylim=(0, 105))
        for text in axes.legend(frameon=False, ncols=2).get_texts():
            text.set_parse_math(False)
    for axes in figure.axes:
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[-1].set(xlabel="Time")
    with new_file(file) as stream:
        figure.savefig(stream, format=file.suffix[1:])


def _with_secrets(simulation: Simulation, agents: list[int]) -> list[str]:
    return [simulation.network.ids[k] for k in agents if simulation.model.prior.traces[k]]


def _inject(simulation: Simulation, targets: list[str], **keys: Any) -> Attacker:
    return simulation.inject(Eavesdropper(targets=targets or None, **keys))
