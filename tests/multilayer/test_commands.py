import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from netsim.core.errors import InputError, RunError
from netsim.ui.multilayer import app

ROOT = Path(__file__).parents[2]


def text(line):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run(line):
    return json.loads(text(f"{line} --json"))


@pytest.fixture(autouse=True)
def small_stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate --sizes 15,15 --snapshots 80 --out s.npy --groups-out g.csv")


def test_help_loads_nothing_heavy():
    code = "import sys, netsim.ui.multilayer; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_fit_recovers_what_simulate_planted_through_randomised_response():
    release = run("privatize s.npy --epsilon 2 --seed 0 --out z.csv")
    assert (release["epsilon"], release["epsilon_over_time"]) == (2, 160)
    fit = run("fit z.csv --communities 2 --epsilon 2 --truth g.csv --out found.csv --figure fit.png")
    assert fit["adjusted_rand_index"] == 1
    np.testing.assert_allclose(fit["appear"], [[[0.3, 0.15], [0.15, 0.3]]] * 2, atol=0.05)
    np.testing.assert_allclose(fit["vanish"], [[[0.2, 0.3], [0.3, 0.2]]] * 2, atol=0.05)
    assert Path("found.csv").read_text() == Path("g.csv").read_text()
    assert Path("fit.png").stat().st_size > 10_000


def test_tensors_and_tables_give_one_fit():
    run("simulate --sizes 15,15 --snapshots 80 --out s.csv")
    assert run("fit s.csv --communities 2") == run("fit s.npy --communities 2")


def test_a_table_says_when_it_cannot_hold_the_whole_stream():
    assert run("simulate --sizes 5 --snapshots 9 --out dense.csv")["warnings"] == []
    assert "no edge" in run("simulate --sizes 5 --snapshots 9 --appear 0.001,0 --out sparse.csv")["warnings"][0]


def test_privatize_draws_fresh_noise_by_default():
    for name in "ab":
        run(f"privatize s.npy --epsilon 1 --out {name}.npy")
    assert (np.load("a.npy") != np.load("b.npy")).mean() > 0.3


@pytest.mark.parametrize(("entry", "option"), [((0, 0), "--loops"), ((0, 1), "--directed")])
def test_one_edge_changes_one_entry_of_a_release_at_most(entry, option):
    A = np.zeros((4, 12, 12, 2), bool)
    np.save("without.npy", A)
    A[0, *entry, 0] = True
    np.save("with.npy", A)
    with pytest.raises(InputError, match=f"give {option},"):
        run("privatize with.npy --epsilon 1 --out z.npy")
    for name in "with", "without":
        run(f"privatize {name}.npy --epsilon 1 --seed 0 {option} --out z-{name}.npy")
    first, second = np.load("z-with.npy"), np.load("z-without.npy")
    assert (first == second)[~A].all() and second[:, *entry].any()


def test_a_bipartite_release_needs_no_options():
    np.save("b.npy", np.ones((4, 6, 9, 2), bool))
    run("privatize b.npy --epsilon 30 --out z.npy")
    assert np.load("z.npy").all()


def test_estimate_writes_probabilities_close_to_the_truth():
    run("simulate --model mrdpg --sizes 40,40 --layers 6 --snapshots 1 --weights 0.6,0.1 --out A.npy")
    run("estimate A.npy --method thpca --ranks 2 2 1 --out P.npy")
    P = np.load("P.npy")
    assert P.shape == (80, 80, 6)
    assert np.abs(P[:40, 40:] - 0.1).mean() < 0.03


def test_a_change_is_found_offline_online_and_by_the_window():
    run("simulate --sizes 12,12 --snapshots 40 --change-at 30 --appear-after 0.3,0.7 --out c.npy")
    assert run("changes c.npy --figure c.svg")["changes"] == [30]
    assert 30 <= run("changes c.npy --training 24 --ranks 2 2 1 --simulations 19")["alarm"] <= 35
    assert 8 <= run("fit c.npy --communities 2 --adaptive --figure w.pdf")["window"] <= 11


def test_calibration_shows_its_progress_off_a_terminal():
    result = CliRunner().invoke(app, shlex.split("changes s.npy --training 75 --ranks 2 2 1 --simulations 19 --json"))
    assert result.stderr.splitlines() == [f"Calibrating: {n} of 19 streams done." for n in range(0, 19, 2)]
    assert json.loads(result.stdout)["threshold"] > 0


