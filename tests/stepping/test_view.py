"""The browser tests share one server, one browser and one page. Each starts at time 0, with no actions."""

import asyncio
import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import netsim
from netsim.ui import stepping
from netsim.ui.view.frames import drawing
from netsim.ui.view.player import Player
from netsim.ui.view.promise import promise, worst_verdict

pytest.importorskip("nicegui")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

ODD = ["<img src=x>", "$a_{", "<b>x</b>"]
NAMES = ["Paris", *ODD, "Kharkiv", "New York", "Lyon", "Oslo", "Rome"]  # a wheel, with Paris as its hub
SCENARIO = f"""
duration = 4000
record_every = 5
network.file = "wheel.json"
task = {{ dimension = 1, relation = "scaled", step_size = 0.2 }}
link = {{ delay = 0.5, loss = 0.1 }}
experiment = [
    {{ name = "noise", privacy = 0.6, noise = "limit" }},
    {{ name = "mask", privacy = 0.6, noise = "mask" }},
    {{ name = "{ODD[2]}" }},
]
eavesdropper = [{{ name = "{ODD[0]}", links = [[1, 2]], targets = [1], start = 3900 }}]
"""
DESK, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the scenario lies. The view runs, and so saves, in `work` below it."""
    folder, wheel = tmp_path_factory.mktemp("view"), nx.wheel_graph(len(NAMES))
    nx.set_node_attributes(wheel, dict(enumerate(NAMES)), "name")
    (folder / "wheel.json").write_text(json.dumps(nx.node_link_data(wheel, edges="edges")), encoding="utf-8")
    (folder / "scenario.toml").write_text(SCENARIO, encoding="utf-8")
    (folder / "work").mkdir()
    return folder


@pytest.fixture(scope="module")
def address(folder):
    # NiceGUI takes this variable as a sign that its own test fixtures are in use.
    env = {key: value for key, value in os.environ.items() if key != "PYTEST_CURRENT_TEST"}
    env["PYTHONPATH"] = str(Path(__file__).parents[2])
    command = [sys.executable, "-m", "netsim", "view", folder / "scenario.toml", "--no-browser", "--companions", "800"]
    with subprocess.Popen(command, cwd=folder / "work", env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
        finally:
            server.kill()


@pytest.fixture(scope="module")
def tab(address, browser):
    page, trouble = browser.new_page(viewport=DESK, reduced_motion="reduce"), []
    page.on("pageerror", lambda error: trouble.append(error))
    local = address, "data:", f"blob:{address}"
    page.on("request", lambda request: request.url.startswith(local) or trouble.append(request))
    page.goto(address)
    yield page
    page.close()
    assert not trouble


@pytest.fixture
def page(tab):
    expect(tab.locator(".clock")).to_have_text("t = 0.0")
    yield tab
    assert tab.locator("img, b:text-is('x')").count() == 0  # names stay text
    tab.set_viewport_size(DESK)
    go(tab, 0)
    for left in reversed(range(tab.locator(".mark").count())):
        button(tab, "Undo").first.click()
        expect(tab.locator(".mark")).to_have_count(left)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def middle(page, selector):
    """Return the middle of a shape. Playwright's own click takes a level line, with no height, to be hidden."""
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def pick(page, selector, title):
    page.mouse.click(*middle(page, selector))
    expect(page.locator(".selection .heading")).to_have_text(title)


def act(page, verb):
    marks = page.locator(".mark").count()
    button(page, verb).click()
    expect(page.locator(".mark")).to_have_count(marks + 1)


def go(page, time):
    """Let go of the slider at a time. A pixel of it is several periods, so a mouse could not hit that."""
    page.locator(".timeline [id]").first.evaluate("(slider, time) => getElement(slider).$emit('change', time)", time)
    expect(page.locator(".clock")).to_have_text(f"t = {time:,.1f}")


def choose(page, label, option):
    page.locator(".q-select", has_text=label).click()
    page.get_by_role("option", name=option, exact=True).click()
    page.keyboard.press("Escape")
    expect(page.get_by_role("option")).to_have_count(0)


def curves(chart, until):
    """Return the values of a chart's curves by their names, once the first has reached a time."""
    read = "getElement(chart).chart?.getOption().series"
    wait = f"([chart, until]) => {read}?.[0]?.data.at(-1)?.[0] === until"
    chart.page.wait_for_function(wait, arg=[chart.element_handle(), until])
    return {line["name"]: [y for _, y in line["data"]] for line in chart.evaluate(f"chart => {read}")}


