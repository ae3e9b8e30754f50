"""Drifting, logistic and users' tasks against scripts, and records by size: python benchmarks/tasks.py [SEED]

The seed draws the network, the dimension and the records. netsim makes its linear attacks, and the scripts make none.
"""

import sys
import time

import networkx as nx
import numpy as np
import pandas as pd
from measure import SCRATCH, baseline, compare, rate, row

import netsim

TASKS = {
    "drift": {"drift": 1e-4},
    "logistic": {"model": "logistic", "step_size": 0.02},
    "impulsive": {"kind": "impulsive"},
}


@netsim.task("impulsive")
class Impulsive(netsim.Task):
    """One reading in twenty is wild, and the loss is Huber's."""

    def measure(self, truth, chance):
        z = chance.normal(1 + len(truth))
        noise = np.where(chance.uniform(1)[0] < 0.05, 30, 0.1**0.5) * z[0]
        return z[1:], (z[1:] * truth).sum(axis=0) + noise

    def gradient(self, at, u, d):
        return u * np.clip((u * at).sum(axis=0) - d, -1, 1)


def records(sites, rng):
    """Return a study of 500 rows from each site, with default settings."""
    table = pd.DataFrame(rng.normal(size=(500 * sites, 3)), columns=list("abc"))
    table["y"] = table @ rng.normal(size=3) + 0.1 * rng.normal(size=len(table))
    table.assign(site=np.arange(sites).repeat(500)).to_csv(file := SCRATCH / f"{sites}.csv", index=False)
    task = {"kind": "data", "files": str(file), "agent_column": "site", "target": "y", "features": list("abc")}
    return netsim.Scenario(task=task)


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    rng, edges = np.random.default_rng(seed), SCRATCH / "edges.txt"
    agents, degree, dimension = 2 * int(rng.integers(6, 13)), int(rng.integers(3, 6)), int(rng.integers(2, 5))
    nx.write_edgelist(graph := nx.random_regular_graph(degree, agents, seed=seed), edges, data=False)
    keys = {"runs": 30_000, "duration": 300, "record_every": 10, "network": graph, "attacks": "linear"}
    print(f"{agents} agents of degree {degree} and dimension {dimension}")
    for name, task in TASKS.items():
        scenario = netsim.Scenario(task=task | {"dimension": dimension}, experiment=[{"protocol": "diffusion"}], **keys)
        compare(
            f"{name}, against tasks_numpy.py", rate(scenario), baseline("tasks_numpy.py", name, edges, dimension, 2000)
        )

    netsim.run(netsim.change(records(4, rng), {"duration": 20}))  # to load what records need
    for sites in 10, 30, 100:
        scenario, start = records(sites, rng), time.perf_counter()
        links, seconds = netsim.run(scenario)["network_links"].item(), time.perf_counter() - start
        row(
            f"Records of {sites} sites",
            f"{seconds:.1f} s",
            f"{1000 * seconds / links:.0f} ms for each of {links} links",
        )
