"""What the shape of an experiment's curves says: that it diverges, or that its steady figures are not steady yet."""

import numpy as np
import xarray as xr

from netsim.bus.timing import Timing
from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.engine.plan import Plan
from netsim.engine.schedule import play
from netsim.engine.tally import Divergence
from netsim.results.evidence import SURE
from netsim.theory.loop import SIZE
from netsim.theory.rules import Rules
from netsim.theory.stability import loop_of

_MOVE = 0.05  # the share by which a curve must change to count as moving
_LEAST_SHARE = 0.005  # and the change in a share that is left, which falls for ever on its way to zero


def runaway(plan: Plan, figures: xr.Dataset) -> Divergence | None:
    """Catch a divergence too slow to reach the limit on errors. Theory decides where it can, and else the curve."""
    msd, errors = figures["msd"].to_numpy(), figures["msd_se"].to_numpy()
    inputs = 1e-12 * plan.error_limit  # the size of all that goes into an error
    high, half = 1e3 * inputs * plan.model.sizes.max(), msd[(len(msd) - 1) // 2 :]
    rising = len(half) > 1 and half[len(half) // 2 :].mean() > (1 + _MOVE) * half[: len(half) // 2].mean()
    if not ((rising and msd[-1] > 1e-20 * inputs) or msd[-1] > 10 * inputs):
        return None
    unstable = msd[-1] > high and msd[-1] > 4 * half[0]
    if (stable := _stable(plan)) is not None:
        unstable = unstable or not stable
    elif "noise_power" in figures:  # the agents set their own noise, which may grow as it likes
        unstable = False
    elif msd[-1] > 2 * max(msd[0], inputs):
        unstable = unstable or _outgrows_noise(plan.timing, msd, errors)
    if not unstable:
        return None
    record = np.argmax(msd > high) if msd.max() > high else len(msd) - 1
    return Divergence(int(record), int(figures["agent_msd"].to_numpy().argmax()))


def _stable(plan: Plan) -> bool | None:
    """Return what `netsim check` says of the mean square, or None if theory cannot tell."""
    if "data" not in plan.model.scenario.task.offers or plan.model.starts[-1] > SIZE or plan.timing.random:
        return None
    try:
        return loop_of(Rules(plan.protocol, play), plan.timing).stable
    except NoTheory:
        return None


def _outgrows_noise(timing: Timing, msd: Array, errors: Array) -> bool:
    """Return whether the MSD grows faster than noise can pile up, which is in proportion to the time.

    That time runs from when the last event has been felt. The later half of it is judged, by the means of its quarters.
    """
    delay = (timing.qualities["least"] + timing.qualities["spread"]).max()
    ages = timing.records - (max((event.time for event in timing.script), default=0) + delay + timing.strides.max())
    if not (length := np.count_nonzero(ages > abs(ages[-1]) / 2) // 4):
        return False
    ages, levels, spreads = (values[-4 * length :].reshape(4, length).mean(axis=1) for values in (ages, msd, errors))
    line = ages[-1] / ages[0] * (levels[0] + 2 * spreads[0])
    return bool((levels[1:] > (1 + _MOVE) * levels[:-1]).all() and levels[-1] > 1.2 * line)


def unsteady_notes(plan: Plan, figures: xr.Dataset) -> list[str]:
    """Name the steady figures whose curves still fall, or still rise, over the times that they average."""
    if plan.timing.steady is None:
        return []
    moving: dict[float, list[str]] = {-1: [], 0: [], 1: []}
    for name in (str(name) for name in figures if f"steady_{name}" in figures and f"{name}_se" in figures):
        curves, errors = (figures[key].to_numpy().reshape(-1, len(plan.timing.steady)) for key in (name, f"{name}_se"))
        least = _LEAST_SHARE if name.endswith("left") else 1e-20 * np.nan_to_num(curves).max()
        for way in {_direction(*pair, plan.timing.steady, least) for pair in zip(curves, errors, strict=True)}:
            moving[way].append(f"steady_{name}")
    return [
        f"not steady, as the curve is still {verb} after steady_from: {', '.join(moving[way])}. Raise duration and "
        "steady_from."
        for way, verb in ((-1, "falling"), (1, "rising"))
        if moving[way]
    ]


def _direction(curve: Array, errors: Array, steady: Array, least: float) -> float:
    """Return the sign of the change from the first third of the steady times to the last, or 0 if it may be chance."""
    scored = np.flatnonzero(~np.isnan(curve))
    times = scored[-max(steady[scored].sum(), 2) :]
    if len(times) < 2 or not steady[times[-1]]:
        return 0
    third = max(len(times) // 3, 1)
    early, late = curve[times[:third]].mean(), curve[times[-third:]].mean()
    error = np.where(np.isnan(errors), curve / 4, errors)[times].mean()  # one run has no standard errors
    return np.sign(late - early) if abs(late - early) > max(_MOVE * max(early, late), SURE * error, least) else 0
