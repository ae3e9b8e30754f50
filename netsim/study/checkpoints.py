"""The sums of finished batches on disk, from which a study is resumed or extended.

Each group of a job's runs has a file of its own, which says which runs it holds. A batch lies in one or two groups, so
saving it is cheap, and whichever files there are make a valid state. They hold numbers only, never code.

A file's name ends in the number of runs that its study aimed at. A study that aims at another number starts from
copies, so stopping it leaves the earlier one whole.
"""

import json
import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from netsim.core.disk import replacing, write_whole
from netsim.core.errors import InputError
from netsim.eavesdropper.lmmse import GROUPS
from netsim.engine.tally import Divergence, Tally
from netsim.study.jobs import CaseJobs, Job
from netsim.study.netcdf import read_dataset, write_dataset
from netsim.study.outcome import Outcome
from netsim.study.provenance import differences

PROVENANCE = "study.json"  # its `runs` are those of the study when it was last complete, or 0
_NAME = re.compile(r"(?P<stem>(?P<case>\d+-\d+)[a-z]?\d*)-of-(?P<runs>\d+)\.(npz|nc)")
# Finished experiments' sums serve only to add runs, so they get room as far as they took time to make: so many bytes at
# first, so many more each second, and no more than so many. Past that only their figures are kept.
ROOM = 32e6, 5e6, 2e9
PAUSE = 1.0  # seconds between savings of sums that will get no room
_DAMAGED = "some of its checkpoints are damaged"


def saved_provenance(folder: Path) -> dict[str, Any] | None:
    """Return the provenance of the study in a folder of checkpoints, if one has started there."""
    if not (folder / PROVENANCE).exists():
        return None
    try:
        saved = json.loads((folder / PROVENANCE).read_text(encoding="utf-8"))
        return {key: saved[key] for key in ("title", "runs", "keys", "digests")}
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(
            f"{folder / PROVENANCE} is damaged, so the study cannot be resumed; start a new one."
        ) from None


def has_progress(folder: Path) -> bool:
    """Return whether any batch is saved in a folder of checkpoints."""
    return any(folder.glob("*.npz")) or any(folder.glob("*.nc"))


