"""The SimPy engine against one plain SimPy process per agent: python benchmarks/stepping.py [SCENARIO].

The scenario needs listed constraints, and the baseline's timing: Poisson clocks, exponential delays of mean 0.5 and
10% loss. Both sides take turns, and each counts its best round, in agent-steps per second of processor time.
"""

import contextlib
import io
import runpy
import sys
import time
from pathlib import Path

import netsim

HERE = Path(__file__).parent
ROUNDS = 5
CASES = {"1 run": (1, 1.0), "256 runs on one schedule": (256, 50.0)}  # the runs, and the ratio to reach


def baseline(file: Path) -> float:
    """Return the speed of the hand-written script. Reading the scenario counts, as it does for netsim."""
    sys.argv[1:] = str(file), "1"
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        ticks = runpy.run_path(str(HERE / "baselines" / "simpy_agents.py"))["ticks"]
    return ticks / (time.process_time() - start)


def engine(file: Path, runs: int) -> float:
    """Return the speed of a whole `netsim.run`, with its setting up, attacks and figures."""
    start = time.process_time()
    result = netsim.run(netsim.load(file, {"runs": runs, "schedules": 1}), engine="simpy")
    return float(result["agent_steps"].sum()) / (time.process_time() - start)


def main() -> None:
    file = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE.parent / "tests" / "reference" / "dense-async.toml"
    sys.path.insert(0, str(HERE / "baselines"))
    rounds = [(baseline(file), *(engine(file, runs) for runs, _ in CASES.values())) for _ in range(ROUNDS)]
    slow, *speeds = map(max, zip(*rounds, strict=True))
    print(f"{'baseline':26}{slow:10.3g} agent-steps/s")
    missed = False
    for (name, (_, goal)), speed in zip(CASES.items(), speeds, strict=True):
        print(f"{name:26}{speed:10.3g} agent-steps/s {speed / slow:8.2f} × the baseline (goal: {goal:g})")
        missed |= speed < goal * slow
    sys.exit(missed)


if __name__ == "__main__":
    main()
