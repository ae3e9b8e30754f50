"""Exact curves against sampling on dense.toml, and the memory of theory on 100 agents of dimension 3 over 500 ticks.

    python benchmarks/theory.py

Exits with status 1 unless `predict` is faster than `run`, and the large case stays under 500 MB.
"""

import resource
import sys
import time
from pathlib import Path

import netsim

DENSE = Path(__file__).parents[1] / "scenarios" / "dense.toml"
REPEATS, MEGABYTES = 3, 500


def large():
    """Triples along a ring, which leave half of the coordinates free: theory gets no help from a low rank."""
    triples = [[k, k + 1, (k + 2) % 100] for k in range(0, 100, 2)]
    return netsim.Scenario(
        duration=500,
        task={"dimension": 3},
        constraint=[{"agents": agents, "coefficients": [1.0, -1.5, 2.0], "offset": 1.0} for agents in triples],
        experiment=[{"name": "open"}, {"name": "private", "privacy": 0.6, "noise": "transient"}],
    )


def main():
    dense = netsim.load(DENSE)
    netsim.predict(netsim.change(dense, {"duration": 2}))  # compile
    start = time.perf_counter()
    result = netsim.predict(large())
    seconds = time.perf_counter() - start
    assert result["msd"].notnull().all() and result["privacy_error"].notnull().all()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"100 agents, 2 experiments: {seconds:.1f} s, and {peak:.0f} MB at the whole process's peak")

    sampled, exact = (min(way(dense).attrs["seconds"] for _ in range(REPEATS)) for way in (netsim.run, netsim.predict))
    print(f"dense.toml: run {sampled:.2f} s, predict {exact:.2f} s, which is {sampled / exact:.1f} times as fast")
    return int(exact >= sampled or peak >= MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
