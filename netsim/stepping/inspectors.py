"""Looks into a stepped simulation, which print well in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from copy import copy
from html import escape
from typing import Any

import numpy as np

from netsim.agents.agent import Agent
from netsim.agents.patches import Neighbourhood
from netsim.core.errors import listing
from netsim.core.kernel import Array
from netsim.stepping.events import numbers
from netsim.stepping.timeline import Timeline


class Described(ABC):
    """Something that prints as a title and a table of facts."""

    @abstractmethod
    def describe(self) -> tuple[str, dict[str, str]]:
        """Return the title and the facts, as plain text."""

    def __repr__(self) -> str:
        title, facts = self.describe()
        width = max(map(len, facts), default=0)
        rows = (f"  {name:{width}}  {text}".replace("\n", "\n" + " " * (width + 4)) for name, text in facts.items())
        return "\n".join([title, *rows])

    def _repr_html_(self) -> str:
        title, facts = self.describe()
        row = '<tr><th>{}</th><td style="text-align: left; white-space: pre-wrap">{}</td></tr>'
        rows = "".join(row.format(escape(name), escape(text)) for name, text in facts.items())
        return f"<b>{escape(title)}</b><table>{rows}</table>"


class Inspector(Described):
    """One agent in the run that is shown. It is always up to date, and its arrays are copies."""

    def __init__(self, timeline: Timeline[Any], k: int) -> None:
        self._timeline, self._k, self.id = timeline, k, timeline.network.ids[k]

    @property
    def process(self) -> Agent:
        """The agent itself, with whatever a plugin keeps on it. Rewinding replaces it."""
        return self._timeline.shown.processes.each[self._k].agent

    @property
    def estimate(self) -> Array:
        """What it believes."""
        return self.process.estimate[:, 0].copy()

    @property
    def task(self) -> Array:
        """The truth w°_k; for averages, its own value."""
        return self._timeline.shown.state.arrays.agents.truth[self._timeline.model.coordinates([self._k]), 0]

    @property
    def error(self) -> float:
        """The squared distance from its estimate to what it should be."""
        return float(self._timeline.errors[self._k])

    @property
    def constraints(self) -> Neighbourhood:
        """𝒟_k as `matrix`, b_k as `offset`, and the `agents` that the columns belong to."""
        return Neighbourhood(*map(copy, self.process.constraints))

    @property
    def equations(self) -> list[str]:
        """𝒟_k w + b_k = 0 in writing. w[a] is the task of agent a, and w[a][i] its coordinate i."""
        (agents, matrix, offset), model = self.constraints, self._timeline.model
        copies, symbols = model.constraints.copies, []  # so many coordinates obey one equation alike
        for name in agents:
            symbol, parts = f"w[{model.network.labels[name]}]", model.sizes[model.network.agent(name, "w")] // copies
            symbols += [symbol] if parts == 1 else [f"{symbol}[{i}]" for i in range(parts)]
        rows = zip(matrix[::copies, ::copies], 0.0 - offset.reshape(-1, copies), strict=True)
        return [f"{_sum(row, symbols)} = {numbers(side if np.ptp(side) else side[0])}" for row, side in rows]

    @property
    def noise_power(self) -> float:
        """σ² of its newest message."""
        return float(self.process.noise_power[0])

    @property
    def inbox(self) -> dict[str, Array]:
        """The newest message of each neighbour that is present, by id."""
        return self._timeline.shown.traffic.inbox(self._k)

    @property
    def neighbours(self) -> list[str]:
        network = self._timeline.network
        return [network.ids[k] for k in network.neighbours(self._k)]

    @property
    def crashed(self) -> bool:
        return self.id in self._timeline.crashed

    def describe(self) -> tuple[str, dict[str, str]]:
        inbox, labels = self.inbox, self._timeline.network.labels
        facts = {"estimate": numbers(self.estimate), "task": numbers(self.task)}
        facts |= {"squared error": numbers(self.error), "σ²": numbers(self.noise_power)}
        if equations := self.equations:
            facts["constraints"] = "\n".join(equations)
        facts["inbox"] = "\n".join(f"{labels[name]}: {numbers(value)}" for name, value in inbox.items()) or "empty"
        if absent := [labels[name] for name in self.neighbours if name not in inbox]:
            facts["absent"] = listing(absent)
        name = self._timeline.network.names.get(self._k, self.id)
        return f"Agent {self.id}" + f" ({name})" * (name != self.id) + ", crashed" * self.crashed, facts


class Inspectors(Mapping[str, Inspector]):
    """All agents, by id. An id is matched by its text, so 3 and "3" are one agent."""

    def __init__(self, timeline: Timeline[Any]) -> None:
        self._timeline, self._network = timeline, timeline.network

    def __getitem__(self, name: object) -> Inspector:
        return Inspector(self._timeline, self._network.agent(name, "this"))

    def __contains__(self, name: object) -> bool:
        return str(name) in self._network.ids

    def __iter__(self) -> Iterator[str]:
        return iter(self._network.ids)

    def __len__(self) -> int:
        return self._network.size

    def __repr__(self) -> str:
        return f"Agents {listing(self, 30)}"


def _sum(coefficients: Array, symbols: list[str]) -> str:
    terms = (
        f"{'-' if c < 0 else '+'} {'' if abs(c) == 1 else f'{abs(c):.4g} '}{symbol}"
        for c, symbol in zip(coefficients, symbols, strict=True)
        if c
    )
    return " ".join(terms).replace(" ", "", 1).removeprefix("+")
