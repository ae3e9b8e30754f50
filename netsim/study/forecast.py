"""Warn before users' own agents spend minutes on runs that could have shared their schedules."""

import time
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from netsim.engine.batch import Batch, run_batch
from netsim.engine.plan import Plan
from netsim.study.jobs import CaseJobs

_SCHEDULES = 16  # enough for standard errors that take in the timing
_LONG = 30.0  # seconds
_FEW_TICKS = 100_000  # that cannot take long
_TRIAL = 0.3  # seconds


def forecast(study: Iterable[CaseJobs]) -> list[str]:
    """Return what to tell the user, if plugins under random timing would take long. A short trial gives the pace."""
    seconds = fewer = pace = 0.0
    for plan in (job.plan for case in study for job in case.jobs if job.engine == "simpy"):
        ticks = float((plan.timing.settings.end / plan.timing.strides).sum())
        if plan.protocol.is_plugin and plan.schedules > 2 * _SCHEDULES and ticks * plan.schedules > _FEW_TICKS:
            pace = pace or _seconds_per_run(plan) / ticks
            seconds, fewer = seconds + pace * ticks * plan.schedules, fewer + pace * ticks * _SCHEDULES
    if seconds < _LONG:
        return []
    return [
        f"Under random timing your own agents go through one schedule at a time, which will take about "
        f"{_duration(seconds)}. With --set schedules={_SCHEDULES} the runs share schedules, and it takes from "
        f"{_duration(fewer)}."
    ]


def _seconds_per_run(plan: Plan) -> float:
    start, done = time.perf_counter(), 1.0

    def report(share: float) -> None:
        nonlocal done
        done = share
        if time.perf_counter() - start > _TRIAL:
            raise TimeoutError

    with suppress(TimeoutError):
        run_batch(plan, Batch("simpy", np.arange(1), np.arange(2)), report)
    return (time.perf_counter() - start) / done


def _duration(seconds: float) -> str:
    size, unit = (3600, "hours") if seconds >= 7200 else (60, "minutes") if seconds >= 120 else (1, "seconds")
    return f"{max(seconds / size, 2):,.0f} {unit}"
