"""What each variable of a result is. To declare one, add an entry: tables, figures, goals and the report follow it."""

from dataclasses import dataclass, replace
from typing import Literal

import xarray as xr

DECIBELS, SHARE, RATIO = "dB", "share", "ratio"  # both of the last are shown in percent; a share lies in [0, 1]
USERS = "user's"  # the unit of the user's flows or target, which the result holds as `unit`

# The variables that go with NAME, and what a table calls them.
COMPANIONS = {
    "{}_exact": "exact",
    "steady_{}": "steady",
    "steady_{}_exact": "steady exact",
    "steady_state_{}": "steady state",
    "{}_alone": "learning alone",
    "steady_{}_alone": "steady, learning alone",
}


@dataclass(frozen=True)
class Variable:
    """One variable of a result. Its values are linear; `unit` says how they are shown."""

    name: str
    title: str
    dims: tuple[str, ...] = ()  # beside `experiment` and the swept keys
    unit: str = ""  # one of the four above, or any word, such as "J"
    better: Literal["lower", "higher", ""] = ""
    meaning: str = ""  # completes "TITLE is …"
    figure: str = ""  # that draws it; a new name makes a new figure. Default: its own, if it has a curve
    tabled: Literal["everywhere", "report", "apart"] = "everywhere"  # apart: not as a row of its own
    measures_error: bool = False  # learning alone has it too. Experiments are compared by the first such one
    replaces: tuple[str, ...] = ()  # variables that say nothing more beside this one
    secret: bool = False  # it gives the user's own data away, so the report leaves it out
    zero_below: float = 0.0  # smaller values are rounding
    signed: bool = False  # a gain or a loss
    recorded: bool = False  # agents make it with `record`, so users' agents may too
    unit_of: str = ""  # it has its unit only in results with this variable

    def explanation(self) -> str:
        """Return what it means and which way is better, or nothing if neither is known."""
        meaning = f"{self.title} is {self.meaning}." if self.meaning else ""
        subject = f"{self.better.capitalize()}" if meaning else f"{self.title}: {self.better}"
        return f"{meaning} {subject} is better.".lstrip() if self.better else meaning


_TIME, _AGENT, _TARGET = ("time",), ("agent",), ("eavesdropper", "target", "time")
_MSD = "the mean squared distance of an agent's estimate from the truth; 3 dB less is half of it"
_LEFT = "the share of a secret's variance that an attacker cannot explain, for the worst-off agent; 100% is no leak"

