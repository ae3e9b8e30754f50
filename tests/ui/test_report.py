"""The report answers on its first screen, loses and merges nothing, keeps secrets, and clips no text."""

import re
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import netsim
from netsim.ui.figures import lettering
from netsim.ui.figures.catalogue import charts
from netsim.ui.report import write_report
from netsim.ui.summary_text import summary_text

WORKS = [f"Regional water treatment works {side} pumping station" for side in ("North", "South")]
TRIALS = ["公开", *(f"ATP with limit noise, privacy {share}, slow step" for share in (0.6, 0.3))]
TAPS = [f"Eavesdropper on the {side} link of the ring" for side in ("north", "south")]
SMALL = {"runs": 100, "duration": 8, "network": {"edges": [[0, 1], [1, 2]]}, "task": {"dimension": 1}}
MASK = {"name": "mask", "privacy": 0.6, "noise": "mask"}


def run(**keys):
    return netsim.run(netsim.Scenario(**SMALL | keys))


def page_of(result, folder):
    return write_report(result, folder)[-1].read_text(encoding="utf-8")


def titles(result, y):
    return [ax.get_title("left") for chart in charts(result, "time", y) for ax in chart.figure().axes]


@pytest.fixture(scope="module")
def long():
    agents = ["北京", *WORKS, "上海"]
    return run(
        runs=300,
        network={"edges": [list(pair) for pair in pairwise(agents)]},
        experiment=[{"name": TRIALS[0]}, *({"name": name, "privacy": 0.5, "noise": "limit"} for name in TRIALS[1:])],
        eavesdropper=[{"name": name, "links": [agents[k : k + 2]]} for k, name in enumerate(TAPS)],
    )


@pytest.fixture(scope="module")
def poll():
    settings = [{"name": f"central at ε = {k}", "protocol": "central", "epsilon": float(k)} for k in range(1, 9)]
    return run(network={}, task={"kind": "private_mean", "users": 4}, duration=2, experiment=settings)


@pytest.fixture(scope="module")
def flow():
    edges = [["waterworks", "north hospital"], ["north hospital", "eastern brewery"], ["eastern brewery", "waterworks"]]
    return run(network={"edges": edges}, task={"kind": "flow", "unit": "L/s"}, experiment=[{}, MASK])


@pytest.fixture(scope="module")
def reports(long, poll, tmp_path_factory):
    return [write_report(result, tmp_path_factory.mktemp("report"))[-1] for result in (long, poll)]


def test_the_page_is_offline_and_leaves_the_result_as_it_was(flow, tmp_path):
    before = flow.copy(deep=True)
    page = page_of(flow, tmp_path)
    assert page.count('src="data:image/png') == page.count("src=") > 5
    assert not re.search(" href|<script|url\\(|@import", page)
    xr.testing.assert_identical(flow, before)


def test_the_first_screen_has_the_conclusion_a_picture_the_verdicts_and_their_terms(browser, reports, long, poll):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    for file, result in zip(reports, (long, poll), strict=True):
        page.goto(file.as_uri())
        first = page.locator("#first")
        assert sum(first.bounding_box()[key] for key in ("y", "height")) <= 800
        assert first.locator('img[alt="tradeoff"]').is_visible()
        assert first.locator(".remark .name").all_inner_texts() == list(result.experiment)
        text = first.inner_text()
        assert netsim.summarise(result)["conclusion"] in text and "learning alone" in text
        assert re.search(r"MSD is the mean squared.* Lower is better\. Left is .* Higher is better", text)
        words = {word.capitalize() for word in first.locator(".remark strong").all_inner_texts()} - {"No promise"}
        assert words and all(f"{word}: " in text for word in words)
    assert "not from the server or a tap" in text


def test_nothing_is_clipped_on_a_screen_a_phone_or_paper(browser, reports):
    clipped = """[...document.querySelectorAll('body *')].filter(own => own.clientWidth
        && (own.getBoundingClientRect().right > innerWidth || own.scrollWidth > own.clientWidth + 1))"""
    shrunk = "Math.min(...[...document.images].map(own => own.width / own.naturalWidth))"
    page = browser.new_page()
    for file in reports:
        page.goto(file.as_uri())
        for width, media in (1280, "screen"), (820, "screen"), (360, "screen"), (700, "print"):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(media=media)
            assert page.evaluate(f"{clipped}.map(own => own.outerHTML.slice(0, 80))") == [], width
            assert page.evaluate(shrunk) > 0.45, width


def test_without_a_promise_or_after_a_divergence_there_is_still_an_answer():
    summary = summary_text(run())
    assert "learning alone" in summary.conclusion and summary.glance[0][0] == "no promise"
    diverged = run(task={"dimension": 1, "step_size": 50.0}, duration=20, experiment=[MASK])
    assert (
        summary_text(diverged).glance[0][:2] == ("diverged", "mask")
        and "Diverged: “mask”" in summary_text(diverged).conclusion
    )
    assert all("iverged" in title for y in ("overview", "network") for title in titles(diverged, y))
    (legend,) = charts(diverged, y="tradeoff")[0].figure().legends
    assert legend.get_texts()[0].get_text() == "mask (diverged)"


def test_what_was_not_measured_says_so_and_no_detail_stands_without_its_figure():
    few = run(runs=8, experiment=[{"protocol": "nocoop"}, {"name": "open"}])
    assert titles(few, "overview")[1].endswith("Not measured: open") and titles(few, "network")[1].endswith("measured)")
    rows = [row[0] for row in summary_text(few).tables[0].rows]
    assert rows[:4] == ["MSD, dB", "  exact", "Privacy error, dB", "  exact"]


