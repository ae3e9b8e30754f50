"""netsim against what a user would write instead: python benchmarks/speed.py [PART ...]

Every figure is a ratio, or a peak of memory, measured in this one run. Each netsim run has its default attacks on.
The parts are lock_step, asynchronous, rules, scale, hub, workers, memory and start_up.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np
import tomli_w

import netsim

HERE = Path(__file__).parent
REFERENCE = HERE.parent / "tests" / "reference"
ROUGH = {"clock": {"kind": "poisson"}, "link": {"delay": {"exponential": 0.5}, "loss": 0.1}}
PRIVATE = {"name": "private", "protocol": "atp", "privacy": 0.1, "noise": "limit"}
SCRATCH = Path(tempfile.mkdtemp())
# Some machines pin OpenBLAS to an older processor, which would slow the baselines.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}


def row(what, figure, note=""):
    print(f"| {what} | {figure} | {note} |", flush=True)


def python(*arguments):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True, env=ENVIRONMENT
    ).stdout


def baseline(script, *arguments):
    """Return a baseline's agent-steps a second: the better of two tries."""
    outputs = (python(HERE / "baselines" / script, *arguments) for _ in range(2))
    return max(float(re.search(r"(\S+) agent-steps/s", output)[1]) for output in outputs)


def rate(scenario, **options):
    """Return netsim's agent-steps a second: the better of two tries."""
    results = [netsim.run(scenario, **options) for _ in range(2)]
    return max(int(result.agent_steps.sum()) / result.seconds for result in results)


def written(name, keys):
    (SCRATCH / name).write_text(tomli_w.dumps(keys))
    return SCRATCH / name


def other_network(agents, dimension, members, seed, **keys):
    """Return a scenario file that the baselines can read, with overlapping constraints round a ring."""
    rng = np.random.default_rng(seed)
    constraints = [
        {
            "agents": [k % agents for k in range(first, first + members)],
            "coefficients": (rng.uniform(1, 3, members) * rng.choice([-1, 1], members)).tolist(),
            "offset": rng.uniform(-3, 3),
        }
        for first in range(0, agents, members // 2 + 1)
    ]
    task = {"dimension": dimension, "prior_variance": 1.0, "step_size": 0.02}
    task |= {"regressor_variance": [1.0] * agents, "noise_variance": [0.1] * agents}
    keys = {"duration": 500, "record_every": 10, "task": task, "constraint": constraints} | keys
    return written(f"{agents}-{dimension}-{len(keys)}.toml", keys)


def lock_step():
    experiments = [{"name": name, "protocol": name} for name in ("nocoop", "mda", "atp")] + [PRIVATE]
    files = {
        "dense": REFERENCE / "dense.toml",
        "30 agents of dimension 5": other_network(30, 5, 4, 1, runs=4000, experiment=experiments),
        "60 agents of dimension 1": other_network(60, 1, 7, 2, runs=4000, experiment=experiments),
    }
    for name, file in files.items():
        ours = rate(netsim.load(file))
        for script in ["numpy_ensemble.py", "jax_ensemble.py"][: 2 if importlib.util.find_spec("jax") else 1]:
            theirs = baseline(script, file)
            row(
                f"Lock-step, {name}, against {script}", f"{ours / theirs:.1f} ×", f"{ours:.2g} and {theirs:.2g} steps/s"
            )


def asynchronous():
    files = {
        "dense": REFERENCE / "dense-async.toml",
        "30 agents of dimension 5": other_network(30, 5, 4, 1, runs=2000, experiment=[PRIVATE], **ROUGH),
    }
    for name, file in files.items():
        theirs = baseline("simpy_agents.py", file)
        for changes, title in ({}, ""), ({"schedules": 32}, ", 32 schedules"):
            ours = rate(netsim.load(file, changes))
            row(
                f"Asynchronous, {name}{title}, against simpy_agents.py",
                f"{ours / theirs:.0f} ×",
                f"{ours:.2g} and {theirs:.2g} steps/s",
            )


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
                    f"{ours:.2g} steps/s",
                )


def measured(keys):
    """Return a command's simulated seconds, all its seconds, and its peak of memory in MB."""
    file, start = written("measured.toml", keys), time.perf_counter()
    command = [sys.executable, "-m", "netsim", "run", file, "--json", "--out", tempfile.mkdtemp(dir=SCRATCH)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        summary = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return summary["seconds"], time.perf_counter() - start, usage.ru_maxrss / 1000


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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lock_step, asynchronous, rules, scale, hub, workers, memory, start_up)}
    row("What", "Figure", "Beside it")
    row("---", "---", "---")
    for name in sys.argv[1:] or parts:
        parts[name]()
