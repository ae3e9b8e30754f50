"""Two agents of your own: netsim run plugins.toml --plugin plugins.py"""

import numpy as np

import netsim


@netsim.protocol("quantised")
class Quantised(netsim.ATPAgent):
    """Round each message to so many bits after the point."""

    def share(self, psi):  # psi has shape (dimension, runs)
        step = 2.0 ** -self.options["bits"]
        return step * np.round(super().share(psi) / step)


@netsim.protocol("thrifty")
class Thrifty(netsim.ATPAgent):
    """Send only in the runs where the estimate has moved by more than a threshold since the last message."""

    told = np.inf

    def share(self, psi):
        moved = np.linalg.norm(psi - self.told, axis=0) > self.options["threshold"]
        self.told = np.where(moved, psi, self.told)
        return super().share(psi), moved
