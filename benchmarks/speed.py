"""netsim against what a user would write instead: python benchmarks/speed.py [SEED] [PART ...]

Every figure is a ratio, or a peak of memory, measured in this one run. Each netsim run has its linear attacks on.
The seed draws five networks, with their dimensions and timings. The parts are the functions below. The JAX baseline
needs `pip install jax`.
"""

import importlib.util
import os
import sys
import tempfile
import time

import networkx as nx
import numpy as np
from measure import (
    ENVIRONMENT,
    PRIVATE,
    REFERENCE,
    ROUGH,
    SCRATCH,
    baseline,
    compare,
    measured,
    other_network,
    python,
    rate,
    row,
)

import netsim

SEED = next((int(word) for word in sys.argv[1:] if word.isdigit()), 0)


def drawn_networks(**keys):
    """Yield five scenario files that no tuning has seen, if the seed is new, each with its shape in words."""
    for n, rng in enumerate(np.random.default_rng(SEED).spawn(5)):
        agents, dimension, members = (int(rng.integers(*span)) for span in ((10, 41), (1, 6), (3, 8)))
        timing = {"duration": 10 * int(rng.integers(30, 71)), "record_every": 10}
        yield other_network(agents, dimension, members, [SEED, n], **keys, **timing), f"{agents} × {dimension}"


def spread(what, ratios, worst=min):
    """Print the median of some ratios, by the network's agents × dimension, and the worst beside it."""
    each = ", ".join(f"{ratio:,.3g} at {shape}" for shape, ratio in ratios)
    values = [ratio for _, ratio in ratios]
    row(f"{what}, five drawn networks", f"{np.median(values):,.3g} ×, worst {worst(values):,.3g} ×", each)


def lock_step():
    scripts = ["numpy_ensemble.py", "jax_ensemble.py"][: 2 if importlib.util.find_spec("jax") else 1]
    ours, dense = rate(netsim.load(REFERENCE / "dense.toml")), REFERENCE / "dense.toml"
    compare("Lock-step, dense, against the faster script", ours, max(baseline(script, dense) for script in scripts))
    experiments = [{"name": name, "protocol": name} for name in ("nocoop", "mda", "atp")] + [PRIVATE]
    ratios = [
        (shape, rate(netsim.load(file)) / max(baseline(script, file) for script in scripts))
        for file, shape in drawn_networks(runs=4000, experiment=experiments)
    ]
    spread("Lock-step against the faster script", ratios)


def asynchronous():
    dense = REFERENCE / "dense-async.toml"
    theirs = baseline("simpy_agents.py", dense)
    for changes, title in ({}, ""), ({"schedules": 32}, ", 32 schedules"):
        compare(f"Asynchronous, dense{title}, against simpy_agents.py", rate(netsim.load(dense, changes)), theirs)
    ratios = [
        (shape, rate(netsim.load(file)) / baseline("simpy_agents.py", file, 4))
        for file, shape in drawn_networks(runs=1200, experiment=[PRIVATE], **ROUGH)
    ]
    spread("Asynchronous against simpy_agents.py", ratios)


def adaptive():
    for name, keys in ("lock-step", {"runs": 4000}), ("asynchronous", {"runs": 600} | ROUGH):
        ratios = [
            (shape, rate(netsim.load(file)) / rate(netsim.load(file, {"experiment.private.noise": "adaptive"})))
            for file, shape in drawn_networks(experiment=[PRIVATE], **keys)
        ]
        spread(f"Time of adaptive over that of limit noise, {name}", ratios, max)


def settings():
    dense = netsim.load(REFERENCE / "dense.toml")
    many, few = rate(dense), rate(netsim.change(dense, {"runs": 1000}))
    compare("Rate of 1,000 runs over that of 20,000, dense", few, many)
    for title, keys in ("", {}), (", 32 schedules", {"schedules": 32}):
        lossy = rate(netsim.change(dense, {"runs": 1000, "link.loss": 0.01} | keys))
        row(f"Time with a loss of 1% over that with none, dense, 1,000 runs{title}", f"{few / lossy:.1f} ×")


