import errno
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import filelock
import numpy as np
import pytest
from typer.testing import CliRunner

import netsim
from netsim.study import checkpoints, folder, jobs, provenance, workers
from netsim.study.runner import Progress
from netsim.ui.cli import app

PLUGIN = """
import netsim

@netsim.protocol("halved")
class Halved(netsim.ATPAgent):
    def share(self, psi):
        return super().share(psi) / 2
"""


class Listener(Progress):
    def __init__(self):
        self.heard = []

    def say(self, message):
        self.heard += [message] * ("Compiling" not in message)


@pytest.fixture
def ran(monkeypatch):
    """The number of runs in each batch that has run. At `ran.stop` batches, Ctrl-C is pressed."""

    class Sizes(list):
        stop = None

    sizes, run_batch = Sizes(), workers.run_batch

    def counted(plan, batch, report, idle):
        if len(sizes) == sizes.stop:
            raise KeyboardInterrupt
        sizes.append(len(batch.runs))
        return run_batch(plan, batch, report, idle)

    monkeypatch.setattr(workers, "run_batch", counted)
    return sizes


def command(*words):
    return CliRunner().invoke(app, ["run", "ring.toml", "--json", "--workers", "1", *words])


def start(*words):
    environment = os.environ | {"PYTHONPATH": str(Path(netsim.__file__).parents[1])}
    words = [sys.executable, "-m", "netsim", "run", "ring.toml", "--json", *words]
    return subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def test_a_study_that_is_killed_at_random_moments_equals_a_fresh_one(ring, assert_same):
    changes = {"runs": 8000, "duration": 300, "record_every": 50, "sweep.seed": [1, 2, 3]}
    expected, rng = netsim.run(netsim.load(ring, changes)), random.Random(1)
    words = ["--out", "out", "--resume", *(f"--set={key}={value}" for key, value in changes.items())]

    def saved():
        return len(list(Path("out/checkpoints").glob("*.npz")))

    for _ in range(3):
        wanted = saved() + rng.randint(1, 5)
        with start(*words, "--workers", "1") as process:
            while saved() < wanted and process.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.01))
            process.kill()
            assert process.wait() == -signal.SIGKILL, process.stderr.read()
    assert 0 < saved() < 48
    assert command(*words).exit_code == 0
    assert_same(netsim.load_result("out"), expected)


def test_ctrl_c_says_how_to_resume_and_no_finished_batch_runs_again(ring, ran, assert_same):
    ran.stop = 3
    stopped = command()
    assert stopped.exit_code == 130
    assert f"--resume --out {Path('results/ring')}" in stopped.stderr
    ran.stop = None
    assert command("--resume").exit_code == 0
    assert sum(ran) == 2 * 400
    assert_same(netsim.load_result("results/ring"), netsim.run(netsim.load(ring)))


@pytest.mark.parametrize("victim", ["1-2a0-of-400.npz.part", "results.nc.part", "summary.json.part"])
def test_a_full_disk_is_named_and_loses_nothing(ring, ran, monkeypatch, assert_same, victim):
    def replace(draft, file):
        if draft.name == victim:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.replace(draft, file)  # noqa: PTH105

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        failed = command("--out", "out")
    assert failed.exit_code == 1
    assert "No space left" in failed.stderr and "--resume" in failed.stderr
    assert not list(Path("out").rglob("*.part")) and not Path("out/summary.json").exists()
    ran.clear()
    assert command("--out", "out", "--resume").exit_code == 0
    assert sum(ran) == (400 if "npz" in victim else 0)
    assert_same(netsim.load_result("out"), netsim.run(netsim.load(ring)))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"link.loss": 0.2, "schedules": 16},
        {"link.loss": 0.2, "schedules": 500},
        {"experiment.1.noise": "mask", "steady_from": 5},
        # Without noise the attack would be exact, and its root mean square error nothing but magnified rounding.
        {
            "task": {"kind": "average", "values": [1, 2, 3, 9]},
            "experiment": [{"obfuscation": "perturbing", "variance": 1}],
            "link.noise_variance": 0.01,
        },
    ],
    ids=["lock-step", "few schedules", "more schedules than runs", "mask", "twin"],
)
def test_an_extended_study_equals_a_fresh_one(ring, ran, assert_same, changes):
    netsim.run(netsim.load(ring, changes), checkpoints="saved")
    longer = netsim.load(ring, changes | {"runs": 700})
    extended, in_two_goes = netsim.run(longer, checkpoints="saved"), sum(ran)
    assert_same(extended, netsim.run(longer))
    again = 400 if "schedules" in changes else 0  # the attacks' own runs: more of them allow more features
    assert in_two_goes - again == sum(ran) - in_two_goes


def test_runs_are_cut_in_slabs_without_changing_the_result(ring, monkeypatch, assert_same):
    scenario = netsim.load(ring, {"runs": 1500})
    expected = netsim.run(scenario)
    monkeypatch.setattr(jobs, "_SLAB", 1)
    assert_same(netsim.run(scenario), expected)


