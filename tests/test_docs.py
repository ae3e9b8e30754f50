"""The manual's examples and the bundled scenarios run, and its links and generated pages are right."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

import netsim
from netsim.ui.cli import app
from netsim.ui.examples import bundled

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ELSEWHERE = re.compile(r"--cluster|netsim view|dask_jobqueue")  # these need a server, and have tests of their own
pytestmark = pytest.mark.usefixtures("scratch")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def command(*words, typed=""):
    """Run a command, with fewer runs than a reader would wait for."""
    fewer = ["--set", "runs=64"] * (words[0] == "run")
    result = CliRunner().invoke(app, [*(re.sub(r"^runs=.*", "runs=64", word) for word in words), *fewer], input=typed)
    assert result.exit_code == 0, result.exception
    return result.output


@pytest.mark.parametrize("name", bundled())
def test_every_bundled_scenario_runs_as_new_says(name):
    command(*shlex.split(command("new", name).partition("Next: netsim ")[2]))
    assert Path("results", name, "report.html").is_file()
    assert netsim.load_result(Path("results", name)).msd.isel(time=-1).notnull().all()


def follow_toml(code):
    """Save a block that starts with a file's name. Check any other as a scenario, or as part of one."""
    if named := re.match(r"# (\S+\.toml)", code):
        with Path(named[1]).open("a", encoding="utf-8") as file:
            file.write(code)
        return
    keys = tomllib.loads(code)
    scenario = netsim.Scenario(**keys)
    if not re.search(r"^(files?|coordinates) =|options", code, re.MULTILINE):  # those name a reader's own files
        whole = keys.keys() & {"network", "constraint"} or scenario.task.kind in ("table", "private_mean")
        ring = {"network": {"generator": "cycle_graph", "arguments": {"n": 12}}}
        assert netsim.check(scenario if whole else netsim.change(scenario, ring | {"sweep": None}))["network"]["agents"]


@each_page
def test_the_examples_of_a_page_run_in_order(page):
    shutil.copytree(ROOT / "scenarios", "scenarios")
    names = {}
    for language, code in re.findall(
        r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    ):
        if language == "toml":
            follow_toml(code)
        elif language == "python" and not ELSEWHERE.search(code):
            exec(code, names)
        elif language == "sh":
            for typed, line in re.findall(r"^(?:printf '(.*)' \| )?netsim (.*)", code, re.MULTILINE):
                if not ELSEWHERE.search(f"netsim {line}"):
                    command(*shlex.split(line, comments=True), typed=typed.replace(r"\n", "\n"))


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(#[^)]*)?\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor[1:] in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text(encoding="utf-8")] == []


def test_the_reference_is_that_of_the_schema():
    text = runpy.run_path(ROOT / "docs" / "reference.py")["files"]()["reference.md"]
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == text, "run python docs/reference.py"


def test_the_promises_name_tests_that_exist():
    tests = " ".join(file.read_text(encoding="utf-8") for file in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    assert len(named) >= 7 and [name for name in named if f"def {name}(" not in tests] == []
