"""Results that earlier releases saved still open. Never write these files again: a new format gets a new folder."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import netsim
from netsim.ui.cli import app
from netsim.ui.summary_text import summary_text

SAVED = Path(__file__).with_name("version-1")


@pytest.fixture(scope="module")
def result():
    return netsim.load_result(SAVED)


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, own in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(own, (*path, key))
    else:
        yield path, value


def test_it_opens_whole_with_its_values_and_provenance(result):
    stable, diverged = (result.sel({"task.step_size": size, "time": 40}) for size in (0.1, 50.0))
    assert len(result.data_vars) >= 33 and list(result.experiment) == ["open", "private"]
    np.testing.assert_allclose(stable.msd, [0.00229832, 0.06665266], atol=1e-8)
    np.testing.assert_allclose(stable.left.sel(eavesdropper="eve", target="0"), [0.00167559, 0.1267595], atol=1e-8)
    assert diverged.msd.isnull().all() and list(diverged.diverged_at) == [10, 10]
    assert netsim.Scenario(**tomllib.loads(result.attrs["scenario"])).runs == 200


def test_its_summary_has_every_figure_that_was_saved_beside_it(result):
    then = dict(leaves(json.loads((SAVED / "summary.json").read_text(encoding="utf-8"))))
    now = dict(leaves(netsim.summarise(result)))
    assert [path for path in then if path[-1] != "text" and now[path] != then[path]] == []
    assert now["points", 1, "experiments", "open", "msd"] is None


def test_its_tables_and_verdicts(result):
    summary = summary_text(result, brief=True)
    assert summary.tables[0].rows[2][:3] == ["private", "0.1", "-11.76 ±0.35"]
    assert [word for word, _ in summary.verdicts] == ["broken"] * 2 + ["exposed"] + ["unknown"] * 4 + ["held"]


def test_a_copy_is_drawn_again(tmp_path):
    shutil.copytree(SAVED, copy := tmp_path / "copy")
    drawn = CliRunner().invoke(app, ["plot", str(copy), "--format", "png"])
    assert drawn.exit_code == 0, drawn.exception
    assert {"overview-by-task-step_size.png", "eavesdroppers.png", "network.png"} < {f.name for f in copy.iterdir()}
    assert "diverged at agent 0 by time 10" in (copy / "report.html").read_text(encoding="utf-8")
