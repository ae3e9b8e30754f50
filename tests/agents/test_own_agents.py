"""Users' agents: what they can use, that they are compiled, and that compiled they are their NumPy selves."""

import gc
import math
import random
import re
import subprocess
import sys
import types
from pathlib import Path

import networkx as nx
import numba
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_cases import Tracking
from scipy import optimize, sparse, special, stats
from spine import both_engines, plan_of, random_scenario

import netsim
from netsim.bus.state import Bus
from netsim.engine.processes import Processes
from netsim.engine.state import BatchState
from netsim.model.base import Model
from netsim.tracing.outside import is_users

ROUGH = {"clock": {"kind": "poisson"}, "link": {"delay": {"exponential": 1}, "loss": 0.2}}
pytestmark = pytest.mark.usefixtures("scratch")


def scenario_of(agent, experiment=None, **keys):
    netsim.protocol("mine")(agent)
    keys = {"runs": 16, "duration": 20, "network": nx.lollipop_graph(4, 2), "task": {"dimension": 2}} | keys
    return netsim.Scenario(experiment=[{"protocol": "mine"} | (experiment or {})], **keys)


def same_on_both_engines(scenario, runs=(0, 2, 4)):
    assert plan_of(scenario).protocol.definition.obstacle == ""
    compiled, simpy = (state.arrays for state in both_engines(scenario, runs))
    for ours, theirs in zip(*((s.agents.w, s.recorder.curves, s.bus.unsent) for s in (compiled, simpy)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
    return compiled


class Duals(netsim.Agent):
    """State by link, messages by link, and links read before any message has a form."""

    def start(self):
        self.z = np.zeros((self.degree, *self.w.shape))

    def adapt(self):
        self.z = np.where(self.links.fresh, (self.z + self.links.received["q"]) / 2, self.z)
        return self.w - self.step_size * (self.gradient(self.w) + self.degree * self.w - self.z.sum(axis=0))

    def share(self, psi):
        return {"q": 2 * psi - self.z + 0.01 * self.links.normal(len(psi)), "count": self.ticks}


class Median(netsim.Agent):
    def project(self, psi):
        heard = np.where(self.links.present, self.links.received, psi)
        self.record("spread", np.abs(heard - psi).sum(axis=0))
        return np.median(np.concatenate([psi[None], heard]), axis=0)


class Padded(netsim.DiffusionAgent):
    """Shared secrets, and a message at the start."""

    def start(self):
        self.secret = self.uniform(self.w.shape) + self.laplace(self.w.shape)
        return self.secret + self.links.sign * self.links.shared_normal(len(self.w))

    def started(self, received):
        self.w = received.sum(axis=0) / 10


class Local(netsim.DiffusionAgent):
    """Branches on what all runs share, a counter, a history, and a step size that shrinks."""

    rounds = 0

    def start(self):
        self.history = [self.w.copy(), self.w.copy()]
        self.base = math.sqrt(self.step_size) ** 2

    def share(self, psi):
        self.step_size = self.base / np.sqrt(1 + self.rounds)
        self.history = [psi, self.history[0]]
        if self.ticks % 3:
            return None
        self.rounds += 1
        return (psi + self.history[1]) / 2


class Counting(netsim.DiffusionAgent):
    """Asks about state that it has just changed, and swaps two parts of it."""

    def start(self):
        self.count, self.a, self.b = 0, self.w + 1, self.w - 1

    def share(self, psi):
        self.count += 1
        self.a, self.b = self.b[::-1] + psi, self.a / 2
        return self.a if self.count % 2 == 0 and self.count > 3 else psi


class Recursive(netsim.Agent):
    """Recursive least squares: a matrix in each run, changed in place."""

    def start(self):
        self.P = np.eye(len(self.w))[:, :, None] * np.ones_like(self.w)

    def adapt(self):
        u, d = self.measure()
        Pu = np.einsum("ijr,jr->ir", self.P, u)
        gain = Pu / (1 + (u * Pu).sum(axis=0))
        self.P -= gain[:, None] * Pu
        self.w += gain * (d - (u * self.w).sum(axis=0))
        return self.w


class Choosy(netsim.ATPAgent):
    """Sends on some links in some runs, and goes by its id and its own 𝒟_k."""

    def share(self, psi):
        chance = 0.9 if self.id == "0" else 1 / (1 + len(self.constraints.matrix) ** 0.5)
        return super().share(psi), self.uniform((self.degree, psi.shape[1])) < chance

    def project(self, psi):
        return self.constraints.project(psi, np.where(self.links.fresh, self.links.received, psi))


@pytest.mark.parametrize("agent", [Tracking, Duals, Median, Padded, Local, Counting, Recursive, Choosy])
@pytest.mark.parametrize(("timing", "runs"), [({}, range(16)), (ROUGH, (3,))])
def test_agents_of_every_kind_are_compiled_and_equal_their_numpy_selves(agent, timing, runs):
    network = nx.lollipop_graph(4, 2)
    network.add_node(6)
    task = {"dimension": 2, "step_size": [0.02, 0.03] * 3 + [0.01]}
    same_on_both_engines(scenario_of(agent, network=network, task=task, **timing), tuple(runs))


PARTS = [
    "a + b", "a - 0.3 * b", "a * np.tanh(b)", "np.where(a > b, a, b / 2)", "a.clip(-1, 1)", "np.round(8 * a) / 8",
    "a / (1 + np.linalg.norm(b, axis=0))", "a - b.mean(axis=0)", "np.log(1 + np.exp(-abs(a)))", "a[::-1]",
    "a + 0.1 * self.normal(a.shape)", "a if self.ticks % 2 else b", "np.sort(a, axis=0)", "self.gradient(a) / 9",
    "(self.links.weights * (self.links.received['x'] - a)).sum(axis=0) + b", "a / (1 + self.degree)",
    "np.median(np.concatenate([self.links.received['y'], b[None]]), axis=0)",
    "a + (self.links.fresh * self.links.sign * self.links.shared_normal(len(a))).sum(axis=0) / 9",
]  # fmt: skip


def random_agent(rng):
    def part():
        first, second = (eval(f"lambda self, a, b: {PARTS[n]}") for n in rng.integers(len(PARTS), size=2))
        return lambda self, a, b: np.clip(second(self, first(self, a, b), a), -9, 9)

    f, g, h, i = (part() for _ in range(4))
    by_link, sometimes = rng.integers(2, size=2)

    class Random(netsim.Agent):
        memory = 0.0

        def adapt(self):
            self.memory = f(self, self.w, self.memory + 0 * self.w)
            return g(self, super().adapt(), self.memory)

        def share(self, psi):
            message = {"x": super().share(psi), "y": h(self, psi, self.w) * (self.links.sign if by_link else 1)}
            return (message, psi[0] > self.w[0]) if sometimes else message

        def project(self, psi):
            return i(self, psi, self.memory)

    return Random


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([(3,), (1, 3, 5)]))
def test_random_agents_on_random_scenarios_are_the_same_on_both_engines(seed, runs):
    netsim.protocol("random")(random_agent(np.random.default_rng(seed)))
    scenario = random_scenario(seed, schedules=2, constraint=[], duration=12)
    own = {key: getattr(scenario.experiment[0], key) for key in ("privacy", "noise", "obfuscation", "variance")}
    dimension = {"task.dimension": 2} if scenario.task.kind == "regression" else {}
    same_on_both_engines(netsim.change(scenario, {"experiment": [own | {"protocol": "random"}]} | dimension), runs)


CALLS, COUNT, RNG = [], 0, np.random.default_rng(0)
HALF = numba.njit(lambda: 0.5)


def counted(self, psi):
    global COUNT
    COUNT += 1
    return psi * (COUNT < 100)  # too late for any short trial


def listed(self, psi):
    CALLS.append(psi.copy())
    return psi * (len(CALLS) < 100)


def on_the_class(self, psi):
    type(self).calls += 1
    return psi * (self.calls < 100)


def growing(self, psi):
    self.all = [*getattr(self, "all", []), psi]
    return sum(self.all) / len(self.all)


def lazy(self, psi):
    self.first = psi if getattr(self, "first", None) is None else self.first
    return self.first


def two_names(self, psi):
    self.calls += psi  # and so `self.a`, from the second tick on
    self.a = self.calls
    return self.a


ODD = {
    "does not seed": lambda self, psi: psi + np.random.normal(size=psi.shape),
    "RNG.*self.normal": lambda self, psi: psi + (RNG.random() < 0.01),
    "self.normal": lambda self, psi: psi + (random.random() < 0.01),
    "stats.uniform.*does not seed": lambda self, psi: psi + (stats.uniform.rvs() < 0.01),
    "softmax.*real array": lambda self, psi: special.softmax(psi, axis=0),
    "COUNT.*keep it on self": counted,
    "CALLS": listed,
    "calls": on_the_class,
    "self.all keep growing": growing,
    "self.first.*in start": lazy,
    "another name": two_names,
    "mixes the runs": lambda self, psi: psi - psi.mean(),
    "branches.*np.where": lambda self, psi: psi if psi[0] > 0 else 0 * psi,
    "inbox": lambda self, psi: psi + len(self.inbox),
    "other values in a short trial": lambda self, psi: psi / psi.shape[1],
}


@pytest.mark.parametrize("words", ODD)
def test_what_a_trace_would_get_wrong_runs_on_simpy_and_the_line_is_named(words):
    def run(engine):
        global COUNT, RNG
        COUNT, RNG, CALLS[:] = 0, np.random.default_rng(0), []
        np.random.seed(0), random.seed(0)
        agent = type("Odd", (netsim.DiffusionAgent,), {"share": ODD[words], "calls": 0})
        return netsim.run(scenario_of(agent, runs=1), engine=engine)

    auto, simpy = run("auto"), run("simpy")
    assert auto.engine == "simpy"
    xr.testing.assert_equal(auto.msd, simpy.msd)
    assert words != "CALLS" or len(CALLS) == 6 * 20
    (note,) = [warning for warning in netsim.summarise(auto)["warnings"] if "SimPy" in warning]
    assert "test_own_agents.py, line" in note or words.startswith(("other", "self.all", "self.first", "another"))
    with pytest.raises(netsim.InputError, match=words):
        run("compiled")


def test_an_import_inside_a_method_is_left_whole_and_the_agent_is_compiled(tmp_path, monkeypatch):
    (tmp_path / "late_helper.py").write_text(
        "import random\nNAME, HALF = random.random(), 0.5\ndef halved(x): return HALF * x"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def share(self, psi):
        import late_helper

        return late_helper.halved(psi)

    assert netsim.run(scenario_of(type("Late", (netsim.DiffusionAgent,), {"share": share}))).engine == "compiled"
    assert sys.modules.pop("late_helper").halved(4) == 2


def test_a_package_keeps_a_module_that_it_imports_late(tmp_path, monkeypatch):
    (folder := tmp_path / "late_package").mkdir()
    (folder / "part.py").write_text("HALF = 0.5")
    (folder / "__init__.py").write_text(
        "def share(self, psi):\n  import late_package.part\n  return late_package.part.HALF * psi"
    )
    monkeypatch.syspath_prepend(tmp_path)
    agent = type("Late", (netsim.DiffusionAgent,), {"share": __import__("late_package").share})
    assert plan_of(scenario_of(agent)).protocol.definition.obstacle == ""


def test_the_caches_and_counters_of_libraries_are_not_the_agents_but_its_changes_to_their_objects_are():
    graph, matrix = nx.path_graph(3), sparse.csr_array([[1.0]])

    def reads(self, psi):
        return psi * optimize.brentq(lambda x: 2 * x - matrix.sum(), 0, 1) / graph.degree[1]

    def writes(self, psi):
        graph.add_edge(0, len(graph))
        return psi * (len(graph) < 100)

    for share, obstacle in (reads, "$"), (writes, ".*changes graph"):
        agent = type("Reader", (netsim.DiffusionAgent,), {"share": share})
        assert re.match(obstacle, plan_of(scenario_of(agent)).protocol.definition.obstacle)


def test_a_users_numba_function_keeps_its_machine_code():
    agent = type("Jitted", (netsim.DiffusionAgent,), {"share": lambda self, psi: psi * HALF()})
    assert "HALF, which Numba compiles" in plan_of(scenario_of(agent)).protocol.definition.obstacle
    assert HALF.signatures


def test_a_file_whose_name_only_begins_like_a_librarys_is_the_users():
    assert all(is_users(f"{Path(package.__file__).parent}_agents.py") for package in (netsim, np))


@pytest.mark.parametrize("engine", ["auto", "simpy"])
def test_deadlines_that_would_never_come_and_powers_that_would_be_lost_are_refused(engine):
    def share(self, psi):
        self.noise.power = psi[0] ** 2
        return psi

    for own, words in ({"deadlines": (0.5,)}, "needs `receive`"), ({"share": share}, "by_run = True"):
        with pytest.raises(netsim.InputError, match=words):
            netsim.run(scenario_of(type("Odd", (netsim.DiffusionAgent,), own)), engine=engine)


def test_an_agent_under_a_mask_is_compiled_as_the_first_thing_in_a_process():
    program = """
import netsim
netsim.protocol("mine")(type("Mine", (netsim.ConsensusAgent,), {}))
experiment = {"protocol": "mine", "obfuscation": "perturbing", "variance": 1}
keys = {"network": {"edges": [[0, 1]]}, "task": {"kind": "average"}, "duration": 3, "attacks": "linear"}
print(netsim.run(netsim.Scenario(experiment=[experiment], **keys)).engine)
"""
    folder = Path(netsim.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True, text=True)
    assert done.stdout == "compiled\n", done.stderr


def test_no_agent_can_reach_the_truth_the_bus_or_another_agent():
    scenario = scenario_of(Choosy, {"privacy": 0.5, "noise": "mask"}, task={"relation": "scaled"})
    state = BatchState(plan_of(scenario), np.arange(4), 4, traced=False)
    state.start(0, 4)
    (processes := Processes(state)).advance(state.plan.timing.settings.end)
    agent, found = processes.each[1].agent, {}
    waiting = [agent]
    while waiting:
        if id(thing := waiting.pop()) not in found and not isinstance(thing, type | types.ModuleType):
            found[id(thing)] = thing
            is_function = isinstance(thing, types.FunctionType)
            waiting += [*(thing.__closure__ or ())] if is_function else gc.get_referents(thing)
            waiting += [thing.base] if isinstance(thing, np.ndarray) else []
    assert [thing for thing in found.values() if isinstance(thing, netsim.Agent | Model | Bus | BatchState)] == [agent]
    others = [*state.initial[:2], state.arrays.agents.truth, state.arrays.agents.w, state.arrays.bus.payloads]
    arrays = [thing for thing in found.values() if isinstance(thing, np.ndarray)]
    assert len(arrays) > 10 and not any(np.shares_memory(own, other) for own in arrays for other in others)


def test_documented_names_do_what_they_say():
    def msd(**members):
        result = netsim.run(scenario_of(type("Mine", (netsim.ATPAgent,), members)))
        assert result.engine == "compiled"
        return result.msd.to_numpy()

    plain, still = msd(), msd(adapt=lambda self: self.w)
    assert plain[0, -1] < 0.7 * still[0, -1]
    np.testing.assert_allclose(msd(start=lambda self: setattr(self, "step_size", 0.0)), still)
    np.testing.assert_allclose(msd(measure=lambda self: (0 * self.w, 0 * self.w[0])), still)
    np.testing.assert_allclose(msd(estimate=property(lambda self: 0 * self.w)), still)

    def assigning(self, psi):
        self.w = netsim.ATPAgent.project(self, psi)
        return self.w

    np.testing.assert_allclose(msd(project=assigning), plain)
    for writing in "self.inbox['0'] = psi", "self.inbox = {}", "self.links.received[...] = 0", "self.ticks = 0":
        with pytest.raises((TypeError, AttributeError, ValueError, netsim.InputError)):
            msd(project=lambda self, psi, writing=writing: exec(writing) or psi)


def test_recorded_values_become_variables_over_time():
    class Recording(netsim.Agent):
        def project(self, psi):
            self.record("count", self.ticks + self.degree)
            return psi

    result = netsim.run(scenario_of(Recording, network=nx.path_graph(4)))
    np.testing.assert_allclose(result["count"][0], result.time + 0.5)


def test_tracking_finds_an_average():
    keys = {"task": {"kind": "average"}, "duration": 600}
    assert netsim.run(scenario_of(Tracking, **keys)).msd[0, -1] < 1e-20


def test_taps_and_insiders_hear_their_own_link_field_by_field():
    class Telling(netsim.Agent):
        """Tells ψ only to its last neighbour, in its second field."""

        def share(self, psi):
            return {"noise": self.normal(psi.shape), "true": (np.arange(self.degree) == 1)[:, None, None] * psi}

    eavesdroppers = [
        {"name": "left", "links": [[0, 1]]}, {"name": "right", "links": [[1, 2]]},
        {"name": "in 0", "agents": [0]}, {"name": "in 2", "agents": [2]},
    ]  # fmt: skip
    task = {"kind": "average", "step_size": 1}
    eavesdroppers = [own | {"targets": [1], "memory": False} for own in eavesdroppers]
    scenario = scenario_of(Telling, network=nx.path_graph(3), task=task, eavesdropper=eavesdroppers, runs=400)
    assert netsim.run(scenario).left[0, :, 0, -1].round(1).values.tolist() == [1, 0, 1, 0]


def test_both_ends_of_a_link_share_secrets_and_taps_hear_the_start():
    class Greeting(netsim.Agent):
        def start(self):
            self.pad = self.links.sign * self.links.shared_normal(1)
            return self.w + 1000 * self.pad * self.options["padded"]

        def started(self, received):
            self.w = (self.w + (received + 1000 * self.pad * self.options["padded"]).sum(axis=0)) / 3

        def adapt(self):
            return self.w

        def share(self, psi):
            return 0 * psi

    for padded in 0, 1:
        keys = {"task": {"kind": "average"}, "eavesdropper": [{"links": [[0, 1]], "targets": [0]}], "link": {"loss": 1}}
        own = {"options": {"padded": padded}}
        result = netsim.run(scenario_of(Greeting, own, network=nx.complete_graph(3), runs=400, duration=2, **keys))
        # Both directions have the same pad, so a tap learns the sum of the two values, and no more.
        assert result.msd[0, -1] < 1e-20 and result.left[0, 0, 0, -1] == pytest.approx(padded / 2, abs=0.1)


def test_privacy_without_noise_is_a_promise_only_for_a_users_own_protocol():
    verdicts = netsim.summarise(netsim.run(scenario_of(Median, {"privacy": 0.5}, runs=400)))["experiments"]["mine"]
    assert {verdict["verdict"] for verdict in verdicts["verdicts"]} == {"broken"}
    with pytest.raises(netsim.InputError, match="privacy but no noise"):
        netsim.run(scenario_of(Median, {"privacy": 0.5, "protocol": "atp"}))
