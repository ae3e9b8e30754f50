import gc
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from netsim.agents.agent import PROTOCOLS
from netsim.attacks.attack import ATTACKS
from netsim.scenario.tasks import TASKS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # Numba and the tracer make many small objects that last


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """The other cores have other tests to run, and BLAS's idle threads would spin on them."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data files that may lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no folder of outside data files")
    return folder


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Work in an empty folder, and forget afterwards the protocols, tasks and attacks that were registered."""
    monkeypatch.chdir(tmp_path)
    before = {registry: dict(registry.classes) for registry in (PROTOCOLS, TASKS, ATTACKS)}
    yield
    for registry, classes in before.items():
        registry.classes.clear()
        registry.classes.update(classes)


@pytest.fixture(scope="module")
def browser():
    """Chromium, which asks nothing of the network by itself."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    quiet = [f"--disable-{part}" for part in ("gpu", "quic", "background-networking", "component-update", "sync")]
    with (
        playwright.sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=path, args=quiet)) as own,
    ):
        yield own
