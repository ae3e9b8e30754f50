"""Regression tasks with Gaussian regressors: the model of Wang et al., and its logistic kin."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator
from scipy import sparse

from netsim.core.errors import InputError
from netsim.core.kernel import Array
from netsim.model import data, logistic, sensors
from netsim.model.base import Model
from netsim.model.network import Network, network_of
from netsim.model.own import Own
from netsim.scenario.fields import (
    MatrixPerAgent,
    NonNegative,
    PerAgent,
    Positive,
    depth,
)
from netsim.scenario.schema import Scenario
from netsim.scenario.tasks import task
from netsim.tasks.vectors import Vectors, symmetric

_LOGISTIC_STEP = 0.1  # its loss is about a fifth as curved as the squared one


class Classifying(Model):
    """The label d is 1 with the chance σ(uᵀw°), and else 0."""

    linear = False

    def sensor(self, own: Own) -> sensors.Sensor:
        size = own.fact(self.sizes)
        regressor = sensors.gaussian_regressor(self.data, size, own)
        return lambda task, chance: logistic.labelled(regressor(chance.normal(size)), task, chance)

    def scores(self, estimates: Array, tasks: Array, runs: Array) -> dict[str, Array]:
        pairs, sources = np.array([tasks, estimates]), self.data.sources
        if sources["rows"].any():  # for u = Lz, uᵀw is zᵀLᵀw
            roots = [sparse.coo_array(self.data.rows(k, size).T) for k, size in enumerate(self.sizes)]
            pairs = np.array([sparse.block_diag(roots, "csr") @ own for own in pairs])
        else:
            pairs *= sources["scale"].repeat(self.sizes)[:, None]
        moments = (np.add.reduceat(pairs[a] * pairs[b], self.starts[:-1]) for a, b in ((0, 0), (0, 1), (1, 1)))
        return {"accuracy": logistic.expected_accuracy(*moments)[self.honest].mean(axis=0)}


@task("regression")
class Regression(Vectors):
    """Each agent learns its own vector w_k from a stream d = uᵀw_k + v, and the vectors obey linear constraints."""

    model: Literal["linear", "logistic"] = "linear"
    """With `logistic`, d is a label: 1 with the chance 1/(1 + exp(−uᵀw_k)), and else 0. The default
    `step_size` is then 0.1."""
    regressor_variance: PerAgent[Positive] = 1.0
    """Variance of each entry of the Gaussian regressor u."""
    regressor_covariance: MatrixPerAgent | None = None
    """Full covariance of u, in place of `regressor_variance`."""
    noise_variance: PerAgent[NonNegative] = 0.1
    """Variance of the measurement noise v."""

    @model_validator(mode="after")
    def _default_step(self) -> Self:
        if self.model == "logistic" and "step_size" not in self.model_fields_set:
            vars(self)["step_size"] = _LOGISTIC_STEP  # still unset, so that it follows a change of the model
        return self

    def build(self, scenario: Scenario) -> Model:
        self.refuse_both("regressor_covariance", "regressor_variance")
        if self.model == "logistic" and self.noise_variance != Regression.model_fields["noise_variance"].default:
            raise InputError('task.model is "logistic", whose labels have noise of their own; remove noise_variance.')
        network = network_of(scenario)
        sizes = self.sizes(scenario, network)
        relations, belief = self.related(scenario, network, sizes)
        kind, start = Classifying if self.model == "logistic" else Model, self.first_estimates(belief)
        return kind(scenario, network, relations, belief, _data(self, network, sizes), start=start)

    def sizes(self, scenario: Scenario, network: Network) -> Array:
        if self.dimension is None and self.regressor_covariance is not None:
            return np.array([len(matrix) for matrix in _covariances(self, network)])
        return super().sizes(scenario, network)


def _covariances(task: Regression, network: Network) -> list[Any]:
    given = task.regressor_covariance
    return network.each(given, "task.regressor_covariance", listed=depth(given) == 3)


def _data(task: Regression, network: Network, sizes: Array) -> data.Data:
    steps = network.numbers(task.step_size, "task.step_size")
    # A logistic agent's steady error is μ/2 in each coordinate, as that of LMS is with noise of variance 1.
    noises = np.sqrt(network.numbers(1.0 if task.model == "logistic" else task.noise_variance, "task.noise_variance"))
    if task.regressor_covariance is None:
        scales = np.sqrt(network.numbers(task.regressor_variance, "task.regressor_variance"))
        return data.assemble(data.GAUSSIAN, steps, noises, scales=scales)
    roots = []
    for name, given, size in zip(network.ids, _covariances(task, network), sizes, strict=True):
        key = f"task.regressor_covariance of agent {name}"
        values, vectors = np.linalg.eigh(symmetric(given, size, key))
        if values[0] < -1e-9 * values[-1]:
            raise InputError(f"{key} has the eigenvalue {values[0]:.3g}; none may be negative.")
        # Cholesky's method refuses a singular covariance, such as that of two identical features; QR does not.
        roots.append(np.linalg.qr((vectors * np.sqrt(values.clip(0))).T).R.T)
    return data.assemble(data.GAUSSIAN, steps, noises, roots)