def test_promise_verdict_and_yardstick_of_experiments_that_are_switched_and_overlaid(page):
    verdict, msd, left = page.locator(".verdict"), page.locator(".msd"), page.locator(".eavesdropper .chart").nth(2)
    expect(page.locator(".promise")).to_contain_text("at least 60%")
    expect(page.get_by_text("This is one run")).to_be_in_viewport()
    expect(verdict).to_contain_text("unknown: nobody has listened")
    pick(page, '[data-link="3"]', "Link Paris – Kharkiv")
    act(page, "Tap")
    go(page, 60)
    expect(verdict).to_contain_text("broken against eve")
    assert list(curves(msd, 60)) == ["noise", "learning alone"]
    found = curves(left, 60)
    assert found["Paris"][0] == 100 and found["Paris"][-1] < 20 and set(found["promised"]) == {60}

    choose(page, "Overlay", "mask")
    page.wait_for_function(
        "c => getElement(c).chart.getOption().series[1]?.data.length > 11", arg=left.element_handle()
    )
    found = curves(left, 60)
    assert found["noise"][-1] < 20 and found["mask"][-1] == pytest.approx(60, abs=10)
    choose(page, "Experiment", "mask")
    expect(verdict).to_contain_text("safe against eve")
    assert list(curves(msd, 60)) == ["mask", "noise", "learning alone"]
    expect(page.locator(".link.tapped")).to_have_count(1)
    choose(page, "Overlay", "noise")
    choose(page, "Experiment", ODD[2])
    expect(page.locator(".promise")).to_contain_text("None")
    expect(verdict).to_contain_text("exposed against eve")
    choose(page, "Experiment", "noise")


def test_the_slider_keeps_actions_which_are_marks_and_are_undone_on_purpose(page, folder):
    go(page, 30)
    pick(page, '[data-agent="4"] circle', "Agent 4 (Kharkiv)")
    act(page, "Crash")
    go(page, 80)
    pick(page, '[data-link="0"]', f"Link Paris – {ODD[0]}")
    act(page, "Cut")
    box = page.locator(".q-slider").bounding_box()
    page.mouse.click(box["x"] + 0.1, box["y"] + box["height"] / 2)
    expect(page.locator(".clock")).to_have_text(re.compile(r"t = \d\.0"))
    expect(page.locator(".agent.crashed, .link.cut")).to_have_count(0)
    button(page, "Save").click()
    expect(page.get_by_text("Your actions in it: 2")).to_be_visible()
    saved = netsim.load(folder / "work/scenario-stepped-1.toml")
    assert [(round(event.at), event.crash, event.cut) for event in saved.event] == [
        (30, "4", None),
        (80, None, ["0", "1"]),
    ]

    page.get_by_title("t = 80: cut Paris").click()
    expect(page.locator(".agent.crashed, .link.cut")).to_have_count(2)
    page.locator(".actions .line", has_text="crash Kharkiv").get_by_role("button").click()
    expect(page.locator(".mark")).to_have_count(1)
    expect(page.locator(".clock")).to_have_text("t = 80.0")
    expect(page.locator(".link.cut")).to_have_count(1)
    expect(page.locator(".agent.crashed")).to_have_count(0)


def test_a_long_jump_shows_progress_and_can_be_stopped(page):
    box = page.locator(".q-slider").bounding_box()
    page.mouse.click(box["x"] + box["width"] - 2, box["y"] + box["height"] / 2)
    expect(page.locator(".jump")).to_contain_text("Going to t = 39")
    expect(page.locator(".jump").get_by_role("progressbar")).not_to_have_attribute("aria-valuenow", "0")
    button(page, "Stop").click()
    expect(page.locator(".jump")).to_be_hidden()
    assert 0 < float(page.locator(".clock").inner_text()[4:].replace(",", "")) < 3900


def test_search_finds_an_agent_by_name_and_lists_its_links_and_equations(page):
    expect(page.locator(".graph text")).to_have_text(NAMES)
    page.get_by_label("Find an agent").press_sequentially("new y")
    expect(page.get_by_role("option")).to_have_text(["New York (5)"])
    page.get_by_role("option").click()
    expect(page.locator('.agent.picked[data-agent="5"]')).to_have_count(1)
    equations = page.locator("td", has_text="w[New York]")
    expect(equations).to_have_text(re.compile(r"w\[New York\] [+-] [\d. ]*w\[Paris\] = "))
    assert equations.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    choose(page, "Pick a link (3)", "to Lyon (6)")
    expect(page.locator(".selection .heading")).to_have_text("Link New York – Lyon")
    expect(page.locator(".link.picked")).to_have_count(1)


