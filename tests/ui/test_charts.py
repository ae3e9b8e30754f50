"""Figures draw what the result holds, for any result."""

import numpy as np
import pytest
import xarray as xr

import netsim
from netsim.study.folder import save
from netsim.ui.figures.catalogue import charts
from netsim.ui.report import plot


def axes(result, y, x="time"):
    (chart,) = charts(result, x, y)
    return chart.figure().axes


def curves(ax, marked=True):
    return [line.get_xydata() for line in ax.lines if (line.get_marker() != "None") == marked]


def test_curves_have_bands_and_theory(result):
    (ax,) = axes(result, "msd")
    np.testing.assert_allclose([line[:, 1] for line in curves(ax)], 10 * np.log10(result.msd))
    thin = [*result.msd_exact, result.msd_alone]
    np.testing.assert_allclose([line[:, 1] for line in curves(ax, False)], 10 * np.log10(thin))
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(10 * np.log10(float((result.msd + 2 * result.msd_se)[0].max())))
    assert len({line.get_marker() for line in ax.lines}) == 4  # not by colour alone


def test_what_is_left_is_drawn_unbroken_against_the_promise(result):
    left = result.privacy_left.sel(experiment="limit", attack="with_memory")
    ax = axes(result, "overview")[1]
    assert left.isnull().any()
    np.testing.assert_allclose(curves(ax)[1][:, 1], 100 * left.dropna("time"))
    np.testing.assert_allclose(curves(ax, False)[-1][:, 1], 60)


def test_a_figure_against_a_swept_key_has_final_values_in_order(swept):
    (ax,) = axes(swept, "msd", "link.loss")
    wanted = swept.msd.isel(time=-1).sel({"experiment": "open", "clock.kind": "poisson", "link.loss": [0, 0.1, 0.3]})
    np.testing.assert_allclose(curves(ax)[1], np.column_stack([[0, 0.1, 0.3], 10 * np.log10(wanted)]))
    (ax,) = axes(swept, "steady_msd", "clock.kind")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["periodic", "poisson"]


def test_every_variable_can_be_drawn_against_time_and_a_key(swept):
    names = [name for name, values in swept.items() if f"{name}_se" in swept or name in ("rms_error", "agent_left")]
    for name in set(names) - {"margin", "msd_alone", "steady_msd_alone"}:
        assert all(ax.lines for ax in axes(swept, name, "link.loss")), name
        if {"time", "agent", "target"} & set(swept[name].dims):
            assert all(ax.lines for ax in axes(swept, name)), name


def test_a_matrix_is_drawn_cell_by_cell_and_a_number_by_experiment(result):
    grid = xr.DataArray(np.arange(12.0).reshape(3, 2, 2), {"row": ["a", "b"]}, ("experiment", "row", "column"))
    (ax,) = axes(result.assign(grid=grid).assign_coords(column=["c", "d"]), "grid")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a, c", "a, d", "b, c", "b, d"]
    assert curves(ax)[2][:, 0].tolist() == [8, 9, 10, 11]
    (ax,) = axes(result, "steady_msd")
    np.testing.assert_allclose([line[0, 0] for line in curves(ax)], 10 * np.log10(result.steady_msd))


def test_the_map_is_darker_where_more_leaks(result):
    shades = [ax.collections[0].get_facecolors()[:, :3].mean() for ax in axes(result, "network")]
    assert shades[0] < shades[1] < shades[2]  # open, limit, mask


@pytest.mark.parametrize(("stretch", "columns"), [((10, 1), 1), ((1, 10), 3)], ids=["wide", "tall"])
def test_maps_are_arranged_by_shape_with_measured_agents_on_top(result, stretch, columns):
    rng, size = np.random.default_rng(0), 100
    left = np.where(np.arange(size) < 50, np.full((3, 3, size), 0.5), np.nan)
    placed = result.drop_dims("agent").assign(
        agent_left=(("experiment", "attack", "agent"), left),
        position=(("agent", "axis"), rng.random((size, 2)) * stretch),
    )
    (chart,) = charts(placed, y="network")
    ax = chart.figure().axes[0]
    assert chart.columns == columns
    assert ax.collections[0].zorder > max(line.zorder for line in ax.lines)


def test_a_large_network_makes_a_small_map(result):
    size = 200_000
    left = np.full((3, 3, size), np.nan)
    left[..., 777] = 0.5
    large = result.drop_dims(["agent", "edge"]).assign(
        agent_left=(("experiment", "attack", "agent"), left),
        link_ends=(("edge", "end"), np.column_stack([np.arange(size - 1), np.arange(1, size)])),
    )
    (chart,) = charts(large, y="network")
    assert "Of 200,000 agents" in chart.caption
    assert len(chart.render("svg")) < 1e6


@pytest.mark.parametrize(
    "changes",
    [
        {"runs": 1},
        {"duration": 1, "steady_from": None},
        {"task.step_size": 5.0},
        {"sweep": {"duration": [55, 60], "experiment.open.name": ["a", "b"]}, "eavesdropper": None},
        {"sweep": {"network.edges": [[[0, 1], [2, 3]], [[0, 1], [2, 3], [3, 4]]]}},
    ],
    ids=["one run", "one time", "diverged", "ragged sweep", "swept network"],
)
@pytest.mark.filterwarnings("error")
def test_odd_results_are_shown_without_noise(scenario, changes, printed):
    odd = netsim.run(netsim.change(scenario, {"runs": 100} | changes))
    assert all(chart.figure().axes for chart in charts(odd))
    assert "nan" not in printed(odd)


def test_a_saved_result_redraws_as_vector_pdf_with_truetype_fonts(swept, tmp_path):
    save(swept, tmp_path)
    (file,) = plot(netsim.load_result(tmp_path), tmp_path, "link.loss", "msd")
    pdf = file.read_bytes()
    assert file.name == "msd-by-link-loss.pdf"
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/Subtype /Image" not in pdf


@pytest.mark.parametrize(
    ("options", "cure"),
    [({"x": "link.los"}, "Did you mean link.loss"), ({"y": "mds"}, "Did you mean msd"), ({"format": "gif"}, "pdf")],
)
def test_a_wrong_option_gets_a_cure(swept, tmp_path, options, cure):
    with pytest.raises(netsim.InputError, match=cure):
        plot(swept, tmp_path, **options)


def test_a_mask_has_no_figure_or_rows_of_a_private_mean(result, printed):
    assert "tap_power" in result and "rates" not in [chart.name for chart in charts(result)]
    assert "Tap's test" not in printed(result) and "Mechanism" not in printed(result)


def test_figures_of_a_wiretap_on_one_agent_say_where_a_tap_on_all_links_learns_more(result):
    weaker = result.copy(deep=True)
    weaker["privacy_left"].loc[{"experiment": "mask", "attack": "all_links"}] = 0.0
    assert axes(weaker, "overview")[1].get_title("left").endswith("on all links: mask")
    assert ["all links" in ax.get_title("left") for ax in axes(weaker, "network")] == [False, False, True]