def test_agents_go_by_name_and_those_that_leak_most_are_listed(tmp_path):
    graph = nx.cycle_graph(40)
    nx.set_node_attributes(graph, {k: "Kharkiv" if k == 7 else f"Town {k % 20}" for k in graph}, "label")
    nx.write_graphml(graph, tmp_path / "towns.graphml")
    tap = {"links": [[7, 8]], "targets": [7]}
    result = run(network={"file": str(tmp_path / "towns.graphml")}, runs=600, experiment=[MASK], eavesdropper=[tap])
    result["agent_left"].loc[{"agent": ["3", "23"]}] = [[0.02, 0.01]]
    summary = summary_text(result)
    assert any("agent Kharkiv (7)" in sentence for _, sentence in summary.verdicts)
    assert summary.tables[1].rows[0][:3] == ["mask", "Town 3 (23): 1%", "Town 3 (3): 2%"]
    (ax,) = charts(result, y="network")[0].figure().axes
    assert {"Kharkiv (7)", "Town 3 (23)", "Town 3 (3)"} <= {text.get_text() for text in ax.texts}


def test_long_names_are_kept_whole_and_apart(long, printed):
    main = summary_text(long).tables[0]
    assert main.header[1:] == TRIALS and [f"Left by {name}" for name in TAPS] == [
        row[0] for row in main.rows if row[0].startswith("Left by")
    ]
    table = printed(long).partition("The agents that leak most")[0]
    assert "…" not in table and all(word in table for word in ("north", "south", "0.6,", "0.3,"))


def test_a_sweep_keeps_every_case_by_agent_and_a_poll_every_map(poll):
    meters = [0.01 * k for k in range(1, 9)]
    edges = [[0, 1], [1, 2], [2, 0]]
    result = run(network={"edges": edges}, task={"kind": "flow"}, runs=16, sweep={"task.meter_error": meters})
    table = next(table for table in summary_text(result).tables if table.title.startswith("Demand error by agent"))
    cells = [[float(cell.split(" ±")[0]) for cell in row[2:]] for row in table.rows]
    np.testing.assert_allclose(cells, result.demand_error_by_agent[:, 0], rtol=1e-3)
    assert titles(poll, "network") == list(poll.experiment)


def test_a_sweeps_verdict_quotes_its_worst_point_and_only_keys_that_apply():
    other = MASK | {"name": "other"}
    result = run(runs=400, experiment=[MASK, other], sweep={"experiment.other.privacy": [0.7, 0.3, 0.9]})
    summary = summary_text(result)
    openings = {sentence.partition(", against")[0] for _, sentence in summary.verdicts}
    assert openings == {"mask", "other at privacy = 0.3 (the worst of 3 points)"}
    assert [row[:2] for row in summary.tables[0].rows] == [["mask", "-"], *(["other", f"0.{k}"] for k in (7, 3, 9))]
    assert titles(result, "network")[:2] == ["mask", "other, privacy = 0.7"]


def test_swept_networks_are_drawn_as_named_categories():
    graphs = [{"generator": name, "arguments": {"n": 4}} for name in ("cycle_graph", "path_graph")]
    result = run(runs=16, sweep={"network": graphs})
    (ax,) = charts(result, "network", "msd")[0].figure().axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["cycle_graph(n=4)", "path_graph(n=4)"]
    assert ax.lines[0].get_linestyle() == "None"


@pytest.mark.parametrize(
    "keys",
    [
        {"network": {}, "task": {"kind": "table", "cells": [[73129, 41], [52, 86417]]}},
        {"task": {"kind": "average", "values": [73129, 2, 5]}, "sweep": {"task.values": [[86417, 1, 3], [1, 2, 3]]}},
    ],
    ids=["cells", "swept values"],
)
def test_the_page_holds_no_secret_values_and_nothing_to_work_them_out_from(keys, tmp_path):
    result = run(runs=16, **keys)
    page = re.sub(r'base64,[^"]*', "", page_of(result, tmp_path))
    assert "73129" in result.attrs["scenario"] and "(withheld)" in page
    assert not re.search(r'73,?129|86,?417|Relative error|Released:|alt="cells', page)


def test_rows_and_panels_that_say_nothing_are_left_out(poll):
    average = run(task={"kind": "average"}, runs=400, duration=30)
    rows = {row[0] for row in summary_text(average).tables[0].rows}
    assert "Learning error, dB" in rows and not rows & {"MSD, dB", "Drift of the average", "Left, one message"}
    assert [chart.name for chart in charts(poll)] == ["network", "overview", "tradeoff", "rates"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["long", "flow", "poll"])
def test_no_text_in_a_figure_is_clipped_or_overlaps_another(name, request):
    for chart in charts(request.getfixturevalue(name)):
        figure, drawn, draw = chart.figure(), {}, Text.draw

        def recording(text, renderer, drawn=drawn, draw=draw):
            draw(text, renderer)
            if text.get_visible() and text.get_text().strip():
                drawn[text] = Text.get_window_extent(text, renderer).padded(-1)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Text, "draw", recording)
            FigureCanvasAgg(figure).draw()
        assert drawn and [text for text, box in drawn.items() if figure.bbox.count_contains(box.get_points()) < 2] == []
        assert [(a, b) for a, b in combinations(drawn, 2) if drawn[a].overlaps(drawn[b])] == [], chart.name


def test_a_name_gets_an_installed_font_that_has_its_letters_or_else_is_spelt_out(monkeypatch):
    # Matplotlib ships STIX, which has this letter, and its default DejaVu Sans, which lacks it.
    assert lettering.legible("ᶁ") == "ᶁ" and len(lettering.font("ᶁ")["fontfamily"]) == 2
    monkeypatch.setattr(lettering, "_installed", list)
    assert lettering.legible("Zürich 北京") == "Zürich \\u5317\\u4eac"