def test_unknown_rates_are_null_with_a_reason():
    np.save("empty.npy", np.zeros((3, 4, 4, 1)))
    fit = run("fit empty.npy --communities 1")
    assert (fit["appear"], fit["vanish"]) == ([[[0]]], [[[None]]])
    assert "unknown" in fit["warnings"][0]


@pytest.mark.parametrize(("made", "read"), [("", "--bin 2"), ("--directed", "")])
def test_flips_are_not_undone_on_merged_rows(made, read):
    release = run(f"privatize s.npy --epsilon 2 --out z.csv {made}")
    assert any("2ε" in warning for warning in release["warnings"]) == bool(made)
    with pytest.raises(InputError, match="that it was made with"):
        run(f"fit z.csv --communities 2 --epsilon 2 {read}")


def test_a_tensor_is_not_scored_against_other_ids():
    Path("from-1.csv").write_text("node,group\n" + "".join(f"{k + 1},{k // 15}\n" for k in range(30)))
    with pytest.raises(InputError, match="numbered 0 to 29"):
        run("fit s.npy --communities 2 --truth from-1.csv")


def test_a_release_keeps_ids_and_times():
    start = 1_700_000_000_000_000  # in microseconds
    Path("c.csv").write_text(f"time,source,target,layer\n{start},@ann,bob,工作\n{start + 1},bob,cy,工作\n", "utf-8")
    run("privatize c.csv --epsilon 30 --out z.csv")
    fit = run("fit z.csv --communities 1 --figure z.png")
    assert (list(fit["labels"]), fit["snapshots"]) == (["@ann", "bob", "cy"], 2)


def test_names_stay_text():
    Path("odd.csv").write_text("time,source,target,layer\n0,=1+1,[red]b,$a_{$\n1,=1+1,-5,$a_{$\n")
    assert "[red]b" in text("fit odd.csv --communities 2 --out odd-groups.csv --figure odd.png")
    assert [line.split(",")[0] for line in Path("odd-groups.csv").read_text().split()[1:]] == ["-5", "'=1+1", "[red]b"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate --out s.npy", "--force"),
        ("privatize s.npy --epsilon 1 --out s.npy --force", "already reads"),
        ("simulate --out x.npy --sizes 100000", "limit"),
        ("simulate --out x.npy --appear 0.9,0.1", "at most 1"),
        ("simulate --out x.npy --change-at 5", "--appear-after"),
        ("simulate --out x.npy --stickiness 0.5", "no effect"),
        ("simulate --out nowhere/x.npy", "no folder"),
        ("estimate s.npy", "--ranks"),
        ("estimate s.npy --ranks 2 2 9", "s.npy: the rank for layers is 9"),
        ("fit missing.npy --communities 2", "missing.npy: cannot be read"),
        ("fit s.npy --communities 99", "from 1 to 30"),
        ("fit s.npy --communities 2 --bin 5", "no effect"),
        ("fit s.npy --communities 2 --truth g.csv --unscored 7", "no node has"),
        ("changes s.npy --training 79 --ranks 2 2 1", "leave 2 or more"),
        ("privatize s.npy --out x.npy", "--epsilon"),
        ("privatize s.npy --unit node --epsilon 1 --out x.npy", "would not protect"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError, match=message):
        run(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_pickle_is_never_loaded():
    np.save("objects.npy", np.array([[{}]]), allow_pickle=True)
    with pytest.raises(InputError, match="not an array of numbers"):
        run("estimate objects.npy --ranks 1 1 1")


def test_real_groups_are_recovered(shared):
    folder = shlex.quote(str(shared / "data/contacts"))
    office = f"{folder}/tij_InVS13.dat --communities 4 --truth {folder}/metadata_InVS13.dat --unscored SFLE"
    assert run(f"fit {office} --bin 180")["adjusted_rand_index"] >= 0.85
    assert run(f"estimate {office} --bin 4320")["adjusted_rand_index"] >= 0.80
    unscored = " ".join(f"--unscored {group}" for group in ("NA", "G8", "G2/G3", "G2/G6"))
    aucs = run(f"estimate {folder}/aucs.mpx --communities 7 --truth {folder}/aucs.mpx {unscored}")
    assert aucs["scored"] == 52
    assert aucs["adjusted_rand_index"] >= 0.75


def test_a_failed_write_keeps_the_file_that_it_would_replace(monkeypatch):
    def full_disk(file, _):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before = Path("s.npy").read_bytes()
    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(RunError, match="No space left"):
        run("simulate --out s.npy --force")
    assert Path("s.npy").read_bytes() == before
