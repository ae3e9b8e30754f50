"""The tables that say what is tried: [[experiment]] and [[eavesdropper]]."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictInt, WithJsonSchema, model_validator

from netsim.core.errors import InputError
from netsim.scenario.fields import (
    BY_SHAPE,
    LIST,
    ONE,
    TABLE,
    WHOLE,
    Id,
    Ids,
    Matrix,
    Name,
    NonNegative,
    Number,
    Pair,
    Positive,
    Section,
    Share,
)

BelowOne = Annotated[Share, Field(lt=1)]
Range = Annotated[list[Number], Field(min_length=2, max_length=2)]
Weights = Literal["exponential", "uniform", "inverse_variance"]


class Experiment(Section):
    """One way to run the network. All experiments see the same tasks, data and timing."""

    name: Name = ""
    """Default: the protocol's name."""
    protocol: Name = ""
    """`atp` (the default), `nocoop`, `mda` or `diffusion`; for averages `consensus` (the default), `gossip` or
    `push_sum`; for both, one of the [baselines](methods.md#protocols); for private means `local` (the default),
    `federated` or `central`; or a plugin's name."""
    privacy: BelowOne | None = None
    """ρ: the share of each task's prior variance that is promised to remain. Leave out for no noise."""
    noise: Name | None = None
    """How `privacy` is kept: one of the [mechanisms](methods.md#mechanisms). With a protocol of your own, `privacy`
    without it is a promise to be judged."""
    weights: Weights | None = None
    """How ATP trusts a neighbour less for its noise. Default: `inverse_variance` in a regression whose messages carry
    noise, `uniform` for flows, and else `exponential`."""
    relaxation: Annotated[Share, Field(gt=0)] = 1.0
    """Share of the projection's correction that is applied."""
    forgetting: Annotated[BelowOne, Field(gt=0)] = 0.95
    """α of `adaptive` noise."""
    obfuscation: Name | None = None
    """For averages: noise that hides the values; see [averaging](averaging.md)."""
    variance: NonNegative | None = None
    """σ² of the obfuscation."""
    decay: Annotated[BelowOne, Field(gt=0)] = 0.9
    """φ of `decaying` obfuscation."""
    prior: bool = False
    """With `perturbing`: agents know the prior, and shrink their estimate by 1/(1 + σ²)."""
    combination: Literal["metropolis", "uniform", "relative_degree"] | None = None
    """For protocols that combine: the [rule](methods.md#weights) for the neighbours' weights. Default: `metropolis`."""
    matrix: Matrix | None = None
    """In place of `combination`: your own doubly stochastic weights, in agent order."""
    epsilon: Annotated[Positive, Field(ge=1e-6)] | None = None
    """ε of [differential privacy](methods.md#differential-privacy): for a mask, in place of `privacy`; for records, of
    each row; and for private means. Leave out for no noise."""
    clip: Positive | None = None
    """With `epsilon` for records: the greatest length of a row's gradient, on scaled columns. Default: 1."""
    level: Literal["item", "user"] | None = None
    """What ε hides: one record, or all of one user's. Default: `user`, and `item` for `federated`."""
    estimator: Literal["simple", "two_stage"] | None = None
    """At the level `user`. Default: `simple` for your own records, and else the one with the smaller exact error."""
    dummy: BelowOne = 0.0
    """With network dynamics: chance that a layer is made to look up for one period."""
    withhold: BelowOne = 0.0
    """With network dynamics: chance that a layer is kept silent for one period."""
    bits: Annotated[StrictInt, Field(ge=1, le=64), WHOLE] = 64
    """For each number that is sent. Fewer than 64 [round it](costs.md#fewer-bits), with dither."""
    range: Annotated[Annotated[Range, LIST] | Annotated[dict[Name, Range], TABLE], BY_SHAPE] | None = None
    """The lowest and the highest number that `bits` can tell, or such a pair by field of the message. Default: five
    standard deviations around each agent's prior mean."""
    rogue: dict[Id, Name] = {}
    """Agents that follow another protocol, by id. Accuracy is then over the others."""
    options: dict[str, Any] = {}
    """For a plugin."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.noise is not None and self.privacy is None and self.epsilon is None:
            raise InputError("has noise but no privacy; give both")
        self._one_of("combination", "matrix", optional=True)
        self._together("obfuscation", "variance")
        if self.prior and self.obfuscation is None:
            raise InputError("has prior = true, which needs an obfuscation; give one, or remove it")
        if self.range is not None and "bits" not in self.model_fields_set:
            raise InputError("has a range but no bits; give both")
        for low, high in self.range.values() if isinstance(self.range, dict) else filter(None, [self.range]):
            if not low + 1e-200 < high:
                raise InputError(f"has the range [{low:g}, {high:g}]; put the smaller number first")
        if self.dummy + self.withhold >= 1:
            raise InputError(f"has dummy + withhold = {self.dummy + self.withhold:g}; keep the sum below 1")
        return self


class Eavesdropper(Section):
    """Someone who taps links, has insiders, or both, and estimates other agents' secrets."""

    name: Name = "eve"
    """Its name in the results."""
    links: Annotated[Annotated[Literal["all"], ONE] | Annotated[list[Pair], LIST], BY_SHAPE] = []
    """Links that it taps, or `"all"`."""
    agents: Annotated[Annotated[Literal["each"], ONE] | Annotated[list[Id], LIST], BY_SHAPE] = []
    """Its insiders, or `"each"` to try every agent alone and rank them."""
    targets: Ids | None = None
    """Whose secrets it wants. Default: every agent that is not an insider."""
    memory: bool = True
    """Whether it uses all that it has heard, or only the newest messages."""
    start: NonNegative = 0.0
    """When it starts to listen."""
    stop: NonNegative | None = None
    """When it stops. It keeps what it has heard."""
    secret: Annotated[Annotated[Literal["task", "sum", "records"], ONE] | Annotated[Matrix, LIST], BY_SHAPE] | None = (
        None
    )
    """What it wants of a task: `"task"` (the default), `"sum"` (the default for flows), or a matrix to apply. For
    data, `"records"` are the training rows themselves."""
    infer: Literal["secrets", "communities"] = "secrets"
    """With `communities` it sees only who talks to whom, when, and on which layer."""
    attack: Annotated[Any, WithJsonSchema({"type": "string"})] = None
    """`linear`, `learned`, `increments` or a plugin's name; in Python also a scikit-learn regressor. Default: as
    `attacks`."""

    @property
    def wants(self) -> str:
        """What it infers: "secrets" of agents' tasks, their "records", or the "communities"."""
        return "records" if self.secret == "records" and self.infer == "secrets" else self.infer

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.infer == "secrets" and not self.links and not self.agents:
            raise InputError('hears nothing; give it links (or "all"), or agents (or "each")')
        is_regressor = hasattr(self.attack, "fit") and hasattr(self.attack, "predict")
        if not isinstance(self.attack, str | None) and (not is_regressor or isinstance(self.attack, type)):
            raise InputError(f"has attack = {self.attack!r}; expected a name, or a regressor such as Ridge()")
        if self.stop is not None and self.stop < self.start:
            raise InputError(f"has stop = {self.stop:g} before start = {self.start:g}; swap them")
        return self
