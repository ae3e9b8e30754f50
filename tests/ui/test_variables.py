"""One entry declares a variable for tables, figures and the report, and one with no entry is shown all the same."""

import numpy as np
import pytest

import netsim
from netsim.results.variables import SHARE, VARIABLES, Variable, measured, variable
from netsim.ui.figures.catalogue import charts


def test_every_number_of_a_result_is_declared_with_its_dimensions(result):
    found = {own.name: set(result[own.name].dims) - {"experiment"} for own in measured(result)}
    assert len(found) > 20
    assert found == {name: set(VARIABLES[name].dims) for name in found}


@pytest.mark.parametrize("name", ["msd_se", "msd_exact", "steady_msd", "steady_msd_se", "steady_state_msd"])
def test_a_companion_is_shown_as_its_variable_is(name):
    assert (variable(name).title, variable(name).unit) == ("MSD", "dB")


def test_an_unknown_variable_goes_by_its_name(result, printed):
    more = result.assign(steady_hand=0 * result.msd + 7, steady_hand_se=0 * result.msd + 0.5, pulse_se=result.promised)
    text = printed(more)
    assert "Steady hand" in text and "7 ±0.5" in text and "Pulse se" in text and "hand se" not in text
    (ax,) = next(chart for chart in charts(more) if chart.name == "steady_hand").figure().axes
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 7)


@pytest.mark.usefixtures("scratch")
def test_what_agents_record_is_shown_and_can_be_a_goal_but_overwrites_nothing(printed):
    @netsim.protocol("noting")
    class Noting(netsim.Agent):
        def share(self, psi):
            self.record(self.options["name"], self.options["level"] + 0 * psi)
            return psi

    def noting(name):
        both = [{"name": f"at {k}", "protocol": "noting", "options": {"name": name, "level": k}} for k in (3, 2)]
        keys = {"network": {"edges": [[0, 1]]}, "experiment": both, "goal": {"minimise": name}}
        return netsim.Scenario(runs=16, duration=3, **keys)

    result = netsim.run(noting("queue_length"))
    assert "Queue length" in printed(result) and netsim.summarise(result)["best"]["experiment"] == "at 2"
    for name in "left", "msd_se", "proven", "time":
        with pytest.raises(netsim.InputError, match=f'another name, such as "my_{name}"'):
            netsim.check(noting(name))


def test_one_entry_declares_a_variable(result, printed, monkeypatch):
    for own in (
        Variable("heat", "Waste heat", (), "J", "lower", "what the radios give off", figure="cost"),
        Variable("uptime", "Uptime", ("time",), SHARE, "higher", figure="cost"),
        Variable("hints", "Hints", ("eavesdropper", "target", "time"), "bits", "lower"),
    ):
        monkeypatch.setitem(VARIABLES, own.name, own)
    more = result.assign(heat=("experiment", [1.5, 2, 3]), uptime=0 * result.msd + 0.25, hints=0 * result.left + 3)
    text = printed(more)
    assert "Waste heat, J" in text and "25%" in text and "  hints, bits" in text
    chart = next(chart for chart in charts(more) if chart.name == "cost")
    assert [ax.get_ylabel() or ax.get_xlabel() for ax in chart.figure().axes] == ["Waste heat (J)", "Uptime (%)"]
    assert "Waste heat is what the radios give off. Lower is better." in chart.caption


def test_a_variable_that_a_key_does_not_move_is_drawn_against_it_only_on_request(swept):
    names = {chart.name for chart in charts(swept.assign(wear=swept["link.loss"] + swept.promised), "link.loss")}
    assert "wear-by-link-loss" in names and "epsilon-by-link-loss" not in names
    assert [chart.name for chart in charts(swept, "link.loss", "epsilon")] == ["epsilon-by-link-loss"]
