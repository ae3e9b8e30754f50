"""Results on disk."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

import xarray as xr

from netsim.core.disk import write_whole
from netsim.core.errors import InputError
from netsim.results.curves import write_curves
from netsim.results.released import write_released
from netsim.results.summary import summarise
from netsim.study.checkpoints import PROVENANCE, has_progress, saved_provenance
from netsim.study.lock import locked
from netsim.study.netcdf import read_dataset, write_dataset
from netsim.study.result import FORMAT_VERSION

CHECKPOINTS = "checkpoints"


def earlier_study(wanted: Path | None, title: str) -> Path | None:
    """Return the wanted folder if a study has started in it, or else the newest default folder of this scenario."""
    if wanted is not None:
        return wanted if (wanted / CHECKPOINTS).is_dir() else None
    pattern = re.compile(rf"{re.escape(title)}(-\d+)?")
    files = [file for file in Path("results").glob(f"*/{CHECKPOINTS}/{PROVENANCE}") if pattern.fullmatch(file.parts[1])]
    for file in sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True):
        if (saved_provenance(file.parent) or {}).get("title") == title:  # ring-2 may also be the folder of ring-2.toml
            return file.parents[1]
    return None


@contextmanager
def new_folder(wanted: Path | None, title: str) -> Iterator[Path]:
    """Make and hold an empty folder: the wanted one, or the first new one of results/title, results/title-2, …

    If the run fails before a batch is saved, what was made for it is removed.
    """
    made = [folder for folder in ((wanted, *wanted.parents) if wanted else [Path("results")]) if not folder.exists()]
    try:
        try:
            place = _claim(wanted) if wanted else _next_default(title)
        except OSError as error:
            raise InputError(
                f"the results folder {error.filename} cannot be made: {error.strerror}; name another with --out."
            ) from None
        made = made if wanted else [place, *made]
        with locked(place / CHECKPOINTS):
            try:
                yield place
            finally:
                if not has_progress(place / CHECKPOINTS):
                    shutil.rmtree(place / CHECKPOINTS, ignore_errors=True)
    finally:
        for folder in made:
            with suppress(OSError):  # it stays unless it is empty
                folder.rmdir()


def _claim(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):  # of two runs that start at once, only one can make it
        if not any(folder.iterdir()):
            (folder / CHECKPOINTS).mkdir()
            return folder
    cure = "name a new folder" + (
        ", or add --resume to go on with that study" if (folder / CHECKPOINTS).is_dir() else ""
    )
    raise InputError(f"--out {folder} already holds files, which a run never overwrites; {cure}.")


def _next_default(title: str) -> Path:
    Path("results").mkdir(exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := Path("results", title if number == 1 else f"{title}-{number}")).mkdir()
            break
    return folder


def save(result: xr.Dataset, folder: Path) -> None:
    """Write the result, its summary, and its curves as tables."""
    write_dataset(folder / "results.nc", result.rename(_stored_names(result)))
    write_whole(folder / "summary.json", json.dumps(summarise(result), indent=1).encode())
    write_curves(result, folder)
    write_released(result, folder)


def _stored_names(result: xr.Dataset) -> dict[str, str]:
    """Return other names for the sweep's keys that netCDF cannot hold, such as those with a slash."""
    names = {key: quote(key, safe="*") for key in json.loads(result.attrs["sweep"])}
    return {key: name for key, name in names.items() if key != name}


def load_result(path: str | Path) -> xr.Dataset:
    """Open a results folder, or its results.nc, as the dataset that `run` returned."""
    file = Path(path) / "results.nc" if Path(path).is_dir() else Path(path)
    try:
        result = read_dataset(file)
    except OSError as error:
        raise InputError(f"{file} cannot be opened: {error.strerror}. Name a folder that `netsim run` wrote.") from None
    except ValueError as error:
        raise InputError(
            f"{file} is damaged, or is not as netsim wrote it: {error}. Copy it again or, if its folder still has "
            f"{CHECKPOINTS}/, repeat the run with --resume to write it anew."
        ) from None
    if not 1 <= result.attrs.get("format_version", 0) <= FORMAT_VERSION:
        raise InputError(f"{file} is not a result in a format that this netsim knows; a newer netsim may open it.")
    return result.rename({name: key for key, name in _stored_names(result).items()})