def test_a_click_picks_the_nearest_link_where_another_is_drawn_over_it(page):
    """Near the hub, and zoomed out as on a phone, all spokes are within reach of each other."""
    page.set_viewport_size(PHONE)
    page.locator(".graph").scroll_into_view_if_needed()
    for k in 1, 4, 8:
        hub, rim = (np.array(middle(page, f'[data-agent="{n}"] circle')) for n in (0, k))
        page.mouse.click(*hub + 11 * (rim - hub) / np.linalg.norm(rim - hub))
        expect(page.locator(".selection .heading")).to_have_text(f"Link Paris – {NAMES[k]}")


def test_the_keys_work_whatever_was_clicked_last(page):
    events = page.locator(".log")
    for count, clicked in enumerate(
        [button(page, "1×"), page.get_by_label("Find an agent"), button(page, "Zoom out")], 1
    ):
        clicked.click()
        page.keyboard.press("ArrowRight")
        expect(events).to_have_text(re.compile(rf"^(t = 1, tick: .*\n?){{{count}}}$"))
    page.locator(".q-slider").click(position={"x": 0.1, "y": 14})
    expect(events).to_be_hidden()
    page.keyboard.press("ArrowRight")
    expect(events).to_contain_text("tick")
    pick(page, '[data-agent="4"] circle', "Agent 4 (Kharkiv)")
    for clicked in "Step", "Crash":
        button(page, clicked).click()
        before = page.locator(".clock").inner_text()
        page.keyboard.press("Space")
        expect(button(page, "Pause")).to_be_visible()
        expect(page.locator(".clock")).not_to_contain_text(before[:7])
        page.keyboard.press("Space")
        expect(button(page, "Play")).to_be_visible()
    expect(page.locator(".mark")).to_have_count(1)


def test_a_double_click_acts_once_and_an_eighth_target_is_drawn(page):
    pick(page, '[data-agent="0"] circle', "Agent 0 (Paris)")
    button(page, "Corrupt").dblclick()
    card = page.locator(".eavesdropper", has_text="inside Paris")
    card.locator(".q-select").click()
    page.get_by_role("option", name="Rome").click()
    go(page, 10)
    expect(card.locator(".status")).to_contain_text("of agent Rome's privacy is left at t = 10")
    expect(card.locator(".status")).to_contain_text("An insider's own task leaves 0%")
    assert list(curves(card.locator(".chart").first, 10)) == [*NAMES[1:], "promised"]
    expect(page.locator(".mark")).to_have_count(1)


def test_an_eavesdropper_is_not_drawn_before_it_starts(page):
    expect(page.locator(".eavesdropper .heading")).to_have_text(f"{ODD[0]} on {ODD[0]} – {ODD[1]}")
    expect(page.locator(".status")).to_have_text("It starts to listen at t = 3900.")
    go(page, 10)
    pick(page, '[data-link="3"]', "Link Paris – Kharkiv")
    act(page, "Tap")
    expect(page.locator(".link.tapped")).to_have_count(1)
    go(page, 5)
    expect(page.locator(".link.tapped, .eavesdropper .chart:visible")).to_have_count(0)


