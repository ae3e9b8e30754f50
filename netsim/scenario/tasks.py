"""The [task] table: one class for each kind of task."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Discriminator, Field, Tag

from netsim.scenario import limits
from netsim.scenario.fields import (
    Id,
    Matrix,
    MatrixPerAgent,
    NonNegative,
    Number,
    PerAgent,
    Positive,
    Section,
    Vector,
    Whole,
)

LEARNING = ("atp", "nocoop", "mda", "diffusion")
AVERAGING = ("consensus", "gossip", "push_sum")


class Regression(Section):
    """Each agent learns its own vector w_k from a stream d = uᵀw_k + v, and the vectors obey linear constraints."""

    protocols: ClassVar = LEARNING  # the first is the default

    kind: Literal["regression"] = "regression"
    dimension: PerAgent[Annotated[Whole, Field(ge=1, le=limits.DIMENSION)]] | None = None
    """Length of each agent's task. Default: what the matrices in the scenario imply, or else 3."""
    relation: Literal["equal", "scaled"] | None = None
    """Ties linked agents in place of listed constraints. `equal`: one task for all (the default without constraints).
    `scaled`: w_k = a_k z + c_k, with a_k in ±[0.5, 1.5] and c_k in [−1, 1] drawn from the seed."""
    prior_variance: Positive = 1.0
    """Tasks are N(0, this × I) conditioned on the listed constraints. With a relation it is the variance of z."""
    prior_mean: Vector | list[Vector] | dict[Id, Vector] | None = None
    """Your own mean of the tasks: all coordinates in agent order, or a vector for each agent. It must obey the
    constraints."""
    prior_covariance: Matrix | None = None
    """Your own covariance of all coordinates in agent order. It must obey the constraints."""
    step_size: PerAgent[Positive] = 0.02
    """μ of the LMS step."""
    regressor_variance: PerAgent[Positive] = 1.0
    """Variance of each entry of the Gaussian regressor u."""
    regressor_covariance: MatrixPerAgent | None = None
    """Full covariance of u, in place of `regressor_variance`."""
    noise_variance: PerAgent[NonNegative] = 0.1
    """Variance of the measurement noise v."""


class Average(Section):
    """Each agent holds one value, and all want the mean of the values."""

    protocols: ClassVar = AVERAGING

    kind: Literal["average"]
    values: PerAgent[Number] | None = None
    """Your own values. Default: each run draws independent standard normals."""


def _kind(task: Any) -> str:
    return f"<{task.get('kind', 'regression') if isinstance(task, dict) else getattr(task, 'kind', 'regression')}>"


Task = Annotated[
    Annotated[Regression, Tag("<regression>")] | Annotated[Average, Tag("<average>")],
    Discriminator(_kind),
]
