"""Pairwise gossip with one plain SimPy process per agent: python simpy_gossip.py EDGES DURATION [RUNS].

Poisson clocks of rate 1. EDGES lists the links, and every run draws standard normal values. Links are perfect, so an
exchange is done on the spot, with no event for its two messages. Only the simulation is timed.
"""

import random
import sys
import time

import networkx as nx
import simpy

graph = nx.read_edgelist(sys.argv[1], nodetype=int)
duration, runs = float(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 1
near = [list(graph[k]) for k in range(len(graph))]
rng, ticks = random.Random(0), 0


def agent(env, k, values):
    global ticks
    neighbours = near[k]
    while True:
        yield env.timeout(rng.expovariate(1))
        ticks += 1
        other = rng.choice(neighbours)
        values[k] = values[other] = (values[k] + values[other]) / 2


start, msd = time.perf_counter(), 0.0
for _ in range(runs):
    env, values = simpy.Environment(), [rng.gauss(0, 1) for _ in near]
    mean = sum(values) / len(values)
    for k in range(len(near)):
        env.process(agent(env, k, values))
    env.run(until=duration)
    msd += sum((value - mean) ** 2 for value in values) / (len(values) * runs)
print(f"final msd: {msd:.4g}")
print(f"{ticks / (time.perf_counter() - start):.3g} agent-steps/s")