@pytest.mark.parametrize("screen", [DESK, PHONE], ids=["desk", "phone"])
def test_new_cards_the_log_and_a_failed_save_are_in_sight(page, folder, screen):
    page.set_viewport_size(screen)
    page.locator(".graph").scroll_into_view_if_needed()
    pick(page, '[data-agent="0"] circle', "Agent 0 (Paris)")
    for name in "eve", "eve2":
        act(page, "Corrupt")
        expect(page.get_by_text(f"{name} inside Paris", exact=True)).to_be_in_viewport()
    button(page, "Step").click()
    expect(page.locator(".log")).to_be_in_viewport(ratio=0.99)
    shutil.rmtree(folder / "work", ignore_errors=True)
    button(page, "Save").click()
    expect(page.get_by_text("Nothing was saved")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == screen["width"]


def test_no_agent_covers_another_on_a_map_with_two_crowded_corners():
    towns = np.random.default_rng(0).normal(0, 0.01, (200, 2)).round(2) + np.arange(200)[:, None] % 2
    graph = nx.path_graph(200)
    nx.set_node_attributes(graph, dict(enumerate(map(tuple, towns))), "pos")
    drawn = drawing(netsim.Simulation(netsim.Scenario(network=graph)))
    places = np.array(drawn["places"])
    assert pdist(places).min() > 2 * drawn["radius"] and places[::2].max() < places[1::2].min()


def run(session):
    with ThreadPoolExecutor() as thread:  # Playwright has an event loop running in this one
        thread.submit(asyncio.run, session).result()


def test_the_yardstick_and_overlays_are_the_runs_of_the_saved_scenario(ring):
    async def session():
        await player.seek(30)
        await player.act(lambda sim: sim.crash(1))
        await player.choose("private", ["open"])
        await player.seek(60)
        await player.seek(10)
        await player.act(lambda sim: sim.crash(3))
        await player.seek(60)

    experiment = [{"name": "private", "privacy": 0.5, "noise": "limit"}, {"name": "open"}, {"protocol": "nocoop"}]
    player = Player(netsim.Simulation(ring(runs=1, duration=60, experiment=experiment)))
    run(session())
    shown, result = player.comparison, netsim.run(player.sim.scenario)
    assert len(player.sim.scenario.event) == 2
    np.testing.assert_allclose([sim.history["msd"] for sim in (shown.sim, *shown.overlays, shown.alone)], result.msd)


def test_agents_that_average_alone_keep_their_own_values():
    task, sweep = {"kind": "average", "values": [1, 2, 6]}, {"experiment.consensus.relaxation": [0.5, 1]}
    player = Player(netsim.Simulation(netsim.Scenario(network=nx.path_graph(3), task=task, sweep=sweep)))
    np.testing.assert_allclose(player.comparison.yardstick()["msd"], (4 + 1 + 9) / 3)


def test_a_jump_into_a_divergence_says_so_and_one_can_go_back(ring):
    async def session():
        await player.seek(200)
        assert "has diverged" in player.problem and player.sim in player.comparison.diverged
        await player.seek(2)

    task, sweep = {"step_size": 3.0}, {"experiment.private.privacy": [0.1, 0.2]}
    player = Player(netsim.Simulation(ring(task=task, sweep=sweep, clock={"kind": "poisson"})))
    run(session())
    assert (player.sim.now, player.problem, player.jump, player.failed) == (2, "", None, True)


def verdict_after(scenario, time, diverged=False):
    sim = netsim.Simulation(scenario, companions=1000)
    sim.run(time)
    sim.caught_up()
    return worst_verdict(sim, diverged, thorough=True)


def test_a_verdict_claims_no_more_than_was_measured(ring):
    tap, mask = {"links": [[0, 1]], "targets": [0]}, [{"privacy": 0.5, "noise": "mask"}]
    assert verdict_after(ring(experiment=mask, eavesdropper=[tap]), 10).word == "safe"
    assert "heard nothing" in verdict_after(ring(experiment=mask, eavesdropper=[tap]), 0).text
    assert "diverges" in verdict_after(ring(experiment=mask, eavesdropper=[tap]), 10, diverged=True).text
    unstepped = verdict_after(ring(experiment=mask, eavesdropper=[tap, {"name": "all", "agents": "each"}]), 10)
    assert unstepped.word == "unknown" and "all cannot be stepped" in unstepped.text


def test_the_promise_is_told_in_its_own_terms(ring):
    sim = netsim.Simulation(ring(event=[{"at": 5, "scale_prior": 4}]))
    sim.run(10)
    assert "at least 50%" in promise(sim) and "12.5% of its variance now" in promise(sim)
    assert "ε = 2" in promise(
        netsim.Simulation(netsim.Scenario(task={"kind": "private_mean", "users": 5}, experiment=[{"epsilon": 2.0}]))
    )


def test_removing_an_eavesdropper_does_not_mend_the_promise_that_it_broke(ring):
    sim = netsim.Simulation(ring())
    eve = stepping.tap(sim, ["0", "1"])
    sim.run(80)
    sim.remove(eve)
    assert worst_verdict(sim, False, thorough=True).word == "broken"


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({}, True),
        ({"Origin": "http://127.0.0.1:{port}"}, True),
        ({"Host": "localhost:{port}"}, True),
        ({"Origin": "http://example.invalid"}, False),
        ({"Origin": "http://127.0.0.1:1"}, False),
        ({"Origin": "null"}, False),
        ({"Host": "example.invalid:{port}", "Origin": "http://example.invalid:{port}"}, False),
    ],
)
def test_other_origins_and_hosts_are_refused(address, headers, allowed):
    port, engine = urlsplit(address).port, "/_nicegui_ws/socket.io/?EIO=4&transport="
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    for path, extra, status in ("/", {}, 200), (engine + "polling", {}, 200), (engine + "websocket", upgrade, 101):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("GET", path, headers=extra | {k: v.format(port=port) for k, v in headers.items()})
            assert connection.getresponse().status == (status if allowed else 403)
