"""What an experiment promises, and the verdict on it from the live eavesdroppers, as `netsim run` would word it."""

import math

import numpy as np
import xarray as xr

from netsim.core.errors import listing
from netsim.core.kernel import Array
from netsim.eavesdropper.listeners import overlooked
from netsim.results.evidence import falls_short
from netsim.results.stack import stack
from netsim.results.verdicts import WORDS, Verdict, percent, verdicts
from netsim.stepping.attackers import Attacker
from netsim.stepping.simulation import Simulation
from netsim.stepping.stepper import Diverged
from netsim.study.outcome import describe


def promised(sim: Simulation, times: Array) -> Array:
    """Return the share of each secret's variance that is promised at these times. A wider prior makes it smaller."""
    scales = np.append(1.0, sim.timing.scales())[np.searchsorted(sim.timing.times, times, "right")]
    return sim.companion_plan.protocol.privacy / scales


def promise(sim: Simulation) -> str:
    """Return the promise in a sentence."""
    if share := sim.entry.privacy:
        present = float(promised(sim, np.array(sim.now)))
        since = f" That is {percent(present)} of its variance now." * (present != share)
        return f"An outsider stays at least {percent(share)} as unsure of each agent's secret as at first.{since}"
    if epsilon := sim.entry.epsilon:
        facts = describe(sim.companion_plan)
        if "epsilon" not in facts:
            return f"None: theory does not give ε = {epsilon:g} in this scenario."
        if neighbours := facts["neighbours"].item():
            return f"Differential privacy, with ε = {epsilon:g} at δ = {sim.model.scenario.delta:g}. {neighbours}"
        return f"Differential privacy: {facts['bound'].item()}"
    return "None: this experiment promises no share of privacy."


def worst_verdict(sim: Simulation, diverged: bool, thorough: bool) -> Verdict:
    """Return the worst of the verdicts so far. Unless `thorough`, only the targets that have curves are measured."""
    started = [attacker for attacker in sim.attackers.values() if attacker.started]
    doubts = ["the run diverges."] * diverged
    if left_out := [entry.name for entry in sim.model.scenario.eavesdropper if entry.name not in sim.attackers]:
        doubts.append(f"{listing(left_out)} cannot be stepped; netsim run judges all eavesdroppers.")
    found = []
    if not started:
        doubts.append("nobody has listened yet. Tap a link or corrupt an agent, and play.")
    elif not math.isclose(sim.companions_now, sim.now):
        doubts.append("the eavesdroppers have not been trained up to this time.")
    else:
        try:
            found = _judged(sim, started, thorough)
        except Diverged as error:
            doubts.append(str(error))
    found += [Verdict(sim.experiment, "", "unknown", f"unknown: {doubt}") for doubt in doubts]
    return min(found, key=lambda verdict: WORDS.index(verdict.word))


def _judged(sim: Simulation, attackers: list[Attacker], thorough: bool) -> list[Verdict]:
    figures = stack({attacker.name: _figures(sim, attacker, thorough) for attacker in attackers}, "eavesdropper")
    facts = describe(sim.companion_plan).assign(experiment=sim.experiment, promised=promised(sim, np.array(sim.now)))
    facts["blurred"] = overlooked(sim.companion_plan.protocol)
    return verdicts(xr.Dataset({**facts.variables, **figures.variables}))


def _figures(sim: Simulation, attacker: Attacker, thorough: bool) -> xr.Dataset:
    """Return an eavesdropper's figures at present, under the names that they have in a result."""
    targets = attacker.targets if thorough else attacker.followed
    left, error, heard = np.array([attacker.finding(name)[1:] for name in targets]).T
    floors = np.array([attacker.floors[name] for name in targets])
    widening = 2**0.5 if len(targets) > 1 else 1.0  # as the worst of several is chosen
    margins = left - promised(sim, np.array(sim.now)) * floors
    breaches = (
        time
        for name in attacker.followed
        for past in [attacker.history(name)]
        for time, margin, spread in zip(
            past["time"],
            past["left"] - promised(sim, past["time"]) * attacker.floors[name],
            past["left_se"],
            strict=True,
        )
        if falls_short(margin, widening * spread)
    )
    worst, wanted = margins.argmin(), attacker.eavesdropper.secret or sim.model.secret
    is_sample = attacker.leaves_some_out or targets != attacker.targets
    figures = {
        "left": ("target", left),
        "left_se": ("target", error),
        "floor": ("target", floors),
        "margin": margins[worst],
        "margin_se": widening * error[worst],
        "broken_at": min(breaches, default=np.nan),
        "heard": "something" if heard.any() else "nothing",
        "target_secret": sim.model.secret_names[wanted] if isinstance(wanted, str) else "secret",
        "target_sample": f"a sample: the {len(targets)} nearest agents" if is_sample else "",
    }
    return xr.Dataset(figures, {"target": [sim.network.labels[name] for name in targets]})