# In the order of the tables.
# fmt: off
_DECLARED = [
    # Accuracy
    Variable("test_error", "Test error", (), USERS, "lower", "the RMS error of predictions on held-out rows",
             "overview", measures_error=True, replaces=("msd",)),
    Variable("flow_error", "Flow error", (), USERS, "lower", "the mean absolute error of a link's estimated flow",
             measures_error=True),
    Variable("demand_error", "Demand error", (), USERS, "lower", "the mean absolute error of an estimated demand",
             measures_error=True),
    Variable("release_error", "Error of the released sums", (), RATIO, "lower",
             "how far a column of the released table sums from its margin, on average", "overview",
             measures_error=True, replaces=("msd",)),
    Variable("learning_error", "Learning error", _TIME, DECIBELS, "lower",
             "the squared error of an agent's estimate of the mean, over that mean's own variance; 0 dB is a guess",
             "overview", measures_error=True, replaces=("msd",)),
    Variable("msd", "MSD", _TIME, DECIBELS, "lower", _MSD, "overview", measures_error=True),
    Variable("accuracy", "Accuracy", (), SHARE, "higher", "the share of unseen labels that are predicted right",
             "overview", measures_error=True),
    Variable("agent_msd", "MSD", _AGENT, DECIBELS, "lower", _MSD, tabled="apart"),
    # Privacy
    Variable("privacy_error", "Privacy error", _TIME, DECIBELS, "higher",
             "a neighbour's squared error about an agent's task, from one message and its own estimate", "privacy"),
    Variable("privacy_index", "Privacy index", _TIME, "", "higher",
             "the share of a value's variance that another agent cannot explain", "privacy", zero_below=1e-12),
    Variable("promised", "Privacy promised", (), SHARE, "", "the share of each secret that should be left", "privacy"),
    Variable("privacy_left", "Left", ("attack", "time"), SHARE, "higher", _LEFT, "overview"),
    Variable("agent_left", "Left", ("attack", "agent"), SHARE, "higher", _LEFT, "network", "apart"),
    Variable("noise_power", "Noise power", _TIME, DECIBELS, "", "the mean variance of the noise that agents add",
             recorded=True),
    Variable("silent_share", "Runs with no noise", _TIME, SHARE, "lower", recorded=True),
    # Eavesdroppers
    Variable("left", "Left", _TARGET, SHARE, "higher", _LEFT, "eavesdroppers"),
    Variable("information", "Bits learnt", _TARGET, "", "lower", "a lower bound on what it has learnt of that secret",
             tabled="report"),
    Variable("attack_left", "Left by its own attack", _TARGET[:2], SHARE, "higher",
             "what the attack that the eavesdropper names leaves on its own"),
    Variable("recovered", "Rows recovered", _TARGET[:2], SHARE, "lower",
             "the share of an agent's training rows whose features the eavesdropper reads from the messages"),
    Variable("error", "Squared error", _TARGET, "", "higher", tabled="apart"),
    Variable("rms_error", "RMS error", _TARGET, USERS, "higher", "the eavesdropper's error about that secret",
             unit_of="flow_error"),
    Variable("floor", "Floor", _TARGET[:2], SHARE, "", "the share that is left once the insiders' own tasks are known"),
    Variable("left_epsilon", "ε", _TARGET[:2], "", "lower",
             "that of differential privacy against this eavesdropper, for values one prior standard deviation apart"),
    Variable("margin", "Margin", ("eavesdropper",), RATIO, "higher", tabled="apart"),
    Variable("learnt", "Secrets learnt", ("eavesdropper", "insider"), "", "lower",
             "the shares of other agents' secrets that an insider uncovers, added up", tabled="apart"),
    Variable("insider_left", "Left", ("eavesdropper", "target", "insider"), SHARE, "higher", _LEFT, tabled="apart"),
    Variable("rand_index", "Adjusted Rand index", ("eavesdropper", "time"), "", "lower",
             "how well the traffic gives the groups away; 1 is exactly, and 0 a guess", "communities"),
    Variable("rate_error", "RMS error of the rates", ("eavesdropper", "time"), "", "higher",
             "the observer's error about how often links come and go"),
    Variable("schedules_watched", "Schedules watched", ("eavesdropper",)),
    # Tables
    Variable("cell_error", "Distance of the released cells", (), RATIO, "higher",
             "how far a released cell lies from yours, as a share of yours, on average"),
    Variable("relative_error", "Relative error", ("row", "column"), "", "higher",
             "how far a released cell lies from yours, as a share of yours", "cells", secret=True),
    Variable("released", "Released", ("row", "column"), secret=True),
    Variable("margin_error", "Margin error", _AGENT, RATIO, "lower", "how far an agent's sum lies from its margin"),
    Variable("released_column_error", "Released column error", ("column",), RATIO, "lower",
             "how far a column's released cells sum from its margin", "task"),
    # Flows
    Variable("flow_error_by_link", "Flow error by link", ("link",), USERS, "lower", "", "task", "report"),
    Variable("demand_error_by_agent", "Demand error by agent", _AGENT, USERS, "lower", "", "task", "report"),
    # Records
    Variable("gain", "Gain", _AGENT, RATIO, "higher", "the share of its error alone that an agent saves", "task",
             signed=True),
    Variable("test_error_by_agent", "Test error by agent", _AGENT, USERS, "lower", "", "task"),
    Variable("accuracy_by_agent", "Accuracy by agent", _AGENT, SHARE, "higher", "", "task", replaces=("msd",)),
    Variable("alone_error", "Alone", _AGENT, USERS, "lower", "an agent's test error without its neighbours"),
    Variable("least_squares_error", "Least squares", _AGENT, USERS, "lower", "that of a fit to its own training rows"),
    Variable("rows_skipped", "Rows skipped", _AGENT),
    Variable("coefficients", "Coefficients", ("agent", "feature"), secret=True),
    Variable("pooling", "Pooling", meaning="how far an agent moves from its own fit (0) to its neighbours' (1)"),
    # Averages
    Variable("drift", "Drift of the average", _TIME, "", "lower", "how far late or lost messages have moved the mean",
             zero_below=1e-12),
    Variable("phi", "Φ, mean of the diagonal", _TIME),
    Variable("steps", "Steps τ", _TIME),
    Variable("second_eigenvalue", "Second eigenvalue λ"),
    Variable("least_steps", "Least steps τmin"),
    Variable("crossing_error", "Preserving wins below the error"),
    Variable("target_error", "Target error"),
    Variable("curve_perturbing_with_prior", "Privacy, perturbing with the prior (10)", ("allowed_error",)),
    Variable("curve_perturbing", "Privacy, perturbing (12)", ("allowed_error",)),
    Variable("curve_preserving", "Privacy, preserving (15)", ("allowed_error",)),
    # Differential privacy
    Variable("epsilon", "ε", (), "", "lower", "that of differential privacy, at the scenario's δ"),
    Variable("tap_level", "Tap's test: level γ", meaning="how often a tap's best test raises a false alarm"),
    Variable("tap_power", "Tap's test: power", (), "", "lower", "how often that test detects a change of the input"),
    Variable("tap_bound", "Tap's test: bound", meaning="the most power that ε allows"),
    # Costs
    Variable("bits_sent", "Bits sent", (), "", "lower", "what all agents send in one run", "costs"),
    Variable("energy", "Energy", (), "J", "lower", "what all radios spend in one run", "costs"),
    Variable("worst_energy", "Energy of the busiest agent", (), "J", "lower",
             "what the radio spends in one run whose battery runs out first", "costs"),
    Variable("bits_sent_by_agent", "Bits sent by agent", _AGENT, "", "lower", "", "costs", "apart"),
    Variable("energy_by_agent", "Energy by agent", _AGENT, "J", "lower", "", "batteries", "report"),
    Variable("bits_so_far", "Bits sent so far", _TIME, "", "lower", "", "costs", "apart"),
    Variable("energy_so_far", "Energy so far", _TIME, "J", "lower", "", "costs", "apart"),
    Variable("waiting_time", "Wait in a queue", (), "", "lower", "the mean time that a message waits for its link"),
    Variable("clipped", "Numbers clipped", _TIME, SHARE, "lower", "the share that lies outside the range of bits",
             zero_below=1e-4, recorded=True),
    # What describes the run
    Variable("messages", "Messages", ("fate",), tabled="apart"),
    Variable("messages_lost", "Messages lost", (), SHARE, tabled="apart"),  # the table works it out
    Variable("agent_steps", "Ticks", tabled="apart"),
    Variable("final_time", "Final time", tabled="apart"),
    Variable("diverged_at", "Diverged by time", tabled="apart"),
    Variable("privacy_broken_at", "Broken at time", ("attack",), tabled="apart"),
    Variable("broken_at", "Broken at time", ("eavesdropper",), tabled="apart"),
    Variable("network_agents", "Agents", tabled="apart"),
    Variable("network_links", "Links", tabled="apart"),
    Variable("network_components", "Components", tabled="apart"),
    Variable("link_ends", "Ends of the links", ("edge", "end"), tabled="apart"),
    Variable("position", "Position", ("agent", "axis"), tabled="apart"),
]
# fmt: on
VARIABLES = {own.name: own for own in _DECLARED}
# The variables that hold text: those that verdicts quote, and the others.
IN_VERDICTS = (
    "proven",
    "bound",
    "secret",
    "assumes",
    "exposes",
    "blurred",
    "sample",
    "tap_sample",
    "heard",
    "target_secret",
    "target_sample",
)
_TEXTS = (*IN_VERDICTS, "protocol", "mechanism", "unit", "agent_name", "worst_insider", "diverged_agent")