class Checkpoints:
    """The checkpoints of one study, in a folder that is `locked`."""

    def __init__(self, folder: Path, provenance: dict[str, Any]) -> None:
        self.folder, self._provenance, self._kept, earlier = folder, provenance, 0, saved_provenance(folder)
        if earlier and (changed := differences(earlier, provenance)):
            raise InputError(f"the study in {folder} cannot be resumed: {changed}. Undo that, or start a new study.")
        if not earlier and has_progress(folder):
            raise InputError(f"{folder} holds files, but no {PROVENANCE} to say whose they are; name a new folder.")
        self._aims: dict[str, int] = {}  # the runs that each case now aims at
        self._earlier: dict[str, dict[int, Path]] = {}  # the files that were there, by stem and then by aim
        for name in self._names():
            self._earlier.setdefault(name["stem"], {})[int(name["runs"])] = folder / name[0]
        self._found = sum(file.stat().st_size for file in folder.glob("*.npz"))
        self._opened = self._saved = time.monotonic()
        self._unsaved: dict[str, set[int]] = {}  # groups, by job
        if not earlier:
            write_whole(folder / PROVENANCE, json.dumps(provenance | {"runs": 0}).encode())

    def find_done(self, case: CaseJobs) -> str | None:
        """Mark the runs that are saved. If some do not serve, return why."""
        aim = self._aims[case.name] = case.point.model.scenario.runs
        figures, why = self._earlier.get(case.name, {}), None
        if aim in figures:
            try:
                read_dataset(figures[aim])
            except (OSError, ValueError):
                why = _DAMAGED
                figures[aim].unlink()
            else:
                for job in case.jobs:
                    job.done[:] = True
                return None
        for job in case.jobs:
            for group in range(GROUPS):
                why = self._adopt(job, group, aim) or why
        if figures and not any(job.saved for job in case.jobs):
            return why or "its sums were too large to keep"
        return why

    def _adopt(self, job: Job, group: int, aim: int) -> str | None:
        """Go on from a group's own file, or else from a copy of the one that aimed highest and serves."""
        files, own, why = self._earlier.get(f"{job.name}{group}", {}), self._file(job, group), None
        for runs in sorted(files, key=lambda runs: (runs == aim, runs), reverse=True):
            if (saved := _verified(files[runs])) is None:
                why = _DAMAGED
                files[runs].unlink()
            elif saved["reach"] > job.runs:
                why = why or "its checkpoints hold more runs than are now wanted"
            elif saved["layout"] != job.layout:
                why = why or "more runs allow other attacks, which need other sums"
            else:
                if runs != aim:
                    with replacing(own) as draft:
                        shutil.copyfile(files[runs], draft)
                done = np.unpackbits(saved["done"]).astype(bool)[: job.runs]
                job.done[: len(done)] |= done
                job.saved.append(group)
                return None
        return why

    def complete(self) -> None:
        """Note that the study has all its runs, and drop what aimed at fewer."""
        write_whole(self.folder / PROVENANCE, json.dumps(self._provenance).encode())
        for name in self._names():
            if int(name["runs"]) < self._aims.get(name["case"], 0):
                (self.folder / name[0]).unlink()

    def restore(self, job: Job) -> None:
        """Load the sums of the runs that `find_done` marked. They wait on disk until now, as they can be large."""
        while job.saved:
            saved, products = _read(self._file(job, group := job.saved.pop()))
            sums = {name: np.array(saved["sums"][name]) for name in saved.dtype["sums"].names} | {"products": products}
            diverged = Divergence(*saved["divergence"].tolist()) if len(saved["divergence"]) else None
            job.tally.add(Tally({group: sums}, diverged, saved["estimate"] if len(saved["estimate"]) else None))

    def save(self, job: Job, groups: Iterable[int]) -> None:
        """Write these groups as they are now. Large sums that will not be kept wait for a later call."""
        self._unsaved.setdefault(job.name, set()).update(groups)
        if 8 * GROUPS * job.plan.attacks.size > self._room() and time.monotonic() < self._saved + PAUSE:
            return
        self._saved = time.monotonic()
        for group in self._unsaved.pop(job.name):
            sums = dict(job.tally.groups[group])
            products = sums.pop("products")  # too large to copy into the record
            facts = {
                "layout": job.layout,
                "reach": job.runs - job.done[::-1].argmax(),  # no run from this one on has left a trace
                "done": np.packbits(job.done & (job.groups == group)),
                "divergence": np.array(job.tally.divergence or (), int),
                "estimate": () if job.tally.estimate is None else job.tally.estimate,
                "sums": _record(sums),
            }
            with replacing(self._file(job, group)) as draft, draft.open("wb") as stream:
                np.savez(stream, facts=_record(facts), products=products)

    def finish(self, case: CaseJobs, outcome: Outcome) -> None:
        """Keep a finished experiment's sums while there is room for them, and otherwise just its figures."""
        files = [file for job in case.jobs for _, file in self._files(job)]
        size, unsaved = (
            sum(file.stat().st_size for file in files),
            self._unsaved.keys() & {job.name for job in case.jobs},
        )
        if size <= self._room() and not unsaved:
            self._kept += size
            return
        write_dataset(self._figures(case), outcome.figures.assign_attrs(notes=json.dumps(outcome.notes)))
        for file in files:
            file.unlink()

    def outcome(self, case: CaseJobs) -> Outcome | None:
        """Return a finished experiment's figures, if those were kept in place of its sums."""
        if not (file := self._figures(case)).exists():
            return None
        figures = read_dataset(file)
        return Outcome(figures, json.loads(figures.attrs.pop("notes")))

    def _room(self) -> float:
        """Return how many more bytes of finished sums may be kept."""
        return min(ROOM[0] + self._found + ROOM[1] * (time.monotonic() - self._opened), ROOM[2]) - self._kept

    def _names(self) -> list[re.Match[str]]:
        return [name for file in self.folder.iterdir() if (name := _NAME.fullmatch(file.name))]

    def _file(self, job: Job, group: int) -> Path:
        return self.folder / f"{job.name}{group}-of-{job.plan.model.scenario.runs}.npz"

    def _files(self, job: Job) -> list[tuple[int, Path]]:
        return [(group, file) for group in range(GROUPS) if (file := self._file(job, group)).exists()]

    def _figures(self, case: CaseJobs) -> Path:
        return self.folder / f"{case.name}-of-{case.point.model.scenario.runs}.nc"


def _record(arrays: dict[str, Any]) -> Any:
    """Return arrays as the fields of one, which is written ten times as fast as a dozen small ones."""
    values = tuple(map(np.asarray, arrays.values()))
    return np.array(values, [(name, own.dtype, own.shape) for name, own in zip(arrays, values, strict=True)])


def _verified(file: Path) -> Any:
    """Return a group's facts, or None if its file is damaged. NumPy tests a checksum only if it reads to the end."""
    try:
        with ZipFile(file) as archive:
            return None if archive.testzip() else _read(file)[0]
    except Exception:  # zipfile has no one error for a damaged file
        return None


def _read(file: Path) -> tuple[Any, Any]:
    with file.open("rb") as stream:
        saved = np.load(stream)
        return saved["facts"], saved["products"]
