"""Datasets as netCDF files that end in a checksum, which other programs pass over."""

import io
from pathlib import Path

import h5netcdf
import h5py
import xarray as xr

from netsim.core.disk import sealed, unsealed, write_whole

# A file says twice that it has a checksum, in HDF5's comment and at its end, so one fault cannot make it pass for a
# file with none. Unlike an attribute, the comment does not follow the dataset into copies that xarray writes.
_MARK = b"netsim: the last 32 bytes of this file are the SHA-256 of the rest"


def write_dataset(file: Path, dataset: xr.Dataset) -> None:
    """Write a dataset whole, with its checksum."""
    memory = io.BytesIO()  # HDF5 does not survive a full disk
    with h5netcdf.File(memory, "w") as stored:  # `to_netcdf` would import Dask's cluster, to see if one is running
        dataset.dump_to_store(xr.backends.H5NetCDFStore(stored))
    with h5py.File(memory, "r+") as stored:
        h5py.h5o.set_comment(stored.id, _MARK)
    memory.seek(0, io.SEEK_END)
    memory.write(_MARK)
    write_whole(file, sealed(memory.getbuffer()))


def read_dataset(file: Path) -> xr.Dataset:
    """Load a dataset, or raise ValueError if it is damaged. Files of release 0.1.0 have no checksum to test."""
    content = file.read_bytes()
    if _MARK in content:
        content = unsealed(content)
    try:
        return xr.load_dataset(io.BytesIO(content), engine="h5netcdf")
    except Exception as error:  # HDF5 has no one error for a damaged file
        raise ValueError("it cannot be read as netCDF") from error
