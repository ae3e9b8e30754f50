"""Figures of the strategies of obfuscation (Braca et al., Fig. 1), and of the errors of private means."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, StrMethodFormatter

from netsim.results.cases import swept
from netsim.results.variables import is_private_mean
from netsim.theory import obfuscation
from netsim.ui.figures.panels import name_rows
from netsim.ui.figures.series import lines
from netsim.ui.figures.sheet import Chart, Legend
from netsim.ui.palette import COLOURS

_MULTIPLES = 1.1, 1.25, 1.5  # of τ_min. The paper names only the first, and its last panel is τ → ∞
_CURVES = {
    obfuscation.WITH_PRIOR: ("Perturbing, with prior (10)", "--"),
    obfuscation.PERTURBING: ("Perturbing, no prior (12)", "-."),
    obfuscation.PRESERVING: ("Preserving (15)", "-"),
}


def strategies(result: xr.Dataset, x: str) -> Chart | None:
    """The privacy that each learning error allows, after four numbers of steps, with the runs' own figures."""
    if swept(result) or "second_eigenvalue_exact" not in result:
        return None
    eigenvalues, agents = result["second_eigenvalue_exact"].to_numpy(), int(result["network_agents"])
    obfuscated = np.flatnonzero((result["mechanism"].to_numpy() != "") & ~np.isnan(eigenvalues))
    if (
        not len(obfuscated)
        or not 0 < obfuscation.least_steps(eigenvalue := eigenvalues[obfuscated[0]], agents) < np.inf
    ):
        return None
    caption = (
        f"Privacy against learning error for λ = {eigenvalue:.4g} and N = {agents:,}, with Φ(τ) at its bound λ^τ "
        "(Braca et al., Fig. 1). Grey errors are out of reach. Markers are the runs at that τ, or at their end."
    )
    return Chart("strategies", caption, [partial(_panel, result, eigenvalue, m) for m in (*_MULTIPLES, np.inf)])


def _panel(result: xr.Dataset, eigenvalue: float, multiple: float, ax: Axes, legend: Legend) -> None:
    agents = int(result["network_agents"])
    tau = multiple * obfuscation.least_steps(eigenvalue, agents)
    lag = max(agents * eigenvalue**tau, 1e-9)  # so that eq. 15 still rises from zero in the limit
    errors = np.geomspace(lag, 1, 600)
    for strategy, (label, dashes) in _CURVES.items():
        legend[label] = {"color": "0.2", "linestyle": dashes}
        ax.plot(errors, obfuscation.trade_off(strategy, errors, lag, agents), label=strategy, **legend[label])
    ax.axvspan(0, lag, color="0.94", linewidth=0)
    if (crossing := obfuscation.crossing(lag, agents)) > 0:
        privacy = float(obfuscation.trade_off(obfuscation.PRESERVING, crossing, lag, agents))
        legend["Crossing"] = {"color": "0.2", "marker": "o", "markerfacecolor": "white", "linestyle": ""}
        ax.plot(crossing, privacy, label="crossing", clip_on=False, zorder=4, **legend["Crossing"])
        ax.annotate(f"{crossing:.3f}", (crossing, privacy), (-5, 5), textcoords="offset points", ha="right")
    for line in lines(result):
        own = result.isel(line.place)
        gaps = abs(own["steps_exact"].to_numpy() - tau)
        when = int(gaps.argmin()) if multiple < np.inf else -1
        if np.isclose(own["second_eigenvalue_exact"], eigenvalue) and not 0.02 * tau < gaps[when]:
            error, index = own["learning_error"][when], own["privacy_index"][-1]
            legend[line.label] = line.style | {"linestyle": ""}
            across, up = own["learning_error_se"][when], own["privacy_index_se"][-1]
            ax.errorbar(error, index, up, across, zorder=3, **legend[line.label])
    title = f"τ = {multiple:g} τmin = {tau:,.0f}" if multiple < np.inf else "τ → ∞"
    ax.set(title=title, xlim=(-0.02, 1.02), ylim=(0, 1.1), xlabel="Learning error", ylabel="Privacy index")


def rates(result: xr.Dataset, x: str) -> Chart | None:
    """Each private mean's error beside its formula, and the power of a tap's best test beside its bound."""
    if swept(result) or not is_private_mean(result):
        return None
    final = result.isel(time=-1)
    error = partial(_beside, final, "msd", "msd_exact", title="Mean squared error", xscale="log")
    power = partial(_beside, final, "tap_power", "tap_bound", title="Power of a tap's best test", xlim=(0, 1.02))
    caption = "Each error beside its formula, and a tap's power between neighbouring inputs beside the bound γe^ε."
    return Chart("rates", caption, [error, power])


def _beside(final: xr.Dataset, name: str, reference: str, ax: Axes, legend: Legend, **settings: Any) -> None:
    rows = np.arange(final.sizes["experiment"])
    legend["Measured"] = {"color": COLOURS[0], "marker": "o", "linestyle": ""}
    ax.errorbar(final[name], rows, xerr=final[f"{name}_se"], **legend["Measured"])
    if reference in final:
        legend["Formula or bound"] = {"color": "0.1", "marker": "|", "markersize": 11, "linestyle": ""}
        ax.plot(final[reference], rows, zorder=3, **legend["Formula or bound"])
    ax.set(**settings)
    name_rows(ax, final.indexes["experiment"])
    if ax.get_xscale() == "log":  # its own labels would be mathtext
        ax.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), major_locator=LogLocator(numticks=4))
        ax.tick_params("x", which="minor", labelbottom=False)
    ax.grid()
