"""Scale columns so that LMS learns every direction at one rate, whatever their units."""

from dataclasses import dataclass

import numpy as np

from netsim.core.errors import InputError, listing
from netsim.core.kernel import Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """Turns rows [features | target] into [1 | uncorrelated features | target], each of mean square 1."""

    means: Array  # of the features and the target
    mixing: Array  # (features, independent features)
    target_scale: float
    notes: list[str]

    def apply(self, rows: Array) -> Array:
        centred = rows - self.means
        return np.column_stack([np.ones(len(rows)), centred[:, :-1] @ self.mixing, centred[:, -1] / self.target_scale])

    def coefficients(self, w: Array) -> Array:
        """Return the constant and the slopes in the columns' own units, for w of shape (agents, dimension, runs)."""
        slopes = self.target_scale * self.mixing @ w[:, 1:]
        constant = self.means[-1] + self.target_scale * w[:, 0] - self.means[:-1] @ slopes
        return np.concatenate([constant[:, None], slopes], axis=1)


def fit_scaling(rows: Array, features: list[str]) -> Scaling:
    """Return the scaling of these training rows. A feature that those before it determine is left out."""
    means = rows.mean(axis=0)
    spreads = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), np.inf)
    if np.isinf(spreads[-1]):
        raise InputError(f"task.target is {means[-1]:g} in every training row; name a column that varies.")
    triangle = np.linalg.qr((rows - means)[:, :-1] / spreads[:-1], mode="r") / len(rows) ** 0.5
    mixing, dropped = np.zeros((len(features), 0)), []
    for name, column in zip(features, np.eye(len(features)), strict=True):
        for _ in range(2):  # Gram-Schmidt; the second pass wins back the digits that the first loses
            column = column - mixing @ ((triangle @ mixing).T @ (triangle @ column))
        if (length := np.linalg.norm(triangle @ column)) > 1e-6:
            mixing = np.column_stack([mixing, column / length])
        else:
            dropped.append(name)
    notes = [f"Left out features that are constant, or follow from the others: {listing(dropped)}."] if dropped else []
    return Scaling(means, mixing / spreads[:-1, None], float(spreads[-1]), notes)
