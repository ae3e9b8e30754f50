"""Results on disk."""

import json
from itertools import count
from pathlib import Path

import xarray as xr

from netsim.core.errors import InputError
from netsim.study.curves import write_curves
from netsim.study.points import FORMAT_VERSION
from netsim.study.released import write_released
from netsim.study.summary import summarise


def new_folder(wanted: Path | None, title: str) -> Path:
    """Make and return an empty folder: the wanted one, or the first new one of results/title, results/title-2, …"""
    try:
        if wanted is not None:
            wanted.mkdir(parents=True, exist_ok=True)
            if any(wanted.iterdir()):
                raise InputError(
                    f"--out {wanted} already holds files, which a run never overwrites; name a new folder."
                )
            return wanted
        names = (Path("results", title if number == 1 else f"{title}-{number}") for number in count(1))
        folder = next(name for name in names if not name.exists())
        folder.mkdir(parents=True)
        return folder
    except OSError as error:
        raise InputError(
            f"the results folder {error.filename} cannot be made: {error.strerror}; name another with --out."
        ) from None


def save(result: xr.Dataset, folder: Path) -> None:
    """Write the result, its curves as a table, and its summary."""
    result.to_netcdf(folder / "results.nc", engine="h5netcdf")
    (folder / "summary.json").write_text(json.dumps(summarise(result), indent=1), encoding="utf-8")
    write_curves(result, folder)
    write_released(result, folder)


def load_result(path: str | Path) -> xr.Dataset:
    """Open a results folder, or its results.nc, as the dataset that `run` returned."""
    file = Path(path) / "results.nc" if Path(path).is_dir() else Path(path)
    try:
        result = xr.load_dataset(file, engine="h5netcdf")
    except (OSError, ValueError):
        raise InputError(
            f"{file} is missing or is not a netsim result; name a folder that `netsim run` wrote."
        ) from None
    if not 1 <= result.attrs.get("format_version", 0) <= FORMAT_VERSION:
        raise InputError(f"{file} is not a result in a format that this netsim knows; a newer netsim may open it.")
    return result
