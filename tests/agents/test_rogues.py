"""Agents that follow another protocol."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import netsim
from netsim.study.provenance import provenance

SCENARIOS = Path(__file__).parents[2] / "scenarios"


@pytest.fixture
def liars():
    runpy.run_path(str(SCENARIOS / "liars.py"))
    return netsim.load(SCENARIOS / "liars.toml", {"runs": 32, "duration": 300})


def test_one_liar_ruins_diffusion_and_not_a_median(liars):
    result = netsim.run(liars)
    diffusion, lied_to, median, withstood = result.msd.isel(time=-1).values
    assert lied_to > 10 and max(diffusion, median, withstood) < 0.02  # of a prior variance of 2
    assert result.attrs["engine"] == "compiled"
    rogued = result.isel(experiment=[1, 3], time=-1)
    assert rogued.agent_msd.sel(agent="3").isnull().all()
    np.testing.assert_allclose(rogued.msd, rogued.agent_msd.mean("agent"))


def test_engines_and_stepping_agree_on_rogues(liars):
    short = netsim.change(liars, {"runs": 1, "duration": 10})
    found = netsim.run(short).msd
    xr.testing.assert_allclose(netsim.run(short, engine="simpy").msd, found)
    sim = netsim.Simulation(short, "median, one liar")
    sim.run()
    assert [sim.msd, sim.history["msd"][-1]] == pytest.approx([float(found[3, -1])] * 2)
    assert any("Liar" in name for name in provenance(short)["digests"])


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")  # as from a kernel of the taps
def test_a_task_scores_the_honest_agents_and_a_tap_on_a_silent_rogue_learns_nothing():
    keys = {"network": {"edges": [[0, 1], [1, 2]]}, "task": {"kind": "flow"}, "runs": 600, "duration": 20}
    scenario = netsim.Scenario(**keys, experiment=[{"rogue": {1: "nocoop"}}])
    found = netsim.run(scenario).isel(experiment=0)
    assert float(found.demand_error) == pytest.approx(float(found.demand_error_by_agent.sel(agent=["0", "2"]).mean()))
    assert found.bits_sent_by_agent.values.tolist() == [20 * 64, 0, 20 * 64]
    assert found.agent_left.sel(agent="1", attack="with_memory") > 0.9


@pytest.mark.parametrize(
    ("rogue", "words"),
    [
        ({7: "consensus"}, "rogue names agent 7"),
        ({0: "fibber"}, "rogue.0 is .fibber., which is not built in"),
        ({0: "gossip"}, "does not call and answer"),
        ({0: "push_sum", 1: "push_sum"}, "no honest agent"),
    ],
)
def test_rogues_that_do_not_fit_are_refused(rogue, words):
    with pytest.raises(netsim.InputError, match=words):
        netsim.check(
            netsim.Scenario(network={"edges": [[0, 1]]}, task={"kind": "average"}, experiment=[{"rogue": rogue}])
        )