def test_an_experiment_whose_attacks_change_with_more_runs_is_redone(ring, ran, assert_same):
    netsim.run(netsim.load(ring, {"runs": 40}), checkpoints="saved")
    extended = netsim.run(netsim.load(ring), checkpoints="saved", progress=(user := Listener()))
    assert user.heard == ["Ran private again from the start: more runs allow other attacks, which need other sums."]
    assert sum(ran) == 2 * 400 + 40
    assert_same(extended, netsim.run(netsim.load(ring)))


def test_sums_past_the_allowance_give_way_to_figures(ring, ran, monkeypatch, assert_same):
    monkeypatch.setattr(checkpoints, "ROOM", (0, 0, 0))
    first = netsim.run(netsim.load(ring), checkpoints="saved")
    assert not list(Path("saved").glob("*.npz"))
    assert_same(netsim.run(netsim.load(ring), checkpoints="saved"), first)
    assert sum(ran) == 2 * 400
    longer = netsim.load(ring, {"runs": 500})
    assert_same(netsim.run(longer, checkpoints="saved", progress=(user := Listener())), netsim.run(longer))
    assert "too large to keep" in user.heard[0]


def test_a_damaged_checkpoint_is_run_again(ring, ran, assert_same):
    first = netsim.run(netsim.load(ring), checkpoints="saved")
    Path("saved/1-1a2-of-400.npz").write_bytes(b"")
    content = bytearray(Path("saved/1-1a5-of-400.npz").read_bytes())
    content[len(content) // 2] ^= 1
    Path("saved/1-1a5-of-400.npz").write_bytes(content)
    assert_same(netsim.run(netsim.load(ring), checkpoints="saved", progress=(user := Listener())), first)
    assert sum(ran) == 2 * 400 + 2 * 50
    assert "damaged" in user.heard[0]


def test_damaged_figures_are_run_again(ring, ran, monkeypatch, assert_same):
    monkeypatch.setattr(checkpoints, "ROOM", (0, 0, 0))
    first = netsim.run(netsim.load(ring), checkpoints="saved")
    content = bytearray((file := Path("saved/1-1-of-400.nc")).read_bytes())
    content[content.index(first.msd[0, -1].values.tobytes()) + 6] ^= 64
    file.write_bytes(content)
    assert_same(netsim.run(netsim.load(ring), checkpoints="saved", progress=(user := Listener())), first)
    assert sum(ran) == 3 * 400
    assert user.heard == ["Ran private again from the start: some of its checkpoints are damaged."]


def test_no_flipped_bit_changes_the_sums_of_a_checkpoint(ring):
    netsim.run(netsim.load(ring, {"duration": 2}), checkpoints="saved")
    content = (file := Path("saved/1-1a0-of-400.npz")).read_bytes()
    expected = [own.tobytes() for own in checkpoints._read(file)]
    header = content.rindex(b"NUMPY")  # says how much of the products to read
    for place in [*range(100), *range(header, header + 100), *range(len(content) - 150, len(content))]:
        file.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        assert checkpoints._verified(file) is None or [own.tobytes() for own in checkpoints._read(file)] == expected


@pytest.mark.parametrize("room", [checkpoints.ROOM, (0, 0, 0)], ids=["sums", "figures"])
def test_a_stopped_extension_leaves_the_finished_study_whole(ring, ran, monkeypatch, assert_same, room):
    monkeypatch.setattr(checkpoints, "ROOM", room)
    monkeypatch.setattr(checkpoints, "PAUSE", 0)
    first = netsim.run(netsim.load(ring), checkpoints="saved")
    ran.stop = len(ran) + 3
    with pytest.raises(KeyboardInterrupt):
        netsim.run(netsim.load(ring, {"runs": 20_000}), checkpoints="saved", workers=1)
    ran.stop, unfinished = None, set(Path("saved").glob("*-of-20000.npz"))
    ran.clear()
    assert_same(netsim.run(netsim.load(ring), checkpoints="saved"), first)
    assert not ran
    between = netsim.run(netsim.load(ring, {"runs": 500}), checkpoints="saved")
    assert sum(ran) == 2 * (100 if room[0] else 500)
    assert_same(between, netsim.run(netsim.load(ring, {"runs": 500})))
    assert unfinished and unfinished == set(Path("saved").glob("*-of-20000.npz"))
    assert not list(Path("saved").glob("*-of-400.*"))


def test_a_study_that_never_finished_may_aim_lower(ring, ran, assert_same):
    ran.stop = 3
    assert command("--out", "out", "--set", "runs=20000").exit_code == 130
    ran.stop = None
    assert command("--out", "out", "--resume").exit_code == 0
    assert_same(netsim.load_result("out"), netsim.run(netsim.load(ring)))


def test_the_digest_of_netsim_covers_every_folder_but_the_user_interface(tmp_path):
    digests = [provenance.source_digest(tmp_path)]
    for name in "ui/cli.py", "bundled/plugins.py", "novel/deep/rule.py":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("x = 1")
        digests.append(provenance.source_digest(tmp_path))
    assert digests[0] == digests[1] == digests[2] != digests[3]


def test_a_divergence_is_remembered(ring, assert_same):
    scenario = netsim.load(ring, {"task.step_size": 50.0})
    first = netsim.run(scenario, checkpoints="saved")
    assert np.isfinite(first["diverged_at"]).all()
    assert_same(netsim.run(scenario, checkpoints="saved"), first)


def test_resuming_refuses_what_has_changed_and_names_it(ring, scratch):
    Path("mine.py").write_text(PLUGIN)
    words = ["--out", "out", "--plugin", "mine.py", "--set", "experiment.1.protocol=halved", "--set", "duration=2"]
    assert command(*words).exit_code == 0
    before = Path("out/results.nc").read_bytes()
    ring.write_text(ring.read_text() + "# only a comment\n")
    Path("mine.py").write_text(PLUGIN.replace("/ 2", "/ 30"))
    Path("ring.edges").write_text("0 1\n1 2\n2 3\n")
    error = command(*words, "--resume", "--set", "runs=300", "--set", "task.step_size=0.1").exception
    assert isinstance(error, netsim.InputError)
    assert (
        str(error)
        .partition("resumed: ")[2]
        .startswith(
            "runs was 400 and is now only 300, task.step_size was 0.2 and is now 0.1, "
            "the data file ring.edges has changed, the plugin mine.py has changed."
        )
    )
    assert Path("out/results.nc").read_bytes() == before


def test_a_notebooks_plugin_is_known_by_its_code(ring, scratch):
    scenario = netsim.load(ring, {"experiment.1.protocol": "halved", "duration": 2})
    for source in PLUGIN, "\n\n" + PLUGIN:
        exec(source, {"__name__": "__main__"})
        netsim.run(scenario, checkpoints="saved")
    exec(PLUGIN.replace("/ 2", "/ 3"), {"__name__": "__main__"})
    with pytest.raises(netsim.InputError, match="the plugin Halved has changed"):
        netsim.run(scenario, checkpoints="saved")


def test_resume_takes_the_newest_folder_of_its_own_scenario(ring):
    Path("ring-3.toml").write_text(ring.read_text())
    assert command().exit_code == command().exit_code == 0
    assert CliRunner().invoke(app, ["run", "ring-3.toml", "--json"]).exit_code == 0
    assert folder.earlier_study(None, "ring") == Path("results/ring-2")


def test_runs_that_start_at_once_get_a_folder_each(ring):
    def claim(wanted):
        try:
            with folder.new_folder(wanted, "ring") as place:
                (place / "checkpoints" / "1-1a0.npz").touch()
                return place
        except netsim.InputError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(claim, [None] * 8)) - {None}) == 8
        assert list(pool.map(claim, [Path("out")] * 8)).count(None) == 7


