import http.client
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import pytest

pytest.importorskip("nicegui")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

NAME = "<img src=x>"
SMALL = f"""
duration = 300
network.edges = [["{NAME}", "b"], ["b", "c"], ["c", "{NAME}"], ["c", "d"]]
task = {{ relation = "scaled", step_size = 0.05 }}
link = {{ delay = 0.5, loss = 0.1 }}
experiment = [{{ privacy = 0.6, noise = "limit" }}]
"""
LARGE = 'network = { generator = "grid_2d_graph", arguments = { m = 10, n = 20 } }'
NAMES = ["$a_{", "../x", "<b>x</b>", "=1+1"]  # in the agents' order
NAMED = f"""
duration = 20
network.edges = {[list(pair) for pair in pairwise(NAMES)]}
experiment = [{{ name = "{" ".join(NAMES)}" }}]
""" + "".join(f'[[eavesdropper]]\nname = "{name}"\nlinks = "all"\ntargets = ["{name}"]\n' for name in NAMES)
QUIET = "gpu", "quic", "background-networking", "component-update", "sync"


@contextmanager
def served(folder, scenario):
    (folder / "scenario.toml").write_text(scenario, encoding="utf-8")
    # NiceGUI takes this variable as a sign that its own test fixtures are in use.
    env = {key: value for key, value in os.environ.items() if key != "PYTEST_CURRENT_TEST"}
    env["PYTHONPATH"] = str(Path(__file__).parents[2])
    command = [sys.executable, "-m", "netsim", "view", "scenario.toml", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
        finally:
            server.kill()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with served(tmp_path_factory.mktemp("view"), SMALL) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=[f"--disable-{part}" for part in QUIET])


@contextmanager
def opened(browser, url):
    with closing(browser.new_page(viewport={"width": 1400, "height": 850})) as page:
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or trouble.append(request.url))
        page.goto(url)
        expect(page.locator(".clock")).to_have_text("t = 0.0")
        yield page
        assert not trouble


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def click_on(page, selector):
    """Click the middle of a shape. Playwright's own click takes a level line, with no height, to be hidden."""
    box = page.locator(selector).bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def left_curve(page):
    chart = page.locator(".eavesdropper .chart").first
    return [left for _, left in chart.evaluate("e => getElement(e).chart.getOption().series[0].data")]


def test_play_pause_tap_a_link_and_see_the_curve_fall(browser, address):
    with opened(browser, address) as page:
        clock = page.locator(".clock")
        press(page, "Step")
        expect(page.locator(".log")).to_contain_text(f"tick: {NAME} sends")
        press(page, "Play")
        expect(clock).to_have_text(re.compile(r"t = ([3-9]|\d\d+)\.\d$"))
        press(page, "Pause")
        expect(page.get_by_role("button", name="Play")).to_be_visible()
        paused = clock.inner_text()
        page.wait_for_timeout(300)
        assert clock.inner_text() == paused

        click_on(page, '[data-link="0"]')
        expect(page.get_by_text(f"Link {NAME} – b")).to_be_visible()
        press(page, "Tap")
        expect(page.locator(".verdict")).to_contain_text("100.0%")
        expect(page.locator(".link.tapped")).to_have_count(1)
        press(page, "max")
        press(page, "Play")
        expect(clock).to_have_text("t = 300.0")
        expect(page.locator(".verdict")).to_have_text(re.compile(r"^\d\.\d%"))
        curve = left_curve(page)
        assert curve[0] == 100 > curve[5] > 2 * curve[-1]
        assert page.locator("img").count() == 0

        click_on(page, '[data-agent="3"] circle')
        press(page, "Crash")
        expect(page.locator(".agent.crashed")).to_have_count(1)
        click_on(page, ".q-slider")
        expect(clock).to_have_text(re.compile(r"t = 1[45]\d\.0"))
        expect(page.locator(".agent.crashed")).to_have_count(0)
        expect(page.locator(".link.tapped")).to_have_count(1)


def test_200_agents_can_be_inspected_and_corrupted_while_it_plays(browser, tmp_path):
    with served(tmp_path, LARGE) as url, opened(browser, url) as page:
        press(page, "Play")
        click_on(page, '[data-agent="87"] circle')
        expect(page.get_by_text("Agent 87", exact=True)).to_be_visible()
        press(page, "Corrupt")
        expect(page.locator(".agent.corrupt")).to_have_count(1)
        expect(page.locator(".verdict")).to_have_text(re.compile(r"^\d?\d\.\d%"))


def test_names_stay_text(browser, tmp_path):
    with served(tmp_path, NAMED) as url, opened(browser, url) as page:
        expect(page.get_by_text(f"Experiment {' '.join(NAMES)}", exact=True)).to_be_visible()
        expect(page.locator(".agent text")).to_have_text(NAMES)
        expect(page.locator(".eavesdropper .heading")).to_have_text([f"{name} on all links" for name in NAMES])
        press(page, "max")
        press(page, "Play")
        expect(page.locator(".clock")).to_have_text("t = 20.0")
        expect(page.locator(".verdict")).to_contain_text([f"of agent {name}'s privacy" for name in NAMES])
        for number, name in enumerate(NAMES):
            click_on(page, f'[data-agent="{number}"] circle')
            expect(page.get_by_text(f"Agent {name}", exact=True)).to_be_visible()
            page.locator(".eavesdropper .chart").nth(2 * number).hover()  # for its tooltip
        assert page.locator("b", has_text="x").count() == 0
        press(page, "Save")
        expect(page.get_by_text("Saved")).to_be_visible()
    assert len(list(tmp_path.glob("*.toml"))) == 2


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
