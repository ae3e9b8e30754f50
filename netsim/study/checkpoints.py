"""The sums of finished batches on disk, from which a study is resumed or extended.

Each group of a job's runs has a file of its own, which says which runs it holds. A batch lies in one or two groups, so
saving it is cheap, and whichever files there are make a valid state. They hold numbers only, never code.
"""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xarray as xr
from filelock import FileLock

from netsim.core.disk import replacing, write_whole, writing
from netsim.core.errors import InputError
from netsim.eavesdropper.lmmse import GROUPS
from netsim.engine.tally import Divergence, Tally
from netsim.study.jobs import Job, Trial
from netsim.study.outcome import Outcome
from netsim.study.recipe import differences

RECIPE = "study.json"
# Finished experiments' sums serve only to add runs, so they get room as far as they took time to make: so many bytes at
# first, so many more each second, and no more than so many. Past that only their figures are kept.
ROOM = 32e6, 5e6, 2e9


def saved_recipe(folder: Path) -> dict[str, Any] | None:
    """Return the recipe of the study in a folder of checkpoints, if one has started there."""
    if not (folder / RECIPE).exists():
        return None
    try:
        saved = json.loads((folder / RECIPE).read_text(encoding="utf-8"))
        return {key: saved[key] for key in ("title", "runs", "keys", "digests")}
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"{folder / RECIPE} is damaged, so the study cannot be resumed; start a new one.") from None


def has_progress(folder: Path) -> bool:
    """Return whether any batch is saved in a folder of checkpoints."""
    return any(folder.glob("*.npz")) or any(folder.glob("*.nc"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder of checkpoints. The system frees the lock of a process that is killed."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock((folder / "lock").resolve(), is_singleton=True, thread_local=True)
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            raise InputError(f"{folder} is in use by another run; wait for that, or name another folder.") from None
    try:
        yield
    finally:
        lock.release()


class Checkpoints:
    """The checkpoints of one study, in a folder that is `locked`."""

    def __init__(self, folder: Path, recipe: dict[str, Any]) -> None:
        self.folder, self._kept, self._earlier = folder, 0, saved_recipe(folder)
        if self._earlier and (changed := differences(self._earlier, recipe)):
            raise InputError(f"the study in {folder} cannot be resumed: {changed}. Undo that, or start a new study.")
        if not self._earlier and has_progress(folder):
            raise InputError(f"{folder} holds files, but no {RECIPE} to say whose they are; name a new folder.")
        self._found = sum(file.stat().st_size for file in folder.glob("*.npz"))
        self._opened = time.monotonic()
        write_whole(folder / RECIPE, json.dumps(recipe).encode())

    def find_done(self, trial: Trial) -> str | None:
        """Mark the runs that are saved. If some no longer serve, drop them and return why."""
        if not self._earlier:
            return None
        if self._figures(trial).exists():
            for job in trial.jobs:
                job.done[:] = True
            return None
        why = None
        for file in self.folder.glob(f"{trial.name}-of-*.nc"):
            why = "its sums were too large to keep"
            file.unlink()
        for job in trial.jobs:
            for group, file in self._files(job):
                try:
                    saved, _ = _read(file)
                except (OSError, ValueError, LookupError, EOFError, BadZipFile):
                    saved, why = None, "some of its checkpoints are damaged"
                if saved is not None and saved["layout"] == job.layout:
                    done = np.unpackbits(saved["done"]).astype(bool)[: job.runs]
                    job.done[: len(done)] |= done
                    job.saved.append(group)
                else:
                    why = why or "more runs allow other attacks, which need other sums"
                    file.unlink()
        return why

    def restore(self, job: Job) -> None:
        """Load the sums of the runs that `find_done` marked. They wait on disk until now, as they can be large."""
        while job.saved:
            saved, products = _read(self._file(job, group := job.saved.pop()))
            sums = {name: np.array(saved["sums"][name]) for name in saved.dtype["sums"].names} | {"products": products}
            diverged = Divergence(*saved["divergence"].tolist()) if len(saved["divergence"]) else None
            job.tally.add(Tally({group: sums}, diverged, saved["estimate"] if len(saved["estimate"]) else None))

    def save(self, job: Job, groups: Iterable[int]) -> None:
        """Write these groups as they are now."""
        for group in groups:
            sums = dict(job.tally.groups[group])
            products = sums.pop("products")  # too large to copy into the record
            facts = {
                "layout": job.layout,
                "done": np.packbits(job.done & (job.groups == group)),
                "divergence": np.array(job.tally.divergence or (), int),
                "estimate": () if job.tally.estimate is None else job.tally.estimate,
                "sums": _record(sums),
            }
            with replacing(self._file(job, group)) as draft, draft.open("wb") as stream:
                np.savez(stream, facts=_record(facts), products=products)

    def finish(self, trial: Trial, outcome: Outcome) -> None:
        """Keep a finished experiment's sums while there is room for them, and otherwise just its figures."""
        files = [file for job in trial.jobs for _, file in self._files(job)]
        room = min(ROOM[0] + self._found + ROOM[1] * (time.monotonic() - self._opened), ROOM[2])
        if self._kept + (size := sum(file.stat().st_size for file in files)) <= room:
            self._kept += size
            return
        figures = outcome.figures.assign_attrs(notes=json.dumps(outcome.notes))
        write_whole(self._figures(trial), figures.to_netcdf(engine="h5netcdf"))
        for file in files:
            file.unlink()

    def outcome(self, trial: Trial) -> Outcome | None:
        """Return a finished experiment's figures, if those were kept in place of its sums."""
        if not (file := self._figures(trial)).exists():
            return None
        try:
            figures = xr.load_dataset(file, engine="h5netcdf")
        except (OSError, ValueError):
            raise InputError(f"{file} is damaged; delete it, and resume again.") from None
        return Outcome(figures, json.loads(figures.attrs.pop("notes")))

    def _file(self, job: Job, group: int) -> Path:
        return self.folder / f"{job.name}{group}.npz"

    def _files(self, job: Job) -> list[tuple[int, Path]]:
        return [(group, file) for group in range(GROUPS) if (file := self._file(job, group)).exists()]

    def _figures(self, trial: Trial) -> Path:
        return self.folder / f"{trial.name}-of-{trial.point.model.scenario.runs}.nc"


def _record(arrays: dict[str, Any]) -> Any:
    """Return arrays as the fields of one, which is written ten times as fast as a dozen small ones."""
    values = tuple(map(np.asarray, arrays.values()))
    return np.array(values, [(name, own.dtype, own.shape) for name, own in zip(arrays, values, strict=True)])


def _read(file: Path) -> tuple[Any, Any]:
    with file.open("rb") as stream:
        saved = np.load(stream)
        return saved["facts"], saved["products"]