def variable(name: str) -> Variable:
    """Return a variable's declaration. A companion has that of its variable, and an unknown one goes by its name."""
    if name in VARIABLES:
        return VARIABLES[name]
    if base := _base(name, VARIABLES):
        own = VARIABLES[base]
        averaged = name.startswith("steady_")
        return replace(own, name=name, dims=tuple(dim for dim in own.dims if not (averaged and dim == "time")))
    words = name.replace("_", " ")
    return Variable(name, words[:1].upper() + words[1:])


def is_declared(name: str) -> bool:
    """Return whether a name is that of a declared variable, or of a companion of one."""
    return name in VARIABLES or _base(name, VARIABLES) is not None


def may_score(name: str) -> bool:
    """Return whether a task may give a figure, with one value for an experiment, this name."""
    own = VARIABLES.get(name)
    return not is_taken(name) or bool(own and own.measures_error and not own.dims)


def is_taken(name: str) -> bool:
    """Return whether a variable that agents record under this name would overwrite, or pass for, another."""
    dims = {"experiment", *(dim for own in VARIABLES.values() for dim in own.dims)}
    return name in (*dims, *_TEXTS) or (is_declared(name) and not (name in VARIABLES and VARIABLES[name].recorded))


def _base(name: str, among: "xr.Dataset | dict[str, Variable]") -> str | None:
    """Return the variable of which this is the standard error or another companion."""
    plain = name.removesuffix("_se")
    forms = (form.split("{}") for form in ("{}", *COMPANIONS))
    bases = (plain.removeprefix(before).removesuffix(after) for before, after in forms)
    return next((base for base in bases if base != name and base in among), None)


def measured(figures: xr.Dataset) -> list[Variable]:
    """Return the variables that hold numbers, without their companions: the declared ones in order, then others."""
    names = [str(name) for name in figures.data_vars if figures.variables[name].dtype.kind in "fi"]
    others = [name for name in names if name not in VARIABLES and not _base(name, VARIABLES)]
    others = [name for name in others if not _base(name, figures)]
    return [*(own for own in VARIABLES.values() if own.name in names), *map(variable, others)]


def shown(figures: xr.Dataset) -> list[Variable]:
    """Return the variables that tables and figures show unasked."""
    every = measured(figures)
    replaced = {name for own in every for name in own.replaces}
    if "tap_power" in figures and not (figures["tap_power"].notnull() & (figures["promised"] == 0)).any():
        replaced |= {"tap_level", "tap_power", "tap_bound"}  # a mask's ε only restates its promise
    return [own for own in every if own.tabled != "apart" and own.name not in replaced]


def accuracy(figures: xr.Dataset) -> Variable:
    """Return the variable by which this kind of task's experiments are compared."""
    there = [own for own in VARIABLES.values() if own.name in figures]
    replaced = {name for own in there for name in own.replaces}
    return next(own for own in there if own.measures_error and own.name not in replaced)


def is_private_mean(figures: xr.Dataset) -> bool:
    """Return whether ε is the whole promise. The ε of a mask or of records comes with a sentence on `neighbours`."""
    return "tap_power" in figures and bool(
        (figures["tap_power"].notnull() & (figures.get("neighbours", "") == "")).any()
    )