def rules():
    experiments = {
        "mask": PRIVATE | {"noise": "mask"},
        "transient": PRIVATE | {"noise": "transient"},
        "adaptive": PRIVATE | {"noise": "adaptive"},
        "adaptive, inverse_variance": PRIVATE | {"noise": "adaptive", "weights": "inverse_variance"},
        "mda": PRIVATE | {"protocol": "mda"},
        "diffusion": PRIVATE | {"protocol": "diffusion"},
    }
    for file, runs in ("dense", 8000), ("dense-async", 400):
        scenario = netsim.load(REFERENCE / f"{file}.toml", {"runs": runs, "experiment": [PRIVATE]})
        limit = rate(scenario)
        for name, experiment in experiments.items():
            if (file, name) != ("dense-async", "transient"):
                ours = rate(netsim.change(scenario, {"experiment": [experiment]}))
                row(
                    f"Time of {name} over that of ATP with limit noise, {file}",
                    f"{limit / ours:.1f} ×",
                    f"{ours / 1e6:.3g} million agent-steps a second",
                )


def scale():
    networks = {
        "grid": lambda n: {"generator": "grid_2d_graph", "arguments": {"m": n // 100, "n": 100}},
        "scale-free": lambda n: {"generator": "barabasi_albert_graph", "arguments": {"n": n, "m": 2}},
    }
    for name, network in networks.items():
        keys = {"runs": 1, "duration": 20, "task": {"relation": "scaled"}, "experiment": [PRIVATE]} | ROUGH
        small, large = (min(measured(keys | {"network": network(n)}) for _ in range(3)) for n in (10**4, 10**5))
        note = f"{large[1] / small[1]:.1f} × for the whole command; {large[2]:.0f} MB"
        row(f"Time from 10,000 to 100,000 asynchronous agents, {name}", f"{large[0] / small[0]:.1f} ×", note)
        seconds, whole, memory = measured(keys | {"network": network(10**6)})
        row(
            f"A million agents for 20 ticks, {name}",
            f"{memory / 1000:.1f} GB",
            f"{seconds:.0f} s of {whole:.0f} s in all",
        )


def hub():
    """The graph is that of the autonomous systems if its file is given in NETSIM_HUB, or else one of the same kind."""
    graph = nx.barabasi_albert_graph(6474, 2, seed=1)
    graph.add_edges_from((0, k) for k in range(5000, 6300))
    networks = {"file": os.environ["NETSIM_HUB"]} if "NETSIM_HUB" in os.environ else graph, nx.cycle_graph(6474)
    for name, timing, runs in ("lock-step", {}, 64), ("asynchronous", ROUGH, 8):
        keys = {"runs": runs, "duration": 100, "task": {"relation": "scaled"}, "experiment": [PRIVATE]} | timing
        results = [[netsim.run(netsim.Scenario(network=network, **keys)) for _ in range(2)] for network in networks]
        costs = [min(result.seconds / result.messages.sel(fate="sent").item() for result in own) for own in results]
        row(f"Cost of a message with a hub over that on a ring, {name}", f"{costs[0] / costs[1]:.1f} ×")


def workers():
    for file in "dense", "dense-async":
        scenario = netsim.load(REFERENCE / f"{file}.toml")
        row(f"Two workers against one, {file}", f"{rate(scenario, workers=2) / rate(scenario, workers=1):.2f} ×")


def memory():
    keys = {"network": {"generator": "cycle_graph", "arguments": {"n": 12}}, "experiment": [PRIVATE]}
    base = measured(keys | {"runs": 20_000, "duration": 500, "record_every": 10})[2]
    for name, more in ("runs", (400_000, 500, 10)), ("duration", (20_000, 10_000, 200)):
        peak = measured(keys | dict(zip(("runs", "duration", "record_every"), more, strict=True)))[2]
        row(f"Memory at 20 times the {name}", f"{peak / base:.2f} ×", f"{peak:.0f} and {base:.0f} MB")


def start_up():
    libraries = (
        "numpy, scipy.sparse.linalg, numba, networkx, simpy, pydantic, xarray, h5netcdf, pandas, typer, rich.table"
    )
    imports = []
    for _ in range(5):
        start = time.perf_counter()
        python("-c", f"import {libraries}, jinja2, matplotlib.figure, matplotlib.backends.backend_agg")
        imports.append(time.perf_counter() - start)
    tiny = {"runs": 400, "duration": 20, "network": {"edges": [[0, 1], [1, 2]]}, "experiment": [PRIVATE]}
    whole = min(measured(tiny)[1] for _ in range(5))
    row(
        "A tiny run with figures, over importing its libraries",
        f"{whole / min(imports):.2f} ×",
        f"{whole:.2f} and {min(imports):.2f} s",
    )


def first_run():
    """The cache of compiled code starts empty. An edit changes what the plugin computes, so it is compiled anew."""
    scenarios = REFERENCE.parents[1] / "scenarios"

    def seconds(*arguments):
        start = time.perf_counter()
        python("-m", "netsim", "run", *arguments, "--out", tempfile.mkdtemp(dir=SCRATCH))
        return time.perf_counter() - start

    ENVIRONMENT["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=SCRATCH)
    cold, *warm = (seconds(scenarios / "wiretap.toml") for _ in range(3))
    row(
        "The first run of wiretap.toml over a warm one",
        f"{cold / min(warm):.1f} ×",
        f"{cold:.1f} and {min(warm):.1f} s",
    )
    plugin, text, times = SCRATCH / "plugins.py", (scenarios / "plugins.py").read_text(encoding="utf-8"), []
    for edit in "np.round", "np.round", "np.round", "np.floor":
        plugin.write_text(text.replace("np.round", edit), encoding="utf-8")
        times.append(seconds(scenarios / "plugins.toml", "--plugin", plugin))
    row("A run after an edit to a plugin over a warm one", f"{times[3] / min(times[1:3]):.2f} ×", f"{times[3]:.1f} s")
    del ENVIRONMENT["NUMBA_CACHE_DIR"]


def stepping():
    file = REFERENCE / "dense-async.toml"
    theirs = baseline("simpy_agents.py", file)
    for runs in 1, 256:
        ours = rate(netsim.load(file, {"runs": runs, "schedules": 1}), engine="simpy")
        compare(f"The SimPy engine, {runs} on one schedule, against simpy_agents.py", ours, theirs)


def gossip():
    graph, edges = nx.random_regular_graph(6, 10_000, seed=1), SCRATCH / "edges.txt"
    nx.write_edgelist(graph, edges, data=False)
    keys = {"task": {"kind": "average"}, "clock": {"kind": "poisson"}, "experiment": [{"protocol": "gossip"}]}
    ours = rate(netsim.Scenario(runs=100, duration=20, network=graph, **keys))
    compare("Gossip on 10,000 agents, against simpy_gossip.py", ours, baseline("simpy_gossip.py", edges, 20, 3))


def theory():
    # Triples along a ring leave half of the coordinates free, so theory gets no help from a low rank.
    triples = [[k, k + 1, (k + 2) % 100] for k in range(0, 100, 2)]
    constraints = [{"agents": agents, "coefficients": [1.0, -1.5, 2.0], "offset": 1.0} for agents in triples]
    experiments = [{"name": "open"}, PRIVATE | {"noise": "transient"}]
    seconds, _, peak = measured({"constraint": constraints, "experiment": experiments}, "predict")
    row("`predict` for 100 agents of dimension 3 over 500 ticks", f"{peak:.0f} MB", f"{seconds:.1f} s")
    dense = netsim.load(REFERENCE / "dense.toml")
    sampled, exact = (min(way(dense).seconds for _ in range(2)) for way in (netsim.run, netsim.predict))
    row("`predict` against `run`, dense", f"{sampled / exact:.1f} ×", f"{exact:.2f} and {sampled:.2f} s")


if __name__ == "__main__":
    # A child's peak of memory starts from its parent's, so the parts that measure it come first.
    parts = memory, scale, theory, start_up, first_run, lock_step, asynchronous, adaptive, settings
    parts += stepping, gossip, rules, hub, workers
    row("What", "Figure", "Beside it")
    row("---", "---", "---")
    for part in parts:
        if part.__name__ in sys.argv[1:] or all(word.isdigit() for word in sys.argv[1:]):
            part()
