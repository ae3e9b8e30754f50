"""Checks on the arrays and numbers that callers hand in."""

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import InputError

Seed = int | np.random.Generator | None


def refuse_entries(bad: np.ndarray, values: np.ndarray, name: str, expected: str) -> None:
    """Name the first entry of `values` that `bad` marks, if there is one."""
    if bad.any():
        index = np.unravel_index(bad.argmax(), bad.shape)
        raise InputError(f"{name}{list(map(int, index)) or ''} is {values[index]:g}; expected {expected}.")


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """Return a non-empty array of finite real numbers, keeping the type that they have."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths.") from None
    if array.dtype.kind not in "buif" or not array.size:
        raise InputError(f"{name} has type {array.dtype} and shape {array.shape}; expected real numbers.")
    if array.dtype.kind == "f":
        refuse_entries(~np.isfinite(array), array, name, "a finite number")
    return array


def as_probabilities(values: ArrayLike, name: str) -> np.ndarray:
    """Return floats in [0, 1], forgiving only what rounding puts outside."""
    array = as_numbers(values, name).astype(float)
    refuse_entries((array < -1e-12) | (array > 1 + 1e-12), array, name, "a probability from 0 to 1")
    return array.clip(0, 1)


def as_edges(values: ArrayLike, name: str) -> np.ndarray:
    """Return zeros and ones as booleans."""
    array = as_numbers(values, name)
    if array.dtype != bool:
        refuse_entries((array != 0) & (array != 1), array, name, "0 or 1. For weighted edges, pass weights > 0")
    return array.astype(bool, copy=False)


def as_tensor(values: ArrayLike, name: str) -> np.ndarray:
    """Return shape (n1, n2, layer); a matrix is one layer."""
    array = as_numbers(values, name)
    if array.ndim not in (2, 3):
        raise InputError(f"{name} has shape {array.shape}; expected (n1, n2, layer).")
    return np.atleast_3d(array)


def as_stream(values: ArrayLike, name: str, shortest: int) -> np.ndarray:
    """Return shape (time, n1, n2, layer); a sequence of matrices has one layer."""
    array = as_numbers(values, name)
    if array.ndim not in (3, 4):
        raise InputError(f"{name} has shape {array.shape}; expected (time, n1, n2, layer).")
    if len(array) < shortest:
        raise InputError(f"{name} has too few snapshots ({len(array)}); expected at least {shortest}.")
    return array.reshape(*array.shape[:3], -1)


def as_snapshot(values: ArrayLike, previous: np.ndarray | None) -> np.ndarray:
    """Return a binary (n, n, layer) copy, of the same shape as the snapshot before it."""
    A = as_edges(as_tensor(values, "snapshot"), "snapshot")
    if A.shape[0] != A.shape[1]:
        raise InputError(f"a snapshot has shape {A.shape}; expected (n, n, layer), with the same nodes on both sides.")
    check_same_shape(A, previous)
    return A.copy()  # the caller may refill one buffer


def as_labels(labels: ArrayLike, nodes: int) -> np.ndarray:
    """Return one group number for each node."""
    z = np.asarray(labels)
    if z.shape != (nodes,) or z.dtype.kind not in "iu" or z.min() < 0 or z.max() >= nodes:
        raise InputError(f"labels must give each of the {nodes} nodes a group number, counting from 0.")
    return z


def check_same_shape(snapshot: np.ndarray, earlier: np.ndarray | None) -> None:
    """Refuse a snapshot that NumPy might broadcast against the earlier ones."""
    if earlier is not None and snapshot.shape != earlier.shape:
        raise InputError(f"a snapshot has shape {snapshot.shape}, but those before it had {earlier.shape}.")


def check_count(value: int, name: str, most: int, of: str) -> None:
    """Refuse all but a whole number from 1 to `most`, which is the number of `of`."""
    if not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise InputError(f"{name} is {value}; expected a whole number from 1 to {most}, the number of {of}.")


def check_level(level: float) -> None:
    """Refuse a false-alarm rate that is not one."""
    if not 0 < level < 1:
        raise InputError(f"level is {level:g}; expected a false-alarm rate above 0 and below 1. For 5%, write 0.05.")
