"""Join datasets along a new dimension."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from netsim.core.ids import in_order


def stack(parts: Mapping[Any, xr.Dataset], dimension: str) -> xr.Dataset:
    """Return the parts by their labels. What one lacks is NaN there, or empty text."""
    texts = {name: "" for part in parts.values() for name, values in part.items() if values.dtype.kind in "UO"}
    # concat would fill a variable that a part lacks altogether with NaN, even if it is text.
    filled = [part.assign({name: "" for name in texts if name not in part}) for part in parts.values()]
    joined = xr.concat(
        filled, pd.Index(list(parts), name=dimension, dtype=object), data_vars="all", join="outer", fill_value=texts
    )
    for name in {"agent", "target", "insider"} & set(joined.indexes):
        if any(not joined.indexes[name].equals(part.indexes.get(name)) for part in filled):  # a union sorts as text
            joined = joined.sel({name: in_order(joined.indexes[name])})
    return joined.assign_coords({dimension: list(parts)})
