"""What agents meet on a tape: the tasks, a dealer's masks and the goals, from the start and as they move."""

import numpy as np
from scipy import sparse

from netsim.core.errors import NoTheory
from netsim.core.kernel import Array
from netsim.model.base import Model
from netsim.theory.history import History
from netsim.theory.tape import ONE, WHITE, Tape, cells_of

_LARGE = 2.0**80  # a probe so large that an offset takes none of its digits


class Truth:
    """Writes "truth" and "mask" on each tape, and "goal" where that is not the truth."""

    def __init__(self, history: History) -> None:
        self.model, self.mechanism = model, mechanism = history.protocol.model, history.protocol.mechanism
        dealer = next(base for base in type(mechanism).__mro__ if "masks" in vars(base))
        if type(model).tasks is not Model.tasks or (history.protocol.masked and "mask_root" not in vars(dealer)):
            raise NoTheory("the law of its tasks, or of its dealer's masks, is not known")
        self._root, settings = _root(model), history.timing.settings
        periods = np.arange(1, settings.end // settings.drift_whole + 1)
        drifts = periods * settings.drift_whole + np.rint(periods * settings.drift_fraction).astype(int)
        changes = [one for one in history.timing.script if one.scale != 1]
        times = np.array([*drifts, *(one.time for one in changes)], int)
        order = np.argsort(times, kind="stable")
        # Each move comes before an event, renews a share of the tasks, and changes their variance by a factor.
        self._events = np.searchsorted(history.times, times[order]).clip(history.started)
        self._shares = model.drift * (order < len(drifts))
        self._factors = np.append(np.ones(len(drifts)), [one.scale for one in changes])[order]
        self._scales = np.cumprod(self._factors)

    def write(self, tape: Tape) -> None:
        """Put on a tape what happens in its stretch."""
        if not tape.first:
            self._start(tape)
        mean, coordinates = self.model.prior.mean, np.arange(self.model.starts[-1])
        now = {base: tape.at(base, coordinates, tape.first) for base in ("truth", "mask")}
        for n in range(*np.searchsorted(self._events, [tape.first, tape.end])):
            event, share = self._events[n : n + 1], self._shares[n]
            kept = (self._factors[n] * (1 - share)) ** 0.5
            dealt = share * self.mechanism.drifts * self.mechanism.mask_variance
            for base, centre, variance in [("truth", mean, share * self._scales[n]), ("mask", 0 * mean, dealt)]:
                if base == "truth" or dealt:
                    now[base] = _moved(tape, event, now[base], kept, centre, variance**0.5 * self._root)
                    tape.write(base, 0, coordinates, event - 1, now[base])

    def _start(self, tape: Tape) -> None:
        model, root, masked, size = self.model, self._root, tape.protocol.masked, int(self.model.starts[-1])
        centre = (model.prior.mean if model.truth is None else model.truth)[:, None]
        hidden = self.mechanism.mask_root(root) if masked else np.zeros((size, 0))
        spread = root[:, : None if model.truth is None else 0]
        tasks, masks = np.hstack([centre, spread, 0 * hidden]), np.hstack([0 * centre, 0 * spread, hidden])
        units = np.append(1, np.full(tasks.shape[1] - 1, _LARGE))
        probes = tasks * units, masks * units if masked else None
        sources = np.append(ONE, tape.new(np.zeros(len(units) - 1, int), WHITE))[None]

        def define(matrix: Array) -> Array:
            return tape.define(np.zeros(1, int), matrix, sources)[0]

        first = define((model.first_state(*probes) - (units != 1) * model.first_state(0 * tasks, None)) / units)
        for base in "w", "psi":
            tape.write(base, *cells_of(model), -1, first)
        goal = "truth" if (goals := model.goals(tasks)) is tasks else "goal"
        for base, matrix in {"truth": tasks, "mask": masks, goal: goals}.items():
            tape.write(base, 0, np.arange(size), -1, define(matrix))


def _moved(tape: Tape, event: Array, x: Array, kept: float, mean: Array, root: Array) -> Array:
    """Return mean + kept × (x − mean) + root × white noise."""
    root = root[:, : None if root.any() else 0]
    matrix = sparse.hstack([(1 - kept) * mean[:, None], kept * sparse.eye_array(len(mean)), root])
    noises = tape.new(event.repeat(root.shape[1]), WHITE)
    return tape.define(event, matrix, np.concatenate([[ONE], x, noises])[None])[0]


def _root(model: Model) -> Array:
    """Return F with FFᵀ = 𝒲 and as few columns as will do. Coordinates are scaled first, as their units may differ."""
    copies, factor = model.prior.copies, model.prior.factor
    if sparse.issparse(factor) and factor.shape[1] <= factor.shape[0]:
        return np.kron(factor @ np.eye(factor.shape[1]), np.eye(copies))
    covariance = model.prior.covariance(np.arange(0, model.starts[-1], copies))
    deviations = np.sqrt(model.prior.blocks.diagonal())
    inverse = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    values, vectors = np.linalg.eigh(covariance * np.outer(inverse, inverse))
    kept = values > 1e-12 * max(values[-1], 1)
    return np.kron(deviations[:, None] * vectors[:, kept] * np.sqrt(values[kept]), np.eye(copies))