def test_a_study_that_is_running_cannot_be_resumed(ring):
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        stack.enter_context(folder.new_folder(Path("out"), "ring"))
        error = pool.submit(command, "--out", "out", "--resume").result().exception
    assert f"in use by another run, process {os.getpid()}" in str(error) and "delete" not in str(error)


def test_a_lock_left_on_another_host_is_named_with_its_cure(ring, monkeypatch):
    monkeypatch.setattr("netsim.study.lock.FileLock", filelock.SoftFileLock)  # as on a file system with no locks
    Path("out/checkpoints").mkdir(parents=True)
    Path("out/checkpoints/lock").write_text("4321\nnode7\n")
    Path("out/checkpoints/owner").write_text("4321 node7")
    message = str(command("--out", "out", "--resume").exception)
    assert "process 4321 on node7" in message
    Path(message.partition("delete ")[2]).unlink()
    assert command("--out", "out", "--resume").exit_code == 0


def test_a_failed_start_removes_only_the_folders_that_it_made(ring):
    Path("mine").mkdir()
    before = set(Path().rglob("*"))
    for words in [], ["--out", "mine"], ["--out", "mine/a/b"], ["--out", "new", "--resume"], ["--out", "ring.edges/x"]:
        assert isinstance(command(*words, "--set", "eavesdropper.1.targets=[9]").exception, netsim.InputError)
        assert set(Path().rglob("*")) == before
    assert "never overwrites" in str(command("--out", ".", "--resume").exception)


def test_sums_that_will_get_no_room_are_saved_only_now_and_then(ring, ran, monkeypatch, assert_same):
    """The clock moves half a pause with each batch, so the third batch is not saved, and is run again."""
    monkeypatch.setattr(checkpoints, "ROOM", (0, 0, 0))
    clock = iter(np.arange(100) * checkpoints.PAUSE / 2)
    now, add = [next(clock)], jobs.Job.add
    monkeypatch.setattr(checkpoints, "time", SimpleNamespace(monotonic=lambda: now[-1]))
    monkeypatch.setattr(jobs.Job, "add", lambda *given: (now.append(next(clock)), add(*given)))
    scenario, ran.stop = netsim.load(ring, {"runs": 4000}), 3
    with pytest.raises(KeyboardInterrupt):
        netsim.run(scenario, checkpoints="saved", workers=1)
    ran.stop = None
    resumed = netsim.run(scenario, checkpoints="saved")
    assert sum(ran) == 2 * 4000 + ran[2]
    assert_same(resumed, netsim.run(scenario))
