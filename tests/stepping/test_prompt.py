import io
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.ui import cli, stepping
from netsim.ui.prompt import NAMES, Prompt


@pytest.fixture
def typed(monkeypatch, capsys):
    """Pipe lines into `netsim step`. Return the exit status and both streams."""

    def pipe(scenario, lines, *options):
        Path("ring.toml").write_text(netsim.scenario.files.dumps(scenario), encoding="utf-8")
        monkeypatch.setattr(sys, "argv", ["netsim", "step", "ring.toml", *options])
        monkeypatch.setattr(sys, "stdin", io.StringIO(lines.replace("; ", "\n")))
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return pipe


def test_a_session_from_a_pipe_replays(ring, typed):
    scenario = ring(runs=1, experiment=[{"protocol": "nocoop"}, {"name": "open"}])
    lines = "step 2; crash 2; show messages; run 20; tap 0 1; corrupt 3; cut 3 4; run 60; recover 2; restore 4 3; "
    lines += "remove eve2; run 90; rewind 80; show 2; show eve; show agents; help; plot; save; quit; crash 0"
    status, out, err = typed(scenario, lines, "--experiment", "open")
    assert (status, err) == (0, "")
    assert all(word in out for word in [*NAMES, "Experiment open at t = 80", "Agent 2\n", "% left", "0 → 1"])
    assert Path("ring-stepped-1.png").read_bytes().startswith(b"\x89PNG")
    saved = netsim.load("ring-stepped-1.toml")
    assert [(entry.name, entry.stop) for entry in saved.eavesdropper] == [("eve", None), ("eve2", 60.000001)]
    assert f"msd            {netsim.run(saved).msd.sel(experiment='open', time=80).item():.4g}" in out


MISTAKES = {
    "stpe": "Did you mean step?",
    "step -1": "not a number of events",
    "run soon": "not a time",
    "run 1 2": "Write run [T]",
    "run 3": "rewind",
    "tap 0": "two ends",
    "tap 0 2": "not linked",
    "corrupt 7": "agent 7",
    "crash": "Write crash AGENT",
    "show 'x": "quotation mark",
    "show mesages": "Did you mean messages?",
    "save ring.toml": "exists already",
    "save nowhere/x.toml": "cannot be written",
    "plot x.bmp": "picture",
    "help me": "no command me",
}


def test_mistakes_explain_themselves_and_lose_nothing(ring, typed):
    status, out, err = typed(ring(), "; ".join(["run 10", *MISTAKES, "", "show"]))
    assert status == 0
    assert all(words in line for words, line in zip(MISTAKES.values(), err.splitlines(), strict=True))
    _, _, before, after = out.split("Experiment")
    assert before == after


def test_a_divergence_ends_in_status_1(ring, typed):
    status, out, err = typed(ring(task={"step_size": 3.0}), "run; rewind 2")
    assert status == 1 and "has diverged" in err and "t = 2 " in out


def test_odd_names_can_be_typed_and_drawn(ring, typed):
    status, out, err = typed(
        ring(network=nx.path_graph(["$a_{$", "b c", "#1"])), "tap $a_{$ 'b c'; run 20; show #1; plot x.svg"
    )
    assert (status, err) == (0, "") and "Agent #1" in out


def tap_and_corrupt_all(sim):
    ids = sim.network.ids
    found = [stepping.tap(sim, (ids[a], ids[b])).targets for a, b in sim.network.pairs]
    return found, [stepping.corrupt(sim, [name]).targets for name in ids]


def test_tap_and_corrupt_pass_over_agents_with_no_secret():
    """The constraints fix the tasks of agents 0 to 2."""
    fixed = [{"agents": [k], "coefficients": [1]} for k in range(3)]
    sim = netsim.Simulation(netsim.Scenario(network=nx.path_graph(6), constraint=fixed), companions=1000)
    taps, insiders = tap_and_corrupt_all(sim)
    assert taps == [["3", "4"], ["3", "4"], ["3"], ["3", "4"], ["4", "5"]]
    assert insiders == [["3", "4"], ["3", "4"], ["3"], ["4"], ["3", "5"], ["4"]]


def test_every_pipe_and_junction_of_a_water_network_can_be_attacked(shared):
    """A junction with no demand has flows that vary, but no secret: they sum to zero."""
    pytest.importorskip("epyt")
    network = {"file": str(shared / "data/flow/Net1.inp")}
    taps, insiders = tap_and_corrupt_all(netsim.Simulation(netsim.Scenario(network=network, task={"kind": "flow"})))
    assert (len(taps), len(insiders)) == (13, 11)
    assert all(targets and "10" not in targets for targets in taps + insiders)


def test_the_plot_has_a_curve_for_an_eighth_target(ring, typed):
    status, _, _ = typed(ring(network=nx.star_graph(8)), "corrupt 0; run 10; plot x.svg")
    assert status == 0 and "agent 8" in Path("x.svg").read_text(encoding="utf-8")


def test_completion_offers_commands_and_what_fits_them(ring):
    prompt = Prompt(netsim.Simulation(ring()))
    prompt.onecmd("crash 3")
    assert prompt.completenames("re") == ["rewind ", "remove ", "restore ", "recover "]
    assert prompt.completedefault("", "cut 0 ", 6, 6) == ["1 ", "4 "]
    assert prompt.completedefault("", "recover ", 8, 8) == ["3 "]
    assert prompt.completedefault("m", "show m", 5, 6) == ["messages "]


def test_an_interrupt_inside_an_agent_loses_nothing(ring):
    interrupts = []

    @netsim.protocol("shaky")
    class Shaky(netsim.ATPAgent):
        def adapt(self):
            if self.ticks > 24 and interrupts:
                raise interrupts.pop()
            return super().adapt()

    sim, calm = (netsim.Simulation(ring(experiment=[{"protocol": name}])) for name in ("shaky", "atp"))
    interrupts.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        sim.run()
    assert sim.now == 20
    sim.run(), calm.run()
    np.testing.assert_array_equal(sim.errors, calm.errors)


def test_agents_go_by_their_names_in_events_and_in_commands(typed):
    towns = nx.path_graph(3)
    nx.set_node_attributes(towns, {0: "Bath", 1: "St Ives", 2: "York"}, "name")
    nx.write_graphml(towns, "towns.graphml")
    status, out, _ = typed(netsim.Scenario(network={"file": "towns.graphml"}), 'crash "St Ives"; step 2')
    assert status == 0 and "Agent St Ives has crashed" in out and "Bath sends" in out and "to St Ives" in out
