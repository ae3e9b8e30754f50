"""Gossip on 10,000 agents with Poisson clocks, against a plain SimPy script: python benchmarks/gossip.py

Both run on one graph, and each run has its own schedule. netsim also carries every message over its bus, records the
error 20 times and, once it has the runs for them, makes its default attacks. The status is 1 if it falls short.
"""

import sys

import networkx as nx
from speed import HERE, SCRATCH, baseline, python, rate, row

import netsim

AGENTS, DEGREE, DURATION, RUNS, NEEDED = 10_000, 6, 20, 100, 10


def main():
    graph, edges = nx.random_regular_graph(DEGREE, AGENTS, seed=1), SCRATCH / "edges.txt"
    nx.write_edgelist(graph, edges, data=False)
    scenario = netsim.Scenario(
        runs=RUNS,
        duration=DURATION,
        network=graph,
        task={"kind": "average"},
        clock={"kind": "poisson"},
        experiment=[{"protocol": "gossip"}],
    )
    row("What", "Figure", "Beside it")
    row("---", "---", "---")
    their_error = python(HERE / "baselines" / "simpy_gossip.py", edges, DURATION, 3).splitlines()[0]
    row("Final MSD", f"{float(netsim.run(scenario).msd[0, -1]):.4g}", f"the script's {their_error}")
    theirs, ratios = baseline("simpy_gossip.py", edges, DURATION, 3), []
    for title, changes, workers in (
        ("one thread", {}, 1),
        ("all cores", {}, None),
        ("one thread, 8 schedules", {"schedules": 8}, 1),
    ):
        ours = rate(netsim.change(scenario, changes), workers=workers)
        ratios.append(ours / theirs)
        row(f"Gossip, {title}", f"{ours / theirs:.1f} ×", f"{ours:.2g} and {theirs:.2g} steps/s")
    return int(ratios[0] < NEEDED)


if __name__ == "__main__":
    sys.exit(main())
