"""The linear constraints 𝒟w + b = 0 that relate the agents' tasks (Wang et al., eq. 5)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse

from netsim.core.errors import InputError
from netsim.core.kernel import Array, offsets
from netsim.model.network import Network
from netsim.scenario.environment import Constraint


@dataclass(frozen=True, eq=False)
class Constraints:
    """𝒟 = matrix ⊗ I, with I of size `copies`.

    A column of `matrix` is a *unit*: `copies` consecutive coordinates of one agent. When every coefficient is a number,
    an agent is one unit, and its projection is worked out once for all its coordinates. Otherwise a unit is one
    coordinate.
    """

    matrix: sparse.csr_array  # (rows, units)
    offset: Array  # (rows, copies)
    numbers: Array  # the constraint that each row belongs to, in rising order
    first_unit: Array  # of each agent, and the end of the last

    @property
    def copies(self) -> int:
        return self.offset.shape[1]

    @cached_property
    def owners(self) -> Array:
        """The agent of each unit."""
        return np.repeat(np.arange(len(self.first_unit) - 1), np.diff(self.first_unit))

    @cached_property
    def membership(self) -> sparse.csr_array:
        """(agents, rows): which rows make up each 𝒟_k, namely all rows of the constraints that k is part of."""
        entries, count = self.matrix.tocoo(), self.numbers.max(initial=-1) + 1
        places = (self.owners[entries.col], self.numbers[entries.row])
        member = sparse.csr_array((np.ones(entries.nnz, bool), places), shape=(len(self.first_unit) - 1, count))
        rows = np.arange(len(self.numbers))
        parts = sparse.csr_array((np.ones(len(rows), bool), (self.numbers, rows)), shape=(count, len(rows)))
        return (member @ parts).sorted_indices()


def ties(units: Array, coefficients: Array, offset: Array, first_unit: Array) -> Constraints:
    """Return constraints that each tie two units; `units` and `coefficients` have shape (ties, 2)."""
    rows = np.arange(len(units))
    matrix = sparse.csr_array(
        (coefficients.ravel(), (rows.repeat(2), units.ravel())), shape=(len(rows), first_unit[-1])
    )
    return Constraints(matrix, offset, rows, first_unit)


def unrelated(first_unit: Array, copies: int) -> Constraints:
    """Return no constraints at all."""
    return ties(np.zeros((0, 2), int), np.zeros((0, 2)), np.zeros((0, copies)), first_unit)


def related(network: Network, dimension: int, scales: Array, shifts: Array) -> Constraints:
    """Return the constraints (w_k − c_k)/a_k = (w_ℓ − c_ℓ)/a_ℓ on every link, for scales a and shifts c."""
    pairs = network.pairs
    coefficients = np.array([1.0, -1.0]) / scales[pairs]
    offset = -(coefficients * shifts[pairs]).sum(axis=1, keepdims=True)
    return ties(pairs, coefficients, offset.repeat(dimension, axis=1), np.arange(network.size + 1))


def listed(entries: list[Constraint], network: Network, sizes: Array) -> Constraints:
    """Return the user's constraints. One that repeats another, up to a factor, is kept once."""
    plain = len(set(sizes)) == 1 and not any(isinstance(c, list) for entry in entries for c in entry.coefficients)
    copies = int(sizes[0]) if plain else 1
    first_unit = offsets(sizes // copies)
    distinct: dict[tuple[bytes, bytes], tuple[int, Array, Array]] = {}
    for number, entry in enumerate(entries):
        members, system = _system(entry, f"constraint.{number + 1}", network, sizes, copies)
        units = np.concatenate([np.arange(first_unit[k], first_unit[k + 1]) for k in members])
        shape = np.char.mod("%.11e", system / system.flat[np.flatnonzero(system)[0]] + 0.0)
        distinct.setdefault((units.tobytes(), shape.tobytes()), (number, units, system))
    numbers, spanned, systems = zip(*distinct.values(), strict=True)
    heights = [len(system) for system in systems]
    values = np.concatenate([system[:, :-copies].ravel() for system in systems])
    columns = np.concatenate([np.tile(own, height) for own, height in zip(spanned, heights, strict=True)])
    starts = offsets(np.repeat([len(own) for own in spanned], heights))
    matrix = sparse.csr_array((values, columns, starts), shape=(sum(heights), first_unit[-1]))
    matrix.eliminate_zeros()
    offset = np.concatenate([system[:, -copies:] for system in systems])
    _check_links(entries, network)
    return Constraints(matrix, offset, np.repeat(numbers, heights), first_unit)


def _system(entry: Constraint, key: str, network: Network, sizes: Array, copies: int) -> tuple[list[int], Array]:
    """Return one constraint's members in agent order, and its rows [coefficients | offset]."""
    members = [network.agent(name, f"{key}.agents") for name in entry.agents]
    if len(set(members)) < len(members):
        raise InputError(f"{key}.agents names an agent twice; add up its coefficients.")
    if len(entry.coefficients) != len(members):
        raise InputError(f"{key} has {len(entry.coefficients)} coefficients for {len(members)} agents; give one each.")
    blocks = {}
    for k, coefficient in zip(members, entry.coefficients, strict=True):
        width = sizes[k] // copies
        blocks[k] = np.array(coefficient) if isinstance(coefficient, list) else coefficient * np.eye(width)
        height = len(blocks[members[0]])
        if blocks[k].shape != (height, width):
            raise InputError(
                f"{key}.coefficients gives agent {network.ids[k]} a {' × '.join(map(str, blocks[k].shape))} matrix; "
                f"expected {height} × {width}: the rows of the first, and a column for each of its coordinates."
            )
    if np.size(entry.offset) not in (1, height * copies):
        raise InputError(f"{key}.offset has {np.size(entry.offset)} numbers; give one, or {height * copies}.")
    offset = np.broadcast_to(entry.offset, height * copies).reshape(height, copies)
    system = np.hstack([*(blocks[k] for k in sorted(members)), offset])
    if not (abs(system[:, :-copies]) > 1e-100).any(axis=1).all():
        raise InputError(f"{key}.coefficients has a row of zeros, which relates nothing; remove it.")
    return sorted(members), system


def _check_links(entries: list[Constraint], network: Network) -> None:
    members = ([network.agent(name, "constraint.agents") for name in entry.agents] for entry in entries)
    needed = np.array([(n, *pair) for n, agents in enumerate(members, 1) for pair in combinations(agents, 2)], int)
    needed = needed.reshape(-1, 3)
    if len(unlinked := needed[network.find(needed[:, 1], needed[:, 2]) < 0]):
        number, a, b = unlinked[0]
        raise InputError(
            f"constraint.{number}.agents has {network.ids[a]} and {network.ids[b]}, who are not linked; "
            "link them in [network], or leave [network] out."
        )
